//! Large content by its pointer: a record in the database, and the blob that it names.

use std::fs::File;

use anyhow::Result;
use ws_shared::lfs::pointer::Pointer;

use super::Storage;
use super::blobs::{Pieces, new_key, pieces_of};

impl Storage {
    pub async fn read_content(&self, project_id: &str, pointer: Pointer) -> Result<Option<Pieces>> {
        let Some(content) = self.records.content(project_id, pointer).await? else { return Ok(None) };
        self.blobs.read(&content.key, 0..pointer.size).await
    }

    /// Stores content that the server has in a file, unless the project has it already.
    /// RACE: a collection may take it at any time before a change names it. Accept then refuses that change.
    pub async fn keep_content(&self, project_id: &str, pointer: Pointer, file: File) -> Result<()> {
        if self.records.content(project_id, pointer).await?.is_none() {
            let (key, pieces) = (new_key(project_id, pointer.oid)?, pieces_of(tokio::fs::File::from_std(file)));
            anyhow::ensure!(self.blobs.write(&key, pointer, pieces).await?, "a file changed in scratch space");
            self.records.add_content(project_id, pointer, &key).await?;
        }
        Ok(())
    }
}

impl Storage {
    /// Gives one project another's content, inside the blob store. The same race holds. False if the other lacks it.
    pub async fn copy_content(&self, from_project: &str, project_id: &str, pointer: Pointer) -> Result<bool> {
        if self.records.content(project_id, pointer).await?.is_none() {
            let Some(content) = self.records.content(from_project, pointer).await? else { return Ok(false) };
            let key = new_key(project_id, pointer.oid)?;
            self.blobs.copy(&content.key, &key).await?;
            self.records.add_content(project_id, pointer, &key).await?;
        }
        Ok(true)
    }
}
