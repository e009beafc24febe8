//! From marked paths to workers that read them. `enqueue` goes on from there.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use anyhow::Result;
use ws_shared::path::WsPath;
use ws_shared::proto::Violation;

use super::Engine;
use crate::folder::Place;
use crate::folder::sample::Urgency;
use crate::state::Source;
use crate::sync::context::Context;
use crate::sync::decide::deletions;
use crate::sync::detect::marks::{Afterwards, RETRY};
use crate::sync::detect::volumes;
use crate::sync::outgoing::captures::{Draft, Purpose, SMALL_FILE};
use crate::sync::outgoing::read::{Read, Reading};

/// What editors call a file while they write its successor, and how long that may take.
const ASIDE_SUFFIXES: [&str; 5] = ["~", ".bak", ".old", ".orig", "___jb_old___"];
const ASIDE_WAIT: Duration = Duration::from_secs(5);
/// How often to ask whether a file that an earlier capture still reads is free.
const BUSY_RETRY: u64 = 250;

impl Engine {
    pub(super) fn capture(&mut self) -> Result<()> {
        self.review_debts();
        self.finish_captures()?;
        if self.barriers.has_demand() {
            self.capture_on_demand()?;
        } else if !self.barriers.is_paused() {
            self.capture_what_is_due()?;
        }
        self.finish_captures()?;
        if self.barriers.has_run() && !self.captures.has_one_of_run() {
            self.review_debts();
            if let Some(unit) = self.barriers.close_run() {
                let held = self
                    .detector
                    .holds()
                    .iter()
                    .map(|(path, hold)| Violation::new(path, "held", hold.problem().message, ""));
                self.queue.object_to(unit, held);
            }
        }
        self.compare_suspects()
    }

    /// Brings up to date which files the barriers are owed.
    pub(super) fn review_debts(&mut self) {
        let stuck: HashSet<_> = self
            .rollbacks
            .all()
            .map(|(path, _)| path)
            .filter(|path| self.problem_of_rollback(path).is_some())
            .cloned()
            .collect();
        let Self { cx, captures, detector, displaced, .. } = self;
        if self.barriers.has_missed_lifting(detector.holds().lifted()) {
            // Work that was held is neither held nor saved now, and it may have another name.
            detector
                .marks()
                .iter()
                .for_each(|(path, _)| self.barriers.owe(None, &Source::Path(path.clone()), cx.now()));
        }
        self.barriers.keep_debts(|source| match source {
            _ if captures.has(source) => true,
            Source::Path(path) => detector.marks().get(path).is_some() && !stuck.contains(path),
            Source::Displaced(slot) => !matches!(displaced.changed(cx, *slot), Ok(None)),
        });
    }

    fn capture_on_demand(&mut self) -> Result<()> {
        // An earlier capture may leave files for this one, which then belong in the same unit.
        let is_waiting = self.captures.first_awaited(self.stepped_at).is_some();
        let Some(demand) = (!is_waiting).then(|| self.barriers.take_demand()).flatten() else { return Ok(()) };
        self.detector.mark_suspects(&self.cx);
        let paths = self.detector.marks().all_untaken().cloned().map(Source::Path);
        let sources = paths.chain(self.displaced.slots().into_iter().map(Source::Displaced));
        let wanted = sources.map(|source| (source, demand.urgency)).collect();
        let mut owed: BTreeSet<_> = self.captures.sources().cloned().collect();
        let purpose = Purpose {
            message: demand.message,
            confirms_deletes: demand.confirms_deletes,
            is_of_run: self.barriers.has_run(),
        };
        let key = self.start_capture(wanted, purpose)?;
        owed.extend(self.detector.marks().all_untaken().cloned().map(Source::Path));
        self.barriers.serve(key, &owed, self.cx.now());
        Ok(())
    }

