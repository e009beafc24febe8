//! What a folder tells of its head: the large files, the conflict copies, and the notices that changes carried.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use ws_shared::conflict;
use ws_shared::git::diff::Difference;
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;
use ws_shared::proto::Change;

use crate::state::{Notice, State, Stored, Table};
use crate::sync::context::Context;

const MAX_NOTICES: usize = 100;

pub struct Inventory {
    large: Table<WsPath, Pointer>,
    /// Whether `take_large_files` has news.
    is_large_new: bool,
    copies: BTreeSet<WsPath>,
    notices: Table<u64, Notice>,
}

impl Inventory {
    pub fn load(state: &State) -> Result<Self> {
        Ok(Self {
            large: state.table("large")?,
            is_large_new: true,
            copies: BTreeSet::new(),
            notices: state.table("notices")?,
        })
    }

    pub fn tables(&mut self) -> [&mut dyn Stored; 2] {
        [&mut self.large, &mut self.notices]
    }

    pub fn large(&self) -> &BTreeMap<WsPath, Pointer> {
        &self.large
    }

    pub fn copies(&self) -> &BTreeSet<WsPath> {
        &self.copies
    }

    pub fn notices(&self) -> &BTreeMap<u64, Notice> {
        &self.notices
    }

    /// The head's, if they changed since the last call.
    pub fn take_large_files(&mut self) -> Option<BTreeMap<WsPath, Pointer>> {
        std::mem::take(&mut self.is_large_new).then(|| self.large.clone())
    }

    pub fn note_copies(&mut self, differences: &[Difference]) {
        for file in differences.iter().filter(|file| conflict::original_of(file.path.as_str()).is_some()) {
            match file.after {
                Some(_) => self.copies.insert(file.path.clone()),
                None => self.copies.remove(&file.path),
            };
        }
    }

    pub fn note_large_files(&mut self, cx: &Context, differences: &[Difference]) -> Result<()> {
        let has_any = cx.state.meta.head.as_ref().and_then(|head| head.usage).is_some_and(|usage| usage.lfs_bytes > 0);
        for file in differences {
            match cx.pointer(file.after.filter(|_| has_any))? {
                Some(pointer) => self.large.insert(file.path.clone(), pointer),
                None if self.large.remove(&file.path).is_some() => {}
                None => continue,
            }
            self.is_large_new = true;
        }
        Ok(())
    }

    pub fn add_notices(&mut self, state: &mut State, change: &Change) {
        for note in &change.notes[change.notes.len().saturating_sub(MAX_NOTICES)..] {
            let notice =
                Notice { time: change.time, change: change.number, author: change.actor(), note: note.clone() };
            self.notices.insert(state.next_number(), notice);
        }
        if let Some(&oldest_kept) = self.notices.keys().nth_back(MAX_NOTICES - 1).filter(|_| !change.notes.is_empty()) {
            self.notices.retain(|key, _| *key >= oldest_kept);
        }
    }

    pub fn forget_head(&mut self) {
        self.copies.clear();
        self.large.retain(|_, _| false);
        self.is_large_new = true;
    }
}
