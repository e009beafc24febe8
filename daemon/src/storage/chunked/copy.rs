//! Copying chunked content to a fork, or to a backup.

use std::collections::BTreeSet;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use ws_shared::chunks::PackId;
use ws_shared::lfs::pointer::Pointer;

use super::Pack;
use super::packs::{Uses, note_uses};
use crate::storage::Storage;
use crate::storage::blobs::{Expected, copy_across, new_pack_key};
use crate::storage::database::{Content, PackRecord};

const COPIES_AT_ONCE: usize = 8;

impl Storage {
    /// For a project that is not visible yet, while no collection of the source runs.
    /// Returns the keys of the new lists, and the size of the new packs.
    pub async fn fork_chunked(
        &self,
        from: &str,
        to: &str,
        contents: Vec<Content>,
    ) -> Result<(Vec<(Pointer, String)>, u64)> {
        let copy_list = |Content { pointer, key, .. }| async move {
            let addresses = self.read_list(pointer.oid, &key).await?;
            anyhow::Ok(((pointer, self.write_list(to, pointer.oid, &addresses).await?), addresses))
        };
        let (mut copies, mut lists, mut uses) =
            (stream::iter(contents).map(copy_list).buffer_unordered(COPIES_AT_ONCE), Vec::new(), Uses::new());
        while let Some((list, addresses)) = copies.try_next().await? {
            note_uses(&mut uses, &addresses);
            lists.push(list);
        }
        let copy_pack = |(id, used)| async move { anyhow::Ok((id, self.fork_pack([from, to], id, used).await?)) };
        let packs: Vec<_> = stream::iter(uses).map(copy_pack).buffer_unordered(COPIES_AT_ONCE).try_collect().await?;
        self.records.add_first_packs(to, &packs).await?;
        Ok((lists, packs.iter().map(|(_, pack)| pack.size).sum()))
    }

    /// The fork gets no chunk that it does not use: its readers may never have been allowed to see those.
    async fn fork_pack(&self, [from, to]: [&str; 2], id: PackId, used: BTreeSet<u32>) -> Result<PackRecord> {
        let indexes = self.indexes(from, [id]).await?;
        let pack @ Pack { record, .. } = indexes.pack(id)?;
        if used.len() < record.kept as usize {
            return self.thin_pack([from, to], id, pack, &used).await;
        }
        let key = new_pack_key(to, id)?;
        self.blobs.copy(&record.key, &key).await?;
        Ok(PackRecord { key, doomed: BTreeSet::new(), doomed_at: 0, ..record.clone() })
    }

    /// Copies the packs that the target's database names. One that is gone leaves that database too.
    pub async fn back_up_packs(&self, project_id: &str, target: &Self) -> Result<()> {
        for (id, pack) in target.records.all_packs(project_id).await? {
            if !copy_across(&*self.blobs, &*target.blobs, &pack.key, Expected::size(pack.size)).await? {
                target.records.replace_pack(project_id, id, Some(&pack), None).await?;
            }
        }
        Ok(())
    }
}
