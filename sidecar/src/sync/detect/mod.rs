//! What differs between the folder and the index. Events and scans only say where to look: the disk is the truth.

mod examine;
pub mod holds;
pub mod marks;
mod private;
mod scan;
pub mod volumes;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;
use ws_shared::path::WsPath;
use ws_shared::proto::Violation;

use super::context::Context;

use crate::folder::ignore::{IgnoreRules, Reason};
use crate::folder::watch::Touch;
use crate::folder::{FileKind, Identity, Stamp, Stat};
use holds::Holds;
use marks::{Afterwards, Marks};
use private::PrivatePaths;

/// A path is marked, held, ignored or none of these, never two.
pub struct Detector {
    marks: Marks,
    holds: Holds,
    ignored: BTreeMap<String, Reason>,
    rules: IgnoreRules,
    private: PrivatePaths,
    /// Files whose stat is as indexed, but was taken too soon after a write to prove anything. True while a worker
    /// compares their content.
    suspects: BTreeMap<WsPath, bool>,
    /// A write raises an event only for the name that it went through.
    hard_links: BTreeSet<WsPath>,
    /// A link was made, and only a scan finds the file's other names.
    has_new_link: bool,
    /// As of the last scan. Mounting raises no event, and leaves the watches on what it covers.
    volumes: BTreeMap<WsPath, Identity>,
}

impl Detector {
    pub fn load(cx: &Context) -> Result<Self> {
        Ok(Self {
            marks: Marks::new(&cx.options),
            holds: Holds::default(),
            ignored: BTreeMap::new(),
            rules: IgnoreRules::default(),
            private: PrivatePaths::load(&cx.state)?,
            suspects: BTreeMap::new(),
            hard_links: BTreeSet::new(),
            has_new_link: false,
            volumes: BTreeMap::new(),
        })
    }

    pub fn marks(&self) -> &Marks {
        &self.marks
    }

    pub fn holds(&self) -> &Holds {
        &self.holds
    }

    pub fn ignored(&self) -> &BTreeMap<String, Reason> {
        &self.ignored
    }

    /// The path must be read again, whatever its stat.
    pub fn mark(&mut self, cx: &Context, path: &WsPath) {
        self.holds.remove(path.as_str());
        self.marks.mark(path, Touch::default(), cx.stat(path).map(|stat| stat.stamp()), cx.now());
    }

    /// Returns whether events say that a writer has it open.
    pub fn begin_reading(&mut self, path: &WsPath, now: u64) -> bool {
        self.suspects.remove(path);
        self.marks.begin_reading(path, now)
    }

    /// Returns when its first unsaved write was noticed.
    pub fn end_reading(&mut self, path: &WsPath, afterwards: Afterwards, now: u64) -> u64 {
        self.marks.end_reading(path, afterwards, now)
    }

    pub fn calm_busy_files(&mut self, now: u64) {
        self.marks.calm(now);
    }

    /// After the paths that were due were taken, or as many of them as could be.
    pub fn restart_timers(&mut self, now: u64) {
        self.marks.restart_timers(now);
    }

    pub fn postpone(&mut self, until: u64) {
        self.marks.postpone(until);
    }

    /// Unless it was written again, in which case the next capture decides. Returns whether it is held.
    pub fn hold(&mut self, path: &WsPath, violation: Violation, stamp: Option<Stamp>) -> bool {
        let is_held = self.marks.get(path).is_none_or(|mark| mark.is_open());
        if is_held {
            self.marks.remove(path);
            self.holds.insert(path.as_str(), violation, stamp, None);
        } else {
            self.holds.count_as_lifted();
        }
        is_held
    }

    /// Drops its mark or its hold.
    pub fn forget(&mut self, path: &str) {
        self.holds.remove(path);
        WsPath::new(path).iter().for_each(|path| _ = self.marks.remove(path));
    }

    pub fn forget_holds(&mut self) {
        self.holds.paths_inside("").iter().for_each(|path| self.holds.remove(path));
    }

    /// For when what stood in the way may be gone, although the file is the same.
    pub fn retry_holds(&mut self, cx: &Context, chosen: impl Fn(&str) -> bool) -> Result<()> {
        for path in &self.holds.paths_by_rule(chosen) {
            self.holds.remove(path.as_str());
            self.look_again(cx, path)?;
        }
        Ok(())
    }

