//! What takes the space: sizes by path, at the head and in history.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use anyhow::Result;
use ws_shared::git::diff::walk_files;
use ws_shared::git::{Mode, Objects, Version};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::is_within;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{Space, SpaceReport};

use super::files::size_of;
use super::meter::added_bytes;
use crate::project::Replica;
use crate::support::errors::into_io;

const MAX_ENTRIES: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Kept {
    AtHead { is_first: bool },
    InHistory,
}

#[derive(Default)]
struct Tally {
    top: String,
    /// What is directly inside `top`, by path and whether it is a folder.
    entries: HashMap<(String, bool), Space>,
    /// Versions whose stored bytes are yet to be counted.
    large: Vec<(Pointer, String, Kept)>,
}

impl Tally {
    /// Files at the head count also outside `top`, for what history shares with them.
    fn add(&mut self, objects: &dyn Objects, path: &str, version: Version, kept: Kept) -> Result<()> {
        let pointer = objects.pointer(version)?;
        self.large.extend(pointer.map(|pointer| (pointer, path.to_owned(), kept)));
        if is_within(path, &self.top) {
            let (size, entry) = (size_of(objects, version)?, self.entry_of(path));
            if kept != Kept::InHistory {
                (entry.files, entry.bytes) = (entry.files + 1, entry.bytes + size);
            }
            if pointer.is_none() && kept != (Kept::AtHead { is_first: false }) {
                self.add_stored(path, kept, size);
            }
        }
        Ok(())
    }

    fn add_stored(&mut self, path: &str, kept: Kept, bytes: u64) {
        if is_within(path, &self.top) {
            let entry = self.entry_of(path);
            entry.stored_bytes += bytes;
            entry.history_bytes += if kept == Kept::InHistory { bytes } else { 0 };
        }
    }

    /// For a file at or inside `top`.
    fn entry_of(&mut self, path: &str) -> &mut Space {
        let end = path.match_indices('/').map(|(slash, _)| slash).find(|slash| *slash > self.top.len());
        let (path, is_folder) = (path[..end.unwrap_or(path.len())].to_owned(), end.is_some());
        self.entries.entry((path.clone(), is_folder)).or_insert(Space { path, is_folder, ..Space::default() })
    }

    fn report(self, change: u64) -> SpaceReport {
        let mut entries: Vec<_> = self.entries.into_values().collect();
        entries.sort_by_cached_key(|one| (Reverse(one.stored_bytes), one.path.clone()));
        let total = Space {
            path: self.top.clone(),
            is_folder: self.top.is_empty() || entries.iter().any(|one| one.path != self.top),
            files: entries.iter().map(|one| one.files).sum(),
            bytes: entries.iter().map(|one| one.bytes).sum(),
            history_bytes: entries.iter().map(|one| one.history_bytes).sum(),
            stored_bytes: entries.iter().map(|one| one.stored_bytes).sum(),
        };
        let entry_count = entries.len() as u64;
        entries.truncate(MAX_ENTRIES);
        SpaceReport { change, total: Some(total), entries, entry_count }
    }
}

impl Replica {
    /// What several paths share counts under the first at the head, or else under the newest in history.
    pub async fn measure_space(&self, project_id: &str, top: String) -> Result<SpaceReport> {
        let (head, project) = (self.readable(project_id).await?.head.value, self.project(project_id));
        let (change, mut tally) = (head.change, Tally { top: top.trim_matches('/').into(), ..Tally::default() });
        let count = self.with_files(project_id, move |objects, _| {
            let mut at_head = HashSet::new();
            _ = walk_files(objects, None, head.tree_id()?, &mut |path, version| {
                let is_first = at_head.insert(version.id);
                tally.add(objects, path.as_str(), version, Kept::AtHead { is_first }).map_err(into_io)?;
                Ok(ControlFlow::Continue(()))
            })?;
            if head.commit_id()?.is_some() {
                let blobs = ["--objects", "--filter=object:type=blob", "--filter-provided-objects"];
                project.repository.list_objects(&blobs, std::slice::from_ref(&head.commit), |id, path| {
                    match at_head.contains(&id) || !is_within(path, &tally.top) {
                        true => Ok(()),
                        false => tally.add(objects, path, Version { mode: Mode::File, id }, Kept::InHistory),
                    }
                })?;
            }
            Ok(tally)
        });
        let mut tally = count.await?;
        if tally.entries.is_empty() && !tally.top.is_empty() {
            let message = format!("there is no '{top}' at the head, and history keeps nothing under that name");
            return Err(Problem::new(Code::NotFound, message, "check the path").into());
        }
        let large = std::mem::take(&mut tally.large);
        let added = added_bytes(&self.storage, project_id, &Vec::from_iter(large.iter().map(|one| one.0))).await?;
        large.iter().zip(added).for_each(|((_, path, kept), bytes)| tally.add_stored(path, *kept, bytes));
        Ok(tally.report(change))
    }
}
