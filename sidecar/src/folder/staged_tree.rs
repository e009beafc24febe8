//! Whole folders, written inside `.ws` where nobody sees them, and then moved into place with one rename each.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, SystemTime};

use rustix::fs::{Mode, OFlags};
use ws_shared::path::WsPath;

use super::{Folder, Parent, Slot, Stat, ensure_folder, linux, stat_in};

/// In `.ws`. The name is that of format 1, so that what an older sidecar left there is cleared too.
const STAGED_TREES: &str = "nursery";
const FLUSH_PAUSE: Duration = Duration::from_millis(100);

/// Dropping it removes what was not moved out.
pub struct StagedTree {
    folder: Arc<Folder>,
    number: Slot,
    root: OwnedFd,
}

impl Folder {
    /// `number` keeps it apart from the tree of a worker that has outlived its engine.
    pub fn staged_tree(self: &Arc<Self>, number: Slot) -> io::Result<StagedTree> {
        let all = ensure_folder(&self.state, STAGED_TREES, 0o700)?;
        Ok(StagedTree { folder: self.clone(), number, root: ensure_folder(&all, &number.to_string(), 0o700)? })
    }

    pub fn free_bytes(&self) -> io::Result<u64> {
        let disk = rustix::fs::fstatvfs(&self.state)?;
        Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    pub fn clear_staged_trees(&self) {
        std::fs::remove_dir_all(self.state_path().join(STAGED_TREES)).ok();
    }
}

impl StagedTree {
    /// Files of one folder, each with its content and whether it runs.
    pub fn write<'a>(
        &self,
        files: impl Iterator<Item = io::Result<(&'a WsPath, Vec<u8>, bool)>>,
    ) -> io::Result<Vec<Stat>> {
        let (sharing, mut parent, mut stats) = (&self.folder.sharing, None::<Parent>, Vec::new());
        for file in files {
            let (path, content, runs) = file?;
            let parent = match &parent {
                Some(parent) => parent,
                None => parent.insert(self.folder.walk_from(self.root.as_fd(), path.split().0, true)?),
            };
            let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
            let mut file = File::from(rustix::fs::openat(parent, path.name(), flags, Mode::from_raw_mode(0o666))?);
            file.write_all(&content)?;
            // The kernel stamps writes with its coarse clock, so none will repeat this exact time.
            file.set_modified(SystemTime::now())?;
            if runs || !sharing.is_plain {
                sharing.apply(&file, runs, None)?;
            }
            stats.push(Stat::of(&file)?);
        }
        Ok(stats)
    }

    /// Runs `work` while the disk keeps up with it. What it wrote is durable afterwards: without that, a power cut
    /// could leave a file empty, which would pass for an edit.
    pub fn flushing<T>(&self, work: impl FnOnce() -> T) -> io::Result<T> {
        let ((working, ended), flush) = (mpsc::channel::<()>(), || linux::sync_file_system(&self.root));
        std::thread::scope(|scope| {
            let behind = scope.spawn(move || {
                while ended.recv_timeout(FLUSH_PAUSE) == Err(RecvTimeoutError::Timeout) {
                    flush()?;
                }
                io::Result::Ok(())
            });
            let outcome = work();
            drop(working);
            // A failed write is reported to one flush only.
            flush().and(behind.join().unwrap_or_else(|panic| resume_unwind(panic))).map(|()| outcome)
        })
    }

    pub fn flush_moves(&self) -> io::Result<()> {
        Ok(rustix::fs::fsync(&self.folder.root)?)
    }

    pub fn stat(&self, name: &str) -> io::Result<Stat> {
        stat_in(&self.root, name)
    }

    /// A name at the top. It fails if anything has that name in the folder.
    pub fn move_out(&self, name: &str) -> io::Result<()> {
        Ok(linux::rename_new(&self.root, name, &self.folder.root, name)?)
    }
}

impl Drop for StagedTree {
    fn drop(&mut self) {
        let all = self.folder.state_path().join(STAGED_TREES);
        std::fs::remove_dir_all(all.join(self.number.to_string())).and_then(|()| std::fs::remove_dir(all)).ok();
    }
}
