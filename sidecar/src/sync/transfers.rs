//! Which large content is on its way, and what became of the rest.

use std::collections::{HashMap, HashSet};
use std::io;

use ws_shared::lfs::pointer::Pointer;
use ws_shared::problem::Problem;
use ws_shared::rebase::{Content, Contents};

use super::link::Backoff;
use super::{Engine, Job, Transfer};
use crate::folder::Folder;
use crate::lfs::cache::Cache;
use crate::lfs::transfer::LARGE;
use crate::state::Source;

const SMALL_PER_JOB: usize = 500;

#[derive(Default)]
pub struct Transfers {
    pub uploading: HashSet<Pointer>,
    pub downloading: HashSet<Pointer>,
    /// How uploads ended, for as long as the queue has a use for it.
    pub uploaded: HashMap<Pointer, Transfer>,
    /// What the server said it does not have.
    pub gone: HashSet<Pointer>,
    pub backoff: Backoff,
    pub problem: Option<Problem>,
}

impl Transfers {
    pub fn is_moving(&self, pointer: &Pointer) -> bool {
        self.uploading.contains(pointer) || self.downloading.contains(pointer)
    }

    pub fn is_idle(&self) -> bool {
        self.uploading.is_empty() && self.downloading.is_empty()
    }

    pub fn forget_outcomes(&mut self) {
        self.uploaded.clear();
        self.gone.clear();
    }

    pub fn deadline(&self) -> Option<u64> {
        self.backoff.until
    }
}

/// A large transfer is a job of its own, so that nothing else waits for it.
fn jobs<T: Clone>(items: Vec<T>, size: impl Fn(&T) -> u64) -> Vec<Vec<T>> {
    let (large, small): (Vec<_>, Vec<_>) = items.into_iter().partition(|item| size(item) >= LARGE);
    small.chunks(SMALL_PER_JOB).chain(large.chunks(1)).map(<[T]>::to_vec).collect()
}

impl Engine {
    pub(super) fn upload(&mut self, mut wanted: Vec<(Pointer, Option<Source>)>) {
        if self.transfers.backoff.until.is_none() {
            wanted.retain(|(pointer, _)| self.transfers.uploading.insert(*pointer));
            self.jobs.extend(jobs(wanted, |(pointer, _)| pointer.size).into_iter().map(Job::Upload));
        }
    }

    pub(super) fn download(&mut self, mut wanted: Vec<Pointer>) {
        if self.transfers.backoff.until.is_none() {
            wanted.retain(|pointer| self.transfers.downloading.insert(*pointer));
            self.jobs.extend(jobs(wanted, |pointer| pointer.size).into_iter().map(Job::Download));
        }
    }

    pub(super) fn resume_transfers(&mut self) {
        if self.transfers.backoff.until.is_some() && self.transfers.backoff.is_over(self.host.now()) {
            self.send_soon();
            self.land_soon();
        }
    }

    pub(super) fn take_uploads(&mut self, results: Vec<(Pointer, Transfer)>) {
        self.note_progress(&results);
        for (pointer, result) in results {
            self.transfers.uploading.remove(&pointer);
            if !matches!(result, Transfer::Failed(_)) {
                self.transfers.gone.remove(&pointer);
                self.transfers.uploaded.insert(pointer, result);
            }
        }
    }

    pub(super) fn take_downloads(&mut self, results: Vec<(Pointer, Transfer)>) {
        self.note_progress(&results);
        self.chores.cache_grew = true;
        for (pointer, result) in results {
            self.transfers.downloading.remove(&pointer);
            match result {
                Transfer::Done => {}
                Transfer::Gone | Transfer::Refused(_) => drop(self.transfers.gone.insert(pointer)),
                Transfer::Failed(problem) => drop(self.landing.failed_downloads.insert(pointer, problem)),
            }
        }
        self.land_soon();
    }

    fn note_progress(&mut self, results: &[(Pointer, Transfer)]) {
        let failure = results
            .iter()
            .find_map(|(_, result)| if let Transfer::Failed(problem) = result { Some(problem) } else { None });
        self.transfers.problem = failure.cloned();
        match failure {
            Some(_) => self.transfers.backoff.fail(self.host.now()),
            None => self.transfers.backoff = Backoff::default(),
        }
        self.send_soon();
    }
}

/// Large content for a merge: from the cache, else from the file that it was captured from, else later.
pub struct Stock<'a> {
    pub folder: &'a Folder,
    pub cache: &'a Cache,
    pub gone: &'a HashSet<Pointer>,
    pub sources: &'a HashMap<Pointer, Source>,
    pub wanted: Vec<Pointer>,
    /// What merges made.
    pub made: HashSet<Pointer>,
    pub was_used: bool,
}

impl Contents for Stock<'_> {
    fn open(&mut self, pointer: Pointer) -> io::Result<Content> {
        self.was_used = true;
        let from_folder = || {
            self.sources
                .get(&pointer)
                .map_or(Ok(false), |source| self.cache.copy_in(self.folder, source.place(), pointer))
        };
        if self.cache.has(pointer) || from_folder()? {
            Ok(Content::Ready(Box::new(std::fs::File::open(self.cache.path(pointer))?)))
        } else if self.gone.contains(&pointer) {
            Ok(Content::Gone)
        } else {
            self.wanted.push(pointer);
            Ok(Content::Later)
        }
    }

    fn store(&mut self, content: &mut dyn io::Read) -> io::Result<Pointer> {
        self.was_used = true;
        self.cache.store(content).inspect(|pointer| self.made.extend([*pointer]))
    }
}
