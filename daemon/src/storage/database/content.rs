//! Which large content each project has. Knowing a hash grants nothing in another project.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, MutexGuard};
use ws_shared::lfs::pointer::{ContentHash, Pointer};
use ws_shared::time;

use super::projects::{self, FENCE, LFS_BYTES};
use super::{BATCH, ProjectRecord, Records, Stored, Write};
use crate::storage::blobs::list_size;

/// A project's uploads all rewrite its total, so at once they would only make each other try again.
static ADDING: [Mutex<()>; 64] = [const { Mutex::const_new(()) }; 64];

pub(super) async fn adding(project_id: &str) -> MutexGuard<'static, ()> {
    ADDING[project_id.bytes().map(usize::from).sum::<usize>() % ADDING.len()].lock().await
}

/// For when blobs of `before` bytes make way for ones of `after`.
pub(super) fn new_total(record: &ProjectRecord, before: u64, after: u64) -> Result<Write> {
    let total = record.lfs_bytes.value.saturating_sub(before) + after;
    Ok(Write::put(&projects::partition(&record.project.id), LFS_BYTES, &total)?.if_still(&record.lfs_bytes))
}

pub(super) fn partition(project_id: &str) -> String {
    format!("content/{project_id}")
}

/// Keys that are being deleted, or were, and that no late upload may claim.
pub(super) fn condemned(project_id: &str) -> String {
    format!("condemned/{project_id}")
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Content {
    pub pointer: Pointer,
    /// In the blob store: of the content itself, or of the list of its chunks.
    pub key: String,
    /// When its grace period last began.
    pub touched: u64,
    /// The project's fence at that time. The collection that raised it so high leaves the content alone.
    pub fence: u64,
    /// When it was stored and checked; 0 if that is not known.
    #[serde(default)]
    pub checked: u64,
}

impl Content {
    pub fn is_chunked(&self) -> bool {
        list_size(&self.key).is_some()
    }

    /// The size of its own blob. Chunks count with their packs.
    pub fn stored_bytes(&self) -> u64 {
        list_size(&self.key).unwrap_or(self.pointer.size)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Added {
    /// Under this key, or under another.
    Done,
    /// A collection has condemned the key, or raised the fence.
    Collected,
}

impl Records {
    pub async fn contents(
        &self,
        project_id: &str,
        hashes: impl IntoIterator<Item = ContentHash>,
    ) -> Result<HashMap<Pointer, Stored<Content>>> {
        let keys: HashSet<_> = hashes.into_iter().map(|hash| hash.to_string()).collect();
        let found = self.get_many::<Content>(&partition(project_id), &Vec::from_iter(keys)).await?;
        Ok(found.into_iter().map(|(_, content)| (content.pointer, content)).collect())
    }

    pub async fn content(&self, project_id: &str, pointer: Pointer) -> Result<Option<Content>> {
        Ok(self.contents(project_id, [pointer.oid]).await?.remove(&pointer).map(|content| content.value))
    }

    pub async fn all_contents(&self, project_id: &str) -> Result<Vec<Stored<Content>>> {
        Ok(self.all(&partition(project_id)).await?.into_iter().map(|(_, content)| content).collect())
    }

    /// Starts the grace period of content again, unless it began after `fresh_since` and after the last collection did.
    /// Returns those that the project has.
    pub async fn renew_contents(
        &self,
        base: &ProjectRecord,
        pointers: &[Pointer],
        fresh_since: u64,
    ) -> Result<HashMap<Pointer, Content>> {
        let (id, mut renewed) = (&base.project.id, HashMap::new());
        for pointers in pointers.chunks(BATCH) {
            loop {
                let found = self.contents(id, pointers.iter().map(|pointer| pointer.oid)).await?;
                let old =
                    found.values().filter(|content| content.fence < base.fence.value || content.touched < fresh_since);
                let writes = old
                    .map(|content| {
                        let new = Content {
                            touched: time::now(),
                            fence: content.fence.max(base.fence.value),
                            ..content.value.clone()
                        };
                        Ok(Write::put(&partition(id), &content.pointer.oid.to_string(), &new)?.if_still(content))
                    })
                    .collect::<Result<Vec<_>>>()?;
                if writes.is_empty() || self.0.transact(writes).await? {
                    renewed.extend(found.into_iter().map(|(pointer, content)| (pointer, content.value)));
                    break;
                }
            }
        }
        Ok(renewed)
    }

    /// Call it once the verified bytes are durable at `key`. It replaces only a record that names the key `replaced`.
    pub async fn add_content(
        &self,
        project_id: &str,
        pointer: Pointer,
        key: &str,
        replaced: Option<String>,
        fence: Option<&Stored<u64>>,
    ) -> Result<Added> {
        let _only = adding(project_id).await;
        loop {
            let old = self.get::<Content>(&partition(project_id), &pointer.oid.to_string()).await?;
            if old.as_ref().is_some_and(|old| Some(&old.key) != replaced.as_ref()) {
                return Ok(Added::Done);
            }
            let record = self.project(project_id).await?;
            if fence.is_some_and(|fence| fence.value != record.fence.value) {
                return Ok(Added::Collected);
            }
            let now = time::now();
            let content =
                Content { pointer, key: key.to_owned(), touched: now, fence: record.fence.value, checked: now };
            let mut writes = vec![
                Write::put(&partition(project_id), &pointer.oid.to_string(), &content)?.if_as(old.as_ref()),
                Write::delete(&condemned(project_id), key).if_absent(),
                new_total(&record, old.map_or(0, |old| old.stored_bytes()), content.stored_bytes())?,
            ];
            writes.extend(fence.map(|fence| Write::check(&projects::partition(project_id), FENCE, fence)));
            if self.0.transact(writes).await? {
                metrics::counter!("ws_stored_bytes_total", "kind" => "lfs").increment(content.stored_bytes());
                return Ok(Added::Done);
            } else if self.get::<u64>(&condemned(project_id), key).await?.is_some() {
                return Ok(Added::Collected);
            }
        }
    }

    /// For a project that is not visible yet.
    pub async fn add_first_contents(&self, project_id: &str, copies: Vec<(Pointer, String)>) -> Result<()> {
        let write = |(pointer, key): (Pointer, _)| {
            Write::put(
                &partition(project_id),
                &pointer.oid.to_string(),
                &Content { pointer, key, touched: time::now(), fence: 0, checked: 0 },
            )
        };
        self.write_all(copies.into_iter().map(write).collect::<Result<_>>()?).await
    }

    /// Takes a batch of content from the project, but for any that was renewed since it was read.
    pub async fn remove_contents(&self, project_id: &str, contents: &[Stored<Content>]) -> Result<()> {
        loop {
            let now = self.contents(project_id, contents.iter().map(|content| content.pointer.oid)).await?;
            let same: Vec<_> = contents
                .iter()
                .filter(|read| now.get(&read.pointer).is_some_and(|now| now.text == read.text))
                .collect();
            let freed = same.iter().map(|content| content.stored_bytes()).sum();
            let mut writes = vec![new_total(&self.project(project_id).await?, freed, 0)?];
            writes.extend(same.iter().map(|content| {
                Write::delete(&partition(project_id), &content.pointer.oid.to_string()).if_still(content)
            }));
            if same.is_empty() || self.0.transact(writes).await? {
                return Ok(());
            }
        }
    }

    pub async fn condemn(&self, project_id: &str, keys: &[String]) -> Result<()> {
        self.write_all(
            keys.iter().map(|key| Write::put(&condemned(project_id), key, &time::now())).collect::<Result<_>>()?,
        )
        .await
    }

    pub async fn forget_condemned(&self, project_id: &str, before: u64) -> Result<()> {
        let old = self.all::<u64>(&condemned(project_id)).await?.into_iter().filter(|(_, time)| time.value < before);
        self.write_all(old.map(|(key, _)| Write::delete(&condemned(project_id), &key)).collect()).await
    }
}
