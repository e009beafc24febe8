//! Finding the version that a file on disk stands for. It hashes and snapshots, so it runs on a worker.

use anyhow::Result;
use ws_shared::git::{Kind, Mode, Objects, Version};
use ws_shared::lfs::pointer::{MAX_POINTER_BYTES, Pointer};
use ws_shared::path::WsPath;
use ws_shared::proto::Violation;
use ws_shared::settings::{MAX_INLINE_SIZE, Settings};
use ws_shared::{attributes, contract};

use crate::folder::sample::{Request, Sample, Sampled, Urgency};
use crate::folder::{Stamp, is_absent};
use crate::state::{Entry, Form, Source};
use crate::sync::context::Disk;
use crate::sync::decide::identity::{Candidate, Facts, Identity, identify};
use crate::sync::detect::holds::{LOCKED, unreadable};
use crate::sync::detect::marks::Afterwards;

/// A pointer that was read as a table and written back is no larger.
const MANGLED_POINTER_BYTES: usize = 16 * 1024;

pub struct Read {
    pub source: Source,
    /// Where its edit goes.
    pub path: WsPath,
    /// What the file descends from.
    pub known: Option<Entry>,
    pub at_head: Option<Version>,
    pub urgency: Urgency,
    pub seems_open: bool,
}

pub enum Reading {
    Absent,
    /// Its blob is in the store.
    Found {
        entry: Entry,
        is_open: bool,
    },
    Open,
    /// It changed or went while it was read.
    Changing,
    Held(Box<Violation>, Stamp),
}

impl Reading {
    /// Of the file that was read, if one was.
    pub fn stamp(&self) -> Option<Stamp> {
        match self {
            Self::Found { entry, .. } => Some(entry.stamp),
            Self::Held(_, stamp) => Some(*stamp),
            Self::Absent | Self::Open | Self::Changing => None,
        }
    }

    pub fn afterwards(&self) -> Afterwards {
        match *self {
            Self::Found { entry: Entry { stamp, .. }, is_open } if is_open || stamp == Stamp::default() => {
                Afterwards::Partly { stamp, is_open }
            }
            Self::Found { .. } | Self::Absent | Self::Held(..) => Afterwards::Done,
            Self::Open => Afterwards::Open,
            Self::Changing => Afterwards::Retry,
        }
    }
}

impl Read {
    pub fn run(&self, disk: &Disk, settings: &Settings) -> Result<Reading> {
        let (place, path) = (self.source.place(), &self.path);
        let stat = match disk.folder.stat(place) {
            Ok(Some(stat)) if stat.mode().is_some() => stat,
            Ok(_) => return Ok(Reading::Changing),
            Err(error) => return Ok(Reading::Held(unreadable(&error).into(), Stamp::default())),
        };
        let held = |violation: Violation| Ok(Reading::Held(violation.into(), place.stamp(&stat)));
        let candidates = self.candidates(disk)?;
        let same_size = || candidates.iter().filter(|candidate| candidate.size == stat.size);
        if let Some(violation) = contract::check_size(settings, path, stat.size).filter(|_| same_size().count() == 0) {
            return held(violation);
        }
        let may_be_inline =
            same_size().any(|candidate| candidate.pointer.is_none()) || path.as_str() == attributes::FILE;
        let request = Request {
            urgency: self.urgency,
            seems_open: self.seems_open,
            memory_limit: if may_be_inline {
                MAX_INLINE_SIZE
            } else {
                settings.inline_size.max(MAX_POINTER_BYTES as u64)
            },
            saved_size: self.known.and(candidates.first()).map_or(0, |candidate| candidate.size),
        };
        let sample = match disk.folder.sample(place, &stat, &request, &disk.cache) {
            Ok(Sampled::Taken(sample)) => sample,
            Ok(Sampled::Open) => return Ok(Reading::Open),
            Ok(Sampled::Changing) => return Ok(Reading::Changing),
            Ok(Sampled::Locked(why)) => {
                let reason = format!("it is a database in use, and gave no snapshot: {why}");
                let hint = "end the transaction, or open and close the database once if its program crashed";
                return held(Violation::new(path, LOCKED, reason, hint));
            }
            Err(error) if is_absent(&error) => return Ok(Reading::Changing),
            Err(error) => return held(unreadable(&error)),
        };
        let (id, form) = match self.identity(disk, settings, &candidates, &sample)? {
            Identity::Known(id, form) => (id, form),
            Identity::Inline(form) => (disk.objects.write(Kind::Blob, &sample.bytes)?, form),
            Identity::Large(pointer, form) => (disk.objects.write(Kind::Blob, &pointer.encode())?, form),
            Identity::Held(violation) => return held(violation),
        };
        let entry = Entry { version: Version { mode: sample.mode, id }, form, stamp: sample.stamp, racy: sample.racy };
        Ok(Reading::Found { entry, is_open: sample.is_open })
    }

    fn candidates(&self, Disk { objects, .. }: &Disk) -> Result<Vec<Candidate>> {
        let mut versions: Vec<_> =
            [self.known.map(|known| known.version), self.at_head].into_iter().flatten().collect();
        versions.dedup();
        let candidate = |version: Version| {
            let pointer = objects.pointer(version)?;
            let size = pointer.map_or_else(|| objects.blob_size(version.id), |pointer| Ok(pointer.size))?;
            Ok(Candidate { id: version.id, size, pointer })
        };
        versions.into_iter().filter(|version| !version.is_link()).map(candidate).collect()
    }

    fn identity(
        &self,
        disk: &Disk,
        settings: &Settings,
        candidates: &[Candidate],
        sample: &Sample,
    ) -> Result<Identity> {
        if sample.mode == Mode::Link {
            return Ok(Identity::Inline(Form::Content));
        }
        let may_be_mangled = |known: &Entry| {
            sample.bytes.len() <= MANGLED_POINTER_BYTES
                && candidates.iter().any(|candidate| candidate.id == known.version.id && candidate.pointer.is_some())
        };
        let earlier = self.known.filter(|known| known.form == Form::Pointer || may_be_mangled(known));
        let earlier = earlier.map(|known| disk.objects.read(Kind::Blob, known.version.id)).transpose()?;
        Ok(identify(&Facts {
            path: &self.path,
            settings,
            bytes: &sample.bytes,
            hashed: sample.hashed,
            earlier: earlier.as_deref().and_then(Pointer::parse_start),
            is_new: self.known.is_none() && candidates.is_empty(),
            candidates,
        })?)
    }
}
