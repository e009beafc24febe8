//! Judging whether one path differs from the index, when an event or a scan points at it.

use std::collections::HashSet;

use anyhow::Result;
use ws_shared::path::{RESERVED_FOLDER, STATE_FOLDER, WsPath};
use ws_shared::proto::Violation;

use super::Detector;
use super::holds::unreadable;
use crate::folder::ignore::affects_rules;
use crate::folder::watch::{Events, Touch};
use crate::folder::{FileKind, Stamp, Stat};
use crate::sync::context::Context;

const REPLACED: Touch = Touch { closed: true, open: false, other: true };
const WRITTEN: Touch = Touch { closed: false, open: true, other: false };

pub(super) fn shown(folder: Option<&WsPath>, name: &[u8]) -> String {
    folder.map(|folder| format!("{folder}/")).unwrap_or_default() + &String::from_utf8_lossy(name)
}

impl Detector {
    pub fn take_events(&mut self, cx: &Context, events: Events) -> Result<()> {
        if events.overflowed {
            return self.scan_all(cx);
        }
        let mut new_rules = Vec::new();
        for (raw, touch) in events.touched.iter().filter(|(raw, _)| !raw.is_empty()) {
            let name = raw.rsplit(|&byte| byte == b'/').next().unwrap_or(raw);
            let folder = raw[..raw.len() - name.len()].strip_suffix(b"/");
            let folder = match folder.map(|folder| str::from_utf8(folder).map(WsPath::new)) {
                None => None,
                Some(Ok(Ok(folder))) => Some(folder),
                Some(_) => continue,
            };
            self.look_at(cx, folder.as_ref(), name, *touch)?;
            if str::from_utf8(name).is_ok_and(affects_rules) && !new_rules.contains(&folder) {
                new_rules.push(folder);
            }
        }
        new_rules.iter().flatten().try_for_each(|folder| self.look_again(cx, folder))?;
        if new_rules.contains(&None) { self.scan_all(cx) } else { Ok(()) }
    }

    /// As if an event said that something else has this name now.
    pub fn look_again(&mut self, cx: &Context, path: &WsPath) -> Result<()> {
        self.look_at(cx, path.parent().as_ref(), path.name().as_bytes(), REPLACED)
    }

