//! Edits that left the queue after they were sent. The server may accept one all the same: a killed sidecar's submit can
//! arrive late, and a copy of the sandbox can send it too.

use std::collections::HashSet;

use anyhow::Result;
use ws_shared::git::Version;
use ws_shared::path::WsPath;

use crate::state::{QueuedEdit, State, Stored, Table, WithdrawnEdit};

/// A file that the server refuses again and again must not fill the table.
const MAX_FOR_A_FILE: usize = 8;

pub struct Withdrawn {
    /// By the files that they were read from, and that still descend from them.
    edits: Table<WsPath, Vec<WithdrawnEdit>>,
    /// The ids of their units, and perhaps more. Any other change needs no search.
    units: HashSet<String>,
}

impl Withdrawn {
    pub fn load(state: &State) -> Result<Self> {
        let edits: Table<_, Vec<WithdrawnEdit>> = state.table("withdrawn")?;
        Ok(Self { units: edits.values().flatten().map(|one| one.unit.clone()).collect(), edits })
    }

    pub fn table(&mut self) -> &mut dyn Stored {
        &mut self.edits
    }

    /// Not for a late write, which is rescued as a conflict copy and so doubles nothing.
    pub fn add(&mut self, new: WithdrawnEdit) {
        let Some(path) = new.queued.source.path().cloned() else { return };
        let mut edits = self.edits.remove(&path).unwrap_or_default();
        edits.truncate(MAX_FOR_A_FILE - 1);
        self.units.insert(new.unit.clone());
        edits.insert(0, new);
        self.edits.insert(path, edits);
    }

    pub fn of_unit(&self, id: &str) -> impl Iterator<Item = &WithdrawnEdit> {
        let is_known = self.units.contains(id);
        self.edits.values().take_while(move |_| is_known).flatten().filter(move |one| one.unit == id)
    }

    /// The edits that were withdrawn after `saved` start where it ended, and the others are of no more use.
    pub fn follow(&mut self, key: u64, saved: &QueuedEdit) {
        let Some((path, mut edits)) = saved.source.path().and_then(|path| Some((path, self.edits.remove(path)?)))
        else {
            return;
        };
        edits.retain(|later| later.key > key);
        edits.iter_mut().for_each(|later| later.queued.start_after(saved));
        if !edits.is_empty() {
            self.edits.insert(path.clone(), edits);
        }
    }

    pub fn forget(&mut self, path: &WsPath) {
        self.edits.remove(path);
    }

    pub fn forget_all(&mut self) {
        self.edits.retain(|_, _| false);
    }

    /// Each may yet become the version that its file descends from.
    pub fn versions(&self) -> impl Iterator<Item = Version> {
        self.edits.values().flatten().filter_map(|one| one.queued.edit.to)
    }
}
