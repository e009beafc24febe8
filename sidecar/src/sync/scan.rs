//! Judging whether a path differs from the index, when an event or a survey points at it.

use std::collections::HashSet;

use anyhow::Result;
use ws_shared::path::{RESERVED_FOLDER, STATE_FOLDER, WsPath, inside};
use ws_shared::proto::Violation;

use super::Engine;
use super::holds::unreadable;
use super::reading::Reading;
use crate::folder::ignore::{Reason, affects_rules};
use crate::folder::sample::Urgency;
use crate::folder::watch::{Events, Touch};
use crate::folder::{FileKind, Place, Stamp, Stat};
use crate::state::Source;

const REPLACED: Touch = Touch { closed: true, open: false, other: true };
const WRITTEN: Touch = Touch { closed: false, open: true, other: false };

pub(super) fn shown(folder: Option<&WsPath>, name: &[u8]) -> String {
    folder.map(|folder| format!("{folder}/")).unwrap_or_default() + &String::from_utf8_lossy(name)
}

impl Engine {
    pub fn take_events(&mut self, events: Events) -> Result<()> {
        if !self.has_scanned {
            return Ok(());
        }
        self.check_in_place()?;
        if events.overflowed {
            return self.scan_all();
        }
        let mut new_rules = Vec::new();
        for (raw, touch) in events.touched.iter().filter(|(raw, _)| !raw.is_empty()) {
            let name = raw.rsplit(|&byte| byte == b'/').next().unwrap_or(raw);
            let folder = match raw[..raw.len() - name.len()]
                .strip_suffix(b"/")
                .map(|folder| str::from_utf8(folder).map(WsPath::new))
            {
                None => None,
                Some(Ok(Ok(folder))) => Some(folder),
                Some(_) => continue,
            };
            self.look_at(folder.as_ref(), name, *touch)?;
            if str::from_utf8(name).is_ok_and(affects_rules) && !new_rules.contains(&folder) {
                new_rules.push(folder);
            }
        }
        new_rules.iter().try_for_each(|folder| folder.as_ref().map_or(Ok(()), |folder| self.look_again(folder)))?;
        if new_rules.contains(&None) { self.scan_all() } else { Ok(()) }
    }

    pub fn scan_all(&mut self) -> Result<()> {
        if !self.has_scanned {
            return Ok(());
        }
        self.check_in_place()?;
        self.rules.forget("");
        self.survey(None)?;
        self.hard_links.need_scan = false;
        Ok(())
    }

    /// Files that were found changed, and that no writer has open.
    pub fn dirty_paths(&self) -> impl Iterator<Item = &WsPath> {
        self.unsaved.dirty.keys()
    }

    pub(super) fn first_scan(&mut self) -> Result<()> {
        // Landing first spares a new folder an event for each file. What is in the way stays, and is found next.
        if self.state.index.is_empty() {
            self.fill()?;
            self.land()?;
        }
        self.has_scanned = true;
        self.scan_all()?;
        self.capture_all(Urgency::Quiet, None, false)?;
        self.owe_everything();
        Ok(())
    }

    pub(super) fn look_again(&mut self, path: &WsPath) -> Result<()> {
        self.look_at(path.parent().as_ref(), path.name().as_bytes(), REPLACED)
    }

    fn look_at(&mut self, folder: Option<&WsPath>, name: &[u8], touch: Touch) -> Result<()> {
        let stat = match self.folder.stat_name(folder.map_or("", WsPath::as_str), name) {
            Ok(stat) => stat,
            Err(error) => {
                self.holds.insert(&shown(folder, name), unreadable(&error), Some(Stamp::default()), None);
                return Ok(());
            }
        };
        let shown = shown(folder, name);
        let is_folder = stat.is_some_and(|stat| stat.kind == FileKind::Folder);
        if is_folder && !touch.closed && !self.holds.contains_key(&shown) {
            return Ok(());
        }
        if touch.other {
            self.host.unwatch(&shown);
            self.rules.forget(&shown);
        }
        self.ignored.remove(&shown);
        let entered = self.consider(folder, name, stat, Some(touch))?;
        match (entered, WsPath::child(folder, name)) {
            (Some(path), _) => self.survey(Some(&path)),
            (None, Ok(path)) if touch.other => self.close_scan(Some(&path), &HashSet::new(), &[], true),
            _ => Ok(()),
        }
    }

