//! The state's two files, held open. If `.ws` is removed under a running sidecar, as by `git clean -fdx`, they can
//! still be read, and so be put back.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::folder::STATE_FILE;

/// An empty file. While it is there, the state has yet to learn that the rest of `.ws` was lost.
const PUT_BACK: &str = "put-back";

/// The database's write-ahead log. A commit outlives the process at once, and a power cut once this is flushed.
#[derive(Clone)]
pub struct Log(Arc<File>);

impl Log {
    pub fn flush(&self) -> io::Result<()> {
        self.0.sync_data()
    }
}

/// Closing any handle on a database drops the process's lock on it, so this must not outlive a connection and then be
/// dropped during the next one to the same file.
pub struct StateFiles {
    folder: PathBuf,
    inode: u64,
    database: File,
    pub log: Log,
}

fn log_name() -> String {
    format!("{STATE_FILE}-wal")
}

impl StateFiles {
    pub(super) fn open(folder: &Path) -> io::Result<Self> {
        let (database, log) = (File::open(folder.join(STATE_FILE))?, File::open(folder.join(log_name()))?);
        Ok(Self { folder: folder.to_owned(), inode: database.metadata()?.ino(), database, log: Log(Arc::new(log)) })
    }

    pub fn are_in_place(&self) -> bool {
        self.folder.join(STATE_FILE).symlink_metadata().is_ok_and(|there| there.ino() == self.inode)
    }

    /// For when no connection is open, and `.ws` exists again. A database that is there by now stays.
    pub fn put_back(&self) -> io::Result<()> {
        File::create(self.folder.join(PUT_BACK))?;
        if self.folder.join(STATE_FILE).exists() {
            return Ok(());
        }
        // The database comes last, as it is whole only with its log.
        for (mut file, name) in [(&*self.log.0, log_name()), (&self.database, STATE_FILE.to_owned())] {
            let mut copy = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.rewind()?;
            io::copy(&mut file, &mut copy)?;
            copy.as_file().sync_data()?;
            copy.persist(self.folder.join(name))?;
        }
        Ok(())
    }

    pub fn were_put_back(&self) -> bool {
        self.folder.join(PUT_BACK).exists()
    }

    pub fn forget_putting_back(&self) -> io::Result<()> {
        self.log.flush()?;
        fs::remove_file(self.folder.join(PUT_BACK))
    }
}
