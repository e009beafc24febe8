//! Which chunks of a content must be stored, in which packs, and the list that results.

use super::draft::Span;
use super::pack::{MAX_PACK_CHUNKS, MAX_PACK_CONTENT};
use super::protocol::Run;
use super::{Address, Chunk, PackId};

const SMALLEST_FULL_PACK: u64 = 16 << 20;
/// An upload goes in about so many packs, if their limits allow. One that is cut loses a pack.
const PACKS_PER_UPLOAD: u64 = 8;

pub struct Plan {
    spans: Vec<Span>,
    addresses: Vec<Option<Address>>,
}

/// The chunks of one new pack, by their positions in the content.
pub struct Group {
    positions: Vec<usize>,
    /// Before compression.
    pub bytes: u64,
}

pub fn spans_of(chunks: impl IntoIterator<Item = Chunk>) -> impl Iterator<Item = Span> {
    let advance = |end: &mut u64, chunk: Chunk| {
        Some(Span { chunk, offset: std::mem::replace(end, *end + u64::from(chunk.size)) })
    };
    chunks.into_iter().scan(0, advance)
}

impl Plan {
    /// `stored` has the address of each chunk that the project has.
    pub fn new(chunks: &[Chunk], stored: impl IntoIterator<Item = Option<Address>>) -> Self {
        let addresses = stored.into_iter().chain(std::iter::repeat(None)).take(chunks.len()).collect();
        Self { spans: spans_of(chunks.iter().copied()).collect(), addresses }
    }

    /// As in a stretch of zeros. A repeat from further away is stored again, as each would cost a reader a request.
    fn is_repeat(&self, position: usize) -> bool {
        position > 0 && self.spans[position - 1].chunk == self.spans[position].chunk
    }

    pub fn missing(&self) -> Vec<Group> {
        let size = |position: usize| u64::from(self.spans[position].chunk.size);
        let missing = || (0..self.spans.len()).filter(|at| self.addresses[*at].is_none() && !self.is_repeat(*at));
        let full = (missing().map(size).sum::<u64>() / PACKS_PER_UPLOAD).clamp(SMALLEST_FULL_PACK, MAX_PACK_CONTENT);
        let mut groups = Vec::<Group>::new();
        for position in missing() {
            match groups.last_mut() {
                Some(last) if last.bytes + size(position) <= full && last.positions.len() < MAX_PACK_CHUNKS => {
                    last.positions.push(position);
                    last.bytes += size(position);
                }
                _ => groups.push(Group { positions: vec![position], bytes: size(position) }),
            }
        }
        groups
    }

    pub fn spans_in(&self, group: &Group) -> Vec<Span> {
        group.positions.iter().map(|position| self.spans[*position]).collect()
    }

    pub fn note_stored(&mut self, group: &Group, pack: PackId) {
        for (number, position) in (0..).zip(&group.positions) {
            self.addresses[*position] = Some(Address { pack, number });
        }
    }

    /// The content's list, once every group is stored.
    pub fn list(mut self) -> Vec<Run> {
        for position in 0..self.spans.len() {
            if self.is_repeat(position) {
                self.addresses[position] = self.addresses[position - 1];
            }
        }
        Run::all_of(self.addresses)
    }
}
