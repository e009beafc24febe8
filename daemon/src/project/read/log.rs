//! Reading the outbox backwards, through a filter. A digest of each block of changes spares reading most of them.

use std::collections::BTreeSet;

use anyhow::Result;
use sha2::{Digest as _, Sha256};
use ws_shared::git::diff::Diff;
use ws_shared::git::tree::Snapshot;
use ws_shared::git::{self, ObjectId, Objects};
use ws_shared::moves;
use ws_shared::path::is_within;
use ws_shared::proto::{self, Actor, Change, LogRequest, PathChange, op};

use crate::project::Replica;
use crate::project::history::TagsByChange;
use crate::storage::database::Digest;
use crate::support::blocking;

const BLOCK: u64 = 64;
const MAX_MENTIONS: usize = 8192;

/// Paths, users, agents and sessions share one set: a false match costs only a read.
fn hash(text: &str) -> u32 {
    let digest = Sha256::digest(text);
    u32::from_le_bytes([digest[0], digest[1], digest[2], digest[3]])
}

fn digest(block: u64, changes: &[Change]) -> Digest {
    let mut texts = BTreeSet::new();
    for change in changes {
        texts.extend([change.user.as_str(), &change.agent, &change.session]);
        for path in change.paths.iter().flat_map(|one| [&one.path, &one.from]) {
            texts.extend(path.match_indices('/').map(|(end, _)| &path[..end]).chain([path.as_str()]));
        }
    }
    let is_listable = texts.len() <= MAX_MENTIONS && !changes.iter().any(is_capped);
    Digest {
        block,
        mentions: is_listable.then(|| texts.into_iter().map(hash).collect::<BTreeSet<_>>().into_iter().collect()),
    }
}

fn is_capped(change: &Change) -> bool {
    change.path_count > change.paths.len() as u64
}

pub struct LogReader<'a> {
    replica: &'a Replica,
    project_id: &'a str,
    caller: &'a Actor,
    /// Its path changes as moves are followed.
    filter: LogRequest,
    /// The newest change not yet looked at.
    next: u64,
    left: u64,
    /// Of the next blocks, oldest first.
    digests: Vec<Digest>,
    tags: TagsByChange,
}

impl Replica {
    pub async fn log<'a>(
        &'a self,
        project_id: &'a str,
        caller: &'a Actor,
        filter: LogRequest,
    ) -> Result<LogReader<'a>> {
        let record = self.readable(project_id).await?;
        let (head, tags) = (record.head.change, self.tags_by_change(&record).await?);
        // A path is its name at the head, so moves are followed from there.
        let next = filter.before.checked_sub(1).filter(|_| filter.path.is_empty()).map_or(head, |last| last.min(head));
        let left = if filter.limit == 0 { u64::MAX } else { filter.limit };
        Ok(LogReader { replica: self, project_id, caller, filter, next, left, digests: Vec::new(), tags })
    }

    pub(in crate::project) async fn digest_log(&self, project_id: &str) -> Result<()> {
        let Some(record) = self.records.find_project(project_id).await? else { return Ok(()) };
        for block in self.records.digested_blocks(project_id).await?..record.head.change / BLOCK {
            let changes = self.records.changes_after(project_id, block * BLOCK, (block + 1) * BLOCK).await?;
            self.records.add_digest(project_id, &digest(block, &changes)).await?;
        }
        Ok(())
    }
}

impl LogReader<'_> {
    /// Newest first; empty only at the end.
    pub async fn next_page(&mut self) -> Result<Vec<Change>> {
        let mut found = Vec::new();
        while found.is_empty() && self.left > 0 && self.next > self.filter.since {
            let (block, through) = ((self.next - 1) / BLOCK, self.next);
            self.next = (block * BLOCK).max(self.filter.since);
            if !self.may_match(block).await? {
                continue;
            }
            for change in
                self.replica.records.changes_after(self.project_id, self.next, through).await?.into_iter().rev()
            {
                if self.left > 0 && self.follow_path(&change).await? && self.is_wanted(&change) {
                    self.left -= 1;
                    found.push(self.tags.put_on(change));
                }
            }
        }
        Ok(found)
    }

    /// For a filter with a limit.
    pub async fn all(mut self) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        while let Some(page) = Some(self.next_page().await?).filter(|page| !page.is_empty()) {
            changes.extend(page);
        }
        Ok(changes)
    }

    async fn may_match(&mut self, block: u64) -> Result<bool> {
        let LogRequest { path, user, agent, session, .. } = &self.filter;
        // Whoever moved the file, the move must be seen.
        let Some(wanted) = [path, session, agent, user].into_iter().find(|text| !text.is_empty()) else {
            return Ok(true);
        };
        if self.digests.is_empty() {
            self.digests = self.replica.records.digests_before(self.project_id, block + 1).await?;
            self.digests.reverse();
        }
        let mentions = self.digests.pop_if(|digest| digest.block == block).and_then(|digest| digest.mentions);
        Ok(mentions.is_none_or(|mentions| mentions.binary_search(&hash(wanted)).is_ok()))
    }

    fn is_wanted(&self, change: &Change) -> bool {
        let filter = &self.filter;
        let pairs = [(&filter.user, &change.user), (&filter.agent, &change.agent), (&filter.session, &change.session)];
        pairs.iter().all(|(wanted, actual)| wanted.is_empty() || wanted == actual)
            && (filter.before == 0 || change.number < filter.before)
            && !(filter.by_others && (change.path_count == 0 || change.actor() == *self.caller))
    }

    async fn follow_path(&mut self, change: &Change) -> Result<bool> {
        if self.filter.path.is_empty() {
            return Ok(true);
        }
        if is_capped(change) {
            let (project, mut path) = (self.replica.project(self.project_id), self.filter.path.clone());
            let (before, after) = (proto::tree_id(&change.tree_before)?, proto::tree_id(&change.tree_after)?);
            let (is_touched, path) =
                blocking(move || Ok((follow_in_trees(&project.repository.objects()?, &mut path, before, after), path)))
                    .await?;
            // Once its trees are compacted away, the listed paths are all that is known.
            if !matches!(is_touched, Err(git::Error::Missing(_))) {
                self.filter.path = path;
                return Ok(is_touched?);
            }
        }
        Ok(follow(&mut self.filter.path, &change.paths))
    }
}

/// Whether a change touches `path`. If it moved the file there, `path` becomes the name that older changes know.
fn follow(path: &mut String, changed: &[PathChange]) -> bool {
    if let Some(arrival) = changed.iter().find(|change| change.op == op::MOVE && change.path == *path) {
        path.clone_from(&arrival.from);
        return true;
    }
    changed.iter().any(|change| is_within(&change.path, path) || is_within(&change.from, path))
}

/// It compares the whole trees only if the file may have been moved.
fn follow_in_trees(objects: &dyn Objects, path: &mut String, before: ObjectId, after: ObjectId) -> git::Result<bool> {
    let (old, new) = (Snapshot::new(before).node(objects, path)?, Snapshot::new(after).node(objects, path)?);
    if old.is_none() && new.is_some_and(|node| node.file().is_some()) && before != ObjectId::EMPTY_TREE {
        follow(path, &moves::list(objects, &Diff::between(objects, before, after)?.files));
    }
    Ok(old != new)
}
