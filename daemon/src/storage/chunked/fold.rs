//! Each edit adds a small pack, and each pack costs a download a request. So small packs are folded into one.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use ws_shared::chunks::pack::{MAX_PACK_CHUNKS, MAX_PACK_CONTENT};
use ws_shared::chunks::{Address, PackId};
use ws_shared::lfs::pointer::ContentHash;
use ws_shared::random;

use super::assembly::Assembly;
use super::packs::Indexes;
use crate::storage::Storage;

/// A pack is small for a content that takes less than this from it.
const SMALL_SHARE: u64 = 8 << 20;
const MOST_SMALL_PACKS: usize = 24;

/// What a content takes from one pack.
#[derive(Clone, Copy, Default)]
struct Share {
    bytes: u64,
    chunks: usize,
}

/// A pack is folded only together with as much again, so a chunk is copied a few times at most.
fn packs_to_fold(shares: BTreeMap<PackId, Share>) -> HashSet<PackId> {
    let mut small: Vec<_> = shares.into_iter().filter(|(_, share)| share.bytes < SMALL_SHARE).collect();
    if small.len() <= MOST_SMALL_PACKS {
        return HashSet::new();
    }
    small.sort_by_key(|(_, share)| share.bytes);
    let (mut sum, mut count) = (Share::default(), 0);
    for (position, (_, share)) in small.iter().enumerate() {
        let is_worth_it = share.bytes <= sum.bytes;
        sum = Share { bytes: sum.bytes + share.bytes, chunks: sum.chunks + share.chunks };
        if is_worth_it && sum.bytes <= MAX_PACK_CONTENT && sum.chunks <= MAX_PACK_CHUNKS {
            count = position + 1;
        }
    }
    small[..count].iter().map(|(id, _)| *id).collect()
}

impl Storage {
    /// Copies chunks out of small packs, and changes `addresses` to match. Returns whether there were too many.
    pub(super) async fn fold(
        &self,
        project_id: &str,
        oid: ContentHash,
        indexes: &Indexes,
        addresses: &mut [Address],
    ) -> Result<bool> {
        let (mut seen, mut shares) = (HashSet::new(), BTreeMap::<_, Share>::new());
        let mut distinct: Vec<_> = addresses.iter().copied().filter(|address| seen.insert(*address)).collect();
        for chunk in indexes.locate(&distinct)? {
            let share = shares.entry(chunk.pack).or_default();
            *share = Share { bytes: share.bytes + u64::from(chunk.entry.chunk.size), chunks: share.chunks + 1 };
        }
        let folded = packs_to_fold(shares);
        if folded.is_empty() {
            return Ok(false);
        }
        distinct.retain(|address| folded.contains(&address.pack));
        let (pack, index) =
            (PackId(random::number()?), Vec::from_iter(indexes.locate(&distinct)?.iter().map(|it| it.entry)));
        let moved: HashMap<_, _> =
            distinct.iter().zip(0..).map(|(old, number)| (*old, Address { pack, number })).collect();
        let chunks = Assembly::with(self, project_id, indexes, distinct)?;
        let record = self.write_pack((project_id, pack), &index, oid, chunks).await?;
        self.records.replace_pack(project_id, pack, None, Some(&record)).await?;
        addresses.iter_mut().for_each(|address| *address = moved.get(address).copied().unwrap_or(*address));
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_thousand_edits_leave_few_packs_and_copy_each_chunk_a_few_times() {
        let (mut shares, mut copied) = (BTreeMap::new(), 0);
        for edit in 0..10_000 {
            shares.insert(PackId(2 * edit), Share { bytes: 64 << 10, chunks: 1 });
            let mut sum = Share::default();
            for share in packs_to_fold(shares.clone()).iter().filter_map(|id| shares.remove(id)) {
                sum = Share { bytes: sum.bytes + share.bytes, chunks: sum.chunks + share.chunks };
            }
            copied += sum.chunks;
            shares.extend((sum.chunks > 0).then_some((PackId(2 * edit + 1), sum)));
            assert!(shares.values().filter(|share| share.bytes < SMALL_SHARE).count() <= MOST_SMALL_PACKS);
        }
        assert!((10_000..30_000).contains(&copied), "{copied} chunks were copied");
    }
}
