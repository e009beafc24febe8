//! Which large content is on its way, and what became of the rest.

use std::collections::{HashMap, HashSet};

use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;

use super::timer::Backoff;
use crate::lfs::transfer::LARGE;
use crate::state::Source;

const SMALL_PER_JOB: usize = 500;

#[derive(Clone, Debug)]
pub struct Upload {
    pub pointer: Pointer,
    /// Where to read it if it is not in the cache.
    pub source: Option<Source>,
    /// The version that it replaces, which probably has most of its chunks.
    pub like: Option<Pointer>,
}

#[derive(Clone, Debug)]
pub struct Download {
    pub pointer: Pointer,
    /// Files that may have some of its chunks, the likeliest first.
    pub lenders: Vec<Source>,
}

/// How an upload or a download ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Transfer {
    Done,
    /// The sending side does not have that content, or no longer does.
    Gone,
    Refused(String),
    /// Trying again may work.
    Failed(Problem),
}

#[derive(Clone, Default)]
pub struct Outcomes {
    /// How uploads ended, for as long as the queue has a use for it.
    pub uploaded: HashMap<Pointer, Transfer>,
    /// What the server said it does not have.
    pub gone: HashSet<Pointer>,
}

#[derive(Default)]
pub struct Transfers {
    uploading: HashSet<Pointer>,
    /// From the server, or from a file in the folder.
    arriving: HashSet<Pointer>,
    /// The files that content is being copied from.
    lenders: HashMap<WsPath, Pointer>,
    /// Content that was not in the file where it was expected.
    not_copied: HashSet<Pointer>,
    outcomes: Outcomes,
    backoff: Backoff,
    problem: Option<Problem>,
}

/// A large transfer is a job of its own, so that nothing else waits for it.
fn batches<T: Clone>(items: Vec<T>, size: impl Fn(&T) -> u64) -> Vec<Vec<T>> {
    let (large, small): (Vec<_>, Vec<_>) = items.into_iter().partition(|item| size(item) >= LARGE);
    small.chunks(SMALL_PER_JOB).chain(large.chunks(1)).map(<[T]>::to_vec).collect()
}

impl Transfers {
    /// Whether asking for it again would do nothing: it is on its way, or transfers pause after a failure.
    pub fn is_awaited(&self, pointer: &Pointer) -> bool {
        self.is_pausing() || self.is_under_way(pointer)
    }

    pub fn is_under_way(&self, pointer: &Pointer) -> bool {
        self.uploading.contains(pointer) || self.arriving.contains(pointer)
    }

    fn is_pausing(&self) -> bool {
        self.backoff.deadline().is_some()
    }

    pub fn is_idle(&self) -> bool {
        self.uploading.is_empty() && self.arriving.is_empty()
    }

    pub fn outcomes(&self) -> &Outcomes {
        &self.outcomes
    }

    pub fn problem(&self) -> Option<&Problem> {
        self.problem.as_ref()
    }

    /// Returns the jobs to start.
    pub fn upload(&mut self, mut wanted: Vec<Upload>) -> Vec<Vec<Upload>> {
        wanted.retain(|upload| !self.is_pausing() && self.uploading.insert(upload.pointer));
        batches(wanted, |upload| upload.pointer.size)
    }

    /// Returns the jobs to start.
    pub fn download(
        &mut self,
        mut wanted: Vec<Pointer>,
        with_lenders: impl FnOnce(Vec<Pointer>) -> Vec<Download>,
    ) -> Vec<Vec<Download>> {
        wanted.retain(|pointer| !self.is_pausing() && self.arriving.insert(*pointer));
        batches(with_lenders(wanted), |download| download.pointer.size)
    }

    /// Returns whether to start copying content from a file in the folder, which spares a download.
    pub fn begin_copy(&mut self, pointer: Pointer, lender: &WsPath) -> bool {
        let begins = !self.not_copied.contains(&pointer) && self.arriving.insert(pointer);
        self.lenders.extend(begins.then(|| (lender.clone(), pointer)));
        begins
    }

    pub fn end_copy(&mut self, pointer: Pointer, lender: &WsPath, has_worked: bool) {
        self.arriving.remove(&pointer);
        self.lenders.remove(lender);
        self.not_copied.extend((!has_worked).then_some(pointer));
    }

    /// What is being copied from this file, which must stay until that is done.
    pub fn lent_by(&self, path: &WsPath) -> Option<Pointer> {
        self.lenders.get(path).copied()
    }

    pub fn take_uploads(&mut self, results: Vec<(Pointer, Transfer)>, now: u64) {
        self.note_progress(&results, now);
        for (pointer, result) in results {
            self.uploading.remove(&pointer);
            if !matches!(result, Transfer::Failed(_)) {
                self.outcomes.gone.remove(&pointer);
                self.outcomes.uploaded.insert(pointer, result);
            }
        }
    }

    /// Returns those that failed for now.
    pub fn take_downloads(&mut self, results: Vec<(Pointer, Transfer)>, now: u64) -> HashMap<Pointer, Problem> {
        self.note_progress(&results, now);
        let mut failures = HashMap::new();
        for (pointer, result) in results {
            self.arriving.remove(&pointer);
            self.not_copied.remove(&pointer);
            match result {
                Transfer::Done => {}
                Transfer::Gone | Transfer::Refused(_) => self.outcomes.gone.extend([pointer]),
                Transfer::Failed(problem) => failures.extend([(pointer, problem)]),
            }
        }
        failures
    }

    fn note_progress(&mut self, results: &[(Pointer, Transfer)], now: u64) {
        self.problem = results
            .iter()
            .find_map(|(_, result)| if let Transfer::Failed(problem) = result { Some(problem.clone()) } else { None });
        match self.problem {
            Some(_) => self.backoff.fail(now),
            None => self.retry_now(),
        }
    }

    pub fn forget_uploads(&mut self, mut chosen: impl FnMut(&Pointer, &Transfer) -> bool) {
        self.outcomes.uploaded.retain(|pointer, result| !chosen(pointer, result));
    }

    /// The server no longer has them, so they are uploaded again after a pause.
    pub fn lose_uploads(&mut self, lost: &HashSet<Pointer>, now: u64) {
        self.forget_uploads(|pointer, _| lost.contains(pointer));
        self.backoff.fail(now);
    }

    /// So that the server is asked again. With none, for all content.
    pub fn forget_gone(&mut self, pointer: Option<Pointer>) {
        match pointer {
            Some(pointer) => drop(self.outcomes.gone.remove(&pointer)),
            None => self.outcomes.gone.clear(),
        }
    }

    pub fn forget_problem(&mut self) {
        self.problem = None;
    }

    pub fn retry_now(&mut self) {
        self.backoff = Backoff::default();
    }

    pub fn expire_pause(&mut self, now: u64) {
        self.backoff.expire(now);
    }

    pub fn deadline(&self) -> Option<u64> {
        self.backoff.deadline()
    }
}
