//! The format of a chunk pack: a header, an index, then the chunks' stored bytes in the index's order.
//!
//! The header is `WSCP`, the format's version and the number of chunks. The index has each chunk's hash, size and
//! stored size. Numbers have four bytes, big-endian.

use super::{Chunk, MAX_CHUNK_BYTES};

const MAGIC: &[u8; 4] = b"WSCP";
const VERSION: u32 = 1;
pub const HEADER_BYTES: usize = 12;
const ENTRY_BYTES: usize = 24;
pub const MAX_PACK_CHUNKS: usize = 4096;
/// Of its chunks, before compression.
pub const MAX_PACK_CONTENT: u64 = 64 << 20;
pub const MAX_PACK_BYTES: u64 = MAX_PACK_CONTENT + index_bytes(MAX_PACK_CHUNKS);

/// The default stands for a chunk that was collected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub chunk: Chunk,
    /// If it is less than the chunk's size, the bytes are one Zstandard frame.
    pub stored: u32,
}

impl Entry {
    pub fn is_collected(&self) -> bool {
        self.stored == 0
    }

    pub fn is_compressed(&self) -> bool {
        self.stored < self.chunk.size
    }

    pub fn is_possible(&self) -> bool {
        *self == Self::default() || (1..=self.chunk.size).contains(&self.stored) && self.chunk.size <= MAX_CHUNK_BYTES
    }
}

/// With the header.
pub const fn index_bytes(chunks: usize) -> u64 {
    (HEADER_BYTES + chunks * ENTRY_BYTES) as u64
}

pub fn size_of_pack(index: &[Entry]) -> u64 {
    index_bytes(index.len()) + index.iter().map(|entry| u64::from(entry.stored)).sum::<u64>()
}

/// Where each chunk's stored bytes begin.
pub fn offsets(index: &[Entry]) -> impl Iterator<Item = u64> {
    let advance = |end: &mut u64, entry: &Entry| Some(std::mem::replace(end, *end + u64::from(entry.stored)));
    index.iter().scan(index_bytes(index.len()), advance)
}

pub fn encode_index(index: &[Entry]) -> Vec<u8> {
    let mut bytes = [*MAGIC, VERSION.to_be_bytes(), (index.len() as u32).to_be_bytes()].concat();
    for Entry { chunk, stored } in index {
        bytes.extend(chunk.hash.into_iter().chain(chunk.size.to_be_bytes()).chain(stored.to_be_bytes()));
    }
    bytes
}

/// Reads the index at the start of a pack. None unless that is one of this format, of `size` bytes, within the limits.
pub fn parse_index(start: &[u8], size: u64) -> Option<Vec<Entry>> {
    let number = |bytes: &[u8]| Some(u32::from_be_bytes(*bytes.first_chunk()?));
    let rest = start.strip_prefix(MAGIC)?.strip_prefix(&VERSION.to_be_bytes())?;
    let count = Some(number(rest)? as usize).filter(|count| *count <= MAX_PACK_CHUNKS)?;
    let entry = |bytes: &[u8]| {
        let chunk = Chunk { hash: *bytes.first_chunk()?, size: number(&bytes[16..])? };
        Some(Entry { chunk, stored: number(&bytes[20..])? }).filter(Entry::is_possible)
    };
    let entries = start.get(HEADER_BYTES..index_bytes(count) as usize)?.chunks(ENTRY_BYTES);
    let index: Vec<_> = entries.map(entry).collect::<Option<_>>()?;
    let content: u64 = index.iter().map(|entry| u64::from(entry.chunk.size)).sum();
    (size_of_pack(&index) == size && content <= MAX_PACK_CONTENT).then_some(index)
}
