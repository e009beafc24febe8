//! The messages that move content as chunks. Each is the body of a POST to a step under the batch API's `chunks` link,
//! or its answer, in Protocol Buffers.

use std::collections::BTreeMap;

use prost::Message;

use super::pack::Entry;
use super::read::Located;
use super::{Address, Chunk, ChunkHash, MAX_CHUNKS, PackId};
use crate::lfs::batch::Link;

/// A server that speaks another answers as to any LFS client.
pub const VERSION: u32 = 1;
pub const MAX_STEP_BYTES: usize = 16 << 20;
pub const MAX_LIKES: usize = 4;

pub mod step {
    /// `Query`, answered by `Found`.
    pub const FIND: &str = "find";
    /// `Offer`, answered by `Welcome`.
    pub const OFFER: &str = "offer";
    /// `List`, answered by `Verdict`.
    pub const FINISH: &str = "finish";
    /// Nothing, answered by `Layout`.
    pub const LAYOUT: &str = "layout";
}

/// Chunks that follow each other in a content and in one pack. Without a pack, chunks that are not stored.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Run {
    #[prost(fixed64, optional, tag = 1)]
    pack: Option<u64>,
    #[prost(uint32, tag = 2)]
    first: u32,
    #[prost(uint32, tag = 3)]
    count: u32,
}

impl Run {
    pub fn all_of(addresses: impl IntoIterator<Item = Option<Address>>) -> Vec<Self> {
        let mut runs = Vec::<Self>::new();
        for address in addresses {
            match runs.last_mut() {
                Some(last) if last.address(last.count) == address => last.count += 1,
                _ => {
                    let first = address.map_or(0, |address| address.number);
                    runs.push(Self { pack: address.map(|address| address.pack.0), first, count: 1 });
                }
            }
        }
        runs
    }

    fn address(&self, step: u32) -> Option<Address> {
        Some(Address { pack: PackId(self.pack?), number: self.first.saturating_add(step) })
    }

    pub fn addresses(runs: &[Self]) -> impl Iterator<Item = Option<Address>> {
        runs.iter().flat_map(|run| (0..run.count).map(|step| run.address(step)))
    }
}

/// Which of a content's chunks does the project have?
#[derive(Clone, Message)]
pub struct Query {
    /// Of all its chunks, in order, one after the other.
    #[prost(bytes, tag = 1)]
    pub hashes: Vec<u8>,
    /// The SHA-256 of contents that it is probably like, such as the version that was edited.
    #[prost(bytes, repeated, tag = 2)]
    pub likes: Vec<Vec<u8>>,
    /// Packs that turned out to be of no use.
    #[prost(fixed64, repeated, tag = 3)]
    pub avoid: Vec<u64>,
}

impl Query {
    pub fn hashes(&self) -> &[ChunkHash] {
        self.hashes.as_chunks().0
    }
}

#[derive(Message)]
pub struct Found {
    #[prost(message, repeated, tag = 1)]
    pub runs: Vec<Run>,
    /// Whether an offer must have the pack's SHA-256, as packs go straight to a store.
    #[prost(bool, tag = 2)]
    pub wants_checksums: bool,
}

/// May I store a pack?
#[derive(Message)]
pub struct Offer {
    #[prost(uint64, tag = 1)]
    pub size: u64,
    #[prost(bytes, tag = 2)]
    pub checksum: Vec<u8>,
    /// An estimate for this content's later packs, so that what will not fit is refused early.
    #[prost(uint64, tag = 3)]
    pub bytes_to_come: u64,
    /// From 0, if the content is just this upload's packs in order. The server then hashes it as they come.
    #[prost(uint32, optional, tag = 4)]
    pub place: Option<u32>,
}

/// The links work as those of any LFS upload.
#[derive(Message)]
pub struct Welcome {
    #[prost(fixed64, tag = 1)]
    pub pack: u64,
    #[prost(message, optional, tag = 2)]
    pub upload: Option<Link>,
    #[prost(message, optional, tag = 3)]
    pub verify: Option<Link>,
    /// Why there are no links.
    #[prost(string, tag = 4)]
    pub refusal: String,
}

/// The chunks that a content is made of.
#[derive(Message)]
pub struct List {
    #[prost(message, repeated, tag = 1)]
    pub runs: Vec<Run>,
}

impl List {
    /// None if a chunk has no address, or there are too many.
    pub fn addresses(&self) -> Option<Vec<Address>> {
        let addresses: Vec<_> = Run::addresses(&self.runs).take(MAX_CHUNKS + 1).collect::<Option<_>>()?;
        (addresses.len() <= MAX_CHUNKS).then_some(addresses)
    }
}

/// With neither field, the chunks are whole but are not the content that the pointer names.
#[derive(Message, PartialEq)]
pub struct Verdict {
    #[prost(bool, tag = 1)]
    pub is_stored: bool,
    /// A pack that is damaged, or from which a chunk of the list was collected.
    #[prost(fixed64, optional, tag = 2)]
    pub unusable: Option<u64>,
}

/// Where a content's chunks are.
#[derive(Message)]
pub struct Layout {
    #[prost(message, repeated, tag = 1)]
    chunks: Vec<LaidOut>,
    /// By pack. They serve ranges.
    #[prost(btree_map = "fixed64, message", tag = 2)]
    pub links: BTreeMap<u64, Link>,
}

#[derive(Message)]
struct LaidOut {
    #[prost(bytes, tag = 1)]
    hash: Vec<u8>,
    #[prost(uint32, tag = 2)]
    size: u32,
    #[prost(uint32, tag = 3)]
    stored: u32,
    #[prost(fixed64, tag = 4)]
    pack: u64,
    #[prost(uint32, tag = 5)]
    offset: u32,
}

impl Layout {
    pub fn new(chunks: &[Located], links: BTreeMap<u64, Link>) -> Self {
        let lay_out = |Located { entry: Entry { chunk, stored }, pack, offset }: &Located| LaidOut {
            hash: chunk.hash.into(),
            size: chunk.size,
            stored: *stored,
            pack: pack.0,
            offset: *offset as u32,
        };
        Self { chunks: chunks.iter().map(lay_out).collect(), links }
    }

    /// None unless they could be a content of that size.
    pub fn chunks(&self, size: u64) -> Option<Vec<Located>> {
        let locate = |one: &LaidOut| {
            let entry =
                Entry { chunk: Chunk { hash: one.hash[..].try_into().ok()?, size: one.size }, stored: one.stored };
            entry.is_possible().then_some(Located { entry, pack: PackId(one.pack), offset: one.offset.into() })
        };
        let is_whole = self.chunks.iter().map(|one| u64::from(one.size)).sum::<u64>() == size;
        self.chunks.iter().map(locate).collect::<Option<_>>().filter(|_| is_whole)
    }
}

/// How often to try to store a content. A try avoids the packs that spoiled earlier ones, and the last reuses nothing.
pub const TRIES: usize = 4;
