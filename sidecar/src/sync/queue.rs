//! Changes to the queue. The edits of one file form a chain, which every change here keeps whole.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use ws_shared::path::WsPath;
use ws_shared::proto::{Change, Violation, note};

use super::Engine;
use crate::folder::watch::Touch;
use crate::state::{Entry, QueuedEdit, Source, Unit};

/// Units beyond these are never sent, so they can be joined, and a long outage does not fill the disk.
pub const SEPARATE_UNITS: usize = 256;

impl Engine {
    pub(super) fn enqueue(
        &mut self,
        mut edits: Vec<QueuedEdit>,
        mut message: Option<String>,
        mut since: u64,
    ) -> Result<()> {
        let access = self.state.meta.access.as_ref().filter(|access| access.fingerprint == self.host.fingerprint());
        let author = access.map(|access| access.actor.clone());
        let overflow = self
            .state
            .queue
            .last_key_value()
            .filter(|(_, last)| self.state.queue.len() > SEPARATE_UNITS && last.author == author);
        let open = self
            .barriers
            .unit_of_run()
            .or(overflow.map(|(key, _)| *key))
            .filter(|_| !edits.is_empty() || message.is_some());
        if let Some(earlier) = open.and_then(|key| self.state.queue.remove(&key)) {
            self.landing.fall_behind(earlier.edits.iter().map(|edit| edit.shown_path().clone()));
            since = earlier.since.unwrap_or(since).min(since);
            (edits, message) = (join(earlier.edits, edits), message.or(earlier.message));
        }
        if edits.is_empty() {
            return Ok(());
        }
        edits.iter_mut().zip(0..).for_each(|(edit, number)| edit.number = number);
        let key = open.unwrap_or_else(|| self.state.next_number());
        // A joined unit gets a new id too: a copy of this sandbox may have sent the old one.
        let unit = Unit {
            id: self.host.unit_id()?,
            message,
            author,
            session: self.options.session.clone(),
            edits,
            since: Some(since),
        };
        self.state.queue.insert(key, unit);
        self.barriers.note_unit(key);
        self.send_soon();
        Ok(())
    }

    /// Takes edits out of a unit, and the unit out of the queue once it is empty.
    pub(super) fn remove_edits(&mut self, key: u64, mut chosen: impl FnMut(&QueuedEdit) -> bool) -> Vec<QueuedEdit> {
        let Some(unit) = self.state.queue.get_mut(&key) else { return Vec::new() };
        let removed: Vec<_> = unit.edits.extract_if(.., |edit| chosen(edit)).collect();
        if unit.edits.is_empty() {
            self.state.queue.remove(&key);
        }
        self.sending.forget(key);
        self.landing.fall_behind(removed.iter().map(|edit| edit.shown_path().clone()));
        self.send_soon();
        self.land_soon();
        removed
    }

    /// Drops the edits that a change says it settled, whether this process sent them or not. Returns whether it did.
    pub(super) fn settle(&mut self, change: &Change) -> bool {
        let Some((&key, _)) = self.state.queue.iter().find(|(_, unit)| unit.id == change.unit) else { return false };
        let settled = self.remove_edits(key, |edit| {
            change.unit_edits.iter().any(|range| (range.start..range.end).contains(&edit.number))
        });
        // A copy of this sandbox may have folded earlier edits of the same files into these.
        let sources: HashSet<_> = settled.iter().map(|edit| &edit.source).collect();
        let overtaken = self
            .state
            .queue
            .range(..key)
            .filter(|(_, unit)| unit.edits.iter().any(|edit| sources.contains(&edit.source)));
        for earlier in overtaken.map(|(key, _)| *key).collect::<Vec<_>>() {
            self.remove_edits(earlier, |edit| sources.contains(&edit.source));
        }
        let conflicts = change.notes.iter().filter(|one| one.kind == note::CONFLICT);
        let copies: HashMap<_, _> =
            conflicts.filter_map(|one| Some((one.path.as_str(), WsPath::new(&one.copy).ok()?))).collect();
        let copied = settled.iter().filter_map(|edit| {
            Some((edit.source.clone(), (edit.edit.path.clone(), copies.get(edit.edit.path.as_str())?.clone())))
        });
        self.divert(copied.collect());
        true
    }

    /// Sends edits after files that the head moved, given as pairs of old and new path.
    pub(super) fn follow_moves(&mut self, moves: &HashMap<WsPath, WsPath>) {
        if moves.is_empty() {
            return;
        }
        let here = moves
            .keys()
            .filter(|path| self.state.index.contains_key(*path) && !self.state.diverted.contains_key(*path));
        let diverted = self
            .state
            .diverted
            .iter()
            .chain(here.map(|path| (path, path)))
            .map(|(path, target)| (Source::Path(path.clone()), target));
        let displaced = self.state.displaced.iter().map(|(slot, file)| (Source::Displaced(*slot), &file.target));
        let queued = self
            .state
            .queue
            .values()
            .rev()
            .flat_map(|unit| &unit.edits)
            .map(|edit| (edit.source.clone(), &edit.edit.path));
        let all = diverted.chain(displaced).chain(queued);
        let routes =
            all.filter_map(|(source, target)| Some((source, (target.clone(), moves.get(target)?.clone())))).collect();
        self.divert(routes);
    }

