//! Letting time pass and messages arrive until nothing is left to do.

use ws_sidecar::state::Form;

use super::Simulation;

pub const ROUNDS: usize = 40;

impl Simulation<'_> {
    pub(super) fn work(&mut self, who: usize) {
        let jobs = self.sandboxes[who].work();
        self.send(who, jobs);
        self.answer_syncs(who);
    }

    pub(super) fn pass_time(&mut self, millis: u64) {
        self.shared.now.update(|now| now + millis);
        self.end_overdue_turn();
    }

    pub(super) fn convert(&mut self, who: usize, form: Form) {
        self.shared.say(format!("{who}: turn all files into {form:?}"));
        self.sandboxes[who].convert(form);
    }

    /// The folder hears of the head, and gets an answer to all that it asks.
    pub(super) fn catch_up(&mut self, who: usize) {
        self.work(who);
        self.push_update(who);
        for delivered in 0.. {
            assert!(delivered < 2000, "messages never stop");
            self.work(who);
            match (self.in_flight.is_empty(), self.line.is_empty()) {
                (true, true) => break,
                (true, false) => self.end_turn(),
                (false, _) => self.deliver_one(),
            }
        }
    }

    /// Only seconds pass, so what landed is still recent afterwards. The other folders stand still.
    pub(super) fn run_until_quiet(&mut self, folders: &[usize]) {
        if !(0..ROUNDS).any(|_| self.is_quiet_after_round(folders, 1000)) {
            self.fail_to_rest();
        }
    }

    /// Ends all faults, and lets everything come to rest with every file hydrated.
    pub(super) fn heal(&mut self) {
        self.shared.say("faults end".into());
        self.shared.has_faults.set(false);
        self.is_server_down = false;
        self.sandboxes.iter().for_each(|sandbox| sandbox.agent.borrow_mut().put_everything_down());
        let (all, mut hydrated_at) = (Vec::from_iter(0..self.sandboxes.len()), None);
        for _ in 0..ROUNDS {
            all.iter().for_each(|who| self.end_run(*who));
            // Some holds are tried again each minute, and are pending until the folder has been quiet.
            if self.is_quiet_after_round(&all, 61_000) || self.is_quiet_after_round(&all, 1000) {
                // A hold that ends lets a file land, which may be one more to hydrate.
                let holds: Vec<_> = self.sandboxes.iter().map(|sandbox| sandbox.status().unwrap().held).collect();
                let state = Some((self.server.head().change, holds));
                if std::mem::replace(&mut hydrated_at, state.clone()) == state {
                    return;
                }
                all.iter().for_each(|who| self.convert(*who, Form::Content));
            }
        }
        self.fail_to_rest();
    }

    fn is_quiet_after_round(&mut self, folders: &[usize], millis: u64) -> bool {
        let before = self.server.head();
        self.pass_time(millis);
        folders.iter().for_each(|who| self.catch_up(*who));
        self.server.head() == before && folders.iter().all(|who| self.sandboxes[*who].is_at_rest(before.change))
    }

    fn fail_to_rest(&self) {
        let states = self.sandboxes.iter().filter_map(|sandbox| {
            let (status, is_waited_for) = (sandbox.status()?, sandbox.callers.are_waiting());
            Some(format!("{} {:?} {:?}, sync open: {is_waited_for}", status.change, status.pending, status.behind))
        });
        panic!("the folders never come to rest: {:#?}", states.collect::<Vec<_>>());
    }
}
