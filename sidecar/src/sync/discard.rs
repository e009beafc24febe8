//! Giving up edits for the head's version.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use ws_shared::git::Objects;
use ws_shared::path::{WsPath, is_within};
use ws_shared::problem::Problem;

use super::Engine;
use super::land::Wait;
use super::status::{FormReport, PathProblem};
use super::swap::Swap;
use crate::folder::{FileKind, Place};
use crate::state::{Entry, Form, Source};

impl Engine {
    /// The caller has handed over the events of all earlier writes.
    pub fn discard(&mut self, patterns: &[String]) -> Result<Result<FormReport, Problem>> {
        let queued = self.state.queue.values().flat_map(|unit| &unit.edits).map(|edit| edit.shown_path().clone());
        let held = self
            .holds
            .iter()
            .filter(|(_, hold)| hold.refused_name.is_none())
            .filter_map(|(path, _)| WsPath::new(path).ok());
        let unsaved = self.unsaved.dirty.keys().chain(self.unsaved.open.keys()).cloned();
        let candidates: BTreeMap<_, _> = queued.chain(held).chain(unsaved).map(|path| (path, ())).collect();
        let (mut paths, mut misnamed) = (BTreeSet::new(), BTreeSet::new());
        for pattern in patterns {
            let named: Vec<_> = self
                .holds
                .iter()
                .filter(|(path, hold)| hold.refused_name.is_some() && is_within(path, pattern))
                .collect();
            match self.select(&candidates, pattern) {
                Ok(selected) => paths.extend(selected),
                Err(problem) if named.is_empty() => return Ok(Err(problem)),
                Err(_) => {}
            }
            misnamed
                .extend(named.into_iter().filter_map(|(path, hold)| Some((path.clone(), hold.refused_name.clone()?))));
        }

        let mut report = FormReport::default();
        let failure = |path: &str, cause: String| {
            PathProblem::new(path, Problem::failed(cause, "check its permissions, or remove it yourself"))
        };
        for (path, name) in misnamed {
            match self.folder.remove_name(path.rsplit_once('/').map_or("", |(folder, _)| folder), &name) {
                Ok(()) => report.paths.extend(self.holds.remove(&path).map(|_| path)),
                Err(error) => report.failed.push(failure(&path, error.to_string())),
            }
        }
        self.drop_queued(&paths);
        let mut swaps = Vec::new();
        for path in &paths {
            match self.folder.stat(Place::Path(path)) {
                Ok(stat) => swaps.push(self.swap_to_head(path, stat.filter(|stat| stat.kind != FileKind::Folder))?),
                Err(error) => self.landing.wait(path, Wait::Failed(error.to_string())),
            }
        }
        let hydrated: Vec<_> = swaps
            .iter()
            .filter(|swap| swap.old.is_some_and(|old| old.form == Form::Content))
            .map(|swap| swap.path.clone())
            .collect();
        self.swap_all(swaps)?;
        hydrated.iter().for_each(|path| self.landing.keep_form(path, Form::Content));
        for path in &paths {
            match self.landing.behind.get(path) {
                Some(Wait::Failed(error)) => report.failed.push(failure(path.as_str(), error.clone())),
                Some(Wait::Obstacle) => {
                    report.failed.push(failure(path.as_str(), "something else is in its place".into()))
                }
                _ => report.paths.push(path.to_string()),
            }
            self.look_again(path)?;
        }
        self.land_soon();
        Ok(Ok(report))
    }

    fn drop_queued(&mut self, paths: &BTreeSet<WsPath>) {
        // Newest first, so that the index ends where each chain began.
        for key in self.state.queue.keys().rev().copied().collect::<Vec<_>>() {
            for queued in self.remove_edits(key, |edit| paths.contains(edit.shown_path())) {
                if let Source::Path(path) = &queued.source {
                    self.reset_entry(path, queued.edit.from.map(|from| Entry::unverified(from, queued.from_form)));
                }
            }
        }
        self.holds.revision += 1;
    }

    /// A large file comes back as a pointer, which needs no server.
    fn swap_to_head(&mut self, path: &WsPath, on_disk: Option<crate::folder::Stat>) -> Result<Swap> {
        self.holds.remove(path.as_str());
        self.unsaved.remove(path);
        self.landing.behind.remove(path);
        let new = match self.head_file(path)? {
            Some(version) if self.state.objects.pointer(version)?.is_some() => Some((version, Form::Pointer)),
            head => head.map(|version| (version, Form::Content)),
        };
        Ok(Swap {
            path: path.clone(),
            old: self.state.index.get(path).copied(),
            on_disk,
            new,
            content: None,
            is_final: true,
            discards: true,
        })
    }
}
