//! Reading one file that may be changing under us.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use ws_shared::content::is_binary;
use ws_shared::git::Mode;
use ws_shared::lfs::pointer::Pointer;
use ws_shared::settings::MAX_INLINE_SIZE;

use super::cache::Cache;
use super::database::{is_database, uses_write_ahead_log};
use super::{Folder, Place, Stamp, Stat};

const START_BYTES: u64 = 64 * 1024;
const LONGEST_LINE: u64 = 1 << 20;
const ATTEMPTS: usize = 4;
const SMALL_FILE: u64 = 4 << 20;
const BYTES_BETWEEN_CHECKS: usize = 32 << 20;

/// How much of a file to take while something is writing it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// Nothing.
    Quiet,
    /// Whole lines of a text, or a database's committed state.
    Checkpoint,
    /// All of it, as it stands.
    Now,
}

pub struct Request {
    pub urgency: Urgency,
    /// Used where the kernel cannot say.
    pub seems_open: bool,
    /// A larger file is hashed, not held in memory.
    pub memory_limit: u64,
    /// A checkpoint that adds nothing to this many bytes is not worth a change.
    pub saved_size: u64,
}

pub struct Sample {
    pub mode: Mode,
    /// All of the content, or its start if it was hashed.
    pub bytes: Vec<u8>,
    pub hashed: Option<Pointer>,
    /// Matches no file if the sample is not exactly what is on disk.
    pub stamp: Stamp,
    pub racy: bool,
    pub is_open: bool,
}

pub enum Sampled {
    Taken(Sample),
    Open,
    /// It changed while it was read.
    Changing,
    /// A database in use that gave no snapshot, and why.
    Locked(String),
}

impl Place<'_> {
    pub fn stamp(self, stat: &Stat) -> Stamp {
        if let Self::Path(_) = self { stat.stamp() } else { stat.stamp_across_rename() }
    }
}

impl Folder {
    pub fn sample(&self, place: Place, seen: &Stat, request: &Request, cache: &Cache) -> io::Result<Sampled> {
        if seen.mode() == Some(Mode::Link) {
            let (bytes, stamp, racy) = (self.read_link(place)?, place.stamp(seen), self.is_racy(seen));
            return Ok(Sampled::Taken(Sample { mode: Mode::Link, bytes, hashed: None, stamp, racy, is_open: false }));
        }
        self.unnoticed(place, || {
            let file = self.open_file(place)?;
            // Most writers are gone in a moment, and one that is caught inside a write shows half a line.
            for _ in 1..if request.urgency == Urgency::Now && seen.size <= SMALL_FILE { ATTEMPTS } else { 0 } {
                match self.sample_open(place, &file, request, cache)? {
                    Sampled::Taken(sample) if may_be_cut(&sample) => std::thread::sleep(Duration::from_millis(2)),
                    sampled => return Ok(sampled),
                }
            }
            self.sample_open(place, &file, request, cache)
        })
    }

    /// Whether a write could still come and leave the stat as it is.
    fn is_racy(&self, stat: &Stat) -> bool {
        !self.abilities.times || !stat.time_to_trust().is_zero()
    }

    fn sample_open(&self, place: Place, mut file: &File, request: &Request, cache: &Cache) -> io::Result<Sampled> {
        let is_open = |file| self.has_writer(file).unwrap_or(request.seems_open);
        let (was_open, before) = (is_open(file), Stat::of(file)?);
        let Some(mode) = before.mode() else { return Ok(Sampled::Changing) };
        if was_open && request.urgency == Urgency::Quiet {
            return Ok(Sampled::Open);
        }
        let racy = self.is_racy(&before);
        let mut bytes = Vec::with_capacity(before.size.min(START_BYTES) as usize);
        file.rewind()?;
        file.take(before.size.min(START_BYTES)).read_to_end(&mut bytes)?;

        if let (Place::Path(path), true) = (place, is_database(&bytes))
            && (self.has_companion(path) || was_open && !uses_write_ahead_log(&bytes))
        {
            let (log, copy) = (self.write_ahead_log(path), cache.draft()?);
            if let Err(error) = self.snapshot(path, &bytes, &copy) {
                return Ok(Sampled::Locked(error.to_string()));
            }
            let pointer = Pointer::of(&mut copy.reopen()?, &mut io::sink())?;
            cache.keep(copy, pointer)?;
            let racy = racy || log.is_some_and(|log| self.is_racy(&log));
            let stamp = before.stamp_with_log(log.as_ref());
            return Ok(Sampled::Taken(Sample { mode, bytes, hashed: Some(pointer), stamp, racy, is_open: was_open }));
        }

        let mut length = before.size;
        if was_open && request.urgency == Urgency::Checkpoint && !is_database(&bytes) {
            length = if is_binary(&bytes) { 0 } else { end_of_last_line(file, before.size)? };
            if length == 0 || (length..=before.size).contains(&request.saved_size) {
                return Ok(Sampled::Open);
            }
            bytes.truncate(length.min(START_BYTES) as usize);
        }
        let mut rest = file.take(length - bytes.len() as u64);
        let hashed = if length <= request.memory_limit || length <= MAX_INLINE_SIZE && Pointer::is_claimed_by(&bytes) {
            rest.read_to_end(&mut bytes).map(|_| None)?
        } else {
            let is_in_vain = |now: Stat| {
                now.links == 0 || request.urgency == Urgency::Quiet && place.stamp(&now) != place.stamp(&before)
            };
            let rest = GivingUp { content: rest, unchecked: 0, when: || Stat::of(file).is_ok_and(is_in_vain) };
            Some(Pointer::of(&mut bytes.as_slice().chain(rest), &mut io::sink())?)
        };

        let (is_open, after) = (is_open(file), Stat::of(file)?);
        let is_still = place.stamp(&after) == place.stamp(&before);
        let has_only_grown = after.size > before.size && !is_binary(&bytes);
        let is_usable = match request.urgency {
            Urgency::Now => is_still || !is_database(&bytes),
            Urgency::Checkpoint => (is_still || has_only_grown) && (was_open || !is_open || bytes.ends_with(b"\n")),
            Urgency::Quiet => is_still && !is_open,
        };
        if !is_usable {
            return Ok(Sampled::Changing);
        }
        let stamp = if is_still && length == before.size { place.stamp(&before) } else { Stamp::default() };
        Ok(Sampled::Taken(Sample { mode, bytes, hashed, stamp, racy, is_open }))
    }
}

/// Ends a long read once its result would be of no use, as if the file were gone.
struct GivingUp<R, F> {
    content: R,
    unchecked: usize,
    when: F,
}

impl<R: Read, F: Fn() -> bool> Read for GivingUp<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unchecked >= BYTES_BETWEEN_CHECKS {
            self.unchecked = 0;
            if (self.when)() {
                return Err(rustix::io::Errno::NOENT.into());
            }
        }
        self.content.read(buffer).inspect(|length| self.unchecked += length)
    }
}

fn may_be_cut(sample: &Sample) -> bool {
    let is_busy = sample.is_open || sample.stamp == Stamp::default();
    is_busy && sample.hashed.is_none() && !sample.bytes.ends_with(b"\n")
}

fn end_of_last_line(file: &File, size: u64) -> io::Result<u64> {
    let start = size.saturating_sub(LONGEST_LINE);
    let mut tail = vec![0; (size - start) as usize];
    let read = file.read_at(&mut tail, start)?;
    Ok(tail[..read].iter().rposition(|&byte| byte == b'\n').map_or(0, |newline| start + newline as u64 + 1))
}
