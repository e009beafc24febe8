//! One file under two names: before and after its folder was renamed, or at once through hard links.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use ws_shared::path::WsPath;

use super::Engine;
use crate::folder::{Place, Stat};

/// A write raises an event only for the name that it went through.
#[derive(Default)]
pub struct HardLinks {
    paths: BTreeSet<WsPath>,
    /// A link was made, and only a scan finds the file's other names.
    pub need_scan: bool,
}

impl HardLinks {
    pub fn note(&mut self, path: &WsPath, stat: Option<&Stat>) {
        if stat.is_some_and(|stat| stat.links > 1) {
            self.need_scan |= self.paths.insert(path.clone());
        } else {
            self.paths.remove(path);
        }
    }
}

impl Engine {
    pub(super) fn look_at_hard_links(&mut self) -> Result<()> {
        if self.hard_links.need_scan {
            return self.scan_all();
        }
        self.hard_links.paths.clone().iter().try_for_each(|path| self.look_again(path))
    }

    /// Where files that seem deleted went, if a rule ignores them there. Renaming a folder leaves its files' stamps as they are.
    pub(super) fn moved_among_ignored<'a>(&self, deleted: impl Iterator<Item = &'a WsPath>) -> BTreeSet<WsPath> {
        let (mut stamps, mut rests_by_name) = (HashSet::new(), HashMap::<_, BTreeSet<_>>::new());
        for path in deleted.filter(|_| !self.ignored.is_empty()) {
            stamps.extend(self.state.index.get(path).map(|entry| entry.stamp));
            for start in path.ancestors().chain([path.as_str()]) {
                rests_by_name.entry(start.rsplit('/').next()).or_default().insert(&path.as_str()[start.len()..]);
            }
        }
        let candidates = self.ignored.keys().filter(|_| !stamps.is_empty()).flat_map(|ignored| {
            rests_by_name
                .get(&ignored.rsplit('/').next())
                .into_iter()
                .flatten()
                .filter_map(move |rest| WsPath::new(&format!("{ignored}{rest}")).ok())
        });
        let is_same = |path: &WsPath| matches!(self.folder.stat(Place::Path(path)), Ok(Some(stat)) if stamps.contains(&stat.stamp()));
        candidates.filter(|path| !self.state.index.contains_key(path) && is_same(path)).collect()
    }
}
