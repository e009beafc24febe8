//! Where the files of an earlier change are now.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use ws_shared::git::diff::Diff;
use ws_shared::moves::{self, Moved};
use ws_shared::path::WsPath;
use ws_shared::proto::{Change, Note, PathChange, op};
use ws_shared::rebase::Edit;

use crate::project::Replica;
use crate::storage::database::ProjectRecord;

/// From a file's name at some change to its name at the head.
#[derive(Default)]
pub struct Renames(HashMap<String, String>);

impl Renames {
    /// Goes from after a change to before it.
    pub fn step_back(&mut self, paths: &[PathChange]) {
        let mut earlier = Vec::new();
        for PathChange { path, op, from } in paths.iter().filter(|one| one.op == op::ADD || one.op == op::MOVE) {
            let now = self.0.remove(path).unwrap_or_else(|| path.clone());
            earlier.extend((op == op::MOVE).then(|| (from.clone(), now)));
        }
        self.0.extend(earlier);
    }

    pub fn has_moved(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }

    pub fn follow(&self, edit: Edit) -> Edit {
        Edit { path: self.0.get(edit.path.as_str()).and_then(|now| WsPath::new(now).ok()).unwrap_or(edit.path), ..edit }
    }
}

impl Replica {
    /// Where the files and folders of change `at` have gone since. A `fork` knows what its own merges did.
    pub(super) async fn moved_since(&self, record: &ProjectRecord, at: u64, fork: Option<&str>) -> Result<Moved> {
        let (mut later, mut renames) = (self.moves_since(record, at).await?, Renames::default());
        later.retain(|_, change| change.merged.as_ref().is_none_or(|merged| Some(merged.fork_id.as_str()) != fork));
        later.values().rev().for_each(|change| renames.step_back(&change.paths));
        let parse = |(then, now): (String, String)| WsPath::new(&then).ok().zip(WsPath::new(&now).ok());
        let folders = later.values().flat_map(|change| &change.notes).filter_map(Note::folder_move).collect();
        Ok(Moved { files: renames.0.into_iter().filter_map(parse).collect(), folders })
    }

    /// Each change after `since` that added or moved files, with only those paths.
    pub(super) async fn moves_since(&self, record: &ProjectRecord, since: u64) -> Result<BTreeMap<u64, Change>> {
        let (id, mut found) = (&record.project.id, BTreeMap::new());
        let mut outbox = self.records.outbox(id, since, record.head.change);
        while !outbox.is_done() {
            for mut change in outbox.next_batch().await? {
                if change.path_count > change.paths.len() as u64
                    && let Ok(trees) = self.trees_at(record, &[change.number - 1, change.number]).await
                {
                    change.paths = self
                        .with_files(id, move |objects, _| {
                            Ok(moves::list(objects, &Diff::between(objects, trees[0], trees[1])?.files))
                        })
                        .await?;
                }
                change.paths.retain(|one| one.op == op::ADD || one.op == op::MOVE);
                let Change { number, paths, notes, merged, .. } = change;
                found.extend(
                    (!paths.is_empty()).then(|| (number, Change { paths, notes, merged, ..Change::default() })),
                );
            }
        }
        Ok(found)
    }
}
