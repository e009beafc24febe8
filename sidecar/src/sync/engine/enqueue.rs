//! From what the workers of a capture found to a unit in the queue.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use ws_shared::git::{Kind, Objects, Version};

use ws_shared::moves::{Folders, is_twin};
use ws_shared::path::{WsPath, inside, is_within};
use ws_shared::proto::Violation;
use ws_shared::rebase::Edit;

use super::{Engine, Phase};
use crate::folder::ignore::{AddedExceptions, holds_rules};
use crate::folder::sample::Urgency;
use crate::folder::{FileKind, Place, Slot, release_free_memory};
use crate::state::{Deletions, Entry, Form, QueuedEdit, Source};

use crate::sync::commands::waits::Writer;
use crate::sync::decide::capture::{Facts, Meaning, meaning};
use crate::sync::decide::deletions;
use crate::sync::detect::volumes;
use crate::sync::outgoing::captures::{Capture, Item};
use crate::sync::outgoing::queue::{NewUnit, as_move};
use crate::sync::outgoing::read::Reading;

const HUGE_CAPTURE: usize = 10_000;

/// A file, its edit, and its new entry in the index.
type Captured = (WsPath, QueuedEdit, Option<Entry>);

/// A file that was moved here just as in the head makes no edit under its new name. So the deletion of the old name
/// must not pass for a deletion of what the head has moved. `read` are all the paths of the capture.
fn forget_own_moves<'a>(found: &mut [Captured], read: impl Iterator<Item = &'a WsPath>) {
    if found.iter().any(|(_, queued, _)| queued.moved_to.is_some()) {
        let mut unedited: HashSet<_> = read.collect();
        found.iter().for_each(|(path, ..)| _ = unedited.remove(path));
        found.iter_mut().for_each(|(_, queued, _)| _ = queued.moved_to.take_if(|target| unedited.contains(&*target)));
    }
}

impl Engine {
    pub(super) fn finish_captures(&mut self) -> Result<()> {
        while let Some((key, capture)) = self.captures.take_complete() {
            let is_huge = capture.items.len() > HUGE_CAPTURE;
            self.finish_capture(key, capture)?;
            if is_huge {
                // The worker that packs it has a heap of its own, and could not use what is free in this thread's.
                release_free_memory();
            }
        }
        Ok(())
    }

