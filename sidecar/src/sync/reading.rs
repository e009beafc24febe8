//! The version that a file on disk stands for.

use anyhow::Result;
use ws_shared::contract;
use ws_shared::git::{Kind, Mode, ObjectId, Objects, Version};
use ws_shared::lfs::pointer::{MAX_POINTER_BYTES, Pointer};
use ws_shared::path::WsPath;
use ws_shared::proto::Violation;

use super::Engine;
use super::holds::{LOCKED, unreadable};
use crate::folder::sample::{Request, Sample, Sampled, Urgency};
use crate::folder::{Stamp, is_absent};
use crate::state::{Entry, Form, Source};

/// A pointer that was read as a table and written back is no larger.
const MANGLED_POINTER_BYTES: usize = 16 * 1024;

pub enum Reading {
    Absent,
    Found { entry: Entry, is_open: bool },
    Open,
    Unsettled,
    Held(Violation, Stamp),
}

/// A version that the file may well be, stored in whichever way.
#[derive(Clone, Copy)]
struct Candidate {
    id: ObjectId,
    size: u64,
    pointer: Option<Pointer>,
}

impl Engine {
    /// `known` is what the file descends from.
    pub(super) fn read(
        &mut self,
        source: &Source,
        path: &WsPath,
        known: Option<Entry>,
        urgency: Urgency,
        seems_open: bool,
    ) -> Result<Reading> {
        let place = source.place();
        let stat = match self.folder.stat(place) {
            Ok(Some(stat)) if stat.mode().is_some() => stat,
            Ok(_) => return Ok(Reading::Absent),
            Err(error) => return Ok(Reading::Held(unreadable(&error), Stamp::default())),
        };
        let held = |violation| Ok(Reading::Held(violation, place.stamp(&stat)));
        let mut candidates = Vec::new();
        for version in [known.map(|known| known.version), self.head_file(path)?]
            .into_iter()
            .flatten()
            .filter(|version| !version.is_link())
        {
            let pointer = self.state.objects.pointer(version)?;
            let size = pointer.map_or_else(|| self.state.objects.blob_size(version.id), |pointer| Ok(pointer.size))?;
            candidates.push(Candidate { id: version.id, size, pointer });
        }
        let same_size = candidates.iter().filter(|candidate| candidate.size == stat.size);
        if let Some(violation) =
            contract::check_size(&self.settings, path, stat.size).filter(|_| same_size.clone().next().is_none())
        {
            return held(violation);
        }
        let request = Request {
            urgency,
            seems_open,
            memory_limit: match same_size.clone().any(|candidate| candidate.pointer.is_none())
                || path.as_str() == ws_shared::attributes::FILE
            {
                true => ws_shared::settings::MAX_INLINE_SIZE,
                false => self.settings.inline_size.max(MAX_POINTER_BYTES as u64),
            },
            saved_size: known.and(candidates.first()).map_or(0, |candidate| candidate.size),
        };
        let sample = match self.folder.sample(place, &stat, &request, &self.cache) {
            Ok(Sampled::Taken(sample)) => sample,
            Ok(Sampled::Open) => return Ok(Reading::Open),
            Ok(Sampled::Unsettled) => return Ok(Reading::Unsettled),
            Ok(Sampled::Locked(why)) => {
                let hint = "end the transaction, or open and close the database once if its program crashed";
                return held(Violation::new(
                    path,
                    LOCKED,
                    format!("it is a database in use, and gave no snapshot: {why}"),
                    hint,
                ));
            }
            Err(error) if is_absent(&error) => return Ok(Reading::Unsettled),
            Err(error) => return held(unreadable(&error)),
        };
        self.chores.cache_grew |= sample.hashed.is_some();
        match self.identify(path, known, &candidates, &sample)? {
            Ok((id, form)) => {
                let entry =
                    Entry { version: Version { mode: sample.mode, id }, form, stamp: sample.stamp, racy: sample.racy };
                Ok(Reading::Found { entry, is_open: sample.is_open })
            }
            Err(violation) => held(violation),
        }
    }

    fn identify(
        &self,
        path: &WsPath,
        known: Option<Entry>,
        candidates: &[Candidate],
        sample: &Sample,
    ) -> Result<Result<(ObjectId, Form), Violation>> {
        let (objects, bytes) = (&self.state.objects, &sample.bytes);
        let inline = |form| Ok(Ok((objects.write(Kind::Blob, bytes)?, form)));
        // Another spelling of the same pointer is no edit.
        let pointing =
            |pointer: Pointer, form| match candidates.iter().find(|candidate| candidate.pointer == Some(pointer)) {
                Some(candidate) => Ok(Ok((candidate.id, form))),
                None => Ok(Ok((objects.write(Kind::Blob, &pointer.encode())?, form))),
            };
        if sample.mode == Mode::Link {
            return inline(Form::Content);
        }
        let whole = sample.hashed.is_none().then_some(bytes);
        if let Some(pointer) = whole.and_then(|bytes| Pointer::parse(bytes)) {
            return pointing(pointer, Form::Pointer);
        }
        let earlier = match known.filter(|known| known.form == Form::Pointer || bytes.len() <= MANGLED_POINTER_BYTES) {
            Some(known) if known.form == Form::Pointer || objects.pointer(known.version)?.is_some() => {
                objects.read(Kind::Blob, known.version.id)?
            }
            _ => Vec::new(),
        };
        let earlier = Pointer::parse_start(&earlier);
        if let Some((pointer, appended)) = whole.and_then(|bytes| Pointer::parse_start(bytes)) {
            let is_new_file = known.is_none() && candidates.is_empty();
            if is_new_file || earlier.is_some_and(|(same, before)| same == pointer && appended.starts_with(before)) {
                return inline(Form::Pointer);
            }
        }
        if earlier.is_some_and(|(pointer, _)| mentions(bytes, pointer)) {
            let reason = "its pointer was read and written back, and saving that would replace the real content";
            let hint = "copy out what you added, run `wsctl discard` and `wsctl hydrate` on it, and edit the real file";
            return Ok(Err(Violation::new(path, "pointer", reason, hint)));
        }
        if Pointer::parse_start(bytes).is_some() || bytes.len() <= MAX_POINTER_BYTES && Pointer::is_claimed_by(bytes) {
            return Ok(Err(contract::malformed_pointer(path)));
        }
        if let Some(pointer) = sample.hashed {
            return pointing(pointer, Form::Content);
        }
        // Equal content keeps the way that it is stored, even if the limits have changed since.
        let size = bytes.len() as u64;
        for candidate in candidates.iter().filter(|candidate| candidate.size == size) {
            let is_equal = match candidate.pointer {
                Some(pointer) => pointer == Pointer::of_bytes(bytes),
                None => candidate.id == ObjectId::of(Kind::Blob, bytes)?,
            };
            if is_equal {
                return Ok(Ok((candidate.id, Form::Content)));
            }
        }
        if path.as_str() != ws_shared::attributes::FILE && self.settings.wants_lfs(path, size, bytes) {
            return pointing(Pointer::of_bytes(bytes), Form::Content);
        }
        inline(Form::Content)
    }
}

/// In any case, and in UTF-16 too.
fn mentions(content: &[u8], pointer: Pointer) -> bool {
    let letters: String = content
        .iter()
        .filter(|byte| byte.is_ascii_graphic())
        .map(|byte| char::from(byte.to_ascii_lowercase()))
        .collect();
    letters.contains(&pointer.oid.to_string())
}
