//! Content that comes without a command: for a program that opens a pointer, and for small files by default.

use std::collections::HashMap;

use anyhow::Result;
use ws_shared::git::diff::Difference;
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;

use super::Engine;
use crate::folder::sample::Urgency;
use crate::state::Form;
use crate::sync::commands::FileCommand;
use crate::sync::context::Disk;
use crate::sync::decide::OnDisk;
use crate::sync::incoming::landing::{Blocker, Wish};
use crate::sync::incoming::strays::{self, Stray};

/// A request for the content of a file, or of all in a folder.
pub enum Opening {
    Synced(Box<FileCommand>),
    Ignored(WsPath),
}

pub struct OpenProgress {
    pub done: u64,
    pub total: u64,
    /// It waits for a worker on this machine, and not for the server.
    pub is_at_work_here: bool,
}

impl Engine {
    /// If not, the events of earlier writes must be handed over before `begin_open`.
    pub fn is_as_indexed(&self, path: &WsPath) -> bool {
        self.cx.entry(path).is_some_and(|entry| self.cx.stat(path).is_some_and(|stat| stat.stamp() == entry.stamp))
    }

    pub fn begin_open(&mut self, path: &WsPath) -> Result<Opening> {
        if !self.is_as_indexed(path) {
            self.detector.look_again(&self.cx, path)?;
        }
        let is_unknown = self.cx.entry(path).is_none() && self.paths().state(path).on_disk == OnDisk::AsIndexed;
        let Some(pointer) = is_unknown.then(|| strays::pointer_at(self.cx.folder(), path)).flatten() else {
            return self.begin_wish(&[path.to_string()], Wish::Open).map(|command| Opening::Synced(command.into()));
        };
        self.strays.want(path, pointer);
        self.retry_now();
        Ok(Opening::Ignored(path.clone()))
    }

    /// None while it is on its way. False if the file is to be read as it is.
    pub fn outcome_of_open(&mut self, opening: &mut Opening) -> Result<Option<Result<bool, Problem>>> {
        let command = match opening {
            Opening::Synced(command) => command,
            Opening::Ignored(path) => {
                return Ok(match self.strays.get(path) {
                    None => Some(Ok(true)),
                    Some(Stray::Foreign) => Some(Ok(false)),
                    Some(Stray::Failed(problem)) => Some(Err(problem.clone())),
                    Some(Stray::Wanted(_) | Stray::BeingPlaced(_)) => None,
                });
            }
        };
        // It was touched meanwhile. During a `wsctl run` nothing else would read it again.
        let is_touched = |path: &WsPath| {
            self.landing.blocker(path) == Some(&Blocker::Unsaved) && self.detector.marks().untaken(path).is_some()
        };
        if command.files.keys().any(is_touched) {
            self.barriers.demand(Urgency::Quiet, None, false);
        }
        Ok(self.outcome(command)?.map(|report| match report?.failed.pop() {
            Some(failed) => Err(Problem::failed(failed.reason, failed.hint)),
            None => Ok(true),
        }))
    }

    pub fn progress_of_open(&self, opening: &Opening) -> Result<OpenProgress> {
        let mut progress = OpenProgress { done: 0, total: 0, is_at_work_here: false };
        let mut add = |pointer: Pointer, is_here: bool| {
            progress.done += if is_here { pointer.size } else { self.cx.disk.cache.bytes_of(pointer) };
            progress.total += pointer.size;
        };
        let is_at_work_here = match opening {
            Opening::Ignored(path) => {
                let stray = self.strays.get(path);
                stray.and_then(Stray::pointer).into_iter().for_each(|pointer| add(pointer, false));
                matches!(stray, Some(Stray::BeingPlaced(_)))
            }
            Opening::Synced(command) => {
                let is_staged = |path| self.landing.is_path_under_way(path) && !self.batch.is_waiting();
                for path in command.files.keys() {
                    let pointer = match self.landing.blocker(path) {
                        Some(Blocker::Content(pointer)) => Some(**pointer),
                        _ => self.cx.pointer(self.cx.entry(path).map(|entry| entry.version))?,
                    };
                    let is_here = is_staged(path) || !self.landing.is_asked_for(path);
                    pointer.into_iter().for_each(|pointer| add(pointer, is_here));
                }
                command.postponed.is_some() || command.files.keys().any(is_staged)
            }
        };
        Ok(OpenProgress { is_at_work_here, ..progress })
    }

    pub(super) fn fetch_strays(&mut self) {
        for (path, pointer) in self.strays.wanted() {
            if self.cx.disk.cache.has(pointer) {
                self.place_stray(path, pointer);
            } else if self.transfers.outcomes().gone.contains(&pointer) {
                self.strays.set(&path, Some(Stray::Foreign));
            } else {
                self.download(vec![pointer], &[]);
            }
        }
    }

    fn place_stray(&mut self, path: WsPath, pointer: Pointer) {
        let slot = self.cx.state.next_slot();
        self.strays.set(&path, Some(Stray::BeingPlaced(pointer)));
        self.swaps.begin_copy(slot, pointer);
        let place = move |disk: &Disk| Ok((strays::place(disk, &path, pointer, slot), path));
        self.offload("place stray", place, move |engine, (placed, path)| {
            engine.swaps.end_copy(slot);
            engine.tidy.throw_away([slot]);
            let problem =
                placed.err().and_then(|error| Blocker::Failed(format!("it cannot be written: {error}")).problem());
            engine.strays.set(&path, problem.map(Stray::Failed));
            Ok(())
        });
    }

    /// For a start, or new settings.
    pub(super) fn wish_for_small_files(&mut self) {
        let files = self.inventory.large().iter().map(|(path, pointer)| (path, Some(*pointer)));
        let is_lacking = |path: &_| self.cx.entry(path).is_none_or(|entry| entry.form == Form::Pointer);
        for path in self.allowance.review(&self.cx, files, is_lacking) {
            self.landing.wish(&path, Wish::KeepContent);
        }
    }

    /// For a head that has moved. A pointer that was only moved or copied here stays one.
    pub(super) fn wish_for_new_small_files(&mut self, differences: &[Difference]) {
        let files = differences.iter().map(|file| (&file.path, self.inventory.large().get(&file.path).copied()));
        let is_lacking = |path: &_| {
            let is_ours = |version| self.cx.head_file(path).is_ok_and(|at_head| at_head == Some(version));
            self.cx.entry(path).is_none_or(|entry| entry.form == Form::Pointer && !is_ours(entry.version))
        };
        for path in self.allowance.review(&self.cx, files, is_lacking) {
            self.landing.wish(&path, Wish::KeepContent);
        }
    }

    /// A file that nobody asked for must not be missing for want of its content, so it lands as a pointer.
    pub(super) fn give_up_on_small_files(&mut self, failures: &HashMap<Pointer, Problem>) {
        let has_failed = |path: &&WsPath| self.inventory.large().get(*path).is_some_and(|it| failures.contains_key(it));
        let failed = self.allowance.paths().take_while(|_| !failures.is_empty()).filter(has_failed);
        for path in failed.cloned().collect::<Vec<_>>() {
            if self.landing.wish_for(&path) == Some(Wish::KeepContent) {
                self.allowance.refund(&path);
                self.landing.grant(&path);
                self.landing.fall_behind([path]);
            }
        }
    }
}