    fn finish_capture(&mut self, key: u64, Capture { purpose, items, changed_volumes, .. }: Capture) -> Result<()> {
        let (now, mut edits, mut found, mut seen) = (self.cx.now(), Vec::new(), Vec::new(), Vec::new());
        let (mut since, mut has_lost_one) = (now, false);
        self.stop_diverting_to_twins(&items)?;
        self.arrivals.note_used_conflict_copies(&self.cx);
        // Late writes first: they are older, and the writer of the file that replaced theirs may have seen them.
        let (late, others): (Vec<_>, Vec<_>) = items.into_iter().partition(|(source, _)| source.path().is_none());
        for (source, Item { urgency, is_moved_here, reading, .. }) in late.into_iter().chain(others) {
            let Some(reading) = reading else { continue };
            if matches!(reading, Reading::Changing) && urgency == Urgency::Now {
                self.barriers.owe(Some(key), &source, now);
            }
            match source {
                Source::Displaced(slot) => edits.extend(self.take_displaced_reading(slot, reading)?),
                Source::Path(path) => {
                    has_lost_one |=
                        matches!(reading, Reading::Absent) && self.detector.marks().was_there_when_taken(&path);
                    since = since.min(self.detector.end_reading(&path, reading.afterwards(), now));
                    seen.push((path.clone(), reading.stamp(), is_moved_here));
                    found.extend(self.take_reading(path, reading, is_moved_here)?);
                }
            }
        }
        forget_own_moves(&mut found, seen.iter().map(|(path, ..)| path));
        if !purpose.confirms_deletes {
            self.guard_volumes(&mut found, &changed_volumes);
        }
        self.guard_deletions(&mut found, purpose.confirms_deletes);
        let rule_edits: Vec<_> = found
            .iter()
            .filter(|(path, ..)| holds_rules(path.name()))
            .map(|(path, queued, _)| (path.clone(), queued.edit.clone()))
            .collect();
        let folders = self.folders_changed_by(&found);
        edits.reserve_exact(found.len());
        for (path, edit, entry) in found {
            self.arrivals.forget(&self.cx, &path);
            self.cx.set_entry(&path, entry);
            self.waits.note(&path, entry.is_some(), Writer::Here);
            if entry.is_none() {
                self.queue.undivert(&path);
            } else if edit.edit.path != path {
                self.queue.divert_file(&path, &edit.edit.path);
            }
            edits.push(edit);
        }
        let open = self.barriers.unit_of_run().filter(|_| purpose.is_of_run);
        let (message, terms) =
            (purpose.message, self.barriers.terms_of_run().filter(|_| purpose.is_of_run).cloned().unwrap_or_default());
        let unit =
            self.queue.add(&self.cx, NewUnit { key, edits, message: message.clone(), since, folders, terms }, open)?;
        match (message, unit) {
            (Some(message), Some(_)) => self.barriers.note_message_used(&message),
            (Some(message), None) if !purpose.is_of_run => self.queue.add_message(message),
            _ => {}
        }
        unit.into_iter().for_each(|unit| self.barriers.follow(key, unit));
        self.barriers.set_unit_of_run(unit.filter(|_| purpose.is_of_run));

        if !changed_volumes.is_empty() {
            volumes::review(&mut self.cx, if purpose.confirms_deletes { &changed_volumes } else { &[] });
        }
        let gone: Vec<_> =
            rule_edits.iter().filter(|(_, edit)| edit.to.is_none()).filter_map(|(_, edit)| edit.from).collect();
        rule_edits.iter().try_for_each(|(path, edit)| self.take_own_rules(key, path, edit, &gone))?;
        for (path, stamp, is_moved_here) in seen {
            if is_moved_here {
                self.detector.follow_among_ignored(&self.cx, &path);
            }
            // What happened to a new file while it was read raised events for a path that the index lacked.
            let on_disk = || self.cx.stat(&path).filter(|stat| stat.mode().is_some()).map(|stat| stat.stamp());
            if self.detector.marks().get(&path).is_none() && on_disk() != stamp {
                self.detector.look_again(&self.cx, &path)?;
            }
        }
        // It went before its event came. If it was moved, a barrier must wait for it under its new name.
        if has_lost_one && self.barriers.any_follows_moves() { self.scan_all() } else { Ok(()) }
    }

    /// For twins that are captured after the head's move was heard of. The queue knows the earlier ones.
    fn stop_diverting_to_twins(&mut self, items: &BTreeMap<Source, Item>) -> Result<()> {
        let reading = |path: &WsPath| items.get(&Source::Path(path.clone())).and_then(|item| item.reading.as_ref());
        let mut apart = Vec::new();
        for (old, new) in self.queue.diverted() {
            if let Some(Reading::Found { entry, .. }) = reading(new)
                && self.cx.entry(new).is_none()
                && !matches!(reading(old), Some(Reading::Absent))
                && is_twin(Some(entry.version), self.cx.head_file(new)?)
            {
                apart.push(old.clone());
            }
        }
        apart.iter().for_each(|old| self.queue.undivert(old));
        Ok(())
    }

    /// Call it before the index knows of the edits.
    fn folders_changed_by(&self, found: &[Captured]) -> Folders {
        let came_or_went = found.iter().filter(|(_, queued, _)| queued.edit.from.is_some() != queued.edit.to.is_some());
        let is_there =
            |folder: &str| self.cx.folder().stat(Place::Path(&WsPath::new(folder)?)).map_err(anyhow::Error::from);
        Folders::of(
            came_or_went.map(|(path, _, entry)| (path, entry.is_none())),
            |folder| is_there(folder).map(|stat| stat.is_some_and(|stat| stat.kind == FileKind::Folder)),
            |folder| Ok(inside(&self.cx.state.index, folder).next().is_some()),
        )
        .unwrap_or_default()
    }

