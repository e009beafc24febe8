//! Writes that outlive a power cut.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};

use super::scratch::Scratch;

/// Flushes a file's content or a folder's names.
pub fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

pub fn create_folders(folder: &Path) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
    create_folders(parent)?;
    fs::create_dir_all(folder)?;
    sync(parent)
}

/// Replaces a small file, which only its owner may read.
pub fn write(path: &Path, text: &str) -> Result<()> {
    let replace = || -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        sync(folder)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

/// For files that never change. Some shared file systems have no hard links.
pub fn link_or_copy(from: &Path, to: &Path, scratch: &Scratch) -> io::Result<()> {
    let folder = to.parent().unwrap_or(to);
    create_folders(folder)?;
    if fs::hard_link(from, to).is_err() {
        let mut draft = tempfile::NamedTempFile::new_in(scratch.path()?)?;
        io::copy(&mut File::open(from)?, draft.as_file_mut())?;
        draft.as_file().sync_all()?;
        draft.persist(to)?;
    }
    sync(folder)
}

pub fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
