//! Stale reads: a whole file written back by someone who never saw the version that it replaces.

use serde::{Deserialize, Serialize};

use super::text::Step;
use super::{Edit, Rebase};
use crate::content::TextKind;
use crate::git::{Objects, Version};
use crate::merge::likeness::{distance, undoes};
use crate::path::WsPath;
use crate::proto::{Note, note};

/// How a file in a folder came to hold someone else's work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Landed {
    pub change: u64,
    pub user: String,
    /// Nothing in the folder read the file after it landed.
    pub unread: bool,
    /// What a writer may have in mind if it is unread, newest first.
    pub earlier: Vec<Version>,
    /// Not even the oldest of those is known to have been read.
    #[serde(default)]
    pub is_none_read: bool,
    /// The file before its recent landings.
    pub before: Option<Version>,
}

impl Landed {
    fn note(&self, kind: &str, path: &WsPath) -> Note {
        Note { other_change: self.change, other_user: self.user.clone(), ..Note::about(kind, path, None) }
    }
}

pub fn deletion_note(edit: &Edit) -> Option<Note> {
    let landed = edit.landed.as_ref().filter(|landed| landed.unread && landed.before.is_some())?;
    Some(landed.note(note::OVERWROTE, &edit.path))
}

impl Rebase<'_> {
    /// The version that the writer started from, and what both sides should hear about it.
    pub(super) fn true_base(&mut self, edit: &Edit, ours: Version) -> Step<(Option<Version>, Vec<Note>)> {
        let path = &edit.path;
        let Some((landed, on_disk)) = edit.landed.as_ref().zip(edit.from).filter(|(_, on_disk)| on_disk.id != ours.id)
        else {
            return Ok((edit.from, Vec::new()));
        };
        let base = if landed.unread { self.closest(path, ours, on_disk, &landed.earlier)? } else { on_disk };
        let is_stale = base != on_disk;
        let mut notes = Vec::from_iter(is_stale.then(|| landed.note(note::STALE_WRITE, path)));
        // At most the oldest is known to have been read. Any other base is a guess, so what the write drops is reported.
        let is_blind = landed.unread && (!is_stale || landed.is_none_read || landed.earlier.last() != Some(&base));
        let is_unseen = |version: &Version| is_blind && landed.is_none_read && landed.earlier.contains(version);
        if self.overwrites(path, landed.before.filter(|before| !is_unseen(before)), base, ours, is_blind)? {
            notes.push(landed.note(note::OVERWROTE, path));
        }
        // A write in place keeps the run bit that landed, whatever the writer had read.
        Ok((Some(Version { mode: on_disk.mode, ..base }), notes))
    }

    /// The version on disk wins a tie: then the write stands. Next comes the oldest, which drops the least.
    fn closest(&mut self, path: &WsPath, ours: Version, on_disk: Version, earlier: &[Version]) -> Step<Version> {
        let earlier: Vec<_> = earlier.iter().filter(|version| !version.is_link() && !on_disk.is_link()).collect();
        if earlier.is_empty() {
            return Ok(on_disk);
        }
        let Some([written, landed]) = self.texts(path, [ours, on_disk])? else {
            return Ok(earlier.into_iter().find(|version| version.id == ours.id).copied().unwrap_or(on_disk));
        };
        // An appended record is a new event, even if it makes the file look as it did before.
        if TextKind::of(path) == TextKind::Records && written.starts_with(&landed) {
            return Ok(on_disk);
        }
        let mut best = (distance(&landed, &written), on_disk);
        for &version in earlier.into_iter().rev() {
            if let Some([text]) = self.texts(path, [version])? {
                best = std::cmp::min_by_key(best, (distance(&text, &written), version), |(distance, _)| *distance);
            }
        }
        Ok(best.1)
    }

    fn overwrites(
        &mut self,
        path: &WsPath,
        before: Option<Version>,
        base: Version,
        ours: Version,
        blind: bool,
    ) -> Step<bool> {
        let is_inline = |version| self.draft.objects.pointer(version).map(|pointer| pointer.is_none());
        let is_cheap = is_inline(base)? && before.map_or(Ok(false), is_inline)?;
        match before {
            _ if ours.id == base.id => Ok(false),
            Some(before) if before.id == base.id => Ok(false),
            Some(before) if before.id == ours.id => Ok(true),
            // Large text is not downloaded just to warn about a write by someone who read it.
            _ if !blind && !is_cheap => Ok(false),
            Some(before) => Ok(self
                .texts(path, [ours, base, before])?
                .map_or(blind, |[ours, base, before]| undoes(&before, &base, &ours, blind))),
            None => Ok(self.texts(path, [ours, base])?.is_none_or(|[ours, base]| undoes(b"", &base, &ours, blind))),
        }
    }
}
