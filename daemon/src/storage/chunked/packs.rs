//! Chunk packs in the blob store: taking one in, reading its index, and writing one from the chunks of others.

use std::collections::{BTreeSet, HashMap};
use std::future::ready;
use std::io;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use ws_shared::chunks::pack::{Entry, MAX_PACK_CHUNKS, encode_index, index_bytes, offsets, parse_index, size_of_pack};
use ws_shared::chunks::read::{Damage, Located};
use ws_shared::chunks::{Address, PackId, hash_of};
use ws_shared::lfs::pointer::ContentHash;
use ws_shared::problem::Problem;
use ws_shared::time;

use super::assembly::Assembly;
use super::{Broken, unless_broken};
use crate::storage::Storage;
use crate::storage::blobs::{Expected, Pieces, new_pack_key, read_start};
use crate::storage::database::{Format, PackRecord};
use crate::support::errors::into_io;

const READS_AT_ONCE: usize = 16;
const FEWEST_HOOKS: usize = 4;
/// With the most chunks, a pack's old and new hooks still fit in one transaction.
const CHUNKS_PER_HOOK: usize = 128;

/// The numbers of the chunks that some lists use, by pack.
pub type Uses = HashMap<PackId, BTreeSet<u32>>;

pub fn note_uses(uses: &mut Uses, addresses: &[Address]) {
    for run in addresses.chunk_by(|left, right| left.pack == right.pack) {
        uses.entry(run[0].pack).or_default().extend(run.iter().map(|address| address.number));
    }
}

pub struct Pack {
    pub record: PackRecord,
    /// By number.
    pub chunks: Vec<Located>,
}

impl Pack {
    pub fn chunk(&self, number: u32) -> Option<Located> {
        self.chunks.get(number as usize).copied().filter(|chunk| !chunk.entry.is_collected())
    }

    /// The same, unless a collection is about to take it.
    pub fn usable(&self, number: u32) -> Option<Located> {
        self.chunk(number).filter(|_| !self.record.doomed.contains(&number))
    }
}

/// Of the packs that were asked for, those that can be read.
#[derive(Default)]
pub struct Indexes {
    pub packs: HashMap<PackId, Pack>,
    damaged: HashMap<PackId, Damage>,
}

impl Indexes {
    pub fn pack(&self, id: PackId) -> Result<&Pack, Broken> {
        self.packs.get(&id).ok_or_else(|| Broken::Pack(id, self.damaged.get(&id).copied().unwrap_or(Damage::Missing)))
    }

    pub fn locate(&self, addresses: &[Address]) -> Result<Vec<Located>, Broken> {
        let locate = |at: &Address| self.pack(at.pack)?.chunk(at.number).ok_or(Broken::Pack(at.pack, Damage::Lacking));
        addresses.iter().map(locate).collect()
    }

    /// The same for all of a content's list, whose chunks must add up to its size.
    pub fn locate_content(&self, addresses: &[Address], size: u64) -> Result<Vec<Located>, Broken> {
        let chunks = self.locate(addresses)?;
        let total: u64 = chunks.iter().map(|chunk| u64::from(chunk.entry.chunk.size)).sum();
        if total == size { Ok(chunks) } else { Err(Broken::Hash) }
    }
}

fn record_of(key: String, index: &[Entry], made_for: ContentHash) -> PackRecord {
    let kept = || index.iter().filter(|entry| !entry.is_collected());
    let hashes: BTreeSet<_> = kept().map(|entry| entry.chunk.hash).collect();
    PackRecord {
        format: Format,
        key,
        size: size_of_pack(index),
        chunks: index.len() as u32,
        kept: kept().count() as u32,
        index_hash: hash_of(&encode_index(index)),
        hooks: hashes.iter().take(FEWEST_HOOKS + hashes.len() / CHUNKS_PER_HOOK).map(hex::encode).collect(),
        made_for,
        made: time::now(),
        doomed: BTreeSet::new(),
        doomed_at: 0,
    }
}

