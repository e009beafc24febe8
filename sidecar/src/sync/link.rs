//! The one fetch or submit that is under way, and backing off when they fail.

use ws_shared::problem::{Code, Problem};
use ws_shared::proto::Update;

use super::timer::Backoff;

const MAX_DEFERRED: usize = 64;

/// Whether only a person can mend it.
pub fn is_final(problem: &Problem) -> bool {
    !matches!(problem.code, Code::Unavailable | Code::Failed)
}

struct Request {
    /// How many barriers there had been when it began. Its answer is news enough for those.
    epoch: u64,
    is_submit: bool,
}

#[derive(Default)]
pub struct Link {
    request: Option<Request>,
    /// False while the head may have moved unseen, perhaps by a submit of ours whose answer was lost.
    is_in_step: bool,
    /// The server's answer could not be taken yet, so there is no use in asking again.
    is_parked: bool,
    /// What the watch sent during the request.
    deferred: Vec<Update>,
    backoff: Backoff,
    fetch_problem: Option<Problem>,
    /// It outlasts a fetch that works, as with a server whose disk is full.
    submit_problem: Option<Problem>,
    answered_epoch: Option<u64>,
    failed_epoch: Option<u64>,
}

impl Link {
    pub fn problem(&self) -> Option<&Problem> {
        self.fetch_problem.as_ref().or(self.submit_problem.as_ref())
    }

    pub fn fetch_problem(&self) -> Option<&Problem> {
        self.fetch_problem.as_ref()
    }

    /// Whether a request that began in this epoch or later was answered.
    pub fn has_answered(&self, epoch: u64) -> bool {
        self.answered_epoch >= Some(epoch)
    }

    /// Whether such a request failed for good.
    pub fn has_refused(&self, epoch: u64) -> bool {
        self.problem().is_some_and(is_final) && self.has_failed(epoch)
    }

    pub fn has_failed(&self, epoch: u64) -> bool {
        self.failed_epoch >= Some(epoch)
    }

    pub fn is_busy(&self) -> bool {
        self.request.is_some()
    }

    pub fn can_submit(&self) -> bool {
        !self.is_busy() && self.is_in_step
    }

    pub fn begin_submit(&mut self, epoch: u64) {
        self.request = Some(Request { epoch, is_submit: true });
    }

    /// Returns whether to fetch now: because the head is not known, or because an answer of epoch `wanted` is.
    pub fn begin_fetch(&mut self, wanted: Option<u64>, epoch: u64, now: u64) -> bool {
        self.backoff.expire(now);
        let is_free = !self.is_busy() && !self.is_parked && self.backoff.deadline().is_none();
        let begins = is_free && (!self.is_in_step || wanted > self.answered_epoch);
        if begins {
            (self.is_in_step, self.request) = (true, Some(Request { epoch, is_submit: false }));
        }
        begins
    }

    /// Ends the request, and returns what the watch sent meanwhile.
    pub fn succeed(&mut self) -> Vec<Update> {
        if let Some(Request { epoch, is_submit }) = self.request.take() {
            (self.fetch_problem, self.answered_epoch) = (None, Some(epoch));
            if is_submit || self.submit_problem.is_none() {
                (self.submit_problem, self.backoff) = Default::default();
            }
        }
        std::mem::take(&mut self.deferred)
    }

    pub fn fail(&mut self, problem: Problem, now: u64) {
        let Some(Request { epoch, is_submit }) = self.request.take() else { return };
        *(if is_submit { &mut self.submit_problem } else { &mut self.fetch_problem }) = Some(problem);
        (self.is_in_step, self.failed_epoch) = (false, Some(epoch));
        self.deferred.clear();
        self.backoff.fail(now);
    }

    /// Returns the update unless it must wait for the answer to a request.
    pub fn pass_pushed(&mut self, update: Update) -> Option<Update> {
        match self.request {
            None => return Some(update),
            Some(_) if self.deferred.len() < MAX_DEFERRED => self.deferred.push(update),
            Some(_) => self.lose_step(),
        }
        None
    }

    pub fn lose_step(&mut self) {
        self.is_in_step = false;
    }

    pub fn park(&mut self) {
        (self.is_in_step, self.is_parked) = (false, true);
    }

    pub fn unpark(&mut self) {
        self.is_parked = false;
    }

    pub fn forget_submit_problem(&mut self) {
        self.submit_problem = None;
    }

    pub fn retry_now(&mut self) {
        self.backoff = Backoff::default();
    }

    pub fn deadline(&self) -> Option<u64> {
        self.backoff.deadline()
    }
}
