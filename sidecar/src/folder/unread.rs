//! Which landed files nobody has read yet.

use std::collections::HashMap;
use std::path::Path;

use ws_shared::path::WsPath;

use super::linux::{FirstUse, FirstUses};
use super::marker::Marker;

#[derive(Clone, Copy)]
enum Watch {
    On(i32),
    /// While so many read the file whose reading does not count: the sidecar's own threads, and searches.
    Suspended(usize),
    /// The file was written, so reading it back shows nothing of what landed.
    Over,
}

pub struct Unread {
    /// Without it every file counts as read, so every write stands.
    uses: Option<FirstUses>,
    files: HashMap<WsPath, Watch>,
    paths: HashMap<i32, WsPath>,
    /// It follows the keys of `files`.
    marker: Option<Marker>,
}

impl Unread {
    pub fn new(has_events: bool) -> Self {
        let uses = has_events.then(|| FirstUses::new().ok()).flatten();
        Self { uses, files: HashMap::new(), paths: HashMap::new(), marker: None }
    }

    pub fn publish(&mut self, mut marker: Marker) {
        self.files.keys().for_each(|path| marker.note(path, true));
        self.marker = Some(marker);
    }

    /// Ends the watch that the path had.
    fn set(&mut self, path: &WsPath, watch: Option<Watch>) {
        let old = match watch {
            Some(watch) => self.files.insert(path.clone(), watch),
            None => self.files.remove(path),
        };
        if let Some(marker) = self.marker.as_mut().filter(|_| old.is_some() != watch.is_some()) {
            marker.note(path, watch.is_some());
        }
        if let (Some(Watch::On(old)), Some(uses)) = (old, &self.uses)
            && self.paths.remove(&old).is_some()
        {
            uses.unwatch(old);
            self.catch_up();
        }
    }

    pub fn watch(&mut self, path: &WsPath, file: &Path) {
        self.set(path, Some(Watch::Over));
        let watch = self.uses.as_ref().and_then(|uses| uses.watch(file).ok());
        self.set(path, watch.map(Watch::On));
        self.paths.extend(watch.map(|watch| (watch, path.clone())));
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
        self.set(path, Some(Watch::Suspended(readers)));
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
        self.set(path, None);
    }

    fn catch_up(&mut self) {
        for first_use in self.uses.as_ref().map(FirstUses::take).unwrap_or_default() {
            let (paths, afterwards) = match first_use {
                FirstUse::Read(watch) => (Vec::from_iter(self.paths.remove(&watch)), None),
                FirstUse::Other(watch) => (Vec::from_iter(self.paths.remove(&watch)), Some(Watch::Over)),
                FirstUse::Unknown => {
                    self.paths.clear();
                    (self.files.keys().cloned().collect(), None)
                }
            };
            paths.iter().for_each(|path| self.set(path, afterwards));
        }
    }
}
