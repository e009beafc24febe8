//! Landing the move of a folder. `incoming/folder_moves.rs` tells how.

use std::collections::BTreeSet;

use anyhow::Result;
use ws_shared::path::{WsPath, is_within};

use super::Engine;
use crate::sync::decide::OnDisk;
use crate::sync::path_state::Paths;

impl Engine {
    fn vacated_folders(&self) -> BTreeSet<String> {
        let marks = self.detector.marks().iter().take_while(|_| self.landing.paths().next().is_some());
        let around: BTreeSet<_> =
            marks.filter(|(_, mark)| mark.stamp.is_none()).flat_map(|(path, _)| path.ancestors()).collect();
        let is_gone = |folder: &&str| WsPath::new(folder).is_ok_and(|folder| self.cx.stat(&folder).is_none());
        around.into_iter().filter(is_gone).map(String::from).collect()
    }

    pub(super) fn review_folder_moves(&mut self) {
        self.folder_moves.set_vacated(self.vacated_folders());
        // During a run nothing lands anyway, and before the first scan the unsaved work is not known.
        if self.folder_moves.is_empty() || self.barriers.is_paused() || !self.has_scanned() {
            return self.folder_moves.stop_waiting();
        }
        let paths = Paths { detector: &self.detector, queue: &self.queue };
        let unsaved = paths.unsaved();
        let is_in = |folder: &WsPath, path: &WsPath| is_within(path.as_str(), folder.as_str());
        let is_over = |folder: &WsPath| !unsaved.iter().chain(self.landing.paths()).any(|path| is_in(folder, path));
        // Waiting is no use for a file that is held, or that a program keeps open.
        let is_on_its_way = |path| matches!(paths.state(path).on_disk, OnDisk::AsIndexed | OnDisk::Changed);
        let has_work = |folder: &WsPath| unsaved.iter().any(|path| is_in(folder, path) && is_on_its_way(path));
        self.folder_moves.review(self.cx.now(), is_over, has_work);
    }

    /// Call it before a file is made at `path`. Returns the renames that it made.
    pub(super) fn rename_folders_for(&mut self, path: &WsPath) -> Result<Vec<(WsPath, WsPath)>> {
        let mut made = Vec::new();
        for (from, to) in self.folder_moves.take_renames(path) {
            let is_inside = |path: &WsPath| is_within(path.as_str(), from.as_str());
            let is_in_use = self.cx.has_synced_files_in(&from)
                || self.paths().unsaved().iter().any(is_inside)
                || self.cx.folder().volumes().keys().any(is_inside);
            if is_in_use || self.cx.stat(&to).is_some() {
                continue;
            }
            // A rule may name an ignored file by its old path.
            if self.detector.keep_private_through_rename(&self.cx, &from, &to) {
                self.commit()?;
                self.cx.disk.log.flush()?;
            }
            made.extend(self.cx.folder().rename_folder(&from, &to).is_ok().then_some((from, to)));
        }
        Ok(made)
    }

    /// Once the files have landed.
    pub(super) fn look_at_renamed(&mut self, renamed: &[(WsPath, WsPath)]) -> Result<()> {
        for (from, to) in renamed {
            self.cx.folder().prune(from);
            self.detector.drop_needless_private(&self.cx, &[from.to_string(), to.to_string()].into());
            if self.has_scanned() {
                [from, to].into_iter().try_for_each(|folder| self.detector.look_again(&self.cx, folder))?;
            }
        }
        Ok(())
    }
}
