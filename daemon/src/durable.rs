//! Writes that outlive a power cut.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};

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
