//! The one fetch or submit that is under way, and backing off when they fail.

use ws_shared::problem::{Code, Problem};
use ws_shared::proto::Update;

use super::submit::Attempt;
use super::{Engine, Job, take_due};

const FIRST_DELAY: u64 = 100;
const LONGEST_DELAY: u64 = 5000;

#[derive(Default)]
pub struct Backoff {
    failures: u32,
    pub until: Option<u64>,
}

impl Backoff {
    pub fn fail(&mut self, now: u64) {
        self.until = Some(now + (FIRST_DELAY << self.failures.min(16)).min(LONGEST_DELAY));
        self.failures += 1;
    }

    pub fn is_over(&mut self, now: u64) -> bool {
        take_due(&mut self.until, now);
        self.until.is_none()
    }
}

pub struct Call {
    /// How many barriers there had been when it began.
    pub epoch: u64,
    /// None for a fetch.
    pub attempt: Option<Attempt>,
}

#[derive(Default)]
pub struct Link {
    pub call: Option<Call>,
    /// The head may have moved unseen, perhaps by a submit of ours whose answer was lost.
    pub must_fetch: bool,
    /// What the watch sent during the call.
    pub deferred: Vec<Update>,
    pub backoff: Backoff,
    pub fetch_problem: Option<Problem>,
    /// It outlasts a fetch that works, as with a server whose disk is full.
    pub submit_problem: Option<Problem>,
    pub answered_epoch: Option<u64>,
    pub failed_epoch: Option<u64>,
}

impl Link {
    pub fn new() -> Self {
        Self { must_fetch: true, ..Self::default() }
    }

    pub fn problem(&self) -> Option<&Problem> {
        self.fetch_problem.as_ref().or(self.submit_problem.as_ref())
    }

    /// Whether only a person can help.
    pub fn is_refused(&self) -> bool {
        self.problem().is_some_and(|problem| !matches!(problem.code, Code::Unavailable | Code::Failed))
    }

    pub fn can_submit(&self) -> bool {
        self.call.is_none() && !self.must_fetch
    }

    pub fn deadline(&self) -> Option<u64> {
        self.backoff.until
    }
}

impl Engine {
    pub(super) fn fetch_if_needed(&mut self) {
        let is_free = self.link.backoff.is_over(self.host.now()) && self.link.call.is_none();
        if self.state.queue.is_empty() {
            self.link.submit_problem = None;
        }
        if is_free && (self.link.must_fetch || self.barriers.head_wanted_since() > self.link.answered_epoch) {
            self.link.must_fetch = false;
            self.link.call = Some(Call { epoch: self.barriers.epoch, attempt: None });
            self.jobs.push(Job::Fetch(self.position()));
        }
    }
}