    /// Considers what was known inside `top` and was not seen, but for what is in the `closed` folders.
    pub(super) fn close_scan(
        &mut self,
        top: Option<&WsPath>,
        seen: &HashSet<String>,
        closed: &[String],
        is_gone: bool,
    ) -> Result<()> {
        if is_gone {
            self.forget_ignored_inside(top);
        }
        let top = top.map_or("", WsPath::as_str);
        let is_missing = |path: &str| !seen.contains(path) && !closed.iter().any(|folder| path.starts_with(folder));
        let tracked = inside(&self.state.index, top).map(|(path, _)| path).filter(|path| is_missing(path.as_str()));
        let tracked: Vec<_> = tracked.cloned().collect();
        for path in self.holds.paths_inside(top) {
            if is_missing(&path) && !self.state.index.contains_key(path.as_str()) {
                self.holds.remove(&path);
                self.land_soon();
            }
        }
        tracked.iter().try_for_each(|path| self.consider_file(path, None, None))
    }

    pub(super) fn forget_ignored_inside(&mut self, top: Option<&WsPath>) {
        let stale: Vec<_> =
            inside(&self.ignored, top.map_or("", WsPath::as_str)).map(|(path, _)| path.clone()).collect();
        stale.iter().for_each(|path| drop(self.ignored.remove(path)));
    }

    /// Returns the path if it is a folder to look into.
    pub(super) fn consider(
        &mut self,
        folder: Option<&WsPath>,
        name: &[u8],
        stat: Option<Stat>,
        touch: Option<Touch>,
    ) -> Result<Option<WsPath>> {
        if folder.is_none() && [STATE_FOLDER, RESERVED_FOLDER].iter().any(|own| own.as_bytes() == name) {
            return Ok(None);
        }
        let is_folder = stat.is_some_and(|stat| stat.kind == FileKind::Folder);
        let path = match WsPath::child(folder, name) {
            Ok(path) => path,
            Err(error) => {
                let shown = shown(folder, name);
                match stat.map(|_| self.rules.reason(&self.folder, folder, name, is_folder)) {
                    Some(None) if self.holds.contains_key(&shown) => {}
                    Some(None) => {
                        let violation = Violation::new("", "name", error.to_string(), error.hint());
                        self.holds.insert(&shown, violation, None, Some(name.to_vec()));
                    }
                    reason => {
                        self.holds.remove(&shown);
                        self.ignored.extend(reason.flatten().map(|reason| (shown, reason)));
                    }
                }
                return Ok(None);
            }
        };
        if self.state.index.contains_key(&path) {
            self.consider_file(&path, stat.filter(|stat| stat.mode().is_some()), touch)?;
        } else if let Some(reason) = stat.map(|stat| self.reason_to_ignore(&path, &stat)).transpose()?.flatten() {
            self.ignore(&path, reason);
            if let Some(database) = self.folder.database_of(&path) {
                self.consider_database(&database, touch)?;
            }
            // The project's own files are followed wherever they are.
            if inside(&self.state.index, path.as_str()).next().is_none() {
                self.host.unwatch(path.as_str());
                return Ok(None);
            }
        } else if stat.is_some_and(|stat| stat.mode().is_some()) {
            self.consider_file(&path, stat, touch)?;
        } else {
            self.unsaved.remove(&path);
            if self.holds.remove(path.as_str()).is_some() || self.landing.behind.contains_key(&path) {
                self.land_soon();
            }
        }
        Ok(is_folder.then_some(path))
    }

    fn ignore(&mut self, path: &WsPath, reason: Reason) {
        self.unsaved.remove(path);
        self.holds.remove(path.as_str());
        self.ignored.insert(path.to_string(), reason);
    }

