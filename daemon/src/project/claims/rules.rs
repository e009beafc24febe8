//! Who gets a claim, and who waits.

use ws_shared::proto::Claim;

use crate::storage::database::{ClaimRecord, Claimant};

/// A place in line lapses after this long, in case its replica is killed. Asking renews it once half is over.
pub const PLACE_TIME: u64 = 16_000;
/// Any more wait too, but in no order.
const MAX_WAITING: usize = 256;

impl ClaimRecord {
    pub fn held_by(&self, id: &str) -> Option<&Claim> {
        self.holder.as_ref().filter(|holder| holder.id == id).map(|holder| &holder.claim)
    }

    pub(super) fn live_holder(&self, now: u64) -> Option<&Claimant> {
        self.holder.as_ref().filter(|holder| holder.claim.expires > now)
    }

    /// The holder, or else whoever is next.
    pub(super) fn first(&self, now: u64) -> Option<&Claimant> {
        self.live_holder(now).or_else(|| self.waiting.iter().find(|one| one.claim.expires > now))
    }

    /// The record once `asker` has asked. Its claim is as it would hold it.
    pub(super) fn after_asking(mut self, asker: Claimant, takes_place: bool, now: u64) -> Self {
        if self.held_by(&asker.id).is_some() || self.first(now).is_none_or(|first| first.id == asker.id) {
            self.waiting.retain(|one| one.id != asker.id && one.claim.expires > now);
            self.holder = Some(asker);
        } else if takes_place {
            self.waiting.retain(|one| one.id == asker.id || one.claim.expires > now);
            let has_room = self.waiting.len() < MAX_WAITING;
            match self.waiting.iter_mut().find(|one| one.id == asker.id) {
                Some(own) if own.claim.expires <= now + PLACE_TIME / 2 => own.claim.expires = now + PLACE_TIME,
                None if has_room => {
                    self.waiting.push(Claimant { claim: Claim { expires: now + PLACE_TIME, ..asker.claim }, ..asker })
                }
                _ => {}
            }
        }
        self
    }

    /// One that is past its time is renewed too, as long as nobody else has had it.
    pub(super) fn after_renewing(mut self, id: &str, expires: u64) -> Self {
        self.holder.iter_mut().filter(|holder| holder.id == id).for_each(|holder| holder.claim.expires = expires);
        self
    }

    pub(super) fn after_leaving_line(mut self, id: &str) -> Self {
        self.waiting.retain(|one| one.id != id);
        self
    }

    pub(super) fn after_releasing(mut self, id: &str) -> Self {
        self.holder.take_if(|holder| holder.id == id);
        self.after_leaving_line(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(record: ClaimRecord, id: &str, takes_place: bool, now: u64) -> ClaimRecord {
        record.after_asking(
            Claimant { id: id.into(), claim: Claim { expires: now + 1000, ..Claim::default() } },
            takes_place,
            now,
        )
    }

    fn holder(record: &ClaimRecord) -> Option<&str> {
        record.holder.as_ref().map(|holder| holder.id.as_str())
    }

    #[test]
    fn those_who_wait_are_served_in_order_and_nobody_passes_them() {
        let line = ["a", "b", "c"].iter().fold(ClaimRecord::default(), |record, id| ask(record, id, true, 0));
        assert_eq!(ask(line.clone(), "c", true, 500), line);
        let free = line.after_releasing("a");
        assert_eq!(holder(&ask(ask(free.clone(), "d", false, 500), "c", true, 500)), None);
        assert_eq!(holder(&ask(free.clone(), "b", true, 500)), Some("b"));
        assert_eq!(holder(&ask(free.clone().after_leaving_line("b"), "c", true, 500)), Some("c"));
        assert_eq!(holder(&ask(free, "d", false, PLACE_TIME)), Some("d"));
    }

    #[test]
    fn a_claim_lapses_at_its_time_and_is_lost_only_once_another_has_had_it() {
        let held = ask(ClaimRecord::default(), "a", false, 0);
        assert_eq!(holder(&ask(held.clone(), "b", false, 999)), Some("a"));
        assert_eq!(holder(&ask(held.clone().after_renewing("a", 9000), "b", false, 5000)), Some("a"));
        let passed_on = ask(held, "b", false, 1000).after_releasing("b");
        assert_eq!(passed_on.after_renewing("a", 9000), ClaimRecord::default());
    }
}
