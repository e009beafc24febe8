//! The parser's results in storage. They can be made again, so one that is lost is only a new task for the parser.

use std::collections::HashSet;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::Description;

use super::Storage;
use super::blobs::{Blob, Pieces, copy_across, new_text_key};
use super::database::Parsed;

const COPIES_AT_ONCE: usize = 8;

impl Parsed {
    fn stored_text(&self) -> Option<(&str, Pointer)> {
        self.key.as_deref().zip(self.description.text_pointer())
    }
}

impl Storage {
    pub async fn describe(&self, project_id: &str, sources: &[Pointer]) -> Result<Vec<Description>> {
        let found = self.records.parsed(project_id, sources).await?;
        let describe =
            |source| found.get(source).map_or_else(Description::pending, |parsed| parsed.description.clone());
        Ok(sources.iter().map(describe).collect())
    }

    /// At most `limit` bytes.
    pub async fn read_text(&self, project_id: &str, source: Pointer, limit: u64) -> Result<Pieces> {
        let parsed = self.records.parsed(project_id, &[source]).await?.remove(&source);
        if let Some((key, text)) = parsed.as_ref().and_then(Parsed::stored_text) {
            if let Some(pieces) = self.blobs.read(key, 0..text.size.min(limit)).await? {
                return Ok(pieces);
            }
            self.records.remove_parsed(project_id, &[source.oid]).await?;
            self.records.parse_anew(&self.records.project(project_id).await?.project.value).await?;
        }
        Err(Problem::new(Code::NotFound, "that file has no text yet", "try again in a moment").into())
    }

    pub async fn copy_texts(&self, from: &str, to: &str, sources: &[Pointer]) -> Result<()> {
        let copy = |mut parsed: Parsed| async move {
            if let Some(key) = &mut parsed.key {
                let old = std::mem::replace(key, new_text_key(to, parsed.source.oid).ok()?);
                self.blobs.copy(&old, key).await.ok()?;
            }
            Some(parsed)
        };
        let all = self.records.parsed(from, sources).await?.into_values();
        let copies: Vec<_> = stream::iter(all).map(copy).buffer_unordered(COPIES_AT_ONCE).collect().await;
        self.records.add_first_parsed(to, &Vec::from_iter(copies.into_iter().flatten())).await
    }

    /// Copies the texts that the target's database names.
    pub async fn back_up_texts(&self, project_id: &str, target: &Self) -> Result<()> {
        let copy = |parsed: Parsed| async move {
            let Some((key, text)) = parsed.stored_text() else { return Ok(()) };
            copy_across(&*self.blobs, &*target.blobs, key, text.into()).await.map(drop)
        };
        let all = target.records.all_parsed(project_id).await?;
        stream::iter(all).map(copy).buffer_unordered(COPIES_AT_ONCE).try_collect().await
    }

    /// Removes the results for content that is gone and for inline files that are not among `inline`, and those of
    /// `listed` that no result names and were written by the given time. Returns whether it left some for later.
    pub async fn sweep_texts(
        &self,
        project_id: &str,
        inline: &HashSet<Pointer>,
        listed: Vec<Blob>,
        unused_by: u64,
    ) -> Result<bool> {
        let all = self.records.all_parsed(project_id).await?;
        let hashes: Vec<_> = all.iter().map(|parsed| parsed.source.oid).collect();
        let contents = self.records.contents(project_id, hashes).await?;
        let (kept, gone): (Vec<_>, Vec<_>) = all
            .into_iter()
            .partition(|parsed| contents.contains_key(&parsed.source) || inline.contains(&parsed.source));
        let named: HashSet<_> = kept.into_iter().filter_map(|parsed| parsed.key).collect();
        let (old, young): (Vec<_>, Vec<_>) =
            listed.into_iter().filter(|blob| !named.contains(&blob.key)).partition(|blob| blob.written <= unused_by);
        let has_lost_inline = gone.iter().any(|parsed| parsed.is_inline);
        let (sources, keys): (Vec<_>, Vec<_>) = gone.into_iter().map(|parsed| (parsed.source.oid, parsed.key)).unzip();
        self.blobs.delete(old.into_iter().map(|blob| blob.key).chain(keys.into_iter().flatten()).collect()).await?;
        self.records.remove_parsed(project_id, &sources).await?;
        // A file may have come to the head, and been parsed, since `inline` was listed.
        if has_lost_inline {
            self.records.parse_anew(&self.records.project(project_id).await?.project.value).await?;
        }
        Ok(!young.is_empty())
    }
}
