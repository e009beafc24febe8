//! Taking in whole files from someone who has no sidecar, for one change.

use std::io::{self, Seek};

use anyhow::Result;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use ws_shared::content::SNIFF_BYTES;
use ws_shared::contract;
use ws_shared::git::tree::Snapshot;
use ws_shared::git::{Kind, Memory, Mode, ObjectId, Version};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;
use ws_shared::problem::{Code, Problem};
use ws_shared::rebase::Edit;
use ws_shared::settings::Settings;

use super::refusal;
use crate::project::Replica;
use crate::storage::database::ProjectRecord;
use crate::support::blocking;
use crate::support::spool::Spool;

const MAX_FILES: usize = 1000;
/// Small files are held in memory until the change is made.
const MAX_INLINE_BYTES: usize = 128 << 20;

pub struct Intake<'a> {
    replica: &'a Replica,
    record: &'a ProjectRecord,
    settings: Settings,
    room: u64,
    inline_bytes: usize,
    /// With the blob of each.
    files: Vec<(WsPath, Vec<u8>)>,
}

impl<'a> Intake<'a> {
    pub fn new(replica: &'a Replica, record: &'a ProjectRecord) -> Self {
        let settings = Settings::of(&record.project);
        let room = settings.stored_total.saturating_sub(record.stored_bytes());
        Self { replica, record, settings, room, inline_bytes: 0, files: Vec::new() }
    }

    /// Refuses a file of this size, if it must be.
    pub fn check_size(&self, path: &WsPath, size: u64) -> Result<(), Problem> {
        let over_total =
            (size > self.room).then(|| contract::over_total(path, "stored-total", self.settings.stored_total));
        contract::check_size(&self.settings, path, size)
            .or(over_total)
            .map_or(Ok(()), |violation| Err(refusal(&[violation])))
    }

    pub async fn take<E>(&mut self, path: WsPath, content: impl Stream<Item = Result<Bytes, E>>) -> Result<()>
    where
        anyhow::Error: From<E>,
    {
        let blob = self.blob_of(&path, content).await?;
        self.inline_bytes += blob.len();
        self.files.push((path, blob));
        if self.files.len() > MAX_FILES || self.inline_bytes > MAX_INLINE_BYTES {
            let hint = format!("send at most {MAX_FILES} files at a time, or attach a folder");
            return Err(Problem::new(Code::TooLarge, "that is too much for one upload", hint).into());
        }
        Ok(())
    }

    /// The content itself, or a pointer to where that is now stored.
    async fn blob_of<E>(&mut self, path: &WsPath, content: impl Stream<Item = Result<Bytes, E>>) -> Result<Vec<u8>>
    where
        anyhow::Error: From<E>,
    {
        let (storage, mut content) = (&self.replica.storage, std::pin::pin!(content));
        let (mut received, mut start) = (Spool::new(&storage.scratch), Vec::new());
        while let Some(piece) = content.next().await.transpose()? {
            start.extend(piece.iter().take(SNIFF_BYTES - start.len()));
            self.check_size(path, received.size() + piece.len() as u64)?;
            received.write(&piece).await?;
        }
        self.room -= received.size();
        if !self.settings.wants_lfs(path, received.size(), &start) {
            return received.into_bytes().await;
        }
        self.replica.expect_garbage(self.record).await?;
        let mut file = received.into_file().await?;
        let (pointer, file) = blocking(move || {
            let pointer = Pointer::of(&mut file, &mut io::sink())?;
            Ok((pointer, file.rewind().map(|()| file)?))
        })
        .await?;
        storage.keep_content(&self.record.project.id, pointer, file).await?;
        Ok(pointer.encode())
    }

    /// The edits that put the files in place of what `tree` has, and the blobs that they need.
    pub async fn finish(self, tree: ObjectId) -> Result<(Vec<Edit>, Memory)> {
        let (mut before, files) = (Snapshot::new(tree), self.files);
        let finished = self.replica.with_files(&self.record.project.id, move |objects, _| {
            let (mut edits, mut blobs) = (Vec::new(), Memory::default());
            for (path, blob) in files {
                let (from, id) = (before.file(objects, path.as_str())?, blobs.write(Kind::Blob, blob)?);
                let mode = from.filter(|from| !from.is_link()).map_or(Mode::File, |from| from.mode);
                edits.push(Edit { path, from, to: Some(Version { mode, id }), landed: None });
            }
            Ok((edits, blobs))
        });
        finished.await
    }
}
