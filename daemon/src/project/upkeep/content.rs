//! Collecting large content. It is condemned in the database before it is deleted.

use std::collections::HashSet;
use std::ops::ControlFlow;

use anyhow::Result;
use ws_shared::document::{Markup, Original};
use ws_shared::git::diff::walk_files;
use ws_shared::lfs::pointer::Pointer;
use ws_shared::time;

use crate::project::Replica;
use crate::storage::blobs::{UPLOAD_TIME, hash_in, is_text_key, pack_in};
use crate::storage::database::{BATCH, ProjectRecord};
use crate::support::blocking;

impl Replica {
    /// Deletes what is not `referenced` and was last used by the given time. Returns whether it left some for later.
    /// It works in small batches, so that on a full disk each frees the room that the next needs.
    pub(super) async fn sweep_content(
        &self,
        record: &ProjectRecord,
        referenced: &HashSet<Pointer>,
        unused_by: u64,
    ) -> Result<bool> {
        let id = &record.project.id;
        let (mut strays, contents) = (self.storage.blobs.list(id).await?, self.records.all_contents(id).await?);
        let texts: Vec<_> = strays.extract_if(.., |blob| is_text_key(&blob.key)).collect();
        let packs = self.records.all_packs(id).await?.into_values().map(|pack| pack.value.key);
        let recorded: HashSet<_> = contents.iter().map(|content| content.key.clone()).chain(packs).collect();
        let is_ours = |key: &str| hash_in(key).is_some() || pack_in(key).is_some();
        strays.retain(|blob| !recorded.contains(&blob.key) && is_ours(&blob.key));
        let unreferenced = contents.into_iter().filter(|content| !referenced.contains(&content.pointer));
        let (old, young): (Vec<_>, Vec<_>) =
            unreferenced.partition(|content| content.fence < record.fence.value && content.touched <= unused_by);
        for batch in old.chunks(BATCH) {
            self.records.remove_contents(id, batch).await?;
            self.delete_unrecorded(id, batch.iter().map(|content| content.key.clone()).collect()).await?;
        }
        let (old_strays, young_strays): (Vec<_>, Vec<_>) =
            strays.into_iter().partition(|blob| blob.written <= unused_by);
        for batch in old_strays.chunks(BATCH) {
            self.delete_unrecorded(id, batch.iter().map(|blob| blob.key.clone()).collect()).await?;
        }
        self.records.forget_condemned(id, time::now().saturating_sub(2 * time::millis(UPLOAD_TIME))).await?;
        let has_young_texts =
            self.storage.sweep_texts(id, &self.inline_sources(record).await?, texts, unused_by).await?;
        Ok(has_young_texts || !young.is_empty() || !young_strays.is_empty())
    }

    /// Of the head's notebooks, web pages and mails. An earlier version's text is not kept.
    async fn inline_sources(&self, record: &ProjectRecord) -> Result<HashSet<Pointer>> {
        let (project, tree) = (self.project(&record.project.id), record.head.tree_id()?);
        blocking(move || {
            let (objects, mut sources) = (project.repository.objects()?, HashSet::new());
            let _ = walk_files(&objects, None, tree, &mut |path, version| {
                if Markup::of(&path).is_some() {
                    sources.extend(Original::of(&objects, &path, version)?.map(|original| original.source));
                }
                Ok(ControlFlow::Continue(()))
            })?;
            Ok(sources)
        })
        .await
    }

    /// Once a key is condemned no record can come to name it, so one that none names now is safe to delete.
    pub(super) async fn delete_unrecorded(&self, project_id: &str, mut keys: Vec<String>) -> Result<()> {
        self.records.condemn(project_id, &keys).await?;
        let hashes: Vec<_> = keys.iter().filter_map(|key| hash_in(key)).collect();
        let contents = self.records.contents(project_id, hashes).await?.into_values().map(|content| content.value.key);
        let packs = self.records.packs(project_id, Vec::from_iter(keys.iter().filter_map(|key| pack_in(key)))).await?;
        let recorded: HashSet<_> = contents.chain(packs.into_values().map(|pack| pack.value.key)).collect();
        keys.retain(|key| !recorded.contains(key));
        self.storage.blobs.delete(keys).await
    }
}
