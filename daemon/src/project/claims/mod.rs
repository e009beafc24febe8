//! Claims: names that one holder has at a time. Safety rests on the database alone.

mod rules;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use ws_shared::claim::{self, MAX_CLAIMS};
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{Claim, ClaimAnswer, ClaimProof, ClaimRequest, MAX_LABEL_BYTES, Violation};
use ws_shared::time;

use super::Replica;
use crate::access::ticket::Ticket;
use crate::storage::database::{ClaimRecord, Claimant, Write};

/// How soon a waiter hears of a release through another replica.
const POLL: Duration = Duration::from_millis(500);
/// For so long a holder that comes back can renew a claim that nobody took meanwhile.
const LAPSED_KEPT: u64 = 24 * 3600 * 1000;

/// Takes a waiter out of the line if its request is dropped.
struct Place(Option<(Arc<Replica>, String, ClaimProof)>);

impl Drop for Place {
    fn drop(&mut self) {
        if let Some(((replica, project_id, proof), runtime)) =
            self.0.take().zip(tokio::runtime::Handle::try_current().ok())
        {
            runtime.spawn(async move { replica.leave_line(&project_id, &proof).await });
        }
    }
}

fn check(request: &ClaimRequest) -> Result<(), Problem> {
    if !(1..=MAX_CLAIMS).contains(&request.names.len()) {
        return Err(Problem::invalid(format!("a request names 1 to {MAX_CLAIMS} claims"), "give fewer at a time"));
    } else if request.id.is_empty() || request.id.len().max(request.session.len()) > MAX_LABEL_BYTES {
        return Err(Problem::invalid(
            format!("a claim needs an id, and that and its session have at most {MAX_LABEL_BYTES} bytes"),
            "shorten them",
        ));
    }
    request.names.iter().try_for_each(|name| claim::check_name(name)).and(claim::check_ttl(request.ttl_ms))
}

fn answer(record: &ClaimRecord, id: &str) -> ClaimAnswer {
    let own = record.held_by(id).cloned();
    let other = record.live_holder(time::now()).filter(|_| own.is_none());
    ClaimAnswer { own, others: Vec::from_iter(other.map(|other| other.claim.clone())) }
}

impl Replica {
    pub async fn take_claim(self: &Arc<Self>, ticket: &Ticket, mut request: ClaimRequest) -> Result<ClaimAnswer> {
        ticket.require_write()?;
        check(&request)?;
        let mut seen = HashSet::new();
        request.names.retain(|name| seen.insert(name.clone()));
        let (project, started, wait) =
            (self.project(&ticket.project_id), Instant::now(), Duration::from_millis(request.wait_ms));
        let mut released = project.released.subscribe();
        let mut place = Place(match request.names.as_slice() {
            [name] if !wait.is_zero() => {
                Some((self.clone(), project.id.clone(), ClaimProof { name: name.clone(), id: request.id.clone() }))
            }
            _ => None,
        });
        loop {
            let (answer, left) =
                (self.try_claims(ticket, &request, place.0.is_some()).await?, wait.saturating_sub(started.elapsed()));
            if answer.own.is_some() || left.is_zero() {
                if let Some((.., proof)) = place.0.take().filter(|_| answer.own.is_none() && !request.asks_again) {
                    self.leave_line(&project.id, &proof).await?;
                }
                return Ok(answer);
            }
            let lapse = answer.others.iter().map(|other| other.expires.saturating_sub(time::now())).min().unwrap_or(0);
            let look_again = if self.is_alone() { Duration::from_millis(rules::PLACE_TIME / 4) } else { POLL };
            tokio::time::timeout(left.min(look_again).min(Duration::from_millis(lapse + 1)), released.changed())
                .await
                .ok();
        }
    }

