//! One file, from its content to its stored result. An error here is the machine's, and is tried again.

use std::io::{self, SeekFrom};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncSeekExt, AsyncWriteExt};
use tokio_util::io::StreamReader;
use ws_extract::{PREVIEW_BYTES, is_data, preview, seems_document};
use ws_shared::document::{Markup, Original, status};
use ws_shared::git::{Kind, ObjectId, Objects};
use ws_shared::lfs::pointer::Pointer;

use super::extract::{Finding, SOURCE_FILE, TEXT_FILE};
use super::{Parser, child};
use crate::storage::blobs::{new_text_key, pieces_of};
use crate::storage::database::{Content, Parsed, ProjectRecord};
use crate::storage::git::repository::Repository;
use crate::support::blocking;
use crate::support::scratch::Folder;

/// Of data that is too large to fetch whole. The list of its names or its schema is at one end.
const END_BYTES: u64 = 64 << 20;

pub(super) struct Job {
    pub original: Original,
    /// What one of its names says that it is.
    pub markup: Option<Markup>,
}

impl Parser {
    /// `base` is the record whose head has the file.
    pub(super) async fn parse(&self, base: &ProjectRecord, Job { original, markup }: Job) -> Result<()> {
        let (_slot, storage, project_id) = (self.slots.acquire().await?, &self.storage, &base.project.id);
        let (scratch, Original { source, inline }) = (storage.scratch.clone(), original);
        let folder = blocking(move || Ok(Folder::from(scratch.folder()?))).await?;
        let Finding { mut description, has_unread_scans, met_limit } = match inline {
            Some(blob) => self.examine_inline(project_id, blob, markup, folder.path()).await?,
            None => match storage.records.content(project_id, source).await? {
                Some(content) => self.examine(project_id, &content, markup, folder.path()).await?,
                None => return Ok(()),
            },
        };
        let mut key = None;
        if description.status == status::OK {
            let (file, key) = (folder.path().join(TEXT_FILE), key.insert(new_text_key(project_id, source.oid)?));
            let pieces = pieces_of(tokio::fs::File::open(&file).await?);
            let text = blocking(move || Ok(Pointer::of(&mut std::fs::File::open(file)?, &mut io::sink())?)).await?;
            ensure!(storage.blobs.write(key, text.into(), pieces).await?, "a text changed in scratch space");
            description.text = Some(text.into());
        }
        let parsed = Parsed {
            source,
            is_inline: inline.is_some(),
            markup,
            description,
            key,
            skill: self.skill,
            has_unread_scans,
            met_limit,
        };
        let replaced = storage.records.parsed(project_id, &[source]).await?.remove(&source);
        let is_stored = storage.records.add_parsed(base, &parsed).await?;
        metrics::counter!("ws_parsed_total").increment(1);
        let unused = if is_stored { replaced.and_then(|old| old.key) } else { parsed.key };
        storage.blobs.delete(Vec::from_iter(unused)).await
    }

    async fn examine_inline(
        &self,
        project_id: &str,
        blob: ObjectId,
        markup: Option<Markup>,
        folder: &Path,
    ) -> Result<Finding> {
        let (repository, file) = (Repository::of(&self.storage, project_id), folder.join(SOURCE_FILE));
        blocking(move || Ok(std::fs::write(file, repository.objects()?.read(Kind::Blob, blob)?)?)).await?;
        child::run(&self.limits, folder, markup, false).await
    }

    /// Only a document is fetched whole.
    async fn examine(
        &self,
        project_id: &str,
        content: &Content,
        markup: Option<Markup>,
        folder: &Path,
    ) -> Result<Finding> {
        let (size, mut start) = (content.pointer.size, Vec::new());
        let read = async |range: Range<u64>| {
            let pieces = self.storage.read_content_at(project_id, content.pointer, &content.key, range).await?;
            anyhow::Ok(StreamReader::new(pieces.context("stored content is missing; see `wsd check`")?))
        };
        tokio::io::copy_buf(&mut read(0..size.min(PREVIEW_BYTES)).await?, &mut start).await?;
        let is_too_large = size > self.limits.parse_memory / 2;
        if !seems_document(&start, markup) {
            let folder = folder.to_owned();
            return blocking(move || Ok(Finding::keep(preview(&start, size), &folder)?)).await;
        } else if is_too_large && !is_data(&start) {
            return Ok(self.limits.out_of_memory());
        }
        let end = if is_too_large { END_BYTES.min(size / 2) } else { size };
        let mut file = tokio::fs::File::create(folder.join(SOURCE_FILE)).await?;
        for range in std::iter::once(0..end).chain(is_too_large.then_some(size - end..size)) {
            file.seek(SeekFrom::Start(range.start)).await?;
            tokio::io::copy_buf(&mut read(range).await?, &mut file).await?;
            file.flush().await?;
        }
        child::run(&self.limits, folder, markup, is_too_large).await
    }
}
