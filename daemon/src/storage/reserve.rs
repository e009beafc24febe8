//! Disk space that is set aside, because freeing space takes a few writes itself.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use crate::support::errors::may_be_disk_full;

const BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Reserve(pub PathBuf);

impl Reserve {
    /// For a role that has no disk of its own.
    pub fn none() -> Self {
        Self(PathBuf::new())
    }

    pub fn release(&self) {
        fs::remove_file(&self.0).ok();
    }

    /// Only once there is room to spare.
    pub fn restore(&self) {
        let room = || {
            self.0
                .parent()
                .and_then(|folder| rustix::fs::statvfs(folder).ok())
                .map(|disk| disk.f_bavail * disk.f_frsize)
        };
        if !self.0.exists() && room() > Some(4 * BYTES as u64) {
            let file = fs::File::create(&self.0).map_err(|_| rustix::io::Errno::NOSPC);
            file.and_then(|file| rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, BYTES as u64))
                .ok();
        }
    }

    /// If `work` finds the disk full, gives it the reserve and a second try.
    pub async fn spend_on<T, F: Future<Output = Result<T>>>(&self, work: impl Fn() -> F) -> Result<T> {
        match work().await {
            Err(error) if may_be_disk_full(&error) => self.release(),
            result => return result,
        }
        work().await
    }
}
