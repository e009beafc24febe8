//! The one answer to "does this path have work that is not saved?"

use std::collections::BTreeSet;

use ws_shared::path::WsPath;

use super::decide::{OnDisk, PathState};
use super::detect::Detector;
use super::outgoing::queue::Queue;
use crate::folder::watch::Events;

/// Unsaved work is either still in the folder, where the detector knows of it, or in the queue.
#[derive(Clone, Copy)]
pub struct Paths<'a> {
    pub detector: &'a Detector,
    pub queue: &'a Queue,
}

impl Paths<'_> {
    pub fn state(self, path: &WsPath) -> PathState {
        let on_disk = match self.detector.marks().get(path) {
            _ if self.detector.holds().contains_key(path.as_str()) => OnDisk::Held,
            Some(mark) if mark.is_open() => OnDisk::Open,
            Some(_) => OnDisk::Changed,
            None => OnDisk::AsIndexed,
        };
        PathState { on_disk, is_queued: self.queue.has_edits_of(path) }
    }

    /// The paths whose state on disk is not `AsIndexed`.
    pub fn uncaptured(self) -> BTreeSet<WsPath> {
        let held = self.detector.holds().keys().filter_map(|path| WsPath::new(path).ok());
        self.detector.marks().iter().map(|(path, _)| path.clone()).chain(held).collect()
    }

    /// Whether these events may tell of an unsaved file that has left its name.
    pub fn may_have_moved(self, events: &Events) -> bool {
        let is_renamed = |path: &str| events.touched.get(path.as_bytes()).is_some_and(|it| it.other && it.closed);
        events.overflowed
            || events.touched.values().any(|touch| touch.other)
                && self.unsaved().iter().any(|path| path.ancestors().chain([path.as_str()]).any(is_renamed))
    }

    /// Those, and the paths of queued edits.
    pub fn unsaved(self) -> BTreeSet<WsPath> {
        let mut paths = self.uncaptured();
        paths.extend(self.queue.edits().map(|edit| edit.shown_path().clone()));
        paths
    }
}
