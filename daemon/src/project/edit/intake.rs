//! Taking in whole files from someone who has no sidecar, for one change.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use ws_shared::content::SNIFF_BYTES;
use ws_shared::contract;
use ws_shared::git::{Kind, Memory, ObjectId};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;
use ws_shared::problem::{Code, Problem};
use ws_shared::settings::Settings;

use super::{Brought, refusal};
use crate::project::Replica;
use crate::project::read::files::Unstored;
use crate::storage::database::ProjectRecord;
use crate::support::blocking;
use crate::support::spool::Spool;

const COUNTING_TIME: Duration = Duration::from_secs(2);
const MAX_FILES: usize = 1000;
/// Small files are held in memory until the change is made.
const MAX_INLINE_BYTES: usize = 128 << 20;

/// Refuses a change that writes so many files, if it must be.
pub fn check_count(files: usize) -> Result<(), Problem> {
    if files > MAX_FILES { Err(too_much(&format!("more than {MAX_FILES} files"))) } else { Ok(()) }
}

fn too_much(what: &str) -> Problem {
    let hint = "nothing was changed; send fewer files at a time, or attach a folder";
    Problem::new(Code::TooLarge, format!("that is too much for one upload: {what}"), hint)
}

/// It stores nothing, so a request that is refused leaves nothing.
pub struct Intake<'a> {
    replica: &'a Replica,
    settings: Settings,
    room: u64,
    inline_bytes: usize,
    /// With the blob of each.
    files: Vec<(WsPath, Vec<u8>)>,
    large: Unstored,
}

impl<'a> Intake<'a> {
    pub fn new(replica: &'a Replica, record: &ProjectRecord) -> Self {
        let settings = Settings::of(&record.project);
        let room = settings.stored_total.saturating_sub(record.stored_bytes());
        Self { replica, settings, room, inline_bytes: 0, files: Vec::new(), large: Unstored::new() }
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
        check_count(self.files.len() + 1)?;
        let blob = self.blob_of(&path, content).await?;
        self.inline_bytes += blob.len();
        self.files.push((path, blob));
        if self.inline_bytes > MAX_INLINE_BYTES {
            return Err(too_much(&format!("more than {}MiB of small files", MAX_INLINE_BYTES >> 20)).into());
        }
        Ok(())
    }

    /// The content itself, or a pointer to it.
    async fn blob_of<E>(&mut self, path: &WsPath, content: impl Stream<Item = Result<Bytes, E>>) -> Result<Vec<u8>>
    where
        anyhow::Error: From<E>,
    {
        let (storage, mut content) = (&self.replica.storage, std::pin::pin!(content));
        let (mut received, mut start) = (Spool::new(&storage.scratch), Vec::new());
        while let Some(piece) = content.next().await.transpose()? {
            start.extend(piece.iter().take(SNIFF_BYTES - start.len()));
            let size = received.size() + piece.len() as u64;
            if self.check_size(path, size).is_err() {
                return Err(self.refusal_of_rest(path, size, content).await.into());
            }
            received.write(&piece).await?;
        }
        self.room -= received.size();
        if !self.settings.wants_lfs(path, received.size(), &start) {
            return received.into_bytes().await;
        }
        let mut file = received.into_named_file().await?;
        let (pointer, file) = blocking(move || Ok((Pointer::of(&mut file, &mut io::sink())?, file))).await?;
        self.large.insert(pointer, Arc::new(file.into_temp_path()));
        Ok(pointer.encode())
    }

    /// A stream says its size only by ending. So the rest is counted, for a moment.
    async fn refusal_of_rest<E>(
        &self,
        path: &WsPath,
        mut size: u64,
        mut rest: impl Stream<Item = Result<Bytes, E>> + Unpin,
    ) -> Problem {
        let counting = async {
            while let Some(piece) = rest.next().await {
                size += piece.ok()?.len() as u64;
            }
            Some(())
        };
        let has_ended = matches!(tokio::time::timeout(COUNTING_TIME, counting).await, Ok(Some(())));
        let problem = self.check_size(path, size).err().unwrap_or_else(|| too_much("the file"));
        if has_ended {
            problem
        } else {
            Problem { message: problem.message.replacen(": it is ", ": it is at least ", 1), ..problem }
        }
    }

    /// Each path with the id of its blob, and the content.
    pub async fn finish(self) -> Result<(Vec<(WsPath, ObjectId)>, Brought)> {
        let Self { files, large, .. } = self;
        blocking(move || {
            let (mut written, mut blobs) = (Vec::new(), Memory::default());
            for (path, blob) in files {
                written.push((path, blobs.write(Kind::Blob, blob)?));
            }
            Ok((written, Brought { blobs, large }))
        })
        .await
    }
}
