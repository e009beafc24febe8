//! What takes the space: sizes by path, at the head and in history.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use anyhow::Result;
use ws_shared::git::diff::walk_files;
use ws_shared::git::{Mode, Version};
use ws_shared::path::is_within;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{Space, SpaceReport};

use super::files::size_of;
use crate::project::Replica;
use crate::support::errors::into_io;

const MAX_ENTRIES: usize = 1000;

/// What is directly inside `top`, by path and whether it is a folder.
struct Tally<'a> {
    top: &'a str,
    entries: HashMap<(String, bool), Space>,
}

impl Tally<'_> {
    /// For a file at or inside `top`.
    fn entry_of(&mut self, path: &str) -> &mut Space {
        let end = path.match_indices('/').map(|(slash, _)| slash).find(|slash| *slash > self.top.len());
        let (path, is_folder) = (path[..end.unwrap_or(path.len())].to_owned(), end.is_some());
        self.entries.entry((path.clone(), is_folder)).or_insert(Space { path, is_folder, ..Space::default() })
    }

    fn report(self, change: u64) -> SpaceReport {
        let mut entries: Vec<_> = self.entries.into_values().collect();
        entries.sort_by_cached_key(|one| (Reverse(one.bytes + one.history_bytes), one.path.clone()));
        let total = Space {
            path: self.top.to_owned(),
            is_folder: self.top.is_empty() || entries.iter().any(|one| one.path != self.top),
            files: entries.iter().map(|one| one.files).sum(),
            bytes: entries.iter().map(|one| one.bytes).sum(),
            history_bytes: entries.iter().map(|one| one.history_bytes).sum(),
        };
        let entry_count = entries.len() as u64;
        entries.truncate(MAX_ENTRIES);
        SpaceReport { change, total: Some(total), entries, entry_count }
    }
}

impl Replica {
    /// A version that history has under several paths counts under the newest.
    pub async fn measure_space(&self, project_id: &str, top: String) -> Result<SpaceReport> {
        let (head, project) = (self.readable(project_id).await?.head.value, self.project(project_id));
        self.with_files(project_id, move |objects, _| {
            let (mut tally, mut at_head) =
                (Tally { top: top.trim_matches('/'), entries: HashMap::new() }, HashSet::new());
            _ = walk_files(objects, None, head.tree_id()?, &mut |path, version| {
                at_head.insert(version.id);
                if is_within(path.as_str(), tally.top) {
                    let (size, entry) = (size_of(objects, version).map_err(into_io)?, tally.entry_of(path.as_str()));
                    (entry.files, entry.bytes) = (entry.files + 1, entry.bytes + size);
                }
                Ok(ControlFlow::Continue(()))
            })?;
            if head.commit_id()?.is_some() {
                let blobs = ["--objects", "--filter=object:type=blob", "--filter-provided-objects"];
                project.repository.list_objects(&blobs, std::slice::from_ref(&head.commit), |id, path| {
                    if !at_head.contains(&id) && is_within(path, tally.top) {
                        tally.entry_of(path).history_bytes += size_of(objects, Version { mode: Mode::File, id })?;
                    }
                    Ok(())
                })?;
            }
            if tally.entries.is_empty() && !tally.top.is_empty() {
                let message = format!("there is no '{top}' at the head, and history keeps nothing under that name");
                return Err(Problem::new(Code::NotFound, message, "check the path").into());
            }
            Ok(tally.report(head.change))
        })
        .await
    }
}