    /// Rules that were edited in this folder may share what was kept private, or make that needless. `gone` are the
    /// files of rules that went in the same unit: their lines may only have moved, and be someone else's.
    fn take_own_rules(&mut self, key: u64, path: &WsPath, edit: &Edit, gone: &[Version]) -> Result<()> {
        // In a folder that joins anew every line seems added, whoever wrote it.
        let is_joining =
            edit.from.is_none() && self.phase == Phase::FirstCapture && self.cx.state.meta.joined_anew.is_some();
        self.detector.drop_needless_private(&self.cx, &[path.split().0.to_owned()].into());
        if AddedExceptions::applies_to(path) && !is_joining {
            let read = |version: &Version| self.cx.state.objects.read(Kind::Blob, version.id);
            let before = edit.from.iter().chain(gone).map(read).collect::<Result<Vec<_>, _>>()?;
            let exceptions = AddedExceptions::between(
                path,
                &before,
                &edit.to.iter().map(read).next().transpose()?.unwrap_or_default(),
            );
            if self.detector.share(&self.cx, &exceptions)? {
                for marked in self.detector.marks().all_untaken() {
                    self.barriers.owe(Some(key), &Source::Path(marked.clone()), self.cx.now());
                }
            }
        }
        Ok(())
    }

    fn take_displaced_reading(&mut self, slot: Slot, reading: Reading) -> Result<Option<QueuedEdit>> {
        match reading {
            Reading::Found { entry, .. } => {
                let queued = self.displaced.take_found(slot, entry, self.cx.now());
                if let Some((path, late)) = self.displaced.path_of(slot).zip(queued.as_ref()) {
                    self.arrivals.note_late_write(path, &late.edit);
                }
                Ok(queued)
            }
            Reading::Held(..) => self.rescue_outside_run(slot).map(|()| None),
            Reading::Absent | Reading::Open | Reading::Changing => Ok(None),
        }
    }

    /// Nothing may appear in the folder during a run. The file stays in its slot then, and is read again afterwards.
    pub(super) fn rescue_outside_run(&mut self, slot: Slot) -> Result<()> {
        if !self.barriers.is_paused() {
            return self.rescue(slot);
        }
        self.barriers.owe(None, &Source::Displaced(slot), self.cx.now());
        Ok(())
    }

    pub(super) fn rescue(&mut self, slot: Slot) -> Result<()> {
        let Some(copy) = self.displaced.rescue(&self.cx, slot)? else { return Ok(()) };
        self.detector.look_again(&self.cx, &copy)?;
        self.barriers.owe(None, &Source::Path(copy), self.cx.now());
        Ok(())
    }

    fn take_reading(&mut self, path: WsPath, reading: Reading, is_moved_here: bool) -> Result<Option<Captured>> {
        let entry = match reading {
            Reading::Absent => None,
            Reading::Found { entry, .. } => Some(entry),
            Reading::Open | Reading::Changing => return Ok(None),
            Reading::Held(violation, stamp) => {
                self.detector.hold(&path, *violation, Some(stamp));
                return Ok(None);
            }
        };
        let (cx, known) = (&self.cx, self.cx.entry(&path));
        let is_new = known.is_none() && entry.is_some();
        let rule = (is_new && !is_moved_here)
            .then(|| self.detector.rule_for(cx, path.parent().as_ref(), path.name()))
            .flatten();
        let (from, to) = (known.map(|known| known.version), entry.map(|entry| entry.version));
        let at_head = if is_new { cx.head_file(&path)? } else { None };
        match meaning(Facts {
            known: from,
            found: to,
            at_head,
            is_queue_empty: self.queue.is_empty(),
            is_ignored: rule.is_some(),
        }) {
            Meaning::Edit => return Ok(Some(self.edit_of(path, entry))),
            Meaning::NoEdit if entry != known => self.cx.set_entry(&path, entry),
            Meaning::NoEdit | Meaning::Ignored => {}
            Meaning::IgnoredInTheWay => {
                let reason = format!(
                    "it is ignored ({}), but the project has another file of this name",
                    rule.unwrap_or_default()
                );
                let hint = "move yours aside, or take the project's with `wsctl discard`";
                self.detector.hold(
                    &path,
                    Violation::new(&path, "ignored", reason, hint),
                    entry.map(|entry| entry.stamp),
                );
            }
        }
        Ok(None)
    }

