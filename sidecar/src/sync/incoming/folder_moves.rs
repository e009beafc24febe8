//! The folders that others have moved, until that has landed here. What is written in one meanwhile follows it.
//!
//! Their files land one by one, like any others. But between the last that leaves and the first that comes, the emptied
//! folder itself is renamed. So a program that works in it stays in it, and what is ignored there goes along.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use ws_shared::moves::in_moved_folder;
use ws_shared::path::{WsPath, is_within};
use ws_shared::proto::{Change, Note};

use crate::state::{State, Stored, Table};
use crate::sync::context::Context;

/// How long a move waits for the work in its folder to be saved. After that its files land without the rename.
const PATIENCE: u64 = 10_000;

pub struct FolderMoves {
    /// From the name here to the head's.
    all: Table<WsPath, WsPath>,
    /// When each began to wait.
    waiting_since: BTreeMap<WsPath, u64>,
    /// Both names of those that still wait, each with the end of that wait. One move's new name can be another's old one.
    waiting: Vec<(WsPath, u64)>,
    tried: BTreeSet<WsPath>,
    /// Folders that have gone here, in work that is not captured yet. A landing would make one again, and so hide its move.
    vacated: BTreeSet<String>,
}

impl FolderMoves {
    pub fn load(state: &State) -> Result<Self> {
        let all = state.table("moved folders")?;
        Ok(Self {
            all,
            waiting_since: BTreeMap::new(),
            waiting: Vec::new(),
            tried: BTreeSet::new(),
            vacated: BTreeSet::new(),
        })
    }

    pub fn table(&mut self) -> &mut dyn Stored {
        &mut self.all
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// For someone else's change.
    pub fn take_change(&mut self, cx: &Context, change: &Change) {
        for (from, to) in change.notes.iter().filter_map(Note::folder_move) {
            if !cx.parts.cover(from.as_str()) || !cx.parts.cover(to.as_str()) {
                self.all.retain(|_, target| !is_within(target.as_str(), from.as_str()));
                continue;
            }
            self.all.edit_all(|_, target| {
                let further = if *target == from { Some(to.clone()) } else { in_moved_folder(target, &from, &to) };
                further.map(|further| *target = further).is_some()
            });
            if cx.has_synced_files_in(&from) && !self.all.contains_key(&from) {
                self.all.insert(from, to);
            }
            self.all.retain(|from, to| from != to);
        }
    }

    /// Where a file that the head lacks goes, if its folder has moved.
    pub fn target(&self, cx: &Context, path: &WsPath) -> Option<WsPath> {
        let (from, to) = path.ancestors().rev().find_map(|folder| self.all.get_key_value(folder))?;
        in_moved_folder(path, from, to).filter(|_| matches!(cx.head_file(path), Ok(None)))
    }

    /// Forgets the moves for which `is_over` holds, and decides which wait. Both functions get the old name.
    pub fn review(&mut self, now: u64, is_over: impl Fn(&WsPath) -> bool, has_work: impl Fn(&WsPath) -> bool) {
        self.all.retain(|from, _| !is_over(from));
        self.waiting_since.retain(|from, _| self.all.contains_key(from));
        self.tried.retain(|from| self.all.contains_key(from));
        self.waiting.clear();
        for (from, to) in self.all.iter().filter(|(from, _)| has_work(from)) {
            let until = *self.waiting_since.entry(from.clone()).or_insert(now) + PATIENCE;
            if now < until {
                self.waiting.extend([(from.clone(), until), (to.clone(), until)]);
            }
        }
    }

    pub fn stop_waiting(&mut self) {
        self.waiting.clear();
        self.waiting_since.clear();
    }

    /// Whether nothing may land at this path yet.
    pub fn holds_back(&self, path: &WsPath) -> bool {
        self.waiting.iter().any(|(folder, _)| is_within(path.as_str(), folder.as_str()))
            || !self.vacated.is_empty() && path.ancestors().any(|folder| self.vacated.contains(folder))
    }

    pub fn set_vacated(&mut self, folders: BTreeSet<String>) {
        self.vacated = folders;
    }

    /// The renames to try before a file is made at `path`, each once.
    pub fn take_renames(&mut self, path: &WsPath) -> Vec<(WsPath, WsPath)> {
        let due = self
            .all
            .iter()
            .filter(|(from, to)| is_within(path.as_str(), to.as_str()) && self.tried.insert((*from).clone()));
        due.map(|(from, to)| (from.clone(), to.clone())).collect()
    }

    pub fn forget_all(&mut self) {
        self.all.retain(|_, _| false);
        self.stop_waiting();
    }

    pub fn deadline(&self) -> Option<u64> {
        self.waiting.iter().map(|(_, until)| *until).min()
    }
}
