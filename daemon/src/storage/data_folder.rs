//! The layout of the server's data folder.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ws_shared::local_server::{ADMIN_TOKEN_FILE, URL_FILE, default_data_folder};
use ws_shared::problem::Problem;

use super::reserve::Reserve;
use crate::support::durable;

const FORMAT: u32 = 1;
const BLOBS_FILE: &str = "blobs.url";
const CELL_FILE: &str = "cell";
const FORMAT_FILE: &str = "format";

pub struct DataFolder(PathBuf);

impl DataFolder {
    /// Where it is, or would be.
    pub fn locate(path: Option<PathBuf>) -> Result<Self> {
        let no_home = || Problem::failed("this user has no home folder", "choose a data folder with --data DIR");
        Ok(Self(std::path::absolute(path.or_else(default_data_folder).ok_or_else(no_home)?)?))
    }

    pub fn require_existing(self) -> Result<Self, Problem> {
        if self.0.join(FORMAT_FILE).is_file() {
            return Ok(self);
        }
        Err(Problem::failed(
            format!("{} is not a server's data folder", self.0.display()),
            "give the same --data as to `wsd serve`",
        ))
    }

    /// For a command that was given no --database. A new, empty one would make it report success on nothing.
    pub fn require_database(self) -> Result<Self, Problem> {
        if self.database().is_file() {
            return Ok(self);
        }
        let hint = "give the server's own --database, or set WSD_DATABASE";
        Err(Problem::failed(format!("{} holds no database", self.0.display()), hint))
    }

    fn create(&self) -> Result<()> {
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&self.0);
        created.with_context(|| format!("cannot create {}", self.0.display()))
    }

    pub fn open(self) -> Result<Self> {
        self.create()?;
        let path = self.0;
        let format_file = path.join(FORMAT_FILE);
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

    pub fn database(&self) -> PathBuf {
        self.0.join("workspaces.db")
    }

    pub fn repositories(&self) -> PathBuf {
        self.0.join("repositories")
    }

    pub fn blobs(&self) -> PathBuf {
        self.0.join("blobs")
    }

    pub fn reserve(&self) -> Reserve {
        Reserve(self.0.join("reserve"))
    }

    pub fn has_admin_token(&self) -> Result<bool> {
        Ok(self.0.join(ADMIN_TOKEN_FILE).try_exists()?)
    }

    pub fn write_admin_token(&self, secret: &str) -> Result<()> {
        let file = self.0.join(ADMIN_TOKEN_FILE);
        self.create()?;
        durable::write(&file, &format!("{secret}\n"))?;
        tracing::info!("wrote the admin token to {}", file.display());
        Ok(())
    }

    pub fn cell(&self) -> Option<String> {
        self.noted(CELL_FILE)
    }

    pub fn remember_cell(&self, name: &str) -> Result<()> {
        self.note(CELL_FILE, name)
    }

    pub fn last_blobs(&self) -> Option<String> {
        self.noted(BLOBS_FILE)
    }

    /// So that a start without the flag does not look for large files where they are not.
    pub fn remember_blobs(&self, url: &str) -> Result<()> {
        self.note(
            BLOBS_FILE,
            &if url.contains("://") { url.to_owned() } else { std::path::absolute(url)?.display().to_string() },
        )
    }

    pub fn announce(&self, urls: &[String]) -> Result<()> {
        self.note(URL_FILE, &urls.join("\n"))
    }

    fn noted(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.0.join(name)).ok().map(|text| text.trim_end().to_owned())
    }

    fn note(&self, name: &str, text: &str) -> Result<()> {
        let (file, text) = (self.0.join(name), format!("{text}\n"));
        // Writing nothing lets a server start on a full disk.
        if fs::read_to_string(&file).is_ok_and(|known| known == text) { Ok(()) } else { durable::write(&file, &text) }
    }
}
