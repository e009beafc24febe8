//! Collecting chunks that no list uses, while uploads go on that may come to use them.
//!
//! It dooms them in their packs' records, raises the fence, and reads the lists that have come since. An upload that
//! began before the fence looks at its packs again, and one that sees a chunk doomed sends it anew.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use ws_shared::chunks::PackId;
use ws_shared::lfs::pointer::Pointer;
use ws_shared::problem::Problem;

use crate::project::Replica;
use crate::storage::chunked::{Pack, Uses, note_uses, unless_broken};
use crate::storage::database::{Content, PackRecord, ProjectRecord, Stored};

const READS_AT_ONCE: usize = 16;
/// Unless nothing may be left, a pack is written anew only to free one part in so many.
const LEAST_SHARE_FREED: u64 = 20;

/// What the project's lists use.
#[derive(Default)]
struct Census {
    uses: Uses,
    /// The keys of the lists.
    counted: HashSet<String>,
}

impl Census {
    fn unused(&self, id: PackId, pack: &PackRecord) -> BTreeSet<u32> {
        let used = self.uses.get(&id);
        (0..pack.chunks).filter(|number| used.is_none_or(|used| !used.contains(number))).collect()
    }

    fn has_unused(&self, id: PackId, pack: &PackRecord) -> bool {
        self.uses.get(&id).is_none_or(|used| used.len() < pack.kept as usize)
    }
}

fn is_worth_thinning(pack: &Pack, unused: &BTreeSet<u32>) -> bool {
    let freed = unused.iter().filter_map(|number| pack.chunk(*number)).map(|chunk| u64::from(chunk.entry.stored));
    freed.sum::<u64>() * LEAST_SHARE_FREED >= pack.record.size
}

impl Replica {
    /// Returns whether it left some for later. With `unused_by` at its highest it frees every unused byte.
    pub(super) async fn sweep_chunks(
        &self,
        record: &ProjectRecord,
        referenced: &HashSet<Pointer>,
        unused_by: u64,
    ) -> Result<bool> {
        let (id, mut census) = (&record.project.id, Census::default());
        let mut packs = Vec::from_iter(self.records.all_packs(id).await?);
        if packs.is_empty() {
            return Ok(false);
        }
        self.count_lists(id, referenced, &mut census).await?;
        // An upload keeps all its packs for as long as it adds to them.
        let under_way: HashSet<_> =
            packs.iter().filter(|(_, it)| it.made > unused_by).map(|(_, it)| it.made_for).collect();
        let (mut doomed, mut has_young) = (Vec::new(), false);
        // Whole packs go first: on a full disk they make room for writing the others anew.
        packs.sort_by_key(|(pack_id, _)| (census.uses.contains_key(pack_id), *pack_id));
        for (pack_id, pack) in packs {
            let (has_unused, is_young) = (census.has_unused(pack_id, &pack), under_way.contains(&pack.made_for));
            has_young |= has_unused && is_young;
            let mut unused = if has_unused && !is_young { census.unused(pack_id, &pack) } else { BTreeSet::new() };
            if !unused.is_empty() && census.uses.contains_key(&pack_id) && unused_by < u64::MAX {
                let loaded = unless_broken(self.storage.load_pack(id, pack_id, pack.value.clone()).await)?;
                if !loaded.is_ok_and(|loaded| is_worth_thinning(&loaded, &unused)) {
                    unused.clear();
                }
            }
            // A collection that was cut short may have left its marks.
            if !unused.is_empty() || !pack.doomed.is_empty() {
                let marked = self.records.doom_chunks(id, pack_id, &pack, unused, record.fence.value).await?;
                doomed.extend(marked.filter(|marked| !marked.doomed.is_empty()).map(|marked| (pack_id, marked)));
            }
        }
        if doomed.is_empty() {
            return Ok(has_young);
        }
        self.records.raise_fence(id, 0).await?;
        self.count_lists(id, referenced, &mut census).await?;
        let mut outcome = Ok(has_young);
        for (pack_id, pack) in doomed {
            if let Err(error) = self.take_doomed(id, pack_id, &pack, &census).await {
                outcome = Err(error);
            }
        }
        outcome
    }

    async fn count_lists(&self, project_id: &str, referenced: &HashSet<Pointer>, census: &mut Census) -> Result<()> {
        let contents = self.records.all_contents(project_id).await?.into_iter().map(|content| content.value);
        let new: Vec<_> = contents.filter(|it| it.is_chunked() && census.counted.insert(it.key.clone())).collect();
        let read = |Content { pointer, key, .. }| async move {
            match unless_broken(self.storage.read_list(pointer.oid, &key).await)? {
                // It may only be out of reach, and then any chunk may be its own.
                Err(broken) if referenced.contains(&pointer) => {
                    let message =
                        format!("no chunk can be freed while the content {} is damaged: {broken}", pointer.oid);
                    Err(Problem::failed(message, "run `wsd check`, then save that file again or purge it").into())
                }
                listed => anyhow::Ok(listed.unwrap_or_default()),
            }
        };
        let mut lists = stream::iter(new).map(read).buffer_unordered(READS_AT_ONCE);
        while let Some(addresses) = lists.try_next().await? {
            note_uses(&mut census.uses, &addresses);
        }
        Ok(())
    }

    async fn take_doomed(
        &self,
        project_id: &str,
        id: PackId,
        pack: &Stored<PackRecord>,
        census: &Census,
    ) -> Result<()> {
        let unused = census.unused(id, pack);
        let keep: BTreeSet<_> =
            (0..pack.chunks).filter(|it| !pack.doomed.contains(it) || !unused.contains(it)).collect();
        let thinned = if keep.is_empty() {
            None
        } else {
            let loaded = self.storage.load_pack(project_id, id, pack.value.clone()).await?;
            Some(self.storage.thin_pack([project_id; 2], id, &loaded, &keep).await?)
        };
        self.records.replace_pack(project_id, id, Some(pack), thinned.as_ref()).await?;
        self.delete_unrecorded(project_id, [pack.key.clone()].into_iter().chain(thinned.map(|it| it.key)).collect())
            .await
    }
}
