//! Closing a unit: reading what changed, and queueing it as edits.

use std::time::Duration;

use anyhow::Result;
use ws_shared::git::{Kind, Objects, Version};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;
use ws_shared::proto::Violation;
use ws_shared::rebase::Edit;

use super::reading::Reading;
use super::unsaved::Mark;
use super::{Engine, guard, take_due};
use crate::folder::sample::Urgency;
use crate::folder::{Place, Stamp};
use crate::state::{Deletions, Entry, Form, QueuedEdit, Source};

/// What editors call a file while they write its successor, and how long that may take.
const ASIDE_SUFFIXES: [&str; 5] = ["~", ".bak", ".old", ".orig", "___jb_old___"];
const ASIDE_WAIT: Duration = Duration::from_secs(5);

impl Engine {
    /// A folder without events must be scanned first, or it may only seem quiet.
    pub fn is_unit_due(&self) -> bool {
        !self.is_paused() && self.unsaved.is_unit_due(self.host.now())
    }

    pub(super) fn capture_what_is_due(&mut self) -> Result<()> {
        if self.is_paused() {
            return Ok(());
        }
        let mut due = self.unsaved.take_due(self.host.now());
        let is_owed = |path: &WsPath| self.barriers.owed.contains(path);
        due.iter_mut().filter(|(path, ..)| is_owed(path)).for_each(|(_, _, urgency)| *urgency = Urgency::Now);
        let mut message = None;
        if take_due(&mut self.barriers.owed_due, self.host.now()) {
            message = self.barriers.message().filter(|_| due.is_empty());
            due.extend(
                self.barriers
                    .owed
                    .iter()
                    .filter_map(|path| Some((path.clone(), self.unsaved.remove(path)?, Urgency::Now))),
            );
        }
        if due.is_empty() { Ok(()) } else { self.capture(due, Urgency::Quiet, message, false) }
    }

    pub(super) fn capture_all(
        &mut self,
        urgency: Urgency,
        message: Option<String>,
        confirms_deletes: bool,
    ) -> Result<()> {
        let all = self.unsaved.take_all(urgency);
        self.capture(all, urgency, message, confirms_deletes)
    }

    fn capture(
        &mut self,
        mut paths: Vec<(WsPath, Mark, Urgency)>,
        urgency: Urgency,
        message: Option<String>,
        confirms_deletes: bool,
    ) -> Result<()> {
        if self.state.meta.deletions.are_held {
            // Held deletions are judged again together with the new ones.
            let mut others = std::mem::take(&mut self.unsaved.dirty);
            self.retry_holds(|rule| rule == guard::RULE)?;
            std::mem::swap(&mut others, &mut self.unsaved.dirty);
            paths.extend(others.into_iter().map(|(path, mark)| (path, mark, Urgency::Quiet)));
            paths.sort_by(|left, right| left.0.cmp(&right.0));
            paths.dedup_by(|left, right| left.0 == right.0);
        }
        let settles_debt = paths.iter().any(|(path, ..)| self.barriers.owed.contains(path));
        let since = paths.iter().map(|(_, mark, _)| mark.since).fold(self.host.now(), u64::min);
        let mut found = Vec::new();
        for (path, mark, urgency) in paths {
            found.extend(self.capture_path(&path, mark, urgency, false)?);
        }
        let deleted = found.iter().filter(|(_, _, entry)| entry.is_none()).map(|(path, ..)| path);
        let moved = self.moved_among_ignored(deleted);
        for path in &moved {
            found.extend(self.capture_path(path, Mark::at(self.host.now()), Urgency::Now, true)?);
        }
        // Files are missing for a reason of the user's only while the folder itself is there.
        self.check_in_place()?;
        self.guard_deletions(&mut found, confirms_deletes);

        // A late write to a displaced file is older than any write to its successor.
        let mut edits = self.capture_displaced(urgency)?;
        for (path, edit, entry) in found {
            self.forget_arrival(&path);
            match entry {
                Some(entry) => self.state.index.insert(path, entry),
                None => {
                    self.state.index.remove(&path);
                    self.state.diverted.remove(&path);
                }
            }
            edits.push(edit);
        }
        self.enqueue(edits, message, since)?;
        for path in &moved {
            self.ignored.remove(path.as_str());
            path.ancestors().for_each(|folder| self.host.watch(folder));
        }
        if settles_debt {
            self.barriers.extend_through(self.state.meta.last_number);
        }
        self.land_soon();
        Ok(())
    }

