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
    /// Why Git's own checks refuse the pack, if they do.
    pub complaint: Option<String>,
}

impl Quarantine {
    /// The pack is in `file` from `start` on. `Malformed` and `TooLarge` are its fault, `Io` the server's.
    pub fn take(repository: &Repository, mut file: &File, start: u64) -> git::Result<Self> {
        let bytes = file.metadata()?.len() - file.seek(SeekFrom::Start(start))?;
        let measures = pack_limits::measure(file, bytes)?;
        let index = |options| index(repository, file, start, measures.largest_allocation, options);
        let (bench, complaint) = match index(&["--strict"]) {
            // Git names only an object. Once the pack can be read, the contract finds the path.
            Err(Error::Malformed(complaint)) if complaint.contains("fsck error") => {
                (index(&[]).map_err(|_| Error::Malformed(complaint.clone()))?, Some(complaint))
            }
            indexed => (indexed?, None),
        };
        let new = ObjectReader::open(bench.objects_folder()).map_err(io::Error::other)?;
        Ok(Self {
            new,
            bench,
            stored: repository.objects().map_err(io::Error::other)?,
            bytes,
            largest_object: measures.largest_object,
            complaint,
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
            let empty = (id == ObjectId::EMPTY_TREE).then_some((Kind::Tree, Vec::new()));
            let (kind, data) = self.stored.find(id)?.or(empty).ok_or(Error::Missing(id))?;
            bytes += data.len();
            copies.0.insert(id, (kind, data));
            if bytes > BORROWED_BYTES_AT_ONCE || borrowed.peek().is_none() {
                self.bench.add_objects(repository, &std::mem::take(&mut copies))?;
                bytes = 0;
            }
        }
        anyhow::ensure!(self.complaint.is_none(), "a pack that Git refuses was about to be admitted");
        drop(self.new);
        Ok(self.bench.admit(repository)?)
    }

    fn holder(&self, id: ObjectId) -> &ObjectReader {
        if self.brings(id) { &self.new } else { &self.stored }
    }
}

fn index(
    repository: &Repository,
    mut file: &File,
    start: u64,
    largest_allocation: u64,
    options: &[&str],
) -> git::Result<Workbench> {
    file.seek(SeekFrom::Start(start))?;
    let bench = Workbench::beside(repository)?;
    let mut git = bench.git(repository);
    git.env("GIT_ALLOC_LIMIT", largest_allocation.to_string()).args(["-c", "core.bigFileThreshold=16m"]);
    let output = git
        .args(["index-pack", "--stdin", "--fix-thin", "--threads=1"])
        .args(options)
        .stdin(file.try_clone()?)
        .output()?;
    let complaint = String::from_utf8_lossy(&output.stderr).lines().rev().take(3).collect::<Vec<_>>().join("; ");
    let is_ours =
        output.status.code().is_none() || failure::is_disk_full(&complaint) || complaint.contains("nable to create");
    match complaint {
        _ if output.status.success() => Ok(bench),
        _ if is_ours => Err(io::Error::other(complaint).into()),
        _ if complaint.contains("attempting to allocate") => {
            Err(Error::TooLarge("it holds several versions of a very large file".into()))
        }
        _ => Err(Error::Malformed(complaint)),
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
