//! Taking in a request's body before any work on it begins, without writing to a disk on an async thread.

use std::fs::File;
use std::io::{Read, Seek, Write};

use anyhow::Result;
use rustix::fs::{MemfdFlags, memfd_create};
use tempfile::NamedTempFile;

use super::blocking;
use super::scratch::Scratch;

/// The most that is held in memory, but for the last piece.
const BUFFER_BYTES: usize = 1 << 20;

/// A small body stays in memory, and costs no other thread. A large one goes to scratch space.
pub struct Spool {
    scratch: Scratch,
    /// What came before the buffer.
    file: Option<NamedTempFile>,
    buffer: Vec<u8>,
    size: u64,
}

impl Spool {
    pub fn new(scratch: &Scratch) -> Self {
        Self { scratch: scratch.clone(), file: None, buffer: Vec::new(), size: 0 }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub async fn write(&mut self, piece: &[u8]) -> Result<()> {
        self.buffer.extend_from_slice(piece);
        self.size += piece.len() as u64;
        if self.buffer.len() > BUFFER_BYTES {
            self.file = Some(self.flush().await?);
        }
        Ok(())
    }

    /// At its start. Git can read it as its input, even if it is in memory.
    pub async fn into_file(mut self) -> Result<File> {
        let in_memory = self.file.is_none().then(|| memfd_create("spool", MemfdFlags::CLOEXEC).ok()).flatten();
        let mut file = match in_memory.map(File::from) {
            Some(mut file) => file.write_all(&self.buffer).map(|()| file)?,
            None => self.flush().await?.into_file(),
        };
        file.rewind()?;
        Ok(file)
    }

    /// On the disk however small it is, so that many can wait at once.
    pub async fn into_named_file(mut self) -> Result<NamedTempFile> {
        let mut file = self.flush().await?;
        file.rewind()?;
        Ok(file)
    }

    pub async fn into_bytes(self) -> Result<Vec<u8>> {
        let Some(mut file) = self.file else { return Ok(self.buffer) };
        blocking(move || {
            let mut bytes = Vec::new();
            file.rewind()?;
            file.chain(self.buffer.as_slice()).read_to_end(&mut bytes)?;
            Ok(bytes)
        })
        .await
    }

    async fn flush(&mut self) -> Result<NamedTempFile> {
        let (scratch, file, buffer) = (self.scratch.clone(), self.file.take(), std::mem::take(&mut self.buffer));
        blocking(move || {
            let mut file = file.map_or_else(|| NamedTempFile::new_in(scratch.path()?), Ok)?;
            file.write_all(&buffer)?;
            Ok(file)
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use futures_util::FutureExt;

    use super::*;

    async fn filled(scratch: &Scratch, content: &[u8]) -> Spool {
        let mut spool = Spool::new(scratch);
        for piece in content.chunks(300_000) {
            spool.write(piece).await.unwrap();
        }
        spool
    }

    #[tokio::test]
    async fn it_gives_back_what_it_took() {
        let folder = tempfile::tempdir().unwrap();
        let scratch = Scratch::fresh(folder.path(), "test").unwrap();
        for size in [0, 10, BUFFER_BYTES, BUFFER_BYTES + 1, 3 * BUFFER_BYTES] {
            let (content, mut read) = (Vec::from_iter((0..size).map(|at| (at % 251) as u8)), Vec::new());
            filled(&scratch, &content).await.into_file().await.unwrap().read_to_end(&mut read).unwrap();
            assert!(read == content && filled(&scratch, &content).await.into_bytes().await.unwrap() == content);
        }
    }

    #[test]
    fn only_a_large_body_needs_a_blocking_thread() {
        let (folder, (_until_the_end, ended)) = (tempfile::tempdir().unwrap(), mpsc::channel::<()>());
        let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).build().unwrap();
        runtime.spawn_blocking(move || ended.recv());
        let scratch = Scratch::fresh(folder.path(), "test").unwrap();
        let ends_at_once = |size| {
            let _inside = runtime.enter();
            async { filled(&scratch, &vec![0; size]).await.into_file().await.unwrap() }.now_or_never().is_some()
        };
        let ended_at_once = [BUFFER_BYTES, BUFFER_BYTES + 1].map(ends_at_once);
        runtime.shutdown_background();
        assert_eq!(ended_at_once, [true, false]);
    }
}
