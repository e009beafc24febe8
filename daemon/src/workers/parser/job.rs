//! One large file, from the blob store to its stored result. An error here is the machine's, and is tried again.

use std::io;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncWriteExt;
use tokio_util::io::StreamReader;
use ws_extract::{PREVIEW_BYTES, preview, seems_document};
use ws_shared::document::status;
use ws_shared::lfs::pointer::Pointer;

use super::extract::{Finding, SOURCE_FILE, TEXT_FILE};
use super::{Parser, child};
use crate::storage::blobs::{new_text_key, pieces_of};
use crate::storage::database::{Content, Parsed};
use crate::support::blocking;
use crate::support::scratch::Folder;

impl Parser {
    pub(super) async fn parse(&self, project_id: &str, source: Pointer) -> Result<()> {
        let (_slot, storage) = (self.slots.acquire().await?, &self.storage);
        let Some(content) = storage.records.content(project_id, source).await? else { return Ok(()) };
        let scratch = storage.scratch.clone();
        let folder = blocking(move || Ok(Folder::from(scratch.folder()?))).await?;
        let Finding { mut description, has_unread_scans, met_limit } =
            self.examine(project_id, &content, folder.path()).await?;
        let mut key = None;
        if description.status == status::OK {
            let (file, key) = (folder.path().join(TEXT_FILE), key.insert(new_text_key(project_id, source.oid)?));
            let pieces = pieces_of(tokio::fs::File::open(&file).await?);
            let text = blocking(move || Ok(Pointer::of(&mut std::fs::File::open(file)?, &mut io::sink())?)).await?;
            ensure!(storage.blobs.write(key, text.into(), pieces).await?, "a text changed in scratch space");
            description.text = Some(text.into());
        }
        let parsed = Parsed { source, description, key, skill: self.skill, has_unread_scans, met_limit };
        let replaced = storage.records.parsed(project_id, &[source]).await?.remove(&source);
        let is_stored = storage.records.add_parsed(project_id, &parsed).await?;
        metrics::counter!("ws_parsed_total").increment(1);
        let unused = if is_stored { replaced.and_then(|old| old.key) } else { parsed.key };
        storage.blobs.delete(Vec::from_iter(unused)).await
    }

    /// Only a document is fetched whole.
    async fn examine(&self, project_id: &str, content: &Content, folder: &Path) -> Result<Finding> {
        let (size, mut start) = (content.pointer.size, Vec::new());
        let read = async |length| {
            let pieces = self.storage.read_content_at(project_id, content.pointer, &content.key, 0..length).await?;
            anyhow::Ok(StreamReader::new(pieces.context("stored content is missing; see `wsd check`")?))
        };
        tokio::io::copy_buf(&mut read(size.min(PREVIEW_BYTES)).await?, &mut start).await?;
        if !seems_document(&start) {
            let folder = folder.to_owned();
            return blocking(move || Ok(Finding::keep(preview(&start, size), &folder)?)).await;
        }
        if size > self.limits.parse_memory / 2 {
            return Ok(self.limits.out_of_memory());
        }
        let mut file = tokio::fs::File::create(folder.join(SOURCE_FILE)).await?;
        tokio::io::copy_buf(&mut read(size).await?, &mut file).await?;
        file.flush().await?;
        child::run(&self.limits, folder).await
    }
}
