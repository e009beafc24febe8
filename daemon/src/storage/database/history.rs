//! The head and the outbox, which only ever move together.

use std::collections::HashMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use ws_shared::git::ObjectId;
use ws_shared::path::WsPath;
use ws_shared::proto::{Change, Head};

use super::projects::{self, FENCE, GIT_BYTES, HEAD};
use super::{Due, Order, PAGE, ProjectRecord, Records, Visitor, Write, parsed, visits};

fn partition(project_id: &str) -> String {
    format!("changes/{project_id}")
}

/// Padded, so that keys sort as numbers.
fn key(number: u64) -> String {
    format!("{number:020}")
}

fn purged(project_id: &str) -> String {
    format!("purged/{project_id}")
}

fn digests(project_id: &str) -> String {
    format!("digests/{project_id}")
}

/// What a block of consecutive changes mentions, so that a filtered log can pass it over.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Digest {
    pub block: u64,
    /// Sorted hashes; none if it mentions too much to list.
    pub mentions: Option<Vec<u32>>,
}

/// What compactions and purges did to a project's commits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// The last change that rewrote commits. The records before it name commits that are gone.
    pub rewritten_at: u64,
    /// A blob in the repository that names the commits of those earlier changes that are kept.
    pub timeline: Option<ObjectId>,
    pub thinned_through: u64,
    /// Earlier heads, whose objects stay for the grace period.
    pub retired: Vec<Retired>,
    pub has_purged: bool,
    /// It only rises.
    pub tags_made: u64,
    /// For a fork: the last of its changes that its source has. Compaction keeps it, as the base of the next merge.
    pub merged_through: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retired {
    pub commit: ObjectId,
    pub time: u64,
}

pub struct HeadMove<'a> {
    pub head: &'a Head,
    pub change: &'a Change,
    pub added_bytes: u64,
    /// For a rewrite: what it did, and when to collect what it left behind.
    pub rewrite: Option<(History, Due)>,
    /// Whether its author is in sync with it.
    pub visits: bool,
    /// Whether it puts large content or markup at a path, which the parser must hear of.
    pub brings_content: bool,
    /// What else must hold, or be written, for it to move.
    pub along: Vec<Write>,
}

impl Records {
    /// Moves the head and appends the change, if the head and the fence are still those in `base`.
    pub async fn move_head(&self, base: &ProjectRecord, moved: HeadMove<'_>) -> Result<bool> {
        let own = projects::partition(&base.project.id);
        let mut writes = vec![
            Write::put(&own, HEAD, moved.head)?.if_still(&base.head),
            Write::check(&own, FENCE, &base.fence),
            Write::put(&partition(&base.project.id), &key(moved.change.number), moved.change)?.if_absent(),
            Write::put(&own, GIT_BYTES, &(base.git_bytes.value + moved.added_bytes))?,
        ];
        if moved.brings_content {
            writes.push(parsed::task(&base.project)?);
        }
        if moved.visits {
            writes.push(visits::write(&base.project.id, &Visitor::Folder(moved.change.actor()), moved.change.number)?);
        }
        if let Some((history, due)) = moved.rewrite {
            writes.extend([base.replace_history(&history)?, due.write()?]);
        }
        writes.extend(moved.along);
        self.0.transact(writes).await
    }

    pub async fn add_purged(
        &self,
        project_id: &str,
        path: &WsPath,
        blobs: impl Iterator<Item = ObjectId>,
    ) -> Result<()> {
        let writes: Result<_> = blobs.map(|blob| Write::put(&purged(project_id), &blob.to_string(), path)).collect();
        self.write_all(writes?).await
    }

    /// Those of `blobs` that were purged, and from where.
    pub async fn purged_among(&self, project_id: &str, blobs: &[ObjectId]) -> Result<HashMap<ObjectId, WsPath>> {
        let keys: Vec<_> = blobs.iter().map(ObjectId::to_string).collect();
        let found = self.get_many(&purged(project_id), &keys).await?;
        found.into_iter().map(|(blob, path)| Ok((blob.parse()?, path.value))).collect()
    }

    pub async fn change(&self, project_id: &str, number: u64) -> Result<Option<Change>> {
        Ok(self.get(&partition(project_id), &key(number)).await?.map(|change| change.value))
    }

    pub async fn amend_change(&self, project_id: &str, number: u64, amend: impl Fn(Change) -> Change) -> Result<()> {
        let (partition, key) = (partition(project_id), key(number));
        while let Some(old) = self.get::<Change>(&partition, &key).await? {
            if self.0.transact(vec![Write::put(&partition, &key, &amend(old.value.clone()))?.if_still(&old)]).await? {
                break;
            }
        }
        Ok(())
    }

    /// One page of the changes in `after + 1..=through`, oldest first.
    pub async fn changes_after(&self, project_id: &str, after: u64, through: u64) -> Result<Vec<Change>> {
        let wanted = usize::try_from(through.saturating_sub(after)).unwrap_or(PAGE);
        let mut page: Vec<Change> =
            self.page(&partition(project_id), Some(&key(after)), Order::Ascending, wanted).await?;
        // RACE: a scan can miss a change whose head was already seen. A look at its key cannot.
        for (index, number) in (after.saturating_add(1)..=through).take(PAGE).enumerate() {
            if page.get(index).is_none_or(|change| change.number != number) {
                let Some(late) = self.change(project_id, number).await? else { break };
                page.insert(index, late);
            }
        }
        page.truncate(wanted.min(PAGE));
        Ok(page)
    }

    /// For a project that is not visible yet.
    pub async fn add_changes(&self, project_id: &str, changes: &[Change]) -> Result<()> {
        self.write_all(
            changes
                .iter()
                .map(|change| Write::put(&partition(project_id), &key(change.number), change))
                .collect::<Result<_>>()?,
        )
        .await
    }

    /// Of the blocks below `block`, newest first: one page.
    pub async fn digests_before(&self, project_id: &str, block: u64) -> Result<Vec<Digest>> {
        self.page(&digests(project_id), Some(&key(block)), Order::Descending, PAGE).await
    }

    pub async fn digested_blocks(&self, project_id: &str) -> Result<u64> {
        Ok(self
            .page::<Digest>(&digests(project_id), None, Order::Descending, 1)
            .await?
            .first()
            .map_or(0, |last| last.block + 1))
    }

    pub async fn add_digest(&self, project_id: &str, digest: &Digest) -> Result<()> {
        self.write_all(vec![Write::put(&digests(project_id), &key(digest.block), digest)?]).await
    }
}
