//! Which landed files nobody has read yet.

use std::collections::HashMap;
use std::path::Path;

use ws_shared::path::WsPath;

use super::linux::{FirstUse, FirstUses};

pub struct Reads {
    /// Without it every file counts as read, so every write stands.
    uses: Option<FirstUses>,
    /// No watch once the file was written: reading that back shows nothing of what landed.
    unread: HashMap<WsPath, Option<i32>>,
    paths: HashMap<i32, WsPath>,
}

impl Reads {
    pub fn new(has_events: bool) -> Self {
        Self {
            uses: has_events.then(|| FirstUses::new().ok()).flatten(),
            unread: HashMap::new(),
            paths: HashMap::new(),
        }
    }

    pub fn watch(&mut self, path: &WsPath, file: &Path) {
        self.forget(path);
        if let Some(Ok(watch)) = self.uses.as_ref().map(|uses| uses.watch(file)) {
            self.unread.insert(path.clone(), Some(watch));
            self.paths.insert(watch, path.clone());
        }
    }

    pub fn is_unread(&mut self, path: &WsPath) -> bool {
        if self.unread.contains_key(path) {
            self.catch_up();
        }
        self.unread.contains_key(path)
    }

    /// Stops watching, and tells whether to watch again afterwards.
    /// RACE: a read in between is missed, so a revert made after it is taken for a stale write, with a notice.
    pub fn suspend(&mut self, path: &WsPath) -> bool {
        let was_watched = self.is_unread(path) && self.unread.get(path).is_some_and(Option::is_some);
        if was_watched {
            self.forget(path);
        }
        was_watched
    }

    pub fn forget(&mut self, path: &WsPath) {
        if let (Some(Some(watch)), Some(uses)) = (self.unread.remove(path), &self.uses) {
            self.paths.remove(&watch);
            uses.unwatch(watch);
            self.catch_up();
        }
    }

    fn catch_up(&mut self) {
        for first_use in self.uses.iter().flat_map(FirstUses::take) {
            match first_use {
                FirstUse::Read(watch) => {
                    self.paths.remove(&watch).and_then(|path| self.unread.remove(&path));
                }
                FirstUse::Other(watch) => self.unread.extend(self.paths.remove(&watch).map(|path| (path, None))),
                FirstUse::Unknown => (self.unread, self.paths) = Default::default(),
            }
        }
    }
}