    /// The suspects that no worker compares yet.
    pub fn begin_comparing(&mut self) -> Vec<WsPath> {
        let new = self
            .suspects
            .iter_mut()
            .filter_map(|(path, is_begun)| (!std::mem::replace(is_begun, true)).then_some(path));
        new.cloned().collect()
    }

    /// Returns whether the comparison still matters.
    pub fn end_comparing(&mut self, path: &WsPath) -> bool {
        self.suspects.remove(path).is_some() && !self.is_known_to_differ(path)
    }

    fn is_known_to_differ(&self, path: &WsPath) -> bool {
        self.marks.get(path).is_some() || self.holds.contains_key(path.as_str())
    }

    /// For a caller that cannot wait for comparisons.
    pub fn mark_suspects(&mut self, cx: &Context) {
        for path in std::mem::take(&mut self.suspects).into_keys() {
            if cx.entry(&path).is_some_and(|entry| entry.racy) && !self.is_known_to_differ(&path) {
                self.mark(cx, &path);
            }
        }
    }

    /// Looks where a write is known to raise no event.
    pub fn look_beyond_events(&mut self, cx: &Context) -> Result<()> {
        if self.has_new_link || self.volumes != cx.folder().volumes() {
            return self.scan_all(cx);
        }
        self.hard_links.clone().iter().try_for_each(|path| self.look_again(cx, path))
    }

    fn note_links(&mut self, path: &WsPath, stat: Option<&Stat>) {
        if stat.is_some_and(|stat| stat.links > 1) {
            self.has_new_link |= self.hard_links.insert(path.clone());
        } else {
            self.hard_links.remove(path);
        }
    }

    /// The rule that ignores a file of this name, whether it is synced or not.
    pub fn rule_for(&mut self, cx: &Context, folder: Option<&WsPath>, name: &str) -> Option<Reason> {
        let rule = self.rules.reason(cx.folder(), folder, name.as_bytes(), false);
        rule.or_else(|| self.private.reason(&WsPath::child(folder, name.as_bytes()).ok()?))
    }

    /// For a path that the index lacks.
    pub fn reason_to_ignore(&mut self, cx: &Context, path: &WsPath, stat: &Stat) -> Result<Option<Reason>> {
        let reason = self.reason_by_rule(cx, path, stat.kind).or_else(|| {
            self.private.follow(cx, path, stat);
            self.private.reason(path)
        });
        Ok(if reason.is_some() && stat.mode().is_some() && cx.head_file(path)?.is_some() { None } else { reason })
    }

    fn reason_by_rule(&mut self, cx: &Context, path: &WsPath, kind: FileKind) -> Option<Reason> {
        match kind {
            FileKind::Special => Some("a socket, pipe or device".into()),
            FileKind::File if cx.folder().database_of(path).is_some() => {
                Some("part of a database, saved with it".into())
            }
            _ => {
                self.rules.reason(cx.folder(), path.parent().as_ref(), path.name().as_bytes(), kind == FileKind::Folder)
            }
        }
    }

    /// A synced file has come to a path that a rule ignores. It is watched like any other from now on.
    pub fn follow_among_ignored(&mut self, cx: &Context, path: &WsPath) {
        self.ignored.remove(path.as_str());
        path.ancestors().for_each(|folder| cx.host.watch(folder));
    }

    /// Finds the very files that are missing from these paths, if they now lie where a rule keeps scans from looking.
    /// Renaming a folder leaves its files' stamps as they are.
    pub fn find_among_ignored(&self, cx: &Context, missing: &[WsPath]) -> BTreeSet<WsPath> {
        let (mut stamps, mut rests_by_name) = (HashSet::new(), HashMap::<_, BTreeSet<_>>::new());
        for path in missing.iter().filter(|_| !self.ignored.is_empty()) {
            stamps.extend(cx.entry(path).map(|entry| entry.stamp));
            for start in path.ancestors().chain([path.as_str()]) {
                rests_by_name.entry(start.rsplit('/').next()).or_default().insert(&path.as_str()[start.len()..]);
            }
        }
        let candidates = self.ignored.keys().filter(|_| !stamps.is_empty()).flat_map(|ignored| {
            let rests = rests_by_name.get(&ignored.rsplit('/').next()).into_iter().flatten();
            rests.filter_map(move |rest| WsPath::new(&format!("{ignored}{rest}")).ok())
        });
        let is_same = |path: &WsPath| cx.stat(path).is_some_and(|stat| stamps.contains(&stat.stamp()));
        candidates.filter(|path| cx.entry(path).is_none() && self.marks.get(path).is_none() && is_same(path)).collect()
    }
}
