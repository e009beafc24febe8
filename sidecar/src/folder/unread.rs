//! Which landed files nobody has read yet.

use std::collections::HashMap;
use std::path::Path;

use ws_shared::path::WsPath;

use super::linux::{FirstUse, FirstUses};

#[derive(Clone, Copy)]
enum Watch {
    On(i32),
    /// While so many of the sidecar's own threads read the file.
    Suspended(usize),
    /// The file was written, so reading it back shows nothing of what landed.
    Over,
}

pub struct Unread {
    /// Without it every file counts as read, so every write stands.
    uses: Option<FirstUses>,
    files: HashMap<WsPath, Watch>,
    paths: HashMap<i32, WsPath>,
}

impl Unread {
    pub fn new(has_events: bool) -> Self {
        Self { uses: has_events.then(|| FirstUses::new().ok()).flatten(), files: HashMap::new(), paths: HashMap::new() }
    }

    pub fn watch(&mut self, path: &WsPath, file: &Path) {
        self.forget(path);
        if let Some(Ok(watch)) = self.uses.as_ref().map(|uses| uses.watch(file)) {
            self.files.insert(path.clone(), Watch::On(watch));
            self.paths.insert(watch, path.clone());
        }
    }

    pub fn contains(&mut self, path: &WsPath) -> bool {
        if self.files.contains_key(path) {
            self.catch_up();
        }
        self.files.contains_key(path)
    }

    /// Stops watching, and tells whether to call `resume` afterwards.
    /// RACE: a read in between is missed, so a revert made after it is taken for a stale write, with a notice.
    pub fn suspend(&mut self, path: &WsPath) -> bool {
        let readers = match self.contains(path).then(|| self.files[path]) {
            Some(Watch::On(_)) => 1,
            Some(Watch::Suspended(readers)) => readers + 1,
            Some(Watch::Over) | None => return false,
        };
        self.forget(path);
        self.files.insert(path.clone(), Watch::Suspended(readers));
        true
    }

    /// It does nothing if another file has landed at `path` meanwhile.
    pub fn resume(&mut self, path: &WsPath, file: &Path) {
        match self.files.get_mut(path) {
            Some(Watch::Suspended(1)) => self.watch(path, file),
            Some(Watch::Suspended(readers)) => *readers -= 1,
            _ => {}
        }
    }

    pub fn forget(&mut self, path: &WsPath) {
        if let (Some(Watch::On(watch)), Some(uses)) = (self.files.remove(path), &self.uses) {
            self.paths.remove(&watch);
            uses.unwatch(watch);
            self.catch_up();
        }
    }

    fn catch_up(&mut self) {
        for first_use in self.uses.iter().flat_map(FirstUses::take) {
            match first_use {
                FirstUse::Read(watch) => {
                    self.paths.remove(&watch).and_then(|path| self.files.remove(&path));
                }
                FirstUse::Other(watch) => self.files.extend(self.paths.remove(&watch).map(|path| (path, Watch::Over))),
                FirstUse::Unknown => (self.files, self.paths) = Default::default(),
            }
        }
    }
}
