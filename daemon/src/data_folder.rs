//! The layout of the server's data folder.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use ws_shared::local_server::{ADMIN_TOKEN_FILE, URL_FILE, default_data_folder};
use ws_shared::problem::Problem;

use crate::control::Control;
use crate::durable;

const FORMAT: u32 = 1;
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

pub struct DataFolder(PathBuf);

impl DataFolder {
    pub fn open(path: Option<PathBuf>) -> Result<Self> {
        let no_home = || Problem::failed("this user has no home folder", "choose a data folder with --data DIR");
        let path = std::path::absolute(path.or_else(default_data_folder).ok_or_else(no_home)?)?;
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&path)
            .with_context(|| format!("cannot create {}", path.display()))?;
        let format_file = path.join("format");
        match fs::read_to_string(&format_file) {
            Ok(format) if format.trim() == FORMAT.to_string() => {}
            Ok(format) => {
                let message =
                    format!("{} has format {}, and this wsd reads format {FORMAT}", path.display(), format.trim());
                return Err(Problem::failed(message, "upgrade wsd").into());
            }
            Err(error) if error.kind() == ErrorKind::NotFound => durable::write(&format_file, &format!("{FORMAT}\n"))?,
            Err(error) => return Err(error).with_context(|| format!("cannot read {}", format_file.display())),
        }
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn database_url(&self) -> String {
        format!("sqlite:{}", self.0.join("workspaces.db").display())
    }

    pub fn repositories(&self) -> PathBuf {
        self.0.join("repositories")
    }

    pub fn blobs(&self) -> PathBuf {
        self.0.join("blobs")
    }

    /// Only one process can hold an address on a host, so scratch space under this name has one owner without a lock.
    pub fn scratch_name(&self, address: SocketAddr) -> String {
        format!("{}-{address}", rustix::system::uname().nodename().to_string_lossy()).replace([':', '/'], "-")
    }

    pub fn fresh_scratch(&self, address: SocketAddr) -> Result<PathBuf> {
        fresh_scratch(&self.0, &self.scratch_name(address))
    }

    pub async fn ensure_admin_token(&self, control: &Control) -> Result<()> {
        let file = self.0.join(ADMIN_TOKEN_FILE);
        if !file.try_exists()? {
            durable::write(&file, &(control.create_admin_token().await? + "\n"))?;
            tracing::info!("wrote the admin token to {}", file.display());
        }
        Ok(())
    }

    pub fn announce(&self, urls: &[String]) -> Result<()> {
        let (file, text) = (self.0.join(URL_FILE), urls.join("\n") + "\n");
        // Writing nothing lets a server start on a full disk.
        if fs::read_to_string(&file).is_ok_and(|known| known == text) { Ok(()) } else { durable::write(&file, &text) }
    }
}

/// An empty `tmp/NAME` under `root`. Sweeps what an earlier process of that name, or any long gone, left there.
pub fn fresh_scratch(root: &Path, name: &str) -> Result<PathBuf> {
    let all = root.join("tmp");
    for entry in fs::read_dir(&all).into_iter().flatten().flatten() {
        let age = entry.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
        if entry.file_name() == name || age > Some(ABANDONED_AFTER) {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
    let own = all.join(name);
    fs::create_dir_all(&own).with_context(|| format!("cannot create {}", own.display()))?;
    Ok(own)
}

/// Another replica sweeps scratch space that has been idle for a day, so make it again before each use.
pub fn ensure_scratch(scratch: &Path) -> std::io::Result<&Path> {
    fs::create_dir_all(scratch).map(|()| scratch)
}
