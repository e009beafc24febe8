//! The last change to each file and folder. It is learnt from the outbox, newest first, when someone first asks.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use ws_shared::git::diff::Diff;
use ws_shared::proto::Change;

use crate::project::Replica;
use crate::storage::database::ProjectRecord;

/// Then the caller gets what is known, and the learning goes on.
const PATIENCE: Duration = Duration::from_millis(100);
const STEP: u64 = 256;
const MOST_PROJECTS: usize = 32;

pub type Known = Mutex<HashMap<String, Arc<Authorship>>>;

#[derive(Default)]
pub struct Authorship {
    learnt: Mutex<Learnt>,
    /// Held for each step.
    turn: tokio::sync::Mutex<()>,
    hasher: RandomState,
}

#[derive(Default)]
struct Learnt {
    /// It has the changes after the first number, through the second.
    span: Option<(u64, u64)>,
    /// By the hash of the path.
    last: HashMap<u64, u64>,
}

impl Replica {
    /// For each path at the head. None if no change has it, as in a fork, or if that is not known yet; also returns
    /// whether all is known.
    pub async fn last_changes(
        self: &Arc<Self>,
        record: &ProjectRecord,
        paths: impl Iterator<Item = String>,
    ) -> (Vec<Option<u64>>, bool) {
        let own = {
            let mut all = self.known_authorship.lock();
            if all.len() >= MOST_PROJECTS && !all.contains_key(&record.project.id) {
                all.clear();
            }
            all.entry(record.project.id.clone()).or_default().clone()
        };
        tokio::time::timeout(PATIENCE, tokio::spawn(self.clone().learn(own.clone(), record.clone()))).await.ok();
        let learnt = own.learnt.lock();
        let from = learnt.span.filter(|(_, through)| *through >= record.head.change).map(|(from, _)| from);
        (
            paths.map(|path| from.and(learnt.last.get(&own.hasher.hash_one(path.as_str())).copied())).collect(),
            from == Some(0),
        )
    }

    async fn learn(self: Arc<Self>, own: Arc<Authorship>, record: ProjectRecord) -> Result<()> {
        let head = record.head.change;
        loop {
            let _turn = own.turn.lock().await;
            let (from, through) = *own.learnt.lock().span.get_or_insert((head, head));
            let (start, end) = match (from, through < head) {
                (_, true) => (through, head.min(through + STEP)),
                (0, _) => return Ok(()),
                _ => (from.saturating_sub(STEP), from),
            };
            let (mut outbox, mut touched) = (self.records.outbox(&record.project.id, start, end), Vec::new());
            while !outbox.is_done() {
                for change in outbox.next_batch().await? {
                    for path in self.all_paths(&record, &change).await {
                        let with_folders = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path.as_str()]);
                        touched.extend(with_folders.map(|path| (own.hasher.hash_one(path), change.number)));
                    }
                }
            }
            let mut learnt = own.learnt.lock();
            for (path, number) in touched {
                learnt.last.entry(path).and_modify(|last| *last = number.max(*last)).or_insert(number);
            }
            learnt.span = Some((from.min(start), through.max(end)));
        }
    }

    /// Once its trees are compacted away, the listed paths are all that is known.
    async fn all_paths(&self, record: &ProjectRecord, change: &Change) -> Vec<String> {
        if change.path_count > change.paths.len() as u64
            && let Ok(trees) = self.trees_at(record, &[change.number - 1, change.number]).await
            && let Ok(diff) = self
                .with_files(&record.project.id, move |objects, _| Ok(Diff::between(objects, trees[0], trees[1])?))
                .await
        {
            return diff.files.into_iter().map(|file| file.path.to_string()).collect();
        }
        change.paths.iter().flat_map(|one| [&one.path, &one.from]).filter(|path| !path.is_empty()).cloned().collect()
    }
}
