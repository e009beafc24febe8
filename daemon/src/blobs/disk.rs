use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use tempfile::NamedTempFile;
use ws_shared::lfs::pointer::{ContentHash, ContentHasher, Pointer};

use crate::data_folder::{ensure_scratch, fresh_scratch};
use crate::durable;

#[derive(Clone)]
pub struct DiskBlobs {
    root: PathBuf,
    scratch: PathBuf,
}

/// Content on its way in. Dropping it leaves nothing.
pub struct Incoming {
    file: NamedTempFile,
    hasher: ContentHasher,
}

impl Incoming {
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hasher.update(bytes);
        self.file.write_all(bytes)
    }
}

impl DiskBlobs {
    pub fn open(root: PathBuf, scratch_name: &str) -> Result<Self> {
        let root = std::path::absolute(root)?;
        durable::create_folders(&root)?;
        Ok(Self { scratch: fresh_scratch(&root, scratch_name)?, root })
    }

    fn folder(&self, project_id: &str, oid: ContentHash) -> PathBuf {
        self.root.join(project_id).join("lfs").join(hex::encode(&oid.0[..1]))
    }

    pub fn read(&self, project_id: &str, oid: ContentHash) -> io::Result<File> {
        File::open(self.folder(project_id, oid).join(oid.to_string()))
    }

    pub fn begin(&self) -> io::Result<Incoming> {
        Ok(Incoming { file: NamedTempFile::new_in(ensure_scratch(&self.scratch)?)?, hasher: ContentHasher::default() })
    }

    /// Keeps the content durably if it is what `expected` says, and tells whether it was.
    pub fn finish(&self, incoming: Incoming, project_id: &str, expected: Pointer) -> io::Result<bool> {
        if incoming.hasher.finish() != expected {
            return Ok(false);
        }
        let folder = self.folder(project_id, expected.oid);
        incoming.file.as_file().sync_all()?;
        durable::create_folders(&folder)?;
        incoming.file.persist(folder.join(expected.oid.to_string()))?;
        durable::sync(&folder).map(|()| true)
    }
}
