//! `wsctl discard`: the folder gets the head's version, and what it gave up is never saved.

use std::collections::BTreeMap;

use ws_shared::path::is_within;

use super::Simulation;
use super::ledger::{Line, Mark};
use crate::harness::Tree;

impl Simulation<'_> {
    pub(super) fn discard_something(&mut self, who: usize) {
        let sandbox = &mut self.sandboxes[who];
        // A write that comes after a discard, from a copy that was read or opened before, has no promise.
        sandbox.agent.borrow_mut().put_everything_down();
        let Some(status) = sandbox.status().filter(|_| !sandbox.callers.has_run()) else { return };
        let unsaved: Vec<_> = status.held.into_iter().map(|held| held.path).chain(status.pending).collect();
        if unsaved.is_empty() {
            return;
        }
        let pattern: &String = self.shared.pick(&unsaved);
        self.discard_and_check(who, pattern, status.change);
    }

    /// `change` is the last that the folder has heard of.
    pub(super) fn discard_and_check(&mut self, who: usize, pattern: &str, change: u64) {
        let before = self.sandboxes[who].agent.borrow().files();
        self.shared.say(format!("{who}: discards {pattern}"));
        let (saved_before, had_orphans) =
            (self.shared.history.borrow().saved_by.clone(), self.has_orphaned_submit(who));
        let done = self.discard(who, pattern);
        // One that came too late for the server has still taken the lines from the folder.
        let given_up = self.marks_given_up(who, &before, |path| is_within(path, pattern));
        self.shared.say(format!("{who}: has discarded {done:?}, with {given_up:?}"));
        self.shared.ledger.borrow_mut().removed.extend(&given_up);
        if let Some(paths) = done {
            self.check_reset(who, &paths, change as usize);
            // A submit that nobody waits for any more can still arrive, which no sidecar can know.
            if !had_orphans && !self.has_orphaned_submit(who) {
                self.check_not_saved_meanwhile(who, &paths, &before, &saved_before);
                self.withdraw(&given_up, &paths, &before);
            }
        }
    }

    /// The paths that it reports as discarded, or none if the sidecar dies of it.
    fn discard(&mut self, who: usize, pattern: &str) -> Option<Vec<String>> {
        let (life, plan) = (self.sandboxes[who].life, self.sandboxes[who].plan.clone());
        let mut command = self.sandboxes[who].begin_discard(pattern)?;
        plan.borrow_mut().is_agent_waiting = true;
        self.work(who);
        let mut done = None;
        for round in 0.. {
            assert!(round < 2000, "{who}'s discard never ends");
            if self.sandboxes[who].life != life {
                break;
            }
            done = self.sandboxes[who].discarded(&mut command);
            if done.is_some() {
                break;
            }
            if !self.deliver_own(who) {
                // It waits for a pause after a failure to end, or for someone else's turn.
                self.pass_time(200);
                self.work(who);
            }
        }
        plan.borrow_mut().is_agent_waiting = false;
        done
    }

    /// The lines that only the discarded files held here, and those that late writes were still to bring to them.
    fn marks_given_up(&self, who: usize, before: &Tree, is_discarded: impl Fn(&str) -> bool) -> Vec<Mark> {
        let (ledger, history) = (self.shared.ledger.borrow(), self.shared.history.borrow());
        let mut given_up = Vec::new();
        for (path, (_, content)) in before.iter().filter(|(path, _)| is_discarded(path)) {
            let in_head = history.head().get(path).map(|(_, file)| ledger.marks_in(file)).unwrap_or_default();
            given_up.extend(ledger.marks_in(content).into_iter().filter(|mark| !in_head.contains(mark)));
        }
        let visible = ledger.marks_in_all(before);
        let is_late = |mark: &Mark| !visible.contains(mark) && !history.saved_by.contains_key(mark);
        given_up.extend(ledger.marks_of(who).into_iter().filter(is_late));
        given_up
    }

    fn check_not_saved_meanwhile(&self, who: usize, paths: &[String], before: &Tree, saved: &BTreeMap<Mark, usize>) {
        let (ledger, history) = (self.shared.ledger.borrow(), self.shared.history.borrow());
        for mark in ledger.marks_in_all(before).into_iter().filter(|mark| !saved.contains_key(mark)) {
            let Line { folder, only_file } = &ledger.lines[mark];
            let is_discarded = *folder == Some(who) && only_file.as_ref().is_some_and(|file| paths.contains(file));
            assert!(!is_discarded || !history.saved_by.contains_key(&mark), "mark {mark} was saved during its discard");
        }
    }

    fn check_reset(&self, who: usize, paths: &[String], change: usize) {
        if self.sandboxes[who].may_be_ahead {
            return;
        }
        let (ledger, history) = (self.shared.ledger.borrow(), self.shared.history.borrow());
        // A worker may have stored a newer head meanwhile.
        let last = self.sandboxes[who].status().unwrap().change as usize;
        let ours = self.sandboxes[who].agent.borrow().files();
        let version = |files: &Tree, path| files.get(path).map(|(mode, file)| (*mode, ledger.content(file).to_vec()));
        for path in paths {
            assert!(
                history.heads[change..=last]
                    .iter()
                    .any(|head| version(&ours, path) == version(&self.sandboxes[who].view_of(head), path)),
                "{who} has discarded {path}, and it is not as in change {change}"
            );
        }
    }

    fn withdraw(&self, given_up: &[Mark], paths: &[String], before: &Tree) {
        let (mut ledger, history) = (self.shared.ledger.borrow_mut(), self.shared.history.borrow());
        let visible = ledger.marks_in_all(before);
        for mark in given_up.iter().filter(|mark| !history.saved_by.contains_key(mark)) {
            // A late write follows its file to a new name or a conflict copy, which was not discarded.
            let is_in_it = |file: &String| paths.contains(file) && (visible.contains(mark) || !history.has_left(file));
            if ledger.lines[*mark].only_file.as_ref().is_some_and(is_in_it) {
                ledger.withdrawn.insert(*mark);
            }
        }
    }
}
