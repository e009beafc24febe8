//! Verified large content in `.ws/content`, kept only while a merge, an upload or a landing needs it.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use tempfile::NamedTempFile;
use ws_shared::lfs::pointer::{ContentHash, Pointer};

use super::{Folder, Place};

const PARTIAL: &str = "part";
const SLOW_TO_FREE: u64 = 64 << 20;

#[derive(Clone, Debug)]
pub struct Cache(PathBuf);

impl Cache {
    pub fn open(folder: &Folder) -> io::Result<Self> {
        folder.private_folder("content").map(Self)
    }

    pub fn path(&self, pointer: Pointer) -> PathBuf {
        self.0.join(pointer.oid.to_string())
    }

    /// Where a download gathers, and resumes from.
    pub fn partial_path(&self, pointer: Pointer) -> PathBuf {
        self.path(pointer).with_extension(PARTIAL)
    }

    pub fn has(&self, pointer: Pointer) -> bool {
        self.path(pointer).metadata().is_ok_and(|file| file.len() == pointer.size)
    }

    /// How much of it is here. A download in chunks has holes.
    pub fn bytes_of(&self, pointer: Pointer) -> u64 {
        let partial = self.partial_path(pointer).metadata().map(|file| file.len().min(file.blocks() * 512));
        partial.or_else(|_| self.path(pointer).metadata().map(|file| file.len())).unwrap_or(0)
    }

    pub fn draft(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::new_in(&self.0)
    }

    /// A file without a name, for a pack.
    pub fn spool(&self) -> tempfile::SpooledTempFile {
        tempfile::spooled_tempfile_in(4 << 20, &self.0)
    }

    pub fn store(&self, content: &mut dyn Read) -> io::Result<Pointer> {
        let mut draft = self.draft()?;
        let pointer = Pointer::of(content, &mut draft)?;
        self.keep(draft, pointer).map(|()| pointer)
    }

    /// Keeps the start of a file if that is what `pointer` names, and tells whether it was.
    pub fn copy_in(&self, folder: &Folder, place: Place, pointer: Pointer) -> io::Result<bool> {
        folder.unnoticed(place, || {
            let Some(file) = folder.open_regular(place) else { return Ok(false) };
            let mut draft = self.draft()?;
            if Pointer::of(&mut file.take(pointer.size), &mut draft)? != pointer {
                return Ok(false);
            }
            self.keep(draft, pointer).map(|()| true)
        })
    }

    /// Where to upload from: the cache, or else a file that should start with the content.
    pub fn open_or(&self, folder: &Folder, place: Option<Place>, pointer: Pointer) -> Option<fs::File> {
        let file = fs::File::open(self.path(pointer)).ok().or_else(|| folder.open_regular(place?))?;
        file.metadata().is_ok_and(|metadata| metadata.len() >= pointer.size).then_some(file)
    }

    pub fn keep(&self, draft: NamedTempFile, pointer: Pointer) -> io::Result<()> {
        draft.as_file().sync_data()?;
        Ok(draft.persist(self.path(pointer)).map(drop)?)
    }

    /// Whole content only.
    pub fn list(&self) -> io::Result<HashSet<ContentHash>> {
        let names = fs::read_dir(&self.0)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        Ok(names.iter().filter_map(|name| ContentHash::from_hex(name.as_encoded_bytes())).collect())
    }

    /// A very large file is returned open: its space is freed when that is dropped, which takes a while.
    pub fn remove(&self, oid: ContentHash) -> Option<fs::File> {
        let path = self.0.join(oid.to_string());
        let file = fs::File::open(&path).ok().filter(|file| file.metadata().is_ok_and(|it| it.len() >= SLOW_TO_FREE));
        fs::remove_file(path).ok().and(file)
    }

    /// Removes what a killed process left, but for downloads that may yet be resumed.
    pub fn sweep_drafts(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.0)? {
            let (path, age) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?.modified()?.elapsed())))?;
            let is_draft = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            let is_abandoned =
                path.extension() == Some(PARTIAL.as_ref()) && age.is_ok_and(|age| age.as_secs() > 24 * 3600);
            if is_draft || is_abandoned {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}
