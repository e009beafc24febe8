//! The two passes over a whole tree: the disk against the index, and the head against the index.
//!
//! Nearly every file is as the index says, so that case allocates nothing.

use std::collections::{HashSet, btree_map};
use std::iter::Peekable;

use anyhow::Result;
use ws_shared::conflict;
use ws_shared::git::diff::Difference;
use ws_shared::git::tree::{Node, Tree};
use ws_shared::git::{self, ObjectId, Objects};
use ws_shared::path::{MAX_PATH_BYTES, WsPath, inside};

use super::Engine;
use super::holds::unreadable;
use super::scan::shown;
use crate::folder::{Listing, Stamp};
use crate::state::Entry;

const FOLDERS_AT_ONCE: usize = 256;

/// What a survey of the disk has found so far.
#[derive(Default)]
struct Sightings {
    unchanged: Vec<WsPath>,
    others: HashSet<String>,
    /// Folders that cannot be listed, each with a slash.
    closed: Vec<String>,
    unvisited: Vec<Option<WsPath>>,
}

impl Engine {
    /// Looks at everything inside `top`, or in the whole folder.
    pub(super) fn survey(&mut self, top: Option<&WsPath>) -> Result<()> {
        self.forget_ignored_inside(top);
        let mut seen = Sightings { unvisited: vec![top.cloned()], ..Sightings::default() };
        while !seen.unvisited.is_empty() {
            let folders = seen.unvisited.split_off(seen.unvisited.len().saturating_sub(FOLDERS_AT_ONCE));
            let names: Vec<_> = folders.iter().map(|folder| folder.as_ref().map_or("", WsPath::as_str)).collect();
            // The watch comes first, so that no file falls between it and the listing.
            self.host.watch_all(&names);
            for ((folder, name), listing) in folders.iter().zip(&names).zip(self.folder.list_all(&names)) {
                match listing {
                    Ok(entries) => {
                        self.holds.remove(name);
                        self.take_listing(folder.as_ref(), entries, &mut seen)?;
                    }
                    Err(error) if folder.is_none() => return Err(error.into()),
                    Err(error) => {
                        self.holds.insert(name, unreadable(&error), Some(Stamp::default()), None);
                        seen.closed.push(format!("{name}/"));
                    }
                }
            }
        }
        let tracked = seen.others.iter().filter(|path| self.state.index.contains_key(path.as_str())).count();
        let expected = inside(&self.state.index, top.map_or("", WsPath::as_str)).count();
        if seen.unchanged.len() + tracked == expected && self.holds.is_empty() {
            return Ok(());
        }
        seen.others.extend(seen.unchanged.iter().map(WsPath::to_string));
        self.close_scan(top, &seen.others, &seen.closed, false)
    }

    fn take_listing(&mut self, folder: Option<&WsPath>, entries: Listing, seen: &mut Sightings) -> Result<()> {
        let mut path = shown(folder, b"");
        let start = path.len();
        for (name, stat) in entries {
            path.replace_range(start.., str::from_utf8(&name).unwrap_or_default());
            match self.state.index.get_key_value(path.as_str()) {
                Some((known, entry))
                    if entry.stamp == stat.stamp() && !entry.racy && self.unsaved.get(known).is_none() =>
                {
                    self.hard_links.note(known, Some(&stat));
                    seen.unchanged.push(known.clone());
                }
                _ => {
                    seen.others.insert(shown(folder, &name));
                    seen.unvisited.extend(self.consider(folder, &name, Some(stat), None)?.map(Some));
                }
            }
        }
        Ok(())
    }

    /// After a start, finds every path that has yet to land.
    pub(super) fn compare_with_head(&mut self) -> Result<()> {
        let mut comparison = Comparison {
            objects: &self.state.objects,
            index: self.state.index.iter().peekable(),
            only_indexed: Vec::new(),
            files: Vec::new(),
        };
        comparison.folder(self.head.root(), String::new())?;
        let Comparison { index, only_indexed, files, .. } = comparison;
        let rest = index.map(|(path, _)| path).chain(self.state.diverted.keys());
        self.landing.fall_behind(only_indexed.into_iter().chain(rest).cloned());
        self.take_differences(&files);
        Ok(())
    }
}

/// Walks the head and the index in step: Git's order of a tree is the order of its paths.
struct Comparison<'a> {
    objects: &'a dyn Objects,
    index: Peekable<btree_map::Iter<'a, WsPath, Entry>>,
    only_indexed: Vec<&'a WsPath>,
    /// The head's files that the index has otherwise, and its conflict copies.
    files: Vec<Difference>,
}

impl Comparison<'_> {
    /// `path` is empty or ends in a slash.
    fn folder(&mut self, tree: ObjectId, mut path: String) -> git::Result<()> {
        let start = path.len();
        for entry in Tree::load(self.objects, tree)?.entries() {
            let Ok(name) = str::from_utf8(entry.name) else { continue };
            path.replace_range(start.., name);
            match entry.node {
                Node::Folder(id) if path.len() < MAX_PATH_BYTES => self.folder(id, format!("{path}/"))?,
                Node::File(version) => {
                    while let Some((earlier, _)) = self.index.next_if(|(known, _)| known.as_str() < path.as_str()) {
                        self.only_indexed.push(earlier);
                    }
                    let known = self.index.next_if(|(known, _)| known.as_str() == path);
                    if known.is_none_or(|(_, entry)| entry.version != version) || conflict::original_of(&path).is_some()
                    {
                        let differs = |path| Difference { path, before: None, after: Some(version) };
                        self.files.extend(WsPath::new(&path).map(differs));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}