    fn look_at(&mut self, cx: &Context, folder: Option<&WsPath>, name: &[u8], touch: Touch) -> Result<()> {
        let shown = shown(folder, name);
        let stat = match cx.folder().stat_name(folder.map_or("", WsPath::as_str), name) {
            Ok(stat) => stat,
            Err(error) => {
                self.holds.insert(&shown, unreadable(&error), Some(Stamp::default()), None);
                return Ok(());
            }
        };
        let is_folder = stat.is_some_and(|stat| stat.kind == FileKind::Folder);
        if is_folder && !touch.closed && !self.holds.contains_key(&shown) {
            return Ok(());
        }
        if touch.other {
            cx.host.unwatch(&shown);
            self.rules.forget(&shown);
        }
        self.ignored.remove(&shown);
        match (self.examine(cx, folder, name, stat, Some(touch))?, WsPath::child(folder, name)) {
            (Some(path), _) => self.scan(cx, Some(&path)),
            (None, Ok(path)) if touch.other => {
                self.forget_ignored_inside(path.as_str());
                self.examine_missing(cx, path.as_str(), &HashSet::new(), &[]);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Returns the path if it is a folder to look into. A scan gives no `touch`.
    pub(super) fn examine(
        &mut self,
        cx: &Context,
        folder: Option<&WsPath>,
        name: &[u8],
        stat: Option<Stat>,
        touch: Option<Touch>,
    ) -> Result<Option<WsPath>> {
        if folder.is_none() && [STATE_FOLDER, RESERVED_FOLDER].iter().any(|own| own.as_bytes() == name) {
            return Ok(None);
        }
        let (is_folder, file) =
            (stat.is_some_and(|stat| stat.kind == FileKind::Folder), stat.filter(|stat| stat.mode().is_some()));
        let path = match WsPath::child(folder, name) {
            Ok(path) => path,
            Err(error) => {
                let shown = shown(folder, name);
                match stat.map(|_| self.rules.reason(cx.folder(), folder, name, is_folder)) {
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
        if cx.state.index.contains_key(&path) {
            self.examine_file(cx, &path, file, touch);
        } else if let Some(reason) = stat.map(|stat| self.reason_to_ignore(cx, &path, &stat)).transpose()?.flatten() {
            self.forget(path.as_str());
            self.ignored.insert(path.to_string(), reason);
            if let Some(database) = cx.folder().database_of(&path) {
                self.examine_database(cx, &database, touch)?;
            }
            // The project's own files are followed wherever they are.
            if !cx.has_synced_files_in(&path) {
                cx.host.unwatch(path.as_str());
                return Ok(None);
            }
        } else if file.is_some() {
            self.examine_file(cx, &path, file, touch);
        } else {
            self.forget(path.as_str());
        }
        Ok(is_folder.then_some(path))
    }

    /// Its log was written. A close there says nothing: our own snapshot causes one.
    fn examine_database(&mut self, cx: &Context, database: &WsPath, touch: Option<Touch>) -> Result<()> {
        let Some(stat) = cx.stat(database) else { return Ok(()) };
        let (entry, was_written) = (cx.entry(database), touch.is_some_and(|touch| touch.open));
        let stamp = stat.stamp_with_log(cx.folder().write_ahead_log(database).as_ref());
        let is_saved = entry.is_some_and(|entry| entry.stamp == stamp && !(entry.racy && was_written));
        let is_known = self.marks.untaken(database).is_some_and(|mark| mark.stamp == Some(stamp))
            || self.marks.is_only_being_read(database) && !was_written;
        if !is_saved && !is_known && (entry.is_some() || self.reason_to_ignore(cx, database, &stat)?.is_none()) {
            self.holds.remove(database.as_str());
            self.marks.mark(database, WRITTEN, Some(stamp), cx.now());
        }
        Ok(())
    }

    pub(super) fn examine_file(&mut self, cx: &Context, path: &WsPath, stat: Option<Stat>, touch: Option<Touch>) {
        self.note_links(path, stat.as_ref());
        let (entry, mut stamp) = (cx.entry(path), stat.map(|stat| stat.stamp()));
        if let (Some(stat), Some(entry)) = (stat, entry.filter(|entry| Some(entry.stamp) != stamp)) {
            let with_log = cx.folder().write_ahead_log(path).map(|log| stat.stamp_with_log(Some(&log)));
            stamp = with_log.filter(|_| entry.stamp != Stamp::default()).or(stamp);
        }
        let mark = self.marks.get(path).copied();
        // A write through a memory map may leave the stat as it was, and shows only when the file is closed.
        let was_written = touch.is_some_and(|touch| touch.open || touch.closed && !touch.other);
        if !was_written {
            let is_known = match mark {
                Some(mark) => mark.stamp == stamp && (touch.is_none() || self.marks.is_only_being_read(path)),
                None => self.holds.get(path.as_str()).is_some_and(|hold| hold.stamp == stamp),
            };
            if is_known {
                return;
            }
            if let Some(entry) = entry.filter(|entry| mark.is_none() && Some(entry.stamp) == stamp) {
                if entry.racy {
                    self.suspects.entry(path.clone()).or_default();
                }
                return;
            }
        }
        // A scan does not see opens, so it asks about a file that keeps changing.
        let touch = touch
            .unwrap_or_else(|| if mark.is_some() && cx.folder().is_being_written(path) { WRITTEN } else { REPLACED });
        self.holds.remove(path.as_str());
        self.marks.mark(path, touch, stamp, cx.now());
    }
}