    fn capture_what_is_due(&mut self) -> Result<()> {
        let now = self.stepped_at;
        self.detector.calm_busy_files(now);
        let due = self.detector.marks().due(now).into_iter();
        let mut wanted: BTreeMap<_, _> = due.map(|(path, urgency)| (Source::Path(path), urgency)).collect();
        let message = self.barriers.message().filter(|_| wanted.is_empty());
        let is_untaken =
            |source: &Source| source.path().is_none_or(|path| self.detector.marks().untaken(path).is_some());
        wanted.extend(
            self.barriers.take_due_debts(now).into_iter().filter(is_untaken).map(|source| (source, Urgency::Now)),
        );

        let is_closed = |path| self.detector.marks().untaken(path).is_some_and(|mark| !mark.is_open());
        if wanted.keys().any(|source| source.path().is_some_and(is_closed) && self.captures.is_awaited_on(source, now))
        {
            // Files that were written together stay together, so all wait for the one.
            self.detector.postpone(now + RETRY);
        } else if !wanted.is_empty() {
            // A late write to a displaced file is older than any write to its successor, so it must not come after.
            for slot in self.displaced.slots() {
                if self.displaced.changed(&self.cx, slot)?.is_some_and(|stat| stat.size <= SMALL_FILE) {
                    wanted.entry(Source::Displaced(slot)).or_insert(Urgency::Quiet);
                }
            }
            self.start_capture(wanted, Purpose { message, ..Purpose::default() })?;
        }
        self.detector.restart_timers(now);
        if self.displaced.is_review_due(now) { self.review_displaced() } else { Ok(()) }
    }

    fn review_displaced(&mut self) -> Result<()> {
        let queued: HashSet<_> =
            self.queue.edits().map(|edit| &edit.source).filter(|source| source.path().is_none()).collect();
        let is_in_use = |slot| queued.contains(&Source::Displaced(slot)) || self.captures.has(&Source::Displaced(slot));
        self.tidy.throw_away(self.displaced.review(&self.cx, is_in_use)?);
        let mut wanted = BTreeMap::new();
        for slot in self.displaced.slots() {
            wanted.extend(self.displaced.changed(&self.cx, slot)?.map(|_| (Source::Displaced(slot), Urgency::Quiet)));
        }
        if wanted.is_empty() { Ok(()) } else { self.start_capture(wanted, Purpose::default()).map(drop) }
    }

    /// Takes those of the files that it can, and has workers read them. Returns the key of its unit.
    fn start_capture(&mut self, wanted: BTreeMap<Source, Urgency>, mut purpose: Purpose) -> Result<u64> {
        purpose.is_of_run |= self.barriers.owed_to_run().any(|source| wanted.contains_key(source));
        let (key, now) = (self.cx.state.next_number(), self.stepped_at);
        let (mut draft, mut missing) = (Draft::new(purpose, now), Vec::new());
        for (source, urgency) in wanted {
            if !self.free_for_capture(&source) {
                continue;
            }
            let urgency = if self.barriers.pay(&source, key) { Urgency::Now } else { urgency };
            match source {
                Source::Path(path) => missing.extend(self.add_path(&mut draft, path, urgency, false)?),
                Source::Displaced(slot) => {
                    let Some(stat) = self.displaced.changed(&self.cx, slot)? else { continue };
                    self.displaced
                        .read(&self.cx, slot, &stat, urgency)?
                        .into_iter()
                        .for_each(|read| draft.add(read, stat.size, false));
                }
            }
        }
        if !missing.is_empty() {
            // Files are missing for a reason of the user's only while the folder itself is there.
            self.cx.check_in_place()?;
            for path in self.detector.find_among_ignored(&self.cx, &missing) {
                self.add_path(&mut draft, path, Urgency::Now, true)?;
            }
        }
        draft.note_changed_volumes(volumes::review(&mut self.cx, &[]));
        for reads in self.captures.start(key, draft) {
            let settings = self.cx.settings.clone();
            let read_all =
                move |disk: &_| reads.into_iter().map(|read| Ok((read.run(disk, &settings)?, read.source))).collect();
            self.offload("read", read_all, move |engine, readings| {
                engine.captures.take_readings(key, readings);
                Ok(())
            });
        }
        Ok(key)
    }

    /// Returns whether a new capture may have this file. One that is no longer waited for gives up what it can.
    fn free_for_capture(&mut self, source: &Source) -> bool {
        let (now, Source::Path(path)) = (self.stepped_at, source) else { return !self.captures.has(source) };
        self.end_rollback_if_written(path);
        if self.landing.is_discarding(path)
            || self.captures.is_slow_on(source)
            || self.captures.is_awaited_on(source, now)
        {
            if self.detector.marks().untaken(path).is_some_and(|mark| !mark.is_open()) {
                self.detector.postpone(now + BUSY_RETRY);
            }
            return false;
        }
        self.abandon_reading(source);
        true
    }

