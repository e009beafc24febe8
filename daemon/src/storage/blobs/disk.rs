use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::Result;
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::TryStreamExt;
use tempfile::NamedTempFile;
use tokio::io::AsyncReadExt;
use tokio::task::spawn_blocking;
use ws_shared::time;

use super::{Blob, Blobs, Expected, Pieces, Tally, pieces_of};
use crate::support::durable::{self, unless_absent};
use crate::support::scratch::Scratch;

pub struct DiskBlobs {
    root: PathBuf,
    scratch: Scratch,
}

impl DiskBlobs {
    pub fn open(root: PathBuf, process_name: &str) -> Result<Self> {
        let root = std::path::absolute(root)?;
        durable::create_folders(&root)?;
        Ok(Self { scratch: Scratch::fresh(&root, process_name)?, root })
    }
}

fn keep(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    draft.as_file().sync_all()?;
    durable::create_folders(folder)?;
    draft.persist(path)?;
    durable::sync(folder)
}

fn list_into(blobs: &mut Vec<Blob>, root: &Path, folder: &str) -> io::Result<()> {
    for entry in unless_absent(fs::read_dir(root.join(folder)))?.into_iter().flatten() {
        let entry = entry?;
        let key = format!("{folder}/{}", entry.file_name().display());
        match unless_absent(entry.metadata())? {
            Some(metadata) if metadata.is_dir() => list_into(blobs, root, &key)?,
            Some(metadata) => {
                let written = time::millis(metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default());
                blobs.push(Blob { key, size: metadata.len(), written });
            }
            None => {}
        }
    }
    Ok(())
}

#[async_trait]
impl Blobs for DiskBlobs {
    async fn write(&self, key: &str, expected: Expected, mut content: Pieces) -> Result<bool> {
        let (sender, mut receiver) = tokio::sync::mpsc::channel::<Bytes>(4);
        let (scratch, path) = (self.scratch.clone(), self.root.join(key));
        // Hashing and writing go on while the next piece arrives.
        let writer = spawn_blocking(move || {
            let (mut draft, mut tally) = (NamedTempFile::new_in(scratch.path()?)?, Tally::new(expected));
            while let Some(piece) = receiver.blocking_recv() {
                tally.add(&piece);
                draft.write_all(&piece)?;
            }
            if tally.end() { keep(draft, &path).map(|()| true) } else { Ok(false) }
        });
        let mut received = 0;
        while let Some(piece) = content.try_next().await? {
            received += piece.len() as u64;
            if sender.send(piece).await.is_err() || received > expected.size {
                break;
            }
        }
        drop(sender);
        Ok(writer.await??)
    }

    async fn read(&self, key: &str, range: Range<u64>) -> Result<Option<Pieces>> {
        let path = self.root.join(key);
        let open = move || File::open(path).and_then(|mut file| file.seek(SeekFrom::Start(range.start)).map(|_| file));
        let file = unless_absent(spawn_blocking(open).await?)?;
        Ok(file.map(|file| pieces_of(tokio::fs::File::from_std(file).take(range.end - range.start))))
    }

    async fn size(&self, key: &str) -> Result<Option<u64>> {
        Ok(unless_absent(tokio::fs::metadata(self.root.join(key)).await)?.map(|file| file.len()))
    }

    async fn copy(&self, from: &str, to: &str) -> Result<()> {
        let (from, to, scratch) = (self.root.join(from), self.root.join(to), self.scratch.clone());
        Ok(spawn_blocking(move || durable::link_or_copy(&from, &to, &scratch)).await??)
    }

    async fn list(&self, project_id: &str) -> Result<Vec<Blob>> {
        let (root, folder, mut blobs) = (self.root.clone(), project_id.to_owned(), Vec::new());
        Ok(spawn_blocking(move || list_into(&mut blobs, &root, &folder).map(|()| blobs)).await??)
    }

    async fn delete(&self, keys: Vec<String>) -> Result<()> {
        let root = self.root.clone();
        let delete = move |key| unless_absent(fs::remove_file(root.join(key))).map(drop);
        Ok(spawn_blocking(move || keys.into_iter().try_for_each(delete)).await??)
    }

    async fn delete_project(&self, project_id: &str) -> Result<()> {
        Ok(unless_absent(tokio::fs::remove_dir_all(self.root.join(project_id)).await).map(drop)?)
    }
}
