//! What there is, for the manifest and for search.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use ws_shared::git::Objects;
use ws_shared::git::diff::Difference;
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;

use super::Engine;
use crate::folder::Stamp;

impl Engine {
    pub(super) fn list_large_files(&mut self, differences: &[Difference]) -> Result<()> {
        let has_any =
            self.state.meta.head.as_ref().and_then(|head| head.usage).is_some_and(|usage| usage.lfs_bytes > 0);
        for file in differences {
            let after =
                file.after.filter(|_| has_any).map(|version| self.state.objects.pointer(version)).transpose()?;
            match after.flatten() {
                Some(pointer) => self.state.large.insert(file.path.clone(), pointer),
                None if self.state.large.remove(&file.path).is_some() => {}
                None => continue,
            }
            self.have_large_files_changed = true;
        }
        Ok(())
    }

    /// The head's, if they changed since the last call.
    pub fn take_large_files(&mut self) -> Option<BTreeMap<WsPath, Pointer>> {
        std::mem::take(&mut self.have_large_files_changed).then(|| self.state.large.clone())
    }

    /// Saved or not, but none that is ignored; in order. Where there is no stamp, the disk must be asked.
    pub fn files(&self) -> Vec<(WsPath, Option<Stamp>)> {
        let held = self.holds.keys().filter_map(|path| WsPath::new(path).ok());
        let unsure: BTreeSet<_> =
            self.unsaved.dirty.keys().chain(self.unsaved.open.keys()).cloned().chain(held).collect();
        let known = self.state.index.iter().filter(|(path, _)| !unsure.contains(*path));
        let mut files: Vec<_> = known
            .map(|(path, entry)| {
                (path.clone(), Some(entry.stamp).filter(|stamp| !entry.racy && *stamp != Stamp::default()))
            })
            .collect();
        files.extend(unsure.into_iter().map(|path| (path, None)));
        files.sort_by(|left, right| left.0.cmp(&right.0));
        files
    }
}
