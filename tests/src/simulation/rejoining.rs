//! Joining anew: after the server was restored from a backup, or after a folder lost its `.ws`.

use ws_shared::lfs::pointer::Pointer;

use super::Simulation;
use super::ledger::Mark;

impl Simulation<'_> {
    pub(super) fn back_up_or_restore(&mut self) {
        let Some(backup) = self.backup.take() else {
            self.shared.say(format!("a backup is made at change {}", self.shared.history.borrow().last_number()));
            self.backup = Some(self.server.back_up());
            return;
        };
        self.restart_server();
        self.break_watches();
        let position = self.server.restore(backup);
        let lost = self.shared.history.borrow_mut().rewind(position);
        self.shared.say(format!("the server is restored, and forgets {lost:?}"));
        let mut ledger = self.shared.ledger.borrow_mut();
        // One folder may bring such a line back in its file, and another in an edit that it still has queued.
        ledger.written_again.extend(&lost);
        ledger.forgotten.extend(&lost);
        ledger.note_spread(lost);
        for sandbox in &mut self.sandboxes {
            sandbox.callers.forget_heads();
            sandbox.may_be_ahead = true;
        }
    }

    pub(super) fn remove_state(&mut self, who: usize) {
        self.shared.say(format!("{who}: loses its .ws"));
        self.sandboxes[who].crash();
        self.sandboxes[who].agent.borrow_mut().put_everything_down();
        self.sandboxes[who].remove_state();
        let (mut ledger, history) = (self.shared.ledger.borrow_mut(), self.shared.history.borrow());
        let unsaved: Vec<_> =
            ledger.marks_of(who).into_iter().filter(|mark| !history.saved_by.contains_key(mark)).collect();
        // A submit of them may be under way, which the new state knows nothing of.
        ledger.written_again.extend(&unsaved);
        ledger.forgotten.extend(&unsaved);
        ledger.note_spread(unsaved);
        drop((ledger, history));
        self.begin_rejoin(who);
    }

    /// From here on the folder answers for each forgotten line that it has. Returns those.
    pub(super) fn begin_rejoin(&mut self, who: usize) -> Vec<Mark> {
        self.sandboxes[who].has_rejoined = true;
        let mut agent = self.sandboxes[who].agent.borrow_mut();
        // A folder that joins anew no longer knows which of its files were read.
        agent.put_everything_down();
        let mut ledger = self.shared.ledger.borrow_mut();
        // Of a pointer that was appended to, it has only what was appended.
        let mut files = agent.files();
        for (_, content) in files.values_mut() {
            if let Some((_, appended @ [_, ..])) = Pointer::parse_start(content) {
                *content = appended.to_vec();
            }
        }
        let found: Vec<_> =
            ledger.marks_in_all(&files).into_iter().filter(|mark| ledger.forgotten.remove(mark)).collect();
        found.iter().for_each(|mark| ledger.lines[*mark].folder = Some(who));
        found
    }

    /// Its sidecar died on being told, perhaps before it recorded that. These lines must still survive, but a `sync`
    /// cannot know that the server lacks them.
    pub(super) fn doubt_rejoin(&self, found: &[Mark]) {
        found.iter().for_each(|mark| self.shared.ledger.borrow_mut().lines[*mark].folder = None);
    }
}