    /// For a path that the index lacks.
    pub(super) fn reason_to_ignore(&mut self, path: &WsPath, stat: &Stat) -> Result<Option<Reason>> {
        let is_folder = stat.kind == FileKind::Folder;
        let reason = match stat.kind {
            FileKind::Special => return Ok(Some("a socket, pipe or device".into())),
            FileKind::File if self.folder.database_of(path).is_some() => {
                Some("part of a database, saved with it".into())
            }
            _ => self.rules.reason(&self.folder, path.parent().as_ref(), path.name().as_bytes(), is_folder),
        };
        Ok(if reason.is_some() && !is_folder && self.head_file(path)?.is_some() { None } else { reason })
    }

    /// Its log was written. A close there says nothing: our own snapshot causes one.
    fn consider_database(&mut self, database: &WsPath, touch: Option<Touch>) -> Result<()> {
        let Ok(Some(stat)) = self.folder.stat(Place::Path(database)) else { return Ok(()) };
        let stamp = stat.stamp_with_log(self.folder.write_ahead_log(database).as_ref());
        let entry = self.state.index.get(database).copied();
        let is_saved =
            entry.is_some_and(|entry| entry.stamp == stamp && !(entry.racy && touch.is_some_and(|touch| touch.open)));
        let is_known = self.unsaved.get(database).is_some_and(|mark| mark.stamp == Some(stamp));
        if !is_saved && !is_known && (entry.is_some() || self.reason_to_ignore(database, &stat)?.is_none()) {
            self.holds.remove(database.as_str());
            self.unsaved.mark(database, WRITTEN, Some(stamp), self.host.now());
        }
        Ok(())
    }

    fn consider_file(&mut self, path: &WsPath, stat: Option<Stat>, touch: Option<Touch>) -> Result<()> {
        self.hard_links.note(path, stat.as_ref());
        let (entry, mut stamp) = (self.state.index.get(path).copied(), stat.map(|stat| stat.stamp()));
        if let (Some(stat), Some(entry)) = (stat, entry.filter(|entry| Some(entry.stamp) != stamp)) {
            let with_log = self.folder.write_ahead_log(path).map(|log| stat.stamp_with_log(Some(&log)));
            stamp = with_log.filter(|_| entry.stamp != Stamp::default()).or(stamp);
        }
        // A write through a memory map may leave the stat as it was, and shows only when the file is closed.
        let was_written = touch.is_some_and(|touch| touch.open || touch.closed && !touch.other);
        if !was_written {
            let mark = self.unsaved.get(path);
            let is_known =
                mark.map(|mark| mark.stamp).or(self.holds.get(path.as_str()).map(|hold| hold.stamp)) == Some(stamp);
            let is_saved = |racy| entry.is_some_and(|entry| Some(entry.stamp) == stamp && entry.racy == racy);
            if is_known && (touch.is_none() || mark.is_none())
                || mark.is_none() && (is_saved(false) || is_saved(true) && self.verify(path)?)
            {
                return Ok(());
            }
        }
        // A scan does not see opens, so it asks about a file that keeps changing.
        let touch = touch.unwrap_or_else(|| {
            if self.unsaved.get(path).is_some() && self.has_writer(path) { WRITTEN } else { REPLACED }
        });
        self.holds.remove(path.as_str());
        self.unsaved.mark(path, touch, stamp, self.host.now());
        Ok(())
    }

    pub(super) fn has_writer(&self, path: &WsPath) -> bool {
        let place = Place::Path(path);
        self.folder.unnoticed(place, || {
            self.folder.open_file(place).is_ok_and(|file| self.folder.has_writer(&file) == Some(true))
        })
    }

    /// Whether a file has the content that the index says, whatever its stat.
    fn verify(&mut self, path: &WsPath) -> Result<bool> {
        let known = self.state.index.get(path).copied();
        match self.read(&Source::Path(path.clone()), path, known, Urgency::Quiet, false)? {
            Reading::Found { entry, .. } if known.is_some_and(|known| known.version == entry.version) => {
                self.state.index.insert(path.clone(), entry);
                Ok(true)
            }
            _ => Ok(false),
        }
    }
}