impl Storage {
    /// Gives the project a pack that is durable at `key`. Its chunks are checked when a list first uses them.
    /// If a collection took the key meanwhile, that list is refused.
    pub async fn add_pack(
        &self,
        project_id: &str,
        id: PackId,
        key: String,
        size: u64,
        made_for: ContentHash,
    ) -> Result<()> {
        let Some(start) = read_start(&*self.blobs, &key, size.min(index_bytes(MAX_PACK_CHUNKS))).await? else {
            return Ok(());
        };
        let Some(index) = parse_index(&start, size) else {
            self.blobs.delete(vec![key]).await?;
            return Err(Problem::invalid("what was uploaded is not a chunk pack", "upgrade wsd and the sidecar").into());
        };
        self.records.replace_pack(project_id, id, None, Some(&record_of(key, &index, made_for))).await.map(drop)
    }

    pub async fn indexes(&self, project_id: &str, ids: impl IntoIterator<Item = PackId>) -> Result<Indexes> {
        let ids: BTreeSet<_> = ids.into_iter().collect();
        let load = |(id, record): (PackId, PackRecord)| async move {
            anyhow::Ok((id, unless_broken(self.load_pack(project_id, id, record).await)?))
        };
        let records: Vec<_> =
            self.records.packs(project_id, ids).await?.into_iter().map(|(id, it)| (id, it.value)).collect();
        let (mut loaded, mut indexes) =
            (stream::iter(records).map(load).buffer_unordered(READS_AT_ONCE), Indexes::default());
        while let Some((id, pack)) = loaded.try_next().await? {
            match pack {
                Ok(pack) => indexes.packs.extend([(id, pack)]),
                Err(Broken::Pack(_, damage)) => indexes.damaged.extend([(id, damage)]),
                Err(other) => return Err(other.into()),
            }
        }
        Ok(indexes)
    }

    pub async fn indexes_for(&self, project_id: &str, addresses: &[Address]) -> Result<Indexes> {
        self.indexes(project_id, BTreeSet::from_iter(addresses.iter().map(|address| address.pack))).await
    }

    /// It follows a pack that a collection has written anew.
    pub async fn load_pack(&self, project_id: &str, id: PackId, mut record: PackRecord) -> Result<Pack> {
        loop {
            if let Some(start) = read_start(&*self.blobs, &record.key, index_bytes(record.chunks as usize)).await? {
                let index = parse_index(&start, record.size).filter(|_| hash_of(&start) == record.index_hash);
                let index = index.ok_or(Broken::Pack(id, Damage::WrongIndex))?;
                let chunks =
                    index.iter().zip(offsets(&index)).map(|(&entry, offset)| Located { entry, pack: id, offset });
                return Ok(Pack { chunks: chunks.collect(), record });
            }
            let now = self.records.pack(project_id, id).await?.filter(|now| now.key != record.key);
            record = now.ok_or(Broken::Pack(id, Damage::Missing))?.value;
        }
    }

    /// Writes a pack under a new key, and returns the record that would make it count.
    pub(super) async fn write_pack(
        &self,
        (project_id, id): (&str, PackId),
        index: &[Entry],
        made_for: ContentHash,
        chunks: Assembly,
    ) -> Result<PackRecord> {
        let record = record_of(new_pack_key(project_id, id)?, index, made_for);
        let rest = stream::try_unfold(chunks, |mut chunks| async move {
            let next = unless_broken(chunks.next_stored().await).map_err(into_io)?;
            Ok(next.map_err(io::Error::other)?.map(|bytes| (bytes, chunks)))
        });
        let pieces: Pieces = stream::once(ready(Ok(encode_index(index).into()))).chain(rest).boxed();
        ensure!(self.blobs.write(&record.key, Expected::size(record.size), pieces).await?, "a pack has a wrong size");
        Ok(record)
    }

    /// Writes a pack of one project for the same or another, with only the chunks to `keep`.
    pub async fn thin_pack(
        &self,
        [from, to]: [&str; 2],
        id: PackId,
        pack: &Pack,
        keep: &BTreeSet<u32>,
    ) -> Result<PackRecord> {
        let entry = |number| pack.chunk(number).filter(|_| keep.contains(&number)).map(|chunk| chunk.entry);
        let index: Vec<_> = (0..pack.record.chunks).map(|number| entry(number).unwrap_or_default()).collect();
        let kept = keep.iter().filter(|number| entry(**number).is_some()).map(|&number| Address { pack: id, number });
        let chunks = Assembly::open(self, from, kept.collect()).await?;
        Ok(PackRecord {
            made: pack.record.made,
            ..self.write_pack((to, id), &index, pack.record.made_for, chunks).await?
        })
    }
}
