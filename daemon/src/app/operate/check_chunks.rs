//! Checking chunked contents. Versions share most of their chunks, so each pack is read once.

use std::collections::HashMap;

use anyhow::Result;
use ws_shared::chunks::PackId;
use ws_shared::chunks::read::Damage;

use crate::storage::Storage;
use crate::storage::chunked::{Broken, Pack, unless_broken};
use crate::storage::database::Content;

/// With its damaged chunks, by number.
type Examined = (Pack, HashMap<u32, Damage>);

pub struct ChunkChecker<'a> {
    storage: &'a Storage,
    project_id: &'a str,
    /// Of the project's blobs, by key.
    sizes: &'a HashMap<String, u64>,
    reads_chunks: bool,
    packs: HashMap<PackId, Result<Examined, Broken>>,
}

impl<'a> ChunkChecker<'a> {
    pub fn new(storage: &'a Storage, project_id: &'a str, sizes: &'a HashMap<String, u64>, reads_chunks: bool) -> Self {
        Self { storage, project_id, sizes, reads_chunks, packs: HashMap::new() }
    }

    pub async fn check(&mut self, content: &Content) -> Result<Result<(), Broken>> {
        unless_broken(self.require_whole(content).await)
    }

    async fn require_whole(&mut self, content: &Content) -> Result<()> {
        let mut size = 0;
        for address in self.storage.read_list(content.pointer.oid, &content.key).await? {
            if !self.packs.contains_key(&address.pack) {
                self.packs.insert(address.pack, unless_broken(self.examine(address.pack).await)?);
            }
            let (pack, damaged) = self.packs[&address.pack].as_ref().map_err(|broken| *broken)?;
            let chunk = pack.chunk(address.number).ok_or(Broken::Pack(address.pack, Damage::Lacking))?;
            damaged.get(&address.number).map_or(Ok(()), |damage| Err(Broken::Pack(address.pack, *damage)))?;
            size += u64::from(chunk.entry.chunk.size);
        }
        if size == content.pointer.size { Ok(()) } else { Err(Broken::Hash.into()) }
    }

    async fn examine(&self, id: PackId) -> Result<Examined> {
        let record = self.storage.records.pack(self.project_id, id).await?.ok_or(Broken::Pack(id, Damage::Missing))?;
        let pack = self.storage.load_pack(self.project_id, id, record.value).await?;
        let has_its_size = self.sizes.get(&pack.record.key) == Some(&pack.record.size);
        let damaged = match self.reads_chunks || !has_its_size {
            true => self.storage.scrub_pack(id, &pack).await?,
            false => HashMap::new(),
        };
        Ok((pack, damaged))
    }
}
