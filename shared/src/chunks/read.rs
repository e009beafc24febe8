//! Reading chunks out of their packs, in a given order, with few requests.

use std::collections::HashMap;
use std::io;
use std::ops::Range;

use bytes::{Buf, Bytes};
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;

use super::pack::Entry;
use super::{Chunk, PackId};

/// Up to so many ranges are read as they are. With more, a request costs more than reading across a gap.
const FEW_RANGES: usize = 16;
const LONGEST_GAP: u64 = 1 << 20;
const MOST_OPEN: usize = 32;

pub type Pieces = BoxStream<'static, io::Result<Bytes>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Located {
    pub entry: Entry,
    pub pack: PackId,
    pub offset: u64,
}

impl Located {
    fn end(&self) -> u64 {
        self.offset + u64::from(self.entry.stored)
    }
}

pub trait Packs {
    /// None if there is no such pack.
    fn open(&self, pack: PackId, range: Range<u64>) -> impl Future<Output = io::Result<Option<Pieces>>> + Send;
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("chunk pack {0} {1}")]
    Damaged(PackId, Damage),
    /// Nothing is known of the pack itself.
    #[error("{1}")]
    Unreadable(PackId, io::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Damage {
    #[error("is missing")]
    Missing,
    #[error("is cut short")]
    Cut,
    #[error("has a wrong chunk")]
    WrongChunk,
    #[error("has a wrong index")]
    WrongIndex,
    #[error("lacks a chunk")]
    Lacking,
}

/// For each chunk the number of the range that has it, and for each range its end.
fn ranges_of(chunks: &[Located], longest_gap: u64) -> (Vec<usize>, Vec<u64>) {
    let (mut numbers, mut ends, mut latest) = (Vec::new(), Vec::<u64>::new(), HashMap::new());
    for (position, chunk) in chunks.iter().enumerate() {
        let is_repeat = position > 0 && chunks[position - 1] == *chunk;
        let reaches = |range: &usize| is_repeat || (ends[*range]..=ends[*range] + longest_gap).contains(&chunk.offset);
        let range = latest.get(&chunk.pack).copied().filter(reaches).unwrap_or(ends.len());
        ends.resize(ends.len().max(range + 1), 0);
        ends[range] = chunk.end();
        latest.insert(chunk.pack, range);
        numbers.push(range);
    }
    (numbers, ends)
}

/// A range that is being read.
struct Cursor {
    pieces: Pieces,
    /// What has arrived from `offset` on.
    ahead: Bytes,
    offset: u64,
    last_used: usize,
}

impl Cursor {
    /// At most `most` bytes, and none at the end.
    async fn take(&mut self, most: u64) -> io::Result<Option<Bytes>> {
        while !self.ahead.has_remaining() {
            let Some(piece) = self.pieces.try_next().await? else { return Ok(None) };
            self.ahead = piece;
        }
        let taken = self.ahead.split_to(most.min(self.ahead.len() as u64) as usize);
        self.offset += taken.len() as u64;
        Ok(Some(taken))
    }

    /// None if the pack ends before the chunk does.
    async fn read(&mut self, chunk: &Located) -> io::Result<Option<Bytes>> {
        while self.offset < chunk.offset {
            let Some(_gap) = self.take(chunk.offset - self.offset).await? else { return Ok(None) };
        }
        let (size, mut joined) = (chunk.entry.stored as usize, Vec::new());
        while self.offset < chunk.end() {
            let Some(part) = self.take(chunk.end() - self.offset).await? else { return Ok(None) };
            if part.len() == size {
                return Ok(Some(part));
            }
            joined.reserve_exact(size - joined.len());
            joined.extend_from_slice(&part);
        }
        Ok(Some(joined.into()))
    }
}

/// Chunks of different packs may alternate: each pack's range stays open while the others are read.
pub struct Reader<P> {
    pub packs: P,
    chunks: Vec<Located>,
    range_of: Vec<usize>,
    range_ends: Vec<u64>,
    open: HashMap<usize, Cursor>,
    position: usize,
    /// The stored bytes of the chunk before.
    last: Bytes,
    decompressor: Option<zstd::bulk::Decompressor<'static>>,
}

impl<P: Packs> Reader<P> {
    pub fn new(packs: P, chunks: Vec<Located>) -> Self {
        let (range_of, range_ends) = Some(ranges_of(&chunks, 0))
            .filter(|(_, ends)| ends.len() <= FEW_RANGES)
            .unwrap_or_else(|| ranges_of(&chunks, LONGEST_GAP));
        let (open, last) = Default::default();
        Self { packs, chunks, range_of, range_ends, open, position: 0, last, decompressor: None }
    }

    /// The next chunk, checked against its hash. After a wrong one, the next call goes on behind it.
    pub async fn next(&mut self) -> Result<Option<Bytes>, Fault> {
        let Some(stored) = self.next_stored().await? else { return Ok(None) };
        let Located { entry, pack, .. } = self.chunks[self.position - 1];
        let bytes = if entry.is_compressed() {
            let decompressor = match &mut self.decompressor {
                Some(made) => made,
                none => none.insert(zstd::bulk::Decompressor::new().map_err(|error| Fault::Unreadable(pack, error))?),
            };
            decompressor.decompress(&stored, entry.chunk.size as usize).ok().map(Bytes::from)
        } else {
            Some(stored)
        };
        bytes.filter(|bytes| Chunk::of(bytes) == entry.chunk).map(Some).ok_or(Fault::Damaged(pack, Damage::WrongChunk))
    }

    /// The next chunk as its pack has it, unchecked.
    pub async fn next_stored(&mut self) -> Result<Option<Bytes>, Fault> {
        let Some(&chunk) = self.chunks.get(self.position) else { return Ok(None) };
        if self.position == 0 || self.chunks[self.position - 1] != chunk {
            let was_open = self.open.contains_key(&self.range_of[self.position]);
            self.last = match self.read(chunk).await {
                // A store may close a connection that waited long for its turn.
                Err(Fault::Unreadable(..)) if was_open => self.read(chunk).await?,
                read => read?,
            };
        }
        self.position += 1;
        Ok(Some(self.last.clone()))
    }

    async fn read(&mut self, chunk: Located) -> Result<Bytes, Fault> {
        let (range, pack) = (self.range_of[self.position], chunk.pack);
        let (end, unreadable) = (self.range_ends[range], |error| Fault::Unreadable(pack, error));
        let mut cursor = match self.open.remove(&range) {
            Some(cursor) => cursor,
            None => {
                let idlest = self.open.iter().min_by_key(|(_, cursor)| cursor.last_used).map(|(range, _)| *range);
                idlest.filter(|_| self.open.len() >= MOST_OPEN).and_then(|idlest| self.open.remove(&idlest));
                let opened = self.packs.open(pack, chunk.offset..end).await.map_err(unreadable)?;
                let pieces = opened.ok_or(Fault::Damaged(pack, Damage::Missing))?;
                Cursor { pieces, ahead: Bytes::new(), offset: chunk.offset, last_used: 0 }
            }
        };
        let bytes = cursor.read(&chunk).await.map_err(unreadable)?.ok_or(Fault::Damaged(pack, Damage::Cut))?;
        if cursor.offset < end {
            self.open.insert(range, Cursor { last_used: self.position, ..cursor });
        } else {
            // A connection is used again only if its answer was read to the end.
            cursor.pieces.try_next().await.ok();
        }
        Ok(bytes)
    }
}