    /// Takes a file out of the capture that has it, if one does, and leaves it marked.
    pub(super) fn abandon_reading(&mut self, source: &Source) {
        if let (Some(key), now) = (self.captures.abandon(source), self.cx.now()) {
            source.path().into_iter().for_each(|path| _ = self.detector.end_reading(path, Afterwards::AsBefore, now));
            self.barriers.owe(Some(key), source, now);
        }
    }

    pub(super) fn abandon_all_readings(&mut self) {
        self.captures.sources().cloned().collect::<Vec<_>>().iter().for_each(|source| self.abandon_reading(source));
    }

    /// Returns the path if its file was deleted.
    fn add_path(
        &mut self,
        draft: &mut Draft,
        path: WsPath,
        urgency: Urgency,
        is_moved_here: bool,
    ) -> Result<Option<WsPath>> {
        let (cx, source) = (&self.cx, Source::Path(path.clone()));
        let (known, stat) = (
            cx.entry(&path),
            cx.folder().stat(Place::Path(&path)).map(|stat| stat.filter(|stat| stat.mode().is_some())),
        );
        // The rules may have changed since it was marked.
        if let (None, Ok(Some(stat)), false) = (known, &stat, is_moved_here)
            && self.detector.reason_to_ignore(cx, &path, stat)?.is_some()
        {
            self.detector.forget(path.as_str());
            return Ok(None);
        }
        let seems_open = self.detector.begin_reading(&path, cx.now());
        if let Ok(None) = stat {
            let is_aside = known.is_some() && is_moved_aside(cx, &path);
            draft.add_known(source, urgency, if is_aside { Reading::Changing } else { Reading::Absent });
            return Ok((known.is_some() && !is_aside).then_some(path));
        }
        let size = stat.ok().flatten().map_or(0, |stat| stat.size);
        draft.add(
            Read { source, at_head: cx.head_file(&path)?, path, known, urgency, seems_open },
            size,
            is_moved_here,
        );
        Ok(None)
    }

    /// Has a worker compare the files whose stat proves nothing with the index.
    fn compare_suspects(&mut self) -> Result<()> {
        let mut reads = Vec::new();
        for path in self.detector.begin_comparing() {
            let (source, known) = (Source::Path(path.clone()), self.cx.entry(&path));
            reads.push(Read { source, path, known, at_head: None, urgency: Urgency::Quiet, seems_open: false });
        }
        if !reads.is_empty() {
            let settings = self.cx.settings.clone();
            let read_all =
                move |disk: &_| reads.into_iter().map(|read| Ok((read.run(disk, &settings)?, read))).collect();
            self.offload("compare", read_all, Self::take_comparisons);
        }
        Ok(())
    }

    fn take_comparisons(&mut self, results: Vec<(Reading, Read)>) -> Result<()> {
        for (reading, Read { path, known, .. }) in results {
            let matters = self.detector.end_comparing(&path) && self.cx.entry(&path) == known;
            let Some(known) = known.filter(|_| matters) else { continue };
            match reading {
                Reading::Found { entry, .. } if (entry.version, entry.stamp) == (known.version, known.stamp) => {
                    self.cx.set_entry(&path, Some(entry))
                }
                _ => self.detector.mark(&self.cx, &path),
            }
        }
        Ok(())
    }

    /// For when what stood in the way may be gone, although the files are the same. Held deletions need no retry: each
    /// capture judges them again.
    pub(super) fn retry_holds(&mut self, chosen: impl Fn(&str) -> bool) -> Result<()> {
        self.detector.retry_holds(&self.cx, |rule| rule != deletions::RULE && chosen(rule))
    }
}

fn is_moved_aside(cx: &Context, path: &WsPath) -> bool {
    let (folder, name) = path.split();
    let aside = |suffix| cx.folder().stat_name(folder, format!("{name}{suffix}").as_bytes()).ok().flatten();
    ASIDE_SUFFIXES.into_iter().filter_map(aside).any(|stat| stat.age() < ASIDE_WAIT)
}
