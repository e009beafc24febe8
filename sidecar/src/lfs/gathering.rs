//! The file in which a download gathers. It becomes content of the cache only once it has the pointer's hash.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;

use ws_shared::lfs::pointer::{ContentHasher, Pointer};
use ws_shared::problem::Problem;

use super::wire::broken;
use crate::folder::cache::Cache;
use crate::sync::Transfer;

const PIECE: u64 = 512 * 1024;

pub struct Gathering {
    pub file: File,
    cache: Cache,
    pointer: Pointer,
    /// It has taken in the file up to where the next bytes belong.
    hasher: ContentHasher,
}

impl Gathering {
    /// With what an earlier try has left.
    pub fn open(cache: &Cache, pointer: Pointer) -> io::Result<Self> {
        let file =
            OpenOptions::new().read(true).write(true).create(true).truncate(false).open(cache.partial_path(pointer))?;
        Ok(Self { file, cache: cache.clone(), pointer, hasher: ContentHasher::default() })
    }

    pub fn add(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, self.hasher.size())?;
        self.hasher.update(bytes);
        Ok(())
    }

    /// Goes past bytes that the file has already.
    pub fn pass(&mut self, length: u64) -> io::Result<()> {
        io::Seek::seek(&mut self.file, io::SeekFrom::Start(self.hasher.size()))?;
        let mut there = BufReader::with_capacity(PIECE.min(length + 1) as usize, (&self.file).take(length));
        io::copy(&mut there, &mut self.hasher).map(drop)
    }

    /// Returns whether it is whole and right. If it is short it stays, for the next try.
    pub fn end(self) -> io::Result<bool> {
        let Self { file, cache, pointer, hasher } = self;
        if hasher.size() < pointer.size {
            return Ok(false);
        } else if hasher.finish() != pointer {
            return fs::remove_file(cache.partial_path(pointer)).map(|()| false);
        }
        file.set_len(pointer.size)?;
        file.sync_data()?;
        fs::rename(cache.partial_path(pointer), cache.path(pointer)).map(|()| true)
    }
}

/// From how the writing and the receiving ended.
pub fn outcome(
    cache: &Cache,
    pointer: Pointer,
    written: io::Result<bool>,
    received: Result<(), Problem>,
) -> Result<Transfer, Problem> {
    match written {
        Ok(true) => Ok(Transfer::Done),
        Ok(false) => {
            Err(received.err().unwrap_or_else(|| broken("what arrived is not the content that the pointer names")))
        }
        Err(error) => {
            // On a full disk it would stand in the way of everything else.
            fs::remove_file(cache.partial_path(pointer)).ok();
            Err(disk(error))
        }
    }
}

pub fn disk(error: io::Error) -> Problem {
    Problem::failed(
        format!("cannot keep a large file in the folder's .ws: {error}"),
        "free some space there, and try again",
    )
}
