//! Large content as chunks, so that an edit moves and stores only the chunks that it changed.
//!
//! A file is cut where its own bytes say, so an insertion moves no later cut. Chunks are stored together in chunk
//! packs. A chunk's hash finds it again and shows damage, but proves nothing: only the pointer's SHA-256 does.

pub mod cut;
pub mod draft;
pub mod pack;
pub mod plan;
pub mod protocol;
pub mod read;

use std::fmt;

use xxhash_rust::xxh3::xxh3_128;

use crate::content::is_binary;

/// Smaller content is never cut.
pub const SMALLEST_TEXT: u64 = 64 << 10;
/// Smaller binary content is not cut either: it seldom changes in part, and plain clients get it straight from a store.
pub const SMALLEST_BINARY: u64 = 4 << 20;
/// Of one content.
pub const MAX_CHUNKS: usize = 1 << 18;
pub const MAX_CHUNK_BYTES: u32 = 8 << 20;

pub fn is_worth_cutting(size: u64, start: &[u8]) -> bool {
    size >= if is_binary(start) { SMALLEST_BINARY } else { SMALLEST_TEXT }
}

pub type ChunkHash = [u8; 16];

pub fn hash_of(bytes: &[u8]) -> ChunkHash {
    xxh3_128(bytes).to_be_bytes()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Chunk {
    pub hash: ChunkHash,
    pub size: u32,
}

impl Chunk {
    pub fn of(bytes: &[u8]) -> Self {
        Self { hash: hash_of(bytes), size: bytes.len() as u32 }
    }
}

/// A chunk pack keeps its id, and its chunks keep their numbers, when a collection writes it anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PackId(pub u64);

impl PackId {
    pub fn from_hex(text: &str) -> Option<Self> {
        u64::from_str_radix(text, 16).ok().filter(|_| text.len() == 16).map(Self)
    }
}

impl fmt::Display for PackId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// A chunk, by its pack and its number there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub pack: PackId,
    pub number: u32,
}

impl Address {
    pub fn next(self) -> Self {
        Self { number: self.number.saturating_add(1), ..self }
    }
}
