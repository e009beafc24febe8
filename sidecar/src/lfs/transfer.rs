//! Moving large content through the LFS batch API: many at once, and again with new links when some fail.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;

use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use ws_shared::lfs::batch::{Actions, Operation};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::problem::{Code, Problem};

use super::api::{batch, client};
use super::wire::Wire;
use crate::folder::Folder;
use crate::folder::cache::Cache;
use crate::remote::Session;
use crate::state::Source;
use crate::sync::Transfer;

/// From this size on content has a lane of its own, so that it cannot starve small files.
pub const LARGE: u64 = 8 << 20;
const SMALL_AT_ONCE: usize = 16;
const LARGE_AT_ONCE: usize = 4;
/// Rounds in a row that achieve nothing.
const ROUNDS: u32 = 6;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}

pub struct Transferer {
    session: Arc<Session>,
    folder: Arc<Folder>,
    cache: Cache,
    /// Made on first use: loading the system's certificates takes time and memory.
    http: OnceLock<Result<reqwest::Client, Problem>>,
    lanes: [Semaphore; 2],
    /// The bytes moved of each content in a job that has not ended.
    moved: Mutex<HashMap<Pointer, Arc<AtomicU64>>>,
    /// Of jobs that ended while others went on.
    finished: AtomicU64,
}

impl Transferer {
    pub fn new(session: Arc<Session>, folder: Arc<Folder>, cache: Cache) -> Self {
        let lanes = [SMALL_AT_ONCE, LARGE_AT_ONCE].map(Semaphore::new);
        Self {
            session,
            folder,
            cache,
            http: OnceLock::new(),
            lanes,
            moved: Mutex::default(),
            finished: AtomicU64::new(0),
        }
    }

    pub fn progress(&self) -> Progress {
        let finished = self.finished.load(Ordering::Relaxed);
        self.moved.lock().iter().fold(Progress { done: finished, total: finished }, |sum, (pointer, moved)| Progress {
            done: sum.done.saturating_add(moved.load(Ordering::Relaxed)),
            total: sum.total.saturating_add(pointer.size),
        })
    }

    pub async fn upload(&self, wanted: Vec<(Pointer, Option<Source>)>) -> Vec<(Pointer, Transfer)> {
        self.transfer(Operation::Upload, wanted.into_iter().collect()).await
    }

    pub async fn download(&self, wanted: Vec<Pointer>) -> Vec<(Pointer, Transfer)> {
        self.transfer(Operation::Download, wanted.into_iter().map(|pointer| (pointer, None)).collect()).await
    }

    async fn transfer(
        &self,
        operation: Operation,
        sources: HashMap<Pointer, Option<Source>>,
    ) -> Vec<(Pointer, Transfer)> {
        self.moved.lock().extend(sources.keys().map(|pointer| (*pointer, Arc::default())));
        let (mut left, mut ended, mut idle_rounds): (Vec<_>, _, _) = (sources.keys().copied().collect(), Vec::new(), 0);
        while !left.is_empty() {
            let (count, resumable) = (ended.len(), self.partial_bytes(&left));
            let results = self.round(operation, &left, &sources).await.unwrap_or_else(|problem| {
                left.iter().map(|pointer| (*pointer, Transfer::Failed(problem.clone()))).collect()
            });
            let may_pass =
                |result: &Transfer| matches!(result, Transfer::Failed(problem) if problem.code == Code::Unavailable);
            let (again, over): (Vec<_>, Vec<_>) =
                results.into_iter().partition(|(_, result)| may_pass(result) && idle_rounds < ROUNDS);
            ended.extend(over);
            left = again.into_iter().map(|(pointer, _)| pointer).collect();
            idle_rounds =
                if ended.len() > count || self.partial_bytes(&left) > resumable { 0 } else { idle_rounds + 1 };
            if idle_rounds > 0 {
                tokio::time::sleep(Duration::from_millis(40 << idle_rounds)).await;
            }
        }
        let mut moved = self.moved.lock();
        moved.retain(|pointer, _| !sources.contains_key(pointer));
        let bytes =
            sources.keys().fold(self.finished.load(Ordering::Relaxed), |sum, pointer| sum.saturating_add(pointer.size));
        self.finished.store(if moved.is_empty() { 0 } else { bytes }, Ordering::Relaxed);
        ended
    }

    fn partial_bytes(&self, pointers: &[Pointer]) -> u64 {
        pointers
            .iter()
            .filter_map(|pointer| self.cache.partial_path(*pointer).metadata().ok())
            .map(|file| file.len())
            .sum()
    }

    async fn round(
        &self,
        operation: Operation,
        pointers: &[Pointer],
        sources: &HashMap<Pointer, Option<Source>>,
    ) -> Result<Vec<(Pointer, Transfer)>, Problem> {
        let http = self.http.get_or_init(client).clone()?;
        let mut answers = batch(&self.session, &http, operation, pointers).await?;
        let each = pointers.iter().map(|&pointer| {
            let (answer, http) = (answers.remove(&pointer), &http);
            async move {
                let _lane = self.lanes[usize::from(pointer.size >= LARGE)].acquire().await;
                let moved = self.moved.lock().get(&pointer).cloned().unwrap_or_default();
                let wire = Wire { http, folder: &self.folder, cache: &self.cache, pointer, moved };
                let result = match answer.map(|answer| (answer.error, answer.actions.unwrap_or_default())) {
                    Some((Some(error), _)) if matches!(error.code, 404 | 410) => Ok(Transfer::Gone),
                    Some((Some(error), _)) => Ok(Transfer::Refused(error.message)),
                    Some((None, Actions { download: Some(link), .. })) => wire.download(&link).await,
                    Some((None, Actions { upload: Some(link), verify, .. })) => {
                        wire.upload(&link, verify.as_ref(), sources.get(&pointer).cloned().flatten()).await
                    }
                    Some(_) if operation == Operation::Upload => Ok(Transfer::Done),
                    _ => Err(Problem::failed("the server gave no link for a large file", "check the server's log")),
                };
                (pointer, result.unwrap_or_else(Transfer::Failed))
            }
        });
        Ok(join_all(each.collect::<Vec<_>>()).await)
    }
}
