//! Moving large content through the LFS batch API: many at once, and again with new links when some fail.

use std::collections::HashMap;
use std::io::Read;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;

use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use ws_shared::chunks::{SMALLEST_BINARY, SMALLEST_TEXT, is_worth_cutting, protocol};
use ws_shared::content::SNIFF_BYTES;
use ws_shared::lfs::batch::{Actions, Object, Operation};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::problem::{Code, Problem};

use super::api::{batch, client};
use super::kin::Kin;
use super::wire::{Wire, broken};
use crate::folder::Folder;
use crate::folder::cache::Cache;
use crate::remote::Session;
use crate::state::Source;
use crate::sync::{Download, Transfer, Upload};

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

/// One content of a job.
enum Errand {
    Up { upload: Upload, in_chunks: bool },
    Down(Download),
}

impl Errand {
    fn object(&self) -> Object {
        let (pointer, in_chunks) = match self {
            Self::Up { upload, in_chunks } => (upload.pointer, *in_chunks),
            Self::Down(download) => (download.pointer, true),
        };
        Object { chunks: in_chunks.then_some(protocol::VERSION), ..pointer.into() }
    }

    async fn run(&self, wire: Wire<'_>, actions: Actions) -> Result<Transfer, Problem> {
        match (self, actions) {
            (Self::Down(download), Actions { chunks: Some(link), .. }) => {
                wire.download_chunks(&link, download.lenders.clone()).await
            }
            (Self::Down(_), Actions { download: Some(link), .. }) => wire.download(&link).await,
            (Self::Down(_), _) => {
                Err(Problem::failed("the server gave no link for a large file", "check the server's log"))
            }
            (Self::Up { upload, .. }, Actions { chunks: Some(link), .. }) => {
                Ok(wire.upload_chunks(&link, upload).await)
            }
            (Self::Up { upload, .. }, Actions { upload: Some(link), verify, .. }) => {
                wire.upload(&link, verify.as_ref(), upload).await
            }
            (Self::Up { .. }, _) => Ok(Transfer::Done),
        }
    }
}

fn goes_in_chunks(folder: &Folder, cache: &Cache, Upload { pointer, source, .. }: &Upload) -> bool {
    let mut start = Vec::new();
    if (SMALLEST_TEXT..SMALLEST_BINARY).contains(&pointer.size)
        && let Some(file) = cache.open_or(folder, source.as_ref().map(Source::place), *pointer)
    {
        // If it cannot be read, the upload says so.
        file.take(SNIFF_BYTES as u64).read_to_end(&mut start).ok();
    }
    is_worth_cutting(pointer.size, &start)
}

pub struct Transferer {
    session: Arc<Session>,
    folder: Arc<Folder>,
    cache: Cache,
    /// Made on first use: loading the system's certificates takes time and memory.
    http: OnceLock<Result<reqwest::Client, Problem>>,
    lanes: [Semaphore; 2],
    kin: Kin,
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
            kin: Kin::default(),
            moved: Mutex::default(),
            finished: AtomicU64::new(0),
        }
    }

    pub fn progress(&self) -> Progress {
        let finished = self.finished.load(Ordering::Relaxed);
        self.moved.lock().iter().fold(Progress { done: finished, total: finished }, |sum, (pointer, moved)| Progress {
            done: sum.done.saturating_add(moved.load(Ordering::Relaxed).min(pointer.size)),
            total: sum.total.saturating_add(pointer.size),
        })
    }

    pub async fn upload(&self, wanted: Vec<Upload>) -> Vec<(Pointer, Transfer)> {
        let (folder, cache, pointers) =
            (self.folder.clone(), self.cache.clone(), Vec::from_iter(wanted.iter().map(|it| it.pointer)));
        let errand = move |upload: Upload| {
            (upload.pointer, Errand::Up { in_chunks: goes_in_chunks(&folder, &cache, &upload), upload })
        };
        match tokio::task::spawn_blocking(|| wanted.into_iter().map(errand).collect()).await {
            Ok(errands) => self.transfer(Operation::Upload, errands).await,
            Err(panic) => pointers.into_iter().map(|pointer| (pointer, Transfer::Failed(broken(&panic)))).collect(),
        }
    }

    pub async fn download(&self, wanted: Vec<Download>) -> Vec<(Pointer, Transfer)> {
        let errands = wanted.into_iter().map(|download| (download.pointer, Errand::Down(download)));
        self.transfer(Operation::Download, errands.collect()).await
    }

    async fn transfer(&self, operation: Operation, errands: HashMap<Pointer, Errand>) -> Vec<(Pointer, Transfer)> {
        self.moved.lock().extend(errands.keys().map(|pointer| (*pointer, Arc::default())));
        let (mut left, mut ended, mut idle_rounds): (Vec<_>, _, _) = (errands.keys().copied().collect(), Vec::new(), 0);
        while !left.is_empty() {
            let (count, resumable) = (ended.len(), self.partial_bytes(&left));
            let results = self.round(operation, &left, &errands).await.unwrap_or_else(|problem| {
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
        moved.retain(|pointer, _| !errands.contains_key(pointer));
        let bytes =
            errands.keys().fold(self.finished.load(Ordering::Relaxed), |sum, pointer| sum.saturating_add(pointer.size));
        self.finished.store(if moved.is_empty() { 0 } else { bytes }, Ordering::Relaxed);
        ended
    }

    fn partial_bytes(&self, pointers: &[Pointer]) -> u64 {
        pointers.iter().map(|pointer| self.cache.bytes_of(*pointer)).sum()
    }

    async fn round(
        &self,
        operation: Operation,
        pointers: &[Pointer],
        errands: &HashMap<Pointer, Errand>,
    ) -> Result<Vec<(Pointer, Transfer)>, Problem> {
        let http = self.http.get_or_init(client).clone()?;
        let mut answers =
            batch(&self.session, &http, operation, pointers.iter().map(|it| errands[it].object()).collect()).await?;
        let each = pointers.iter().map(|&pointer| {
            let (answer, http) = (answers.remove(&pointer), &http);
            async move {
                let _lane = self.lanes[usize::from(pointer.size >= LARGE)].acquire().await;
                let moved = self.moved.lock().get(&pointer).cloned().unwrap_or_default();
                let wire = Wire { http, folder: &self.folder, cache: &self.cache, kin: &self.kin, pointer, moved };
                let result = match answer.map(|answer| (answer.error, answer.actions.unwrap_or_default())) {
                    Some((Some(error), _)) if matches!(error.code, 404 | 410) => Ok(Transfer::Gone),
                    Some((Some(error), _)) => Ok(Transfer::Refused(error.message)),
                    Some((None, actions)) => errands[&pointer].run(wire, actions).await,
                    None => {
                        Err(Problem::failed("the server did not answer for a large file", "check the server's log"))
                    }
                };
                (pointer, result.unwrap_or_else(Transfer::Failed))
            }
        });
        Ok(join_all(each.collect::<Vec<_>>()).await)
    }
}
