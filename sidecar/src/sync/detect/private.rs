//! Nobody else's change publishes a file. What a landing would stop ignoring stays ignored, until its owner shares it.
//!
//! Before a landing changes the rules, all that they ignore is recorded. Afterwards, what they still ignore is dropped
//! from the record. So a crash in between leaves too much private, and never too little.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use ws_shared::moves::in_moved_folder;
use ws_shared::path::{WsPath, is_within};

use super::Detector;
use crate::folder::ignore::{AddedExceptions, Reason, exception_for};
use crate::folder::{FileKind, Stat};
use crate::state::{Private, State, Stored, Table};
use crate::sync::context::Context;

pub struct PrivatePaths {
    all: Table<WsPath, Private>,
    by_inode: HashMap<u64, WsPath>,
}

impl PrivatePaths {
    pub fn load(state: &State) -> Result<Self> {
        let all: Table<WsPath, Private> = state.table("private")?;
        Ok(Self { by_inode: all.iter().map(|(path, one)| (one.identity.inode, path.clone())).collect(), all })
    }

    /// Also for a path inside a private folder.
    pub(super) fn reason(&self, path: &WsPath) -> Option<Reason> {
        let (top, Private { rule, .. }) =
            path.ancestors().chain([path.as_str()]).find_map(|part| self.all.get_key_value(part))?;
        let cause = format!("it was ignored ({rule}) until a change from elsewhere lifted that, and stays so");
        let next = format!(
            "add the line '{}' to the top .wsignore, which for a folder shares all that is in it",
            exception_for(top)
        );
        Some(format!("{cause}; to share it, {next}").into())
    }

    fn keep(&mut self, cx: &Context, path: &WsPath, rule: String) {
        if let Some(identity) = cx.folder().identity(path) {
            self.by_inode.insert(identity.inode, path.clone());
            self.all.insert(path.clone(), Private { rule, identity });
        }
    }

    fn forget(&mut self, path: &WsPath) {
        self.all.remove(path).and_then(|private| self.by_inode.remove(&private.identity.inode));
    }

    /// A rule would go along when the folder around a file is renamed, so this does too.
    pub(super) fn follow(&mut self, cx: &Context, path: &WsPath, stat: &Stat) {
        if let Some(known) = self.all.get(path) {
            if cx.folder().identity(path) != Some(known.identity) {
                let rule = known.rule.clone();
                self.by_inode.remove(&known.identity.inode);
                self.keep(cx, path, rule);
            }
        } else if let Some(old) = self.by_inode.get(&stat.inode).filter(|old| old.name() == path.name())
            && let Some(known) = self.all.get(old).filter(|known| cx.folder().identity(path) == Some(known.identity))
        {
            self.keep(cx, path, known.rule.clone());
        }
    }
}

impl Detector {
    pub fn table(&mut self) -> &mut dyn Stored {
        &mut self.private.all
    }

    /// Call it before the rules of these folders change. Returns whether that must be stored first.
    pub fn keep_private(&mut self, cx: &Context, ruled: &BTreeSet<String>) -> bool {
        let count = self.private.all.len();
        ruled.iter().for_each(|folder| self.rules.forget(folder));
        let is_top = |folder: &&String| {
            let mut above = folder.match_indices('/').map(|(slash, _)| &folder[..slash]).chain([""]);
            folder.is_empty() || !above.any(|other| ruled.contains(other))
        };
        let mut folders: Vec<_> = ruled.iter().filter(is_top).map(|folder| WsPath::new(folder).ok()).collect();
        while let Some(folder) = folders.pop() {
            let list =
                |folder: Option<&WsPath>| cx.folder().list(folder.map_or("", WsPath::as_str)).unwrap_or_default();
            for (name, stat) in list(folder.as_ref()) {
                let path = WsPath::child(folder.as_ref(), &name).ok();
                let Some(path) = path.filter(|path| cx.entry(path).is_none() && self.private.reason(path).is_none())
                else {
                    continue;
                };
                let is_folder = stat.kind == FileKind::Folder;
                match self.reason_by_rule(cx, &path, stat.kind) {
                    _ if stat.kind == FileKind::Special => {}
                    Some(rule) if !is_folder || !cx.has_synced_files_in(&path) && !list(Some(&path)).is_empty() => {
                        self.private.keep(cx, &path, rule.to_string())
                    }
                    _ => folders.extend(is_folder.then_some(Some(path))),
                }
            }
        }
        self.private.all.len() > count
    }

    /// Call it before a landing renames a folder. Returns whether that must be stored first.
    pub fn keep_private_through_rename(&mut self, cx: &Context, from: &WsPath, to: &WsPath) -> bool {
        self.keep_private(cx, &[from.to_string()].into());
        let renamed = |path: &WsPath| if path == from { Some(to.clone()) } else { in_moved_folder(path, from, to) };
        let moved: Vec<_> =
            self.private.all.iter().filter_map(|(path, one)| Some((renamed(path)?, one.clone()))).collect();
        moved.iter().for_each(|(path, one)| self.private.all.insert(path.clone(), one.clone()));
        self.private.by_inode.extend(moved.iter().map(|(path, one)| (one.identity.inode, path.clone())));
        !moved.is_empty()
    }

    /// Call it after the rules of these folders have changed.
    pub fn drop_needless_private(&mut self, cx: &Context, ruled: &BTreeSet<String>) {
        ruled.iter().for_each(|folder| self.rules.forget(folder));
        let concerned =
            self.private.all.keys().filter(|path| ruled.iter().any(|folder| is_within(path.as_str(), folder)));
        for path in concerned.cloned().collect::<Vec<_>>() {
            let kind = cx.stat(&path).map_or(FileKind::File, |stat| stat.kind);
            if self.reason_by_rule(cx, &path, kind).is_some() {
                self.private.forget(&path);
            }
        }
    }

    /// The project's file has this name now.
    pub fn forget_private(&mut self, path: &WsPath) {
        self.private.forget(path);
    }

    /// For exceptions that were written in this very folder. Returns whether they shared anything.
    pub fn share(&mut self, cx: &Context, exceptions: &AddedExceptions) -> Result<bool> {
        let is_folder = |path| cx.stat(path).is_some_and(|stat| stat.kind == FileKind::Folder);
        let shared: Vec<_> =
            self.private.all.keys().filter(|path| exceptions.cover(path, is_folder(path))).cloned().collect();
        for path in &shared {
            self.private.forget(path);
            self.holds.remove(path.as_str());
            self.look_again(cx, path)?;
        }
        Ok(!shared.is_empty())
    }
}
