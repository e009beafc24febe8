//! Comparing a whole tree on disk with the index.
//!
//! Nearly every file is as the index says, so that case allocates nothing.

use std::collections::HashSet;

use anyhow::Result;
use ws_shared::path::{WsPath, inside};

use super::examine::shown;
use super::holds::unreadable;
use super::{Detector, volumes};
use crate::folder::ignore::affects_rules;
use crate::folder::{Listing, Stamp};
use crate::sync::context::Context;

const FOLDERS_AT_ONCE: usize = 256;

/// What a scan has found so far.
#[derive(Default)]
struct Sightings {
    unchanged: Vec<WsPath>,
    others: HashSet<String>,
    /// Folders that cannot be listed, each with a slash.
    unlisted: Vec<String>,
    unvisited: Vec<Option<WsPath>>,
}

impl Detector {
    pub fn scan_all(&mut self, cx: &Context) -> Result<()> {
        self.rules.forget("");
        let before = std::mem::replace(&mut self.volumes, cx.folder().volumes());
        volumes::changed(&before, &self.volumes).iter().for_each(|point| cx.host.unwatch(point.as_str()));
        self.scan(cx, None)?;
        self.has_new_link = false;
        Ok(())
    }

    /// Looks at everything inside `top`, or in the whole folder.
    pub(super) fn scan(&mut self, cx: &Context, top: Option<&WsPath>) -> Result<()> {
        let top_name = top.map_or("", WsPath::as_str);
        self.forget_ignored_inside(top_name);
        let mut seen = Sightings { unvisited: vec![top.cloned()], ..Sightings::default() };
        while !seen.unvisited.is_empty() {
            let folders = seen.unvisited.split_off(seen.unvisited.len().saturating_sub(FOLDERS_AT_ONCE));
            let names: Vec<_> = folders.iter().map(|folder| folder.as_ref().map_or("", WsPath::as_str)).collect();
            // The watch comes first, so that no file falls between it and the listing.
            cx.host.watch_all(&names);
            for ((folder, name), listing) in folders.iter().zip(&names).zip(cx.folder().list_all(&names)) {
                match listing {
                    Ok(entries) => {
                        // RACE: its rules were read before it was watched, so one that came in between raised no event.
                        if folder.is_some()
                            && entries.iter().any(|(name, _)| str::from_utf8(name).is_ok_and(affects_rules))
                        {
                            self.rules.forget(name);
                        }
                        self.take_listing(cx, folder.as_ref(), entries, &mut seen)?;
                    }
                    Err(error) if folder.is_none() => return Err(error.into()),
                    Err(error) => {
                        self.holds.insert(name, unreadable(&error), Some(Stamp::default()), None);
                        seen.unlisted.push(format!("{name}/"));
                    }
                }
            }
        }
        let tracked = seen.others.iter().filter(|path| cx.state.index.contains_key(path.as_str())).count();
        if seen.unchanged.len() + tracked != inside(&cx.state.index, top_name).count() || !self.holds.is_empty() {
            seen.others.extend(seen.unchanged.iter().map(WsPath::to_string));
            self.examine_missing(cx, top_name, &seen.others, &seen.unlisted);
        }
        Ok(())
    }

    fn take_listing(
        &mut self,
        cx: &Context,
        folder: Option<&WsPath>,
        entries: Listing,
        seen: &mut Sightings,
    ) -> Result<()> {
        let mut path = shown(folder, b"");
        let start = path.len();
        for (name, stat) in entries {
            path.replace_range(start.., str::from_utf8(&name).unwrap_or_default());
            match cx.state.index.get_key_value(path.as_str()) {
                Some((known, entry))
                    if entry.stamp == stat.stamp() && !entry.racy && self.marks.get(known).is_none() =>
                {
                    self.note_links(known, Some(&stat));
                    seen.unchanged.push(known.clone());
                }
                _ => {
                    seen.others.insert(shown(folder, &name));
                    seen.unvisited.extend(self.examine(cx, folder, &name, Some(stat), None)?.map(Some));
                }
            }
        }
        Ok(())
    }

    /// Examines what was known inside `top` and was not seen, but for what is in the `unlisted` folders.
    pub(super) fn examine_missing(&mut self, cx: &Context, top: &str, seen: &HashSet<String>, unlisted: &[String]) {
        let is_missing = |path: &str| !seen.contains(path) && !unlisted.iter().any(|folder| path.starts_with(folder));
        for path in self.holds.paths_inside(top) {
            if is_missing(&path) && !cx.state.index.contains_key(path.as_str()) {
                self.holds.remove(&path);
            }
        }
        for (path, _) in inside(&cx.state.index, top).filter(|(path, _)| is_missing(path.as_str())) {
            self.examine_file(cx, path, None, None);
        }
    }

    pub(super) fn forget_ignored_inside(&mut self, top: &str) {
        let stale: Vec<_> = inside(&self.ignored, top).map(|(path, _)| path.clone()).collect();
        stale.iter().for_each(|path| drop(self.ignored.remove(path)));
    }
}
