//! Which chunk packs each project has, and the hooks by which they are found.
//!
//! A hook is a record for one chunk's hash that names its pack. Only the few smallest hashes of a pack are hooks, so a
//! search need look up only the smallest hashes of a file.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use ws_shared::chunks::{ChunkHash, PackId};
use ws_shared::lfs::pointer::ContentHash;
use ws_shared::time;

use super::content::{adding, condemned, new_total};
use super::{Format, Records, Stored, Write};

fn partition(project_id: &str) -> String {
    format!("packs/{project_id}")
}

fn hooks(project_id: &str) -> String {
    format!("hooks/{project_id}")
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PackRecord {
    pub format: Format,
    /// In the blob store.
    pub key: String,
    pub size: u64,
    /// The length of its index, and how many of those are not collected.
    pub chunks: u32,
    pub kept: u32,
    #[serde(with = "hex")]
    pub index_hash: ChunkHash,
    pub hooks: Vec<String>,
    /// The content that it was made for, and when.
    pub made_for: ContentHash,
    pub made: u64,
    /// The numbers of chunks that no new list may use, as a collection is about to take them.
    pub doomed: BTreeSet<u32>,
    /// That collection's fence, so that no two marks are alike.
    pub doomed_at: u64,
}

pub type PackRecords = HashMap<PackId, Stored<PackRecord>>;

fn by_id(found: Vec<(String, Stored<PackRecord>)>) -> PackRecords {
    found.into_iter().filter_map(|(id, pack)| Some((PackId::from_hex(&id)?, pack))).collect()
}

/// The record, then its hooks.
fn puts(project_id: &str, id: PackId, pack: &PackRecord) -> Result<(Write, Vec<Write>)> {
    let hooks = pack.hooks.iter().map(|hook| Write::put(&hooks(project_id), hook, &id.to_string()));
    Ok((Write::put(&partition(project_id), &id.to_string(), pack)?, hooks.collect::<Result<_>>()?))
}

impl Records {
    pub async fn packs(&self, project_id: &str, ids: impl IntoIterator<Item = PackId>) -> Result<PackRecords> {
        let keys: HashSet<_> = ids.into_iter().map(|id| id.to_string()).collect();
        self.get_many(&partition(project_id), &Vec::from_iter(keys)).await.map(by_id)
    }

    pub async fn pack(&self, project_id: &str, id: PackId) -> Result<Option<Stored<PackRecord>>> {
        self.get(&partition(project_id), &id.to_string()).await
    }

    pub async fn all_packs(&self, project_id: &str) -> Result<PackRecords> {
        self.all(&partition(project_id)).await.map(by_id)
    }

    /// The hashes must differ.
    pub async fn hooked_packs(&self, project_id: &str, hashes: &[ChunkHash]) -> Result<BTreeSet<PackId>> {
        let found =
            self.get_many::<String>(&hooks(project_id), &Vec::from_iter(hashes.iter().map(hex::encode))).await?;
        Ok(found.iter().filter_map(|(_, id)| PackId::from_hex(id)).collect())
    }

    /// Adds a pack whose bytes are durable, writes it anew, or removes it.
    /// False if its record is not `old` any more, or a collection has condemned the new key or the id.
    pub async fn replace_pack(
        &self,
        project_id: &str,
        id: PackId,
        old: Option<&Stored<PackRecord>>,
        new: Option<&PackRecord>,
    ) -> Result<bool> {
        let _only = if old.is_none() { Some(adding(project_id).await) } else { None };
        let (before, after) = (old.map_or(0, |old| old.size), new.map_or(0, |new| new.size));
        let is_dropped = |hook: &&String| new.is_none_or(|new| !new.hooks.contains(hook));
        let dropped: Vec<_> = old.iter().flat_map(|old| &old.hooks).filter(is_dropped).cloned().collect();
        // A link that outlives its pack must not put other bytes under an id whose chunks were checked.
        let names: Vec<_> = new.iter().flat_map(|new| [new.key.clone(), id.to_string()]).collect();
        while self.pack(project_id, id).await?.map(|now| now.text) == old.map(|old| old.text.clone()) {
            let (own, mut writes) = match new {
                Some(new) => puts(project_id, id, new)?,
                None => (
                    Write::delete(&partition(project_id), &id.to_string()),
                    vec![Write::put(&condemned(project_id), &id.to_string(), &time::now())?],
                ),
            };
            writes.push(own.if_as(old));
            writes.push(new_total(&self.project(project_id).await?, before, after)?);
            writes.extend(names.iter().map(|name| Write::delete(&condemned(project_id), name).if_absent()));
            let hooked = self.get_many::<String>(&hooks(project_id), &dropped).await?;
            let ours = hooked.iter().filter(|(_, pack)| pack.value == id.to_string());
            writes.extend(ours.map(|(hook, pack)| Write::delete(&hooks(project_id), hook).if_still(pack)));
            if self.0.transact(writes).await? {
                metrics::counter!("ws_stored_bytes_total", "kind" => "lfs").increment(after.saturating_sub(before));
                return Ok(true);
            } else if !self.get_many::<u64>(&condemned(project_id), &names).await?.is_empty() {
                break;
            }
        }
        Ok(false)
    }

    /// None if its record is not `old` any more.
    pub async fn doom_chunks(
        &self,
        project_id: &str,
        id: PackId,
        old: &Stored<PackRecord>,
        doomed: BTreeSet<u32>,
        fence: u64,
    ) -> Result<Option<Stored<PackRecord>>> {
        let value = PackRecord { doomed, doomed_at: fence, ..old.value.clone() };
        let write = Write::put(&partition(project_id), &id.to_string(), &value)?.if_still(old);
        let text = write.value.clone().unwrap_or_default();
        Ok(self.0.transact(vec![write]).await?.then_some(Stored { value, text }))
    }

    /// For a project that is not visible yet.
    pub async fn add_first_packs(&self, project_id: &str, packs: &[(PackId, PackRecord)]) -> Result<()> {
        for (id, pack) in packs {
            let (own, mut writes) = puts(project_id, *id, pack)?;
            writes.push(own);
            self.write_all(writes).await?;
        }
        Ok(())
    }
}
