//! Room for work in progress. Each process has its own, so a kill's leftovers are swept without a lock.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;

const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);
const TRIAL_BYTES: usize = 128 << 10;

fn on_this_host(what: &str) -> String {
    format!("{}-{what}", rustix::system::uname().nodename().to_string_lossy()).replace([':', '/'], "-")
}

/// Only one process can hold an address on a host, and its successor will hold the same.
pub fn server_name(address: SocketAddr) -> String {
    on_this_host(&address.to_string())
}

pub fn command_name() -> String {
    on_this_host(&format!("pid-{}", std::process::id()))
}

#[derive(Clone)]
pub struct Scratch(PathBuf);

impl Scratch {
    /// An empty `tmp/NAME` under `root`. Sweeps what an earlier process of that name, or any that is gone, left there.
    pub fn fresh(root: &Path, name: &str) -> Result<Self> {
        let (all, command) = (root.join("tmp"), on_this_host("pid-"));
        for entry in fs::read_dir(&all).into_iter().flatten().flatten() {
            let age =
                entry.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
            let owner = entry.file_name().to_string_lossy().into_owned();
            let has_ended = owner.strip_prefix(&command).is_some_and(|pid| !Path::new("/proc").join(pid).exists());
            if owner == name || has_ended || age > Some(ABANDONED_AFTER) {
                fs::remove_dir_all(entry.path()).ok();
            }
        }
        let own = Self(all.join(name));
        own.path().with_context(|| format!("cannot create {}", own.0.display()))?;
        Ok(own)
    }

    /// Made again if need be: another process sweeps what has been idle for a day.
    pub fn path(&self) -> io::Result<&Path> {
        fs::create_dir_all(&self.0).map(|()| &*self.0)
    }

    pub fn folder(&self) -> io::Result<TempDir> {
        tempfile::tempdir_in(self.path()?)
    }

    /// It has no name, so that nothing is left behind.
    pub fn file(&self) -> io::Result<File> {
        tempfile::tempfile_in(self.path()?)
    }

    /// For when Git has failed here and its files are still in place: it passes on no error code, so this gets one.
    pub fn try_writing(&self) -> io::Result<()> {
        let (mut file, mut incompressible) = (self.file()?, vec![0; TRIAL_BYTES]);
        fastrand::fill(&mut incompressible);
        file.write_all(&incompressible)?;
        file.sync_data()
    }
}

/// A scratch folder that an async task owns. It is removed on a blocking thread.
pub struct Folder(PathBuf);

impl From<TempDir> for Folder {
    fn from(folder: TempDir) -> Self {
        Self(folder.keep())
    }
}

impl Folder {
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let path = std::mem::take(&mut self.0);
        // Without a runtime the process is ending, and its successor sweeps.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn_blocking(move || fs::remove_dir_all(path));
        }
    }
}
