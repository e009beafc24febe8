//! A pack that is readable, but no part of its repository until it is admitted.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};

use ws_shared::git::{self, Error, Kind, Memory, ObjectId, Objects};

use super::pack_limits;
use super::packs::Workbench;
use super::repository::{ObjectReader, Repository};
use crate::failure;

const BORROWED_BYTES_AT_ONCE: usize = 32 << 20;

pub struct Quarantine {
    new: ObjectReader,
    bench: Workbench,
    stored: ObjectReader,
    pub bytes: u64,
    pub largest_object: u64,
}

impl Quarantine {
    /// The pack is in `file` from `start` on. `Malformed` and `TooLarge` are its fault, `Io` the server's.
    pub fn take(repository: &Repository, mut file: &File, start: u64) -> git::Result<Self> {
        let bytes = file.metadata()?.len() - file.seek(SeekFrom::Start(start))?;
        let measures = pack_limits::measure(file, bytes)?;
        file.seek(SeekFrom::Start(start))?;
        let bench = Workbench::beside(repository)?;
        let output = bench
            .git(repository)
            .env("GIT_ALLOC_LIMIT", measures.largest_allocation.to_string())
            .args(["-c", "core.bigFileThreshold=16m", "index-pack", "--stdin", "--strict", "--fix-thin", "--threads=1"])
            .stdin(file.try_clone()?)
            .output()?;
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr).lines().take(3).collect::<Vec<_>>().join("; ");
            let is_ours = output.status.code().is_none()
                || failure::is_disk_full(&complaint)
                || complaint.contains("nable to create");
            return Err(match complaint {
                _ if is_ours => io::Error::other(complaint).into(),
                _ if complaint.contains("attempting to allocate") => {
                    Error::TooLarge("it holds several versions of a very large file".into())
                }
                _ => Error::Malformed(complaint),
            });
        }
        let new = ObjectReader::open(bench.objects_folder()).map_err(io::Error::other)?;
        Ok(Self {
            new,
            bench,
            stored: repository.objects().map_err(io::Error::other)?,
            bytes,
            largest_object: measures.largest_object,
        })
    }

    pub fn brings(&self, id: ObjectId) -> bool {
        self.new.has(id)
    }

    /// Moves the objects into the repository, durably, and returns their size.
    /// `borrowed` are stored already, but perhaps as garbage that a collection is about to delete, so they go along.
    pub fn admit(self, repository: &Repository, borrowed: impl IntoIterator<Item = ObjectId>) -> anyhow::Result<u64> {
        let (mut borrowed, mut copies, mut bytes) = (borrowed.into_iter().peekable(), Memory::default(), 0);
        while let Some(id) = borrowed.next() {
            let (kind, data) = self.stored.find(id)?.ok_or(Error::Missing(id))?;
            bytes += data.len();
            copies.0.insert(id, (kind, data));
            if bytes > BORROWED_BYTES_AT_ONCE || borrowed.peek().is_none() {
                self.bench.add_objects(repository, &std::mem::take(&mut copies))?;
                bytes = 0;
            }
        }
        drop(self.new);
        Ok(self.bench.admit(repository)?)
    }

    fn holder(&self, id: ObjectId) -> &ObjectReader {
        if self.brings(id) { &self.new } else { &self.stored }
    }
}

impl Objects for Quarantine {
    fn find(&self, id: ObjectId) -> git::Result<Option<(Kind, Vec<u8>)>> {
        self.holder(id).find(id)
    }

    fn header(&self, id: ObjectId) -> git::Result<Option<(Kind, u64)>> {
        self.holder(id).header(id)
    }
}
