//! Whose submit goes next. Turns save retries; safety rests on the database alone.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::task::AbortHandle;
use ws_shared::proto::SubmitHeader;

use crate::access::ticket::Ticket;
use crate::project::Replica;

const SHORTEST: Duration = Duration::from_millis(250);
const LONGEST: Duration = Duration::from_secs(30);
const SLOW_TRANSFER: Duration = Duration::from_millis(500);

/// While it lives, this replica accepts no other change to the project.
pub type LineGuard = OwnedMutexGuard<()>;

/// Whom a turn is reserved for.
#[derive(PartialEq)]
pub struct TurnHolder {
    token_id: String,
    unit: String,
}

impl TurnHolder {
    /// None without a unit, as for a push: its sender stops at a stale answer, so others would wait for nothing.
    pub fn of(ticket: &Ticket, unit: &str) -> Option<Self> {
        (!unit.is_empty()).then(|| Self { token_id: ticket.token_id.clone(), unit: unit.to_owned() })
    }
}

/// The submits of one project, first come, first served, but for one that has a turn.
#[derive(Default)]
pub struct Line {
    front: Arc<tokio::sync::Mutex<()>>,
    turn: Arc<Mutex<Option<Turn>>>,
}

/// The front of the line, reserved for a caller that was told it is stale.
struct Turn {
    holder: TurnHolder,
    guard: LineGuard,
    expiry: AbortHandle,
}

impl Line {
    pub async fn enter(&self, holder: Option<&TurnHolder>) -> LineGuard {
        match holder.and_then(|holder| self.end_turn(holder, "used")) {
            Some(guard) => guard,
            None => self.front.clone().lock_owned().await,
        }
    }

    pub fn has_turn(&self) -> bool {
        self.turn.lock().is_some()
    }

    /// The turn lasts until its holder uses it or gives it back, or the time is up.
    pub fn reserve_turn(&self, guard: LineGuard, holder: TurnHolder, length: Duration) {
        let (mut slot, turn) = (self.turn.lock(), self.turn.clone());
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(length).await;
            if let Some(_ended) = turn.lock().take_if(|turn| turn.expiry.id() == tokio::task::id()) {
                count("expired", 1);
            }
        });
        *slot = Some(Turn { holder, guard, expiry: expiry.abort_handle() });
        count("reserved", 1);
    }

    fn end_turn(&self, holder: &TurnHolder, event: &'static str) -> Option<LineGuard> {
        let Turn { guard, expiry, .. } = self.turn.lock().take_if(|turn| turn.holder == *holder)?;
        expiry.abort();
        count(event, 1);
        Some(guard)
    }
}

impl Replica {
    /// Lets others go on at once, if a turn is reserved for this token and unit.
    pub fn give_back_turn(&self, ticket: &Ticket, unit: &str) {
        if let Some(holder) = TurnHolder::of(ticket, unit) {
            self.project(&ticket.project_id).line.end_turn(&holder, "given_back");
        }
    }
}

/// Gives a unit's turn back when the work on that unit ends, however it ends.
pub struct TurnGuard<'a> {
    pub replica: &'a Replica,
    pub ticket: &'a Ticket,
    pub unit: &'a str,
}

impl Drop for TurnGuard<'_> {
    fn drop(&mut self) {
        self.replica.give_back_turn(self.ticket, self.unit);
    }
}

/// Long enough to do again what the caller just did, and longer each time that was not enough. None for a slow sender
/// whose paths were met for the first time: it will likely be transplanted next time, while others go on.
pub fn length(header: &SubmitHeader, transfer_time: Duration) -> Option<Duration> {
    let last_attempt = transfer_time + Duration::from_millis(header.prepare_ms.into());
    let can_do_without = header.may_transplant && header.losses == 0 && transfer_time > SLOW_TRANSFER;
    (!can_do_without).then(|| (SHORTEST + last_attempt * 2).saturating_mul(1 << header.losses.min(8)).min(LONGEST))
}

/// So that each is a metric before it first happens.
pub fn announce_metrics() {
    ["reserved", "used", "given_back", "expired"].into_iter().for_each(|event| count(event, 0));
}

fn count(event: &'static str, turns: u64) {
    metrics::counter!("ws_turns_total", "event" => event).increment(turns);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_sender_holds_up_others_only_if_nothing_else_would_get_it_through() {
        for (may_transplant, losses, seconds, expected) in
            [(true, 0, 0, Some(250)), (true, 0, 2, None), (true, 1, 2, Some(8500)), (false, 0, 20, Some(30_000))]
        {
            let header = SubmitHeader { may_transplant, losses, ..SubmitHeader::default() };
            assert_eq!(length(&header, Duration::from_secs(seconds)), expected.map(Duration::from_millis));
        }
    }
}
