//! Edits that were withdrawn from the queue. The server may accept one all the same: a killed sidecar's submit can arrive
//! late, and a copy of the sandbox can send it too.

use std::collections::HashSet;

use anyhow::Result;
use ws_shared::git::Version;
use ws_shared::path::WsPath;

use crate::state::{QueuedEdit, State, Stored, Table, WithdrawnEdit};

/// Each write to a held file adds one. The oldest stay, as they are the likeliest to have been sent, and the newest.
const MAX_FOR_A_FILE: usize = 16;

pub struct Withdrawn {
    /// Oldest first, by the files that they were read from.
    edits: Table<WsPath, Vec<WithdrawnEdit>>,
    /// The ids of their units, and perhaps more. Any other change needs no search.
    units: HashSet<String>,
}

fn units_of(edits: &Table<WsPath, Vec<WithdrawnEdit>>) -> HashSet<String> {
    edits.values().flatten().map(|one| one.unit.clone()).collect()
}

impl Withdrawn {
    pub fn load(state: &State) -> Result<Self> {
        let edits = state.table("withdrawn")?;
        Ok(Self { units: units_of(&edits), edits })
    }

    pub fn table(&mut self) -> &mut dyn Stored {
        &mut self.edits
    }

    pub fn is_empty(&self) -> bool {
        self.edits.is_empty()
    }

    /// Each may yet become the version that its file descends from.
    pub fn versions(&self) -> impl Iterator<Item = Version> {
        self.edits.values().flatten().filter_map(|one| one.queued.edit.to)
    }

    pub fn of_unit(&self, id: &str) -> impl Iterator<Item = &WithdrawnEdit> {
        let is_known = self.units.contains(id);
        self.edits.values().take_while(move |_| is_known).flatten().filter(move |one| one.unit == id)
    }

    /// Not for a late write, which is rescued as a conflict copy and so doubles nothing.
    pub fn add(&mut self, new: WithdrawnEdit) {
        let Some(path) = new.queued.source.path().cloned() else { return };
        let mut edits = self.edits.remove(&path).unwrap_or_default();
        edits.truncate(MAX_FOR_A_FILE - 1);
        self.units.insert(new.unit.clone());
        edits.push(new);
        self.edits.insert(path, edits);
    }

    /// Its file's later edits start where it ended, and the others are of no more use. `key` is its unit's.
    pub fn note_saved(&mut self, key: u64, saved: &QueuedEdit) {
        let Some(path) = saved.source.path() else { return };
        let mut edits = self.edits.remove(path).unwrap_or_default();
        edits.retain(|later| later.key > key);
        edits.iter_mut().for_each(|later| later.queued.start_after(saved));
        if !edits.is_empty() {
            self.edits.insert(path.clone(), edits);
        }
    }

    pub fn forget(&mut self, path: &WsPath) {
        self.edits.remove(path);
    }

    pub fn keep_only(&mut self, is_wanted: impl Fn(&WsPath) -> bool) {
        self.edits.retain(|path, _| is_wanted(path));
        self.units = units_of(&self.edits);
    }
}
