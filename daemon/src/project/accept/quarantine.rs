//! A pack that is readable, but no part of its repository until it is admitted.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use ws_shared::git::{self, Error, Kind, Memory, ObjectId, Objects, plain};

use super::pack_limits;
use crate::storage::git::packs::Workbench;
use crate::storage::git::repository::{ObjectReader, Repository};

const BORROWED_BYTES_AT_ONCE: usize = 32 << 20;

pub struct Quarantine {
    /// A plain pack's objects, and those that the server made.
    in_memory: Memory,
    /// Any other pack, indexed by Git.
    indexed: Option<(ObjectReader, Workbench)>,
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
        let stored = repository.objects().map_err(io::Error::other)?;
        if bytes <= plain::MAX_BYTES {
            let mut pack = vec![0; bytes as usize];
            file.read_exact_at(&mut pack, start)?;
            if let Some(objects) = plain::read(&pack) {
                let largest_object = objects.0.values().map(|(_, data)| data.len() as u64).max().unwrap_or(0);
                return Ok(Self { in_memory: objects, indexed: None, stored, bytes, largest_object, complaint: None });
            }
        }
        metrics::counter!("ws_packs_indexed_by_git_total").increment(1);
        let measures = pack_limits::measure(file, bytes)?;
        let index = |options| index(repository, file, start, measures.largest_allocation, options);
        let (bench, complaint) = match index(&["--strict"]) {
            // Git names only an object. Once the pack can be read, the contract finds the path.
            Err(Error::Malformed(complaint)) if complaint.contains("fsck error") => {
                (index(&[]).map_err(|_| Error::Malformed(complaint.clone()))?, Some(complaint))
            }
            indexed => (indexed?, None),
        };
        let indexed = Some((ObjectReader::open(bench.objects_folder()).map_err(io::Error::other)?, bench));
        Ok(Self {
            in_memory: Memory::default(),
            indexed,
            stored,
            bytes,
            largest_object: measures.largest_object,
            complaint,
        })
    }

    pub fn brings(&self, id: ObjectId) -> bool {
        self.in_memory.0.contains_key(&id) || self.indexed.as_ref().is_some_and(|(reader, _)| reader.has(id))
    }

    pub fn add(&mut self, made: Memory) {
        self.in_memory.0.extend(made.0);
    }

    /// What Git has indexed stays.
    pub fn keep_only(&mut self, needed: &HashSet<ObjectId>) {
        self.in_memory.0.retain(|id, _| needed.contains(id));
    }

    /// Moves the objects into the repository, durably, and returns their size.
    /// `borrowed` are stored already, but perhaps as garbage that a collection is about to delete, so they go along.
    pub fn admit(self, repository: &Repository, borrowed: impl IntoIterator<Item = ObjectId>) -> anyhow::Result<u64> {
        anyhow::ensure!(self.complaint.is_none(), "a pack that Git refuses was about to be admitted");
        let mut added = self.indexed.map_or(Ok(0), |(_, bench)| bench.admit(repository))?;
        let (mut objects, mut bytes) = (self.in_memory, 0);
        for id in borrowed {
            let empty = (id == ObjectId::EMPTY_TREE).then_some((Kind::Tree, Vec::new()));
            let (kind, data) = self.stored.find(id)?.or(empty).ok_or(Error::Missing(id))?;
            bytes += data.len();
            objects.0.insert(id, (kind, data));
            if bytes > BORROWED_BYTES_AT_ONCE {
                added += repository.add_objects(&std::mem::take(&mut objects))?;
                bytes = 0;
            }
        }
        Ok(added + if objects.0.is_empty() { 0 } else { repository.add_objects(&objects)? })
    }

    fn holder(&self, id: ObjectId) -> &dyn Objects {
        match &self.indexed {
            _ if self.in_memory.0.contains_key(&id) => &self.in_memory,
            Some((reader, _)) if reader.has(id) => reader,
            _ => &self.stored,
        }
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
    if output.status.success() {
        return Ok(bench);
    }
    repository.scratch.try_writing()?;
    let complaint = String::from_utf8_lossy(&output.stderr).lines().rev().take(3).collect::<Vec<_>>().join("; ");
    // The disk may have room again by now, and the pack is still not to blame.
    let could_not_write = ["nable to create", "write error"].iter().any(|words| complaint.contains(words));
    let is_ours = output.status.code().is_none() || could_not_write;
    match complaint {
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