    fn edit_of(&self, path: WsPath, entry: Option<Entry>) -> Captured {
        let (cx, known) = (&self.cx, self.cx.entry(&path));
        let from = known.map(|known| known.version);
        // A deletion is of what the user sees here, never of what the file became elsewhere.
        let diverted = self.queue.diverted().get(&path).filter(|_| known.is_some());
        let target = entry.map_or(&path, |_| diverted.unwrap_or(&path));
        let target = entry.and_then(|_| self.folder_moves.target(cx, target)).unwrap_or_else(|| target.clone());
        let landed = self.arrivals.landed(&path, cx.folder().is_unread(&path), cx.now());
        let edit = QueuedEdit {
            number: 0,
            edit: Edit { path: target, from, to: entry.map(|entry| entry.version), landed },
            source: Source::Path(path.clone()),
            from_form: known.or(entry).map_or(Form::Content, |entry| entry.form),
            to_form: entry.map_or(Form::Content, |entry| entry.form),
            moved_to: diverted.filter(|_| entry.is_none()).and_then(as_move),
        };
        (path, edit, entry)
    }

    /// Holds what only seems deleted or edited, because the volume at one of these points has changed.
    fn guard_volumes(&mut self, found: &mut Vec<Captured>, points: &[WsPath]) {
        for point in points {
            let (deleted, mut positions) =
                (deletions::true_deletions(found.iter().map(|(_, queued, _)| &queued.edit)), 0..);
            let is_lost = |(path, QueuedEdit { edit, .. }, _): &mut Captured| {
                let is_deleted = positions.next().is_some_and(|at| deleted.contains(&at));
                (is_deleted || edit.from.and(edit.to).is_some()) && is_within(path.as_str(), point.as_str())
            };
            for (path, _, entry) in found.extract_if(.., is_lost) {
                self.detector.hold(&path, volumes::violation(point), entry.map(|entry| entry.stamp));
            }
        }
    }

    /// Holds the deletions among `found` if they are too many. Those held before are judged again with them.
    fn guard_deletions(&mut self, found: &mut Vec<Captured>, is_confirmed: bool) {
        if self.cx.state.meta.deletions.are_held {
            for path in self.detector.holds().paths_by_rule(|rule| rule == deletions::RULE) {
                if !self.landing.is_discarding(&path) && self.cx.entry(&path).is_some() {
                    self.detector.forget(path.as_str());
                    found.push(self.edit_of(path, None));
                }
            }
            found.sort_by(|left, right| left.0.cmp(&right.0));
        }
        let (now, files) = (self.cx.now(), self.cx.state.index.len());
        let deleted = deletions::true_deletions(found.iter().map(|(_, queued, _)| &queued.edit));
        if is_confirmed {
            self.cx.state.meta.deletions = Deletions::default();
        } else if !self.cx.state.meta.deletions.admit(deleted.len(), files, now) {
            let mut positions = 0..;
            for (path, ..) in found.extract_if(.., |_| positions.next().is_some_and(|at| deleted.contains(&at))) {
                self.detector.hold(&path, deletions::violation(), None);
            }
        }
    }
}