    /// For each source, edits that went to the first path go to the second, for as long as it is the same file.
    fn divert(&mut self, mut routes: BTreeMap<Source, (WsPath, WsPath)>) {
        self.state.queue.edit_all(|_, unit| {
            let mut is_changed = false;
            for QueuedEdit { edit, source, .. } in &mut unit.edits {
                match routes.get(source) {
                    Some((old, new)) if edit.path == *old && edit.from.is_some() && edit.to.is_some() => {
                        (edit.path, is_changed) = (new.clone(), true)
                    }
                    Some(_) => drop(routes.remove(source)),
                    None => {}
                }
            }
            is_changed
        });
        for (source, (_, new)) in routes {
            match source {
                Source::Displaced(slot) => {
                    self.state.displaced.get_mut(&slot).into_iter().for_each(|file| file.target = new.clone())
                }
                Source::Path(path) => {
                    if let Some(entry) = self.state.index.get(&path) {
                        self.landing.keep_form(&new, entry.form);
                        self.state.diverted.insert(path, new);
                    }
                }
            }
        }
    }

    /// Undoes the capture of edits, by their numbers. With a violation the path is held; without, it is read again.
    pub(super) fn uncapture(&mut self, key: u64, mut reasons: HashMap<u32, Option<Violation>>) -> Result<()> {
        let removed = self.remove_edits(key, |edit| reasons.contains_key(&edit.number));
        let mut loose: BTreeMap<_, _> = removed.into_iter().map(|edit| (edit.source.clone(), edit)).collect();
        let mut last_heir = None;
        self.state.queue.edit_all(|later, unit| {
            let before = loose.len();
            for edit in unit.edits.iter_mut().filter(|_| *later > key) {
                loose.remove(&edit.source).into_iter().for_each(|earlier| edit.absorb(earlier));
            }
            last_heir = (loose.len() < before).then_some(*later).or(last_heir);
            loose.len() < before
        });
        if let Some(heir) = last_heir.filter(|_| self.barriers.cover(key)) {
            self.barriers.extend_through(heir);
        }
        for (source, queued) in loose {
            let violation = reasons.remove(&queued.number).flatten();
            let before = queued.edit.from.map(|version| Entry::unverified(version, queued.from_form));
            match source {
                Source::Displaced(slot) => self.uncapture_displaced(slot, before, violation.is_some())?,
                Source::Path(path) => {
                    let stamp = self.reset_entry(&path, before).map(|entry| entry.stamp);
                    self.restore_arrival(&path, queued.edit.landed);
                    match violation.filter(|_| !self.unsaved.dirty.contains_key(&path)) {
                        Some(violation) => {
                            self.unsaved.remove(&path);
                            self.holds.insert(path.as_str(), violation, stamp, None);
                        }
                        None => {
                            self.unsaved.mark(&path, Touch::default(), None, self.host.now());
                            if self.barriers.cover(key) {
                                self.barriers.owe(path, self.host.now());
                            }
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Returns the entry that was there.
    pub(super) fn reset_entry(&mut self, path: &WsPath, entry: Option<Entry>) -> Option<Entry> {
        let old = self.state.index.remove(path);
        match entry {
            Some(entry) => self.state.index.insert(path.clone(), entry),
            None => drop(self.state.diverted.remove(path)),
        }
        old
    }

    /// Files whose chain has an edit that was made under another user's token, and that user.
    pub(super) fn sources_of_others(&self) -> BTreeMap<&Source, &str> {
        let others = self.state.queue.values().filter_map(|unit| Some((unit, unit.author.as_ref()?.user.as_str())));
        let others = others.filter(|(_, user)| Some(*user) != self.user());
        others.flat_map(|(unit, user)| unit.edits.iter().map(move |edit| (&edit.source, user))).collect()
    }
}

fn join(earlier: Vec<QueuedEdit>, mut later: Vec<QueuedEdit>) -> Vec<QueuedEdit> {
    let mut earlier: BTreeMap<_, _> = earlier.into_iter().map(|edit| (edit.source.clone(), edit)).collect();
    for edit in &mut later {
        earlier.remove(&edit.source).into_iter().for_each(|earlier| edit.absorb(earlier));
    }
    earlier.into_values().chain(later).filter(|queued| queued.edit.from != queued.edit.to).collect()
}
