//! A pack that is readable, but no part of its repository until it is admitted.

use std::fs::{self, File};
use std::io::{BufReader, Seek};
use std::path::Path;

use tempfile::TempDir;
use ws_shared::git::pack::PackReader;
use ws_shared::git::{self, Error, Kind, ObjectId, Objects};
use ws_shared::settings::MAX_INLINE_SIZE;

use super::command;
use super::repository::{ObjectReader, Repository};
use crate::data_folder::ensure_scratch;
use crate::{durable, failure};

pub const MAX_PACK_BYTES: u64 = 4 << 30;
const MAX_INFLATED_BYTES: u64 = 16 << 30;
const MAX_OBJECTS: u32 = 4_000_000;

pub struct Quarantine {
    folder: TempDir,
    new: ObjectReader,
    stored: ObjectReader,
    pub bytes: u64,
}

impl Quarantine {
    /// `Malformed` and `TooLarge` are the pack's fault, `Io` the server's.
    pub fn take(repository: &Repository, scratch: &Path, mut pack: File) -> git::Result<Self> {
        pack.rewind()?;
        check_limits(&pack)?;
        pack.rewind()?;
        let bytes = pack.metadata()?.len();
        let folder = tempfile::tempdir_in(ensure_scratch(scratch)?)?;
        fs::create_dir(folder.path().join("pack"))?;
        let output = command::git(&repository.path)
            .env("GIT_OBJECT_DIRECTORY", folder.path())
            .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", "objects")
            // `admit` flushes, once the pack is known to be wanted.
            .args(["-c", "core.fsync=none", "-c", "pack.writeReverseIndex=false"])
            .args(["index-pack", "--stdin", "--strict", "--fix-thin", "--threads=1"])
            .stdin(pack)
            .output()?;
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr).lines().take(3).collect::<Vec<_>>().join("; ");
            let is_ours = output.status.code().is_none()
                || failure::is_disk_full(&complaint)
                || complaint.contains("nable to create");
            return Err(if is_ours { std::io::Error::other(complaint).into() } else { Error::Malformed(complaint) });
        }
        let new = ObjectReader::open(folder.path()).map_err(std::io::Error::other)?;
        Ok(Self { folder, new, stored: repository.objects().map_err(std::io::Error::other)?, bytes })
    }

    /// Moves the objects into the repository, durably.
    pub fn admit(self, repository: &Repository) -> std::io::Result<()> {
        drop(self.new);
        let mut files = fs::read_dir(self.folder.path().join("pack"))?.collect::<Result<Vec<_>, _>>()?;
        // Readers find a pack by its index, so that goes last.
        files.sort_by_key(|file| file.path().extension().is_some_and(|extension| extension == "idx"));
        files.iter().try_for_each(|file| durable::sync(&file.path()))?;
        files.iter().try_for_each(|file| fs::rename(file.path(), repository.packs().join(file.file_name())))?;
        durable::sync(&repository.packs())
    }

    fn holder(&self, id: ObjectId) -> &ObjectReader {
        if self.new.has(id) { &self.new } else { &self.stored }
    }
}

/// Git's indexer would allocate whatever a header asks for.
fn check_limits(pack: &File) -> git::Result<()> {
    let mut reader = PackReader::new(BufReader::new(pack), MAX_INLINE_SIZE)?;
    if reader.entries_left() > MAX_OBJECTS {
        return Err(Error::TooLarge(format!("it holds more than {MAX_OBJECTS} objects")));
    }
    let mut inflated = 0;
    while let Some(entry) = reader.next_entry()? {
        inflated += entry.object_size()?;
        if inflated > MAX_INFLATED_BYTES {
            return Err(Error::TooLarge("it inflates to more than 16GiB".into()));
        }
    }
    Ok(())
}

impl Objects for Quarantine {
    fn find(&self, id: ObjectId) -> git::Result<Option<(Kind, Vec<u8>)>> {
        self.holder(id).find(id)
    }

    fn header(&self, id: ObjectId) -> git::Result<Option<(Kind, u64)>> {
        self.holder(id).header(id)
    }
}
