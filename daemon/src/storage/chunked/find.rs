//! Which of a content's chunks a project has already. Missing one costs only its bytes.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use ws_shared::chunks::{Address, ChunkHash, PackId};
use ws_shared::lfs::pointer::ContentHash;

use super::packs::Pack;
use super::unless_broken;
use crate::storage::Storage;

/// Of the hashes that are not found yet, the smallest one in so many is looked up among the hooks.
const SHARE_LOOKED_UP: usize = 16;
const FEWEST_LOOKED_UP: usize = 256;
/// The second finds small packs, whose hooks need not be among the smallest hashes of a large file.
const ROUNDS: usize = 2;

struct Search {
    /// In order, so that the smallest come first.
    lacking: BTreeSet<ChunkHash>,
    found: HashMap<ChunkHash, Address>,
    packs: HashMap<PackId, Pack>,
    seen: HashSet<PackId>,
}

impl Search {
    fn hash_at(&self, address: Address) -> Option<ChunkHash> {
        Some(self.packs.get(&address.pack)?.usable(address.number)?.entry.chunk.hash)
    }

    fn note(&mut self, address: Address) {
        if let Some(hash) = self.hash_at(address).filter(|hash| self.lacking.remove(hash)) {
            self.found.insert(hash, address);
        }
    }

    /// The chunks at `first` are preferred to others in the same packs.
    async fn look_in(
        &mut self,
        storage: &Storage,
        project_id: &str,
        mut ids: BTreeSet<PackId>,
        first: &[Address],
    ) -> Result<()> {
        ids.retain(|id| self.seen.insert(*id));
        self.packs.extend(storage.indexes(project_id, ids.clone()).await?.packs);
        first.iter().for_each(|address| self.note(*address));
        for pack in ids {
            let count = self.packs.get(&pack).map_or(0, |pack| pack.record.chunks);
            (0..count).for_each(|number| self.note(Address { pack, number }));
        }
        Ok(())
    }

    /// Where a chunk is stored twice, it takes the copy that follows the chunk before, which makes long runs.
    fn addresses(&self, hashes: &[ChunkHash]) -> Vec<Option<Address>> {
        let choose = |last: &mut Option<Address>, hash: &ChunkHash| {
            let following = last.map(Address::next).filter(|next| self.hash_at(*next) == Some(*hash));
            *last = following.or_else(|| self.found.get(hash).copied());
            Some(*last)
        };
        hashes.iter().scan(None, choose).collect()
    }
}

impl Storage {
    /// Looks in the contents that it is said to be like, then by the hooks.
    pub async fn find_chunks(
        &self,
        project_id: &str,
        hashes: &[ChunkHash],
        likes: &[ContentHash],
        avoid: HashSet<PackId>,
    ) -> Result<Vec<Option<Address>>> {
        let lacking = hashes.iter().copied().collect();
        let mut search = Search { lacking, found: HashMap::new(), packs: HashMap::new(), seen: avoid };
        let contents = self.records.contents(project_id, likes.to_vec()).await?;
        for like in likes {
            let Some(content) = contents.values().find(|it| it.pointer.oid == *like && it.is_chunked()) else {
                continue;
            };
            let listed = unless_broken(self.read_list(*like, &content.key).await)?.unwrap_or_default();
            let ids = listed.iter().map(|address| address.pack).collect();
            search.look_in(self, project_id, ids, &listed).await?;
        }
        for _ in 0..ROUNDS {
            let lacking = search.lacking.len();
            let smallest =
                Vec::from_iter(search.lacking.iter().take(FEWEST_LOOKED_UP.max(lacking / SHARE_LOOKED_UP)).copied());
            search.look_in(self, project_id, self.records.hooked_packs(project_id, &smallest).await?, &[]).await?;
            if search.lacking.len() == lacking {
                break;
            }
        }
        Ok(search.addresses(hashes))
    }
}
