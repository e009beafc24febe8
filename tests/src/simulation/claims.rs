//! Runs under a claim. Once that is lost, nothing that the run wrote may be saved.

use ws_shared::proto::ClaimProof;

use super::Simulation;

impl Simulation<'_> {
    pub(super) fn take_claim(&mut self, who: usize) -> ClaimProof {
        let id = format!("c{}", self.shared.trace.borrow().len());
        let (proof, actor) = (ClaimProof { name: "job".into(), id }, self.sandboxes[who].actor());
        if self.claim.is_some() {
            assert!(!self.server.take_claim(actor.clone(), proof.clone()), "{who} got a claim that has a holder");
            self.lapse_claim();
        }
        self.shared.say(format!("{who}: claims {}", proof.id));
        assert!(self.server.take_claim(actor, proof.clone()), "{who} did not get a claim that is free");
        self.claim.insert(proof).clone()
    }

    pub(super) fn lapse_claim(&mut self) {
        if let Some(proof) = self.claim.take() {
            self.shared.say(format!("the claim {} lapses", proof.id));
            self.server.end_claim(&proof);
            self.shared.ledger.borrow_mut().lost_claims.insert(proof.id);
        }
    }
}