    fn capture_path(
        &mut self,
        path: &WsPath,
        mark: Mark,
        urgency: Urgency,
        is_moved_here: bool,
    ) -> Result<Option<Captured>> {
        let (now, known, source) = (self.host.now(), self.state.index.get(path).copied(), Source::Path(path.clone()));
        self.barriers.owed.remove(path);
        // The rules may have changed since it was marked.
        if let (None, Ok(Some(stat)), false) = (known, self.folder.stat(Place::Path(path)), is_moved_here)
            && self.reason_to_ignore(path, &stat)?.is_some()
        {
            return Ok(None);
        }
        let mut reading = self.read(&source, path, known, urgency, self.unsaved.seems_open(&mark, now))?;
        if matches!(reading, Reading::Absent) && known.is_some() && self.is_moved_aside(path) {
            reading = Reading::Unsettled;
        }
        let entry = match reading {
            Reading::Absent => None,
            Reading::Found { entry, is_open } => {
                let mut mark = mark;
                (mark.since, mark.stamp) = (now, Some(entry.stamp));
                if is_open {
                    self.unsaved.keep_open(path, mark, now);
                } else if entry.stamp == Stamp::default() {
                    self.unsaved.retry(path, mark, now);
                }
                Some(entry)
            }
            Reading::Open => {
                self.unsaved.keep_open(path, mark, now);
                return Ok(None);
            }
            Reading::Unsettled => {
                self.unsaved.retry(path, mark, now);
                if urgency == Urgency::Now {
                    self.barriers.owe(path.clone(), now);
                }
                return Ok(None);
            }
            Reading::Held(violation, stamp) => {
                self.holds.insert(path.as_str(), violation, Some(stamp), None);
                return Ok(None);
            }
        };
        let (from, to) = (known.map(|known| known.version), entry.map(|entry| entry.version));
        let is_joining = from.is_none() && self.state.queue.is_empty() && to == self.head_file(path)?;
        if from == to || is_joining {
            entry
                .into_iter()
                .filter(|entry| Some(*entry) != known)
                .for_each(|entry| self.state.index.insert(path.clone(), entry));
            return Ok(None);
        }
        if let (None, Some(entry), false) = (known, entry, is_moved_here)
            && let Some(reason) = self.rules.reason(&self.folder, path.parent().as_ref(), path.name().as_bytes(), false)
        {
            // As a conflict copy, a secret would reach everyone.
            let reason = format!("it is ignored ({reason}), but the project has another file of this name");
            let violation =
                Violation::new(path, "ignored", reason, "move yours aside, or take the project's with `wsctl discard`");
            self.holds.insert(path.as_str(), violation, Some(entry.stamp), None);
            return Ok(None);
        }
        let from = from.map_or_else(|| self.pointer_under(entry), |from| Ok(Some(from)))?;
        // A deletion is of what the user sees here, never of what the file became elsewhere.
        let target = self.state.diverted.get(path).filter(|_| known.is_some() && to.is_some()).unwrap_or(path).clone();
        let edit = QueuedEdit {
            number: 0,
            edit: Edit { path: target, from, to, landed: self.landed_at(path) },
            source,
            from_form: known.or(entry).map_or(Form::Content, |entry| entry.form),
            to_form: entry.map_or(Form::Content, |entry| entry.form),
        };
        Ok(Some((path.clone(), edit, entry)))
    }

    /// A pointer that was copied or moved, and then appended to, starts from that pointer.
    fn pointer_under(&self, entry: Option<Entry>) -> Result<Option<Version>> {
        let objects = &self.state.objects;
        let Some(Entry { version, form: Form::Pointer, .. }) = entry else { return Ok(None) };
        let blob = objects.read(Kind::Blob, version.id)?;
        let appended_to = Pointer::parse_start(&blob).filter(|_| Pointer::parse(&blob).is_none());
        appended_to
            .map(|(pointer, _)| Ok(Version { id: objects.write(Kind::Blob, &pointer.encode())?, ..version }))
            .transpose()
    }

    fn is_moved_aside(&self, path: &WsPath) -> bool {
        let (folder, name) = path.split();
        let aside = |suffix| self.folder.stat_name(folder, format!("{name}{suffix}").as_bytes()).ok().flatten();
        ASIDE_SUFFIXES.into_iter().filter_map(aside).any(|stat| stat.age() < ASIDE_WAIT)
    }

    fn guard_deletions(&mut self, found: &mut Vec<Captured>, is_confirmed: bool) {
        let deleted = guard::true_deletions(found.iter().map(|(_, queued, _)| &queued.edit));
        let deletions = &mut self.state.meta.deletions;
        if is_confirmed {
            *deletions = Deletions::default();
        } else if !deletions.admit(deleted.len(), self.state.index.len(), self.host.now()) {
            let mut positions = 0..;
            for (path, ..) in
                found.extract_if(.., |_| positions.next().is_some_and(|at| deleted.binary_search(&at).is_ok()))
            {
                self.holds.insert(path.as_str(), guard::violation(), None, None);
            }
        }
    }
}

/// A file, its edit, and its new entry in the index.
type Captured = (WsPath, QueuedEdit, Option<Entry>);
