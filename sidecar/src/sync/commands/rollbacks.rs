//! The files of an atomic run that are on their way back to the head's version. They are stored, so that a restart
//! does not save a part of that run.

use anyhow::Result;
use ws_shared::path::WsPath;

use crate::folder::Stamp;
use crate::state::{State, Stored, Table};

/// Each with the stamp of the file that was kept.
pub struct Rollbacks(Table<WsPath, Option<Stamp>>);

impl Rollbacks {
    pub fn load(state: &State) -> Result<Self> {
        state.table("rollbacks").map(Self)
    }

    pub fn table(&mut self) -> &mut dyn Stored {
        &mut self.0
    }

    pub fn add(&mut self, path: WsPath, stamp: Option<Stamp>) {
        self.0.insert(path, stamp);
    }

    pub fn has(&self, path: &WsPath) -> bool {
        self.0.contains_key(path)
    }

    pub fn all(&self) -> impl Iterator<Item = (&WsPath, Option<Stamp>)> {
        self.0.iter().map(|(path, stamp)| (path, *stamp))
    }

    pub fn was_deleted_by_run(&self, path: &WsPath) -> bool {
        self.0.get(path) == Some(&None)
    }

    pub fn remove(&mut self, path: &WsPath) {
        self.0.remove(path);
    }
}
