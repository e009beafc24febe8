//! What the engine hands out, and what it takes back.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::Result;
use tempfile::SpooledTempFile;
use ws_shared::lfs::pointer::Pointer;
use ws_shared::problem::Problem;
use ws_shared::proto::{Accepted, FetchRequest, SubmitHeader, Update, Violation};

use super::Engine;
use crate::state::Access;
use crate::sync::context::Disk;
use crate::sync::incoming::received::Received;
use crate::sync::transfers::{Download, Transfer, Upload};

/// Jobs may run at once and end in any order. At most one fetch or submit is under way at a time.
pub enum Job {
    Task(Task),
    Fetch(Box<FetchRequest>),
    /// To be sent only under a token of `user`.
    Submit {
        header: Box<SubmitHeader>,
        pack: SpooledTempFile,
        user: String,
    },
    /// The server keeps a turn for this unit, which will not use it. There is no report.
    GiveBackTurn(String),
    Upload(Vec<Upload>),
    /// Into the cache.
    Download(Vec<Download>),
}

pub enum Report {
    Finished(Finished),
    Access(Access),
    /// To the fetch or submit.
    Answer(Result<Answer, Problem>),
    /// From the watch.
    Pushed(Box<Update>),
    WatchOpened,
    WatchBroke,
    Uploaded(Vec<(Pointer, Transfer)>),
    Downloaded(Vec<(Pointer, Transfer)>),
}

pub enum Answer {
    Update(Box<Received>),
    Accepted(Box<Accepted>),
    /// The submit was accepted on a newer head. This is all since its base, with its own change.
    Transplanted(Box<Received>),
    Refused(Vec<Violation>),
}

type Sequel = Box<dyn FnOnce(&mut Engine) -> Result<()> + Send>;

/// Slow work on this machine, for a worker thread. It sees the disk, and nothing of the engine.
pub struct Task {
    pub name: &'static str,
    work: Box<dyn FnOnce() -> Result<Sequel> + Send>,
}

/// A task's result, with what the engine does with it.
pub struct Finished(Result<Sequel>);

#[derive(Debug, thiserror::Error)]
#[error("a bug in the sidecar made it panic")]
pub struct Panicked;

impl Task {
    /// A panic becomes an error of the engine that takes the report.
    pub fn run(self) -> Report {
        Report::Finished(Finished(catch_unwind(AssertUnwindSafe(self.work)).unwrap_or_else(|_| Err(Panicked.into()))))
    }
}

impl Engine {
    /// Has a worker do `work`, and goes on with `then` when its report comes. The state is committed before it starts.
    pub(super) fn offload<T: Send + 'static>(
        &mut self,
        name: &'static str,
        work: impl FnOnce(&Disk) -> Result<T> + Send + 'static,
        then: impl FnOnce(&mut Self, T) -> Result<()> + Send + 'static,
    ) {
        let disk = self.cx.disk.clone();
        let work = move || work(&disk).map(|result| Box::new(move |engine: &mut Self| then(engine, result)) as Sequel);
        self.running_tasks += 1;
        self.jobs.push(Job::Task(Task { name, work: Box::new(work) }));
    }

    pub(super) fn take_finished(&mut self, Finished(sequel): Finished) -> Result<()> {
        self.running_tasks -= 1;
        // A folder that is gone makes any task fail, and is the better explanation.
        let sequel = sequel.or_else(|error| self.cx.check_in_place().map_err(Into::into).and(Err(error)))?;
        sequel(self)
    }
}
