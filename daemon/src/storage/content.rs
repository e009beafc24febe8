//! Large content by its pointer: a record in the database, and the blob that it names, which is the content itself or a
//! list of its chunks.

use std::fs::File;
use std::io::{Read, Seek};
use std::ops::Range;

use anyhow::Result;
use tokio_util::io::StreamReader;
use ws_shared::chunks::cut::average_for;
use ws_shared::chunks::is_worth_cutting;
use ws_shared::content::SNIFF_BYTES;
use ws_shared::lfs::pointer::Pointer;

use super::Storage;
use super::blobs::{Pieces, list_size, new_key, pieces_of};
use super::database::{Added, Content, Stored};

impl Storage {
    pub async fn read_content(&self, project_id: &str, pointer: Pointer, range: Range<u64>) -> Result<Option<Pieces>> {
        let Some(content) = self.records.content(project_id, pointer).await? else { return Ok(None) };
        self.read_content_at(project_id, pointer, &content.key, range).await
    }

    pub async fn read_content_at(
        &self,
        project_id: &str,
        pointer: Pointer,
        key: &str,
        range: Range<u64>,
    ) -> Result<Option<Pieces>> {
        match list_size(key) {
            Some(_) => self.read_chunks(project_id, pointer, key, range).await.map(Some),
            None => self.blobs.read(key, range).await,
        }
    }

    /// Whether it may spare an upload. Chunks are shared and moved, so they are read again.
    pub async fn is_intact(&self, project_id: &str, content: &Content) -> Result<bool> {
        Ok(!content.is_chunked() || self.verify_chunks(project_id, content.pointer, &content.key).await?.is_ok())
    }

    pub async fn has_intact(&self, project_id: &str, pointer: Pointer) -> Result<bool> {
        let Some(content) = self.records.content(project_id, pointer).await? else { return Ok(false) };
        self.is_intact(project_id, &content).await
    }

    /// Call it once `key` is durable and checked. One object is never replaced, and a list only by another or if it is
    /// damaged. With a `fence`, it counts only if no collection has raised that.
    pub async fn record_content(
        &self,
        project_id: &str,
        pointer: Pointer,
        key: &str,
        fence: Option<&Stored<u64>>,
    ) -> Result<Added> {
        match self.records.content(project_id, pointer).await? {
            Some(stored) if !stored.is_chunked() => Ok(Added::Done),
            Some(stored) if list_size(key).is_none() && self.is_intact(project_id, &stored).await? => Ok(Added::Done),
            replaced => self.records.add_content(project_id, pointer, key, replaced.map(|it| it.key), fence).await,
        }
    }

    /// Stores content that the server has in a file, unless the project has it already.
    /// RACE: a collection may take it at any time before a change names it. Accept then refuses that change.
    pub async fn keep_content(&self, project_id: &str, pointer: Pointer, mut file: File) -> Result<()> {
        if self.has_intact(project_id, pointer).await? {
            return Ok(());
        }
        let mut start = Vec::new();
        Read::by_ref(&mut file).take(SNIFF_BYTES as u64).read_to_end(&mut start)?;
        if is_worth_cutting(pointer.size, &start) {
            return self.keep_in_chunks(project_id, pointer, file, average_for(pointer.size)).await;
        }
        file.rewind()?;
        let (key, pieces) = (new_key(project_id, pointer.oid)?, pieces_of(tokio::fs::File::from_std(file)));
        anyhow::ensure!(self.blobs.write(&key, pointer.into(), pieces).await?, "a file changed in scratch space");
        self.record_content(project_id, pointer, &key, None).await.map(drop)
    }

    /// Gives one project another's content. The same race holds. False if the other lacks it.
    pub async fn copy_content(&self, from_project: &str, project_id: &str, pointer: Pointer) -> Result<bool> {
        if self.has_intact(project_id, pointer).await? {
            return Ok(true);
        }
        let Some(content) = self.records.content(from_project, pointer).await? else { return Ok(false) };
        if content.is_chunked() {
            // Cut again, it shares its chunks with what this project has.
            let pieces = self.read_chunks(from_project, pointer, &content.key, 0..pointer.size).await?;
            let mut file = tokio::fs::File::from_std(self.scratch.file()?);
            tokio::io::copy_buf(&mut StreamReader::new(pieces), &mut file).await?;
            self.keep_in_chunks(project_id, pointer, file.into_std().await, average_for(pointer.size)).await?;
        } else {
            let key = new_key(project_id, pointer.oid)?;
            self.blobs.copy(&content.key, &key).await?;
            self.record_content(project_id, pointer, &key, None).await?;
        }
        Ok(true)
    }
}
