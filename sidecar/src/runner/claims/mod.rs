//! `claim` and `release`. Taking a claim lands the head, and giving it up saves first, so that each holder sees the work
//! of the one before.

mod held;

use std::time::{Duration, Instant};

use anyhow::Result;
pub use held::{ClaimNews, Claims};
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{ClaimProof, ClaimRequest};
use ws_shared::random;

use super::Runner;
use super::caller::Caller;
use super::live::Live;
use super::protocol::{Claiming, Released};
use super::told::Occasion;
use crate::sync::status::SyncReport;
use crate::sync::{BarrierId, SyncRequest};

/// A claim or a release that waits for the folder to be in sync.
pub struct Step {
    name: String,
    /// None once it has gone or given up.
    caller: Option<Caller>,
    /// None until it has begun, which a run keeps it from.
    barrier: Option<BarrierId>,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// If it fails, a claim that is new is given up again.
    Land {
        is_new: bool,
    },
    Release {
        timeout: Option<Instant>,
    },
}

impl Step {
    /// For the next engine.
    pub fn restart(&mut self) {
        self.barrier = None;
    }

    pub fn deadline(&self) -> Option<Instant> {
        if let (Some(_), Kind::Release { timeout }) = (&self.caller, self.kind) { timeout } else { None }
    }
}

impl Runner {
    fn add_step(&mut self, name: &str, caller: Option<Caller>, kind: Kind) {
        self.claim_steps.push(Step { name: name.to_owned(), caller, barrier: None, kind });
    }

    fn is_busy_with(&self, name: &str) -> bool {
        self.claim_steps.iter().any(|step| step.name == name)
            || self.claims.held.get(name).is_some_and(|held| held.run.is_some())
    }

    pub(super) fn claim_for_run(&self, caller: &Caller, name: &str) -> Result<ClaimProof, Problem> {
        let held = self
            .claims
            .held
            .get(name)
            .filter(|held| held.run.as_ref() == Some(caller))
            .ok_or_else(|| not_held(name))?;
        held.loss.clone().map_or(Ok(held.proof()), Err)
    }

    pub(super) fn begin_release(&mut self, caller: &Caller, name: &str, timeout_ms: u64) {
        match self.claims.held.get_mut(name) {
            Some(held) if held.run.as_ref() == Some(caller) && !held.ends_with_run => {
                held.run = None;
                return caller.answer(Ok(Released::default()));
            }
            Some(held) if held.run.as_ref().is_none_or(|run| run == caller) => held.run = None,
            Some(_) => return caller.fail(busy(name)),
            None => return caller.fail(not_held(name)),
        }
        let timeout = Instant::now().checked_add(Duration::from_millis(timeout_ms));
        self.add_step(name, Some(caller.clone()), Kind::Release { timeout });
    }

    /// What it was asking for, or had for its run, is given up.
    pub(super) fn drop_claims_of(&mut self, caller: &Caller) {
        self.claims.stop_asking(|asker| asker == caller);
        self.claim_steps.iter_mut().for_each(|step| _ = step.caller.take_if(|own| own == caller));
        let of_run = self.claims.held.iter_mut().filter_map(|(name, held)| {
            held.run.take_if(|run| run == caller).filter(|_| held.ends_with_run).map(|_| name.clone())
        });
        of_run.collect::<Vec<_>>().iter().for_each(|name| self.add_step(name, None, Kind::Release { timeout: None }));
    }

    /// Returns a claim that turned out to be lost.
    pub(super) fn take_claim_news(&mut self, news: ClaimNews) -> Option<(String, Problem)> {
        match news {
            ClaimNews::Answer(id, answer) => {
                let asking = self.claims.asking.extract_if(.., |asking| asking.request.id == id).next()?;
                let claim = answer.map_err(|problem| asking.caller.fail(problem)).ok()?;
                self.add_step(&claim.name, Some(asking.caller.clone()), Kind::Land { is_new: true });
                self.claims.hold(asking, claim);
                None
            }
            ClaimNews::Lost(ClaimProof { name, id }, loss) => {
                self.claims.held.get_mut(&name).filter(|held| held.id == id)?.loss = Some(loss.clone());
                Some((name, loss))
            }
        }
    }

    /// Returns those who were still waiting.
    pub(super) fn give_up_claims(&mut self) -> Vec<Caller> {
        let mut callers = self.claims.release_all(self.config.patience.min(Duration::from_secs(2)));
        callers.extend(self.claim_steps.drain(..).filter_map(|step| step.caller));
        callers.iter().for_each(|caller| caller.fail(super::stopped()));
        callers
    }
}

fn not_held(name: &str) -> Problem {
    Problem::new(
        Code::NotFound,
        format!("this folder has no claim on '{name}'"),
        "see who has it with `wsctl claims`; only the folder that took a claim can release it",
    )
}

fn busy(name: &str) -> Problem {
    Problem::new(
        Code::Exists,
        format!("another command in this folder is using the claim '{name}'"),
        "wait for that to end",
    )
}