    async fn try_claims(&self, ticket: &Ticket, request: &ClaimRequest, takes_place: bool) -> Result<ClaimAnswer> {
        let id = &ticket.project_id;
        'again: loop {
            let (known, now, mut others) =
                (self.records.claims_among(id, &request.names).await?, time::now(), Vec::new());
            // The answer to an earlier try may have been lost, and a name before that one may be free by now.
            let had = request
                .names
                .iter()
                .find(|name| known.get(*name).is_some_and(|record| record.held_by(&request.id).is_some()));
            for name in had.into_iter().chain(&request.names) {
                let (user, agent, session) =
                    (ticket.actor.user.clone(), ticket.actor.agent.clone(), request.session.clone());
                let claim =
                    Claim { name: name.clone(), user, agent, session, since: now, expires: now + request.ttl_ms };
                let old = known.get(name);
                let before = old.map(|old| old.value.clone()).unwrap_or_default();
                let new = before.clone().after_asking(Claimant { id: request.id.clone(), claim }, takes_place, now);
                if old.is_none() {
                    self.make_room_for_claim(id, now).await?;
                }
                if new != before && !self.records.replace_claim(id, name, old, &new).await? {
                    continue 'again;
                } else if let Some(own) = new.held_by(&request.id) {
                    return Ok(ClaimAnswer { own: Some(own.clone()), others: Vec::new() });
                }
                others.extend(new.first(now).map(|first| first.claim.clone()));
            }
            return Ok(ClaimAnswer { own: None, others });
        }
    }

    /// Drops claims that lapsed long ago, or all that have if there are too many.
    async fn make_room_for_claim(&self, project_id: &str, now: u64) -> Result<()> {
        let all = self.records.claims(project_id).await?;
        let (lapsed_by, mut count) =
            (if all.len() < MAX_CLAIMS { now.saturating_sub(LAPSED_KEPT) } else { now }, all.len());
        for (name, old) in all.iter().filter(|(_, record)| record.first(lapsed_by).is_none()) {
            count -=
                usize::from(self.records.replace_claim(project_id, name, Some(old), &ClaimRecord::default()).await?);
        }
        let full = || {
            Problem::new(
                Code::TooLarge,
                format!("the project has {MAX_CLAIMS} claims, which is its limit"),
                "release some first",
            )
        };
        if count < MAX_CLAIMS { Ok(()) } else { Err(full().into()) }
    }

    pub async fn renew_claim(&self, ticket: &Ticket, proof: &ClaimProof, ttl_ms: u64) -> Result<ClaimAnswer> {
        ticket.require_write()?;
        claim::check_ttl(ttl_ms)?;
        let renew = |record: ClaimRecord| record.after_renewing(&proof.id, time::now() + ttl_ms);
        Ok(answer(&renew(self.change_claim(&ticket.project_id, &proof.name, renew).await?), &proof.id))
    }

    pub async fn release_claim(&self, ticket: &Ticket, proof: &ClaimProof) -> Result<ClaimAnswer> {
        ticket.require_write()?;
        let before =
            self.change_claim(&ticket.project_id, &proof.name, |record| record.after_releasing(&proof.id)).await?;
        self.project(&ticket.project_id).released.send_replace(());
        Ok(answer(&before, &proof.id))
    }

    async fn leave_line(&self, project_id: &str, proof: &ClaimProof) -> Result<()> {
        self.change_claim(project_id, &proof.name, |record| record.after_leaving_line(&proof.id)).await?;
        self.project(project_id).released.send_replace(());
        Ok(())
    }

    /// Returns the record as it was before.
    async fn change_claim(
        &self,
        project_id: &str,
        name: &str,
        change: impl Fn(ClaimRecord) -> ClaimRecord,
    ) -> Result<ClaimRecord> {
        claim::check_name(name)?;
        loop {
            let Some(old) = self.records.claim(project_id, name).await? else { return Ok(ClaimRecord::default()) };
            let new = change(old.value.clone());
            if new == old.value || self.records.replace_claim(project_id, name, Some(&old), &new).await? {
                return Ok(old.value);
            }
        }
    }

    /// Those that have not lapsed, by name.
    pub async fn claims(&self, project_id: &str) -> Result<Vec<Claim>> {
        let (all, now) = (self.records.claims(project_id).await?, time::now());
        Ok(all.iter().filter_map(|(_, record)| Some(record.live_holder(now)?.claim.clone())).collect())
    }

    /// A write that fails the move of the head if the claim changes hands first.
    pub(super) async fn guard_claim(
        &self,
        project_id: &str,
        ClaimProof { name, id }: &ClaimProof,
    ) -> Result<Result<Write, Violation>> {
        Ok(match self.records.claim(project_id, name).await? {
            Some(record) if record.held_by(id).is_some() => Ok(ClaimRecord::guard(&record, project_id, name)),
            other => Err(claim::violation(
                name,
                other.as_ref().and_then(|record| Some(&record.live_holder(time::now())?.claim)),
            )),
        })
    }
}