impl Live {
    pub(super) fn begin_claim(&mut self, runner: &mut Runner, caller: &Caller, claiming: Claiming) -> Result<()> {
        let Claiming { mut names, ttl_ms, wait_ms, is_for_another, is_for_run } = claiming;
        let is_held = |name: &String| runner.claims.held.get(name).is_some_and(|held| held.loss.is_none());
        match names.as_slice() {
            [name] if !is_for_another && runner.is_busy_with(name) => caller.fail(busy(name)),
            [name] if !is_for_another && is_held(name) => {
                runner.claims.held.entry(name.clone()).and_modify(|held| held.run = is_for_run.then(|| caller.clone()));
                runner.add_step(name, Some(caller.clone()), Kind::Land { is_new: false });
            }
            _ => {
                // The server would say the same of a name that is held here, unless that has just lapsed.
                let count = names.len();
                names.retain(|name| !is_held(name) && !runner.is_busy_with(name));
                if names.is_empty() && count > 0 {
                    caller.fail(Problem::new(
                        Code::Exists,
                        "this folder has all of those claims already",
                        "release one first",
                    ));
                    return Ok(());
                }
                let (id, session) = (random::hex::<16>()?, runner.config.options.session.clone());
                let request = ClaimRequest { names, id, ttl_ms, wait_ms, asks_again: false, session };
                runner.claims.ask(self.network.session.clone(), caller.clone(), request, is_for_run);
            }
        }
        Ok(())
    }

    pub(super) fn advance_claims(&mut self, runner: &mut Runner) -> Result<()> {
        for at in 0..runner.claim_steps.len() {
            if runner.claim_steps[at].barrier.is_none() && !self.waiters.has_run() {
                self.events.catch_up(&mut self.engine, None)?;
                let only_saves = matches!(runner.claim_steps[at].kind, Kind::Release { .. });
                runner.claim_steps[at].barrier =
                    Some(self.engine.begin_sync(SyncRequest { only_saves, ..SyncRequest::default() })?);
                self.work()?;
            }
        }
        for mut step in std::mem::take(&mut runner.claim_steps) {
            let is_over = step.barrier.is_some_and(|id| match step.kind {
                Kind::Land { is_new } => self.finish_landing(runner, &step, id, is_new),
                Kind::Release { .. } => self.finish_release(runner, &step, id),
            });
            let is_hopeless = step.barrier.is_some_and(|id| self.engine.is_sync_over(id));
            if !is_over {
                if let Some(caller) = (is_hopeless || step.deadline().is_some_and(|end| end <= Instant::now()))
                    .then(|| step.caller.take())
                    .flatten()
                {
                    let status = self.describe(runner, self.engine.status());
                    caller.answer(Ok(Released {
                        report: SyncReport { status, ..SyncReport::default() },
                        ..Released::default()
                    }));
                }
                runner.claim_steps.push(step);
            }
        }
        Ok(())
    }

    fn finish_landing(&mut self, runner: &mut Runner, step: &Step, id: BarrierId, is_new: bool) -> bool {
        let is_failing = self.engine.fetch_problem().is_some() && self.engine.has_failed_for(id);
        if !self.engine.is_sync_over(id) && !is_failing && step.caller.is_some() {
            return false;
        }
        let (not_landed, held) = (self.engine.end_sync(id).not_landed, runner.claims.held.get(&step.name));
        let outdated = |cause: Problem| {
            Problem::failed(format!("the folder is not up to date, so it does not take the claim: {cause}"), cause.hint)
        };
        let outcome = match held {
            Some(held) => held.loss.clone().or(not_landed.map(outdated)).map_or(Ok(held.claim.clone()), Err),
            None => Err(not_held(&step.name)),
        };
        if is_new && (outcome.is_err() || step.caller.is_none()) {
            runner.claims.release(&step.name, drop);
        }
        step.caller.iter().for_each(|caller| caller.answer(outcome.clone()));
        true
    }

    /// A held file does not keep the claim: nobody could say when it will be saved.
    fn finish_release(&mut self, runner: &mut Runner, step: &Step, id: BarrierId) -> bool {
        if !self.engine.is_sent(id) {
            return false;
        }
        let was_used =
            runner.claims.held.get(&step.name).is_some_and(|held| self.engine.has_saved_under(&held.proof()));
        let (caller, report) = match step.caller.clone() {
            Some(caller) => (Some(caller), self.report(runner, id, Occasion::Run)),
            None => (None, self.engine.end_sync(id)),
        };
        runner.claims.release(&step.name, move |outcome| {
            let lapses = |cause: Problem| Problem {
                message: format!("the claim will lapse, as it could not be released: {cause}"),
                ..cause
            };
            let released = outcome.map(|loss| Released { is_released: true, loss, was_used, report }).map_err(lapses);
            caller.into_iter().for_each(|caller| caller.answer(released.clone()));
        });
        true
    }
}
