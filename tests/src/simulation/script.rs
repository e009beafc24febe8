//! Cases that are spelled out. They draw no random number, so no change to the schedule turns them into others.

use ws_sidecar::sync::Terms;

use super::agent::Rewrite;
use super::ledger::Mark;
use super::rest::ROUNDS;
use super::sandbox::Hydrates;
use super::server::{Server, Upkeep};
use super::{Simulation, simulate};
use crate::harness::tree;

/// Folders are numbered from 0. Messages arrive in order, and only while the script lets a folder run.
pub struct Script<'a, 'b>(&'a mut Simulation<'b>);

/// Afterwards everything comes to rest, and is checked as at the end of a seed.
pub fn script(folders: usize, play: impl FnOnce(&mut Script)) {
    let outcome = simulate(&mut Server::start(), None, |simulation| {
        (0..folders).for_each(|_| simulation.add_sandbox(Hydrates::Nothing, [true, true]));
        let mut script = Script(simulation);
        script.run_until_quiet();
        play(&mut script);
    });
    if let Err((cause, trace)) = outcome {
        panic!("{}\n{cause}", trace.join("\n"));
    }
}

impl Script<'_, '_> {
    pub fn append(&mut self, who: usize, path: &str) -> Mark {
        let mut agent = self.0.sandboxes[who].agent.borrow_mut();
        assert!(agent.make_room(path));
        agent.append(path, 0)
    }

    pub fn delete(&mut self, who: usize, path: &str) {
        self.0.sandboxes[who].agent.borrow_mut().delete(path);
    }

    pub fn make_folder(&mut self, who: usize, path: &str) {
        assert!(self.0.sandboxes[who].agent.borrow_mut().make_room(&format!("{path}/any")));
    }

    /// If it is empty, and still there.
    pub fn remove_folder(&mut self, who: usize, path: &str) {
        std::fs::remove_dir(self.0.sandboxes[who].root.join(path)).ok();
    }

    pub fn rename(&mut self, who: usize, path: &str, target: &str) {
        self.0.sandboxes[who].agent.borrow_mut().rename(path, target);
    }

    pub fn rename_folder(&mut self, who: usize, folder: &str, target: &str) {
        self.0.sandboxes[who].agent.borrow_mut().rename_folder(folder, target);
    }

    pub fn keep_open(&mut self, who: usize, path: &str) {
        self.0.sandboxes[who].agent.borrow_mut().keep_open(path);
    }

    pub fn close(&mut self, who: usize) {
        self.0.sandboxes[who].agent.borrow_mut().close();
    }

    pub fn read(&mut self, who: usize, path: &str) {
        self.0.sandboxes[who].agent.borrow_mut().remember(path);
    }

    /// It will not write back what it last read.
    pub fn forget(&mut self, who: usize) {
        self.0.sandboxes[who].agent.borrow_mut().in_mind = None;
    }

    /// Writes what was last read, with a new line at the top and without the lines of these numbers.
    pub fn write_back(&mut self, who: usize, without: &[usize]) -> Mark {
        let mut agent = self.0.sandboxes[who].agent.borrow_mut();
        let lines = agent.in_mind.as_ref().unwrap().1.split_inclusive(|&byte| byte == b'\n').count();
        let how = Rewrite { without: without.to_vec(), lines_after: lines - without.len(), by_rename: false };
        agent.write_back(&how).unwrap()
    }

    pub fn run_until_quiet(&mut self) {
        self.0.run_until_quiet(&Vec::from_iter(0..self.0.sandboxes.len()));
    }

    /// The others hear nothing meanwhile.
    pub fn run_alone(&mut self, who: usize) {
        self.0.run_until_quiet(&[who]);
    }

    /// For a folder that cannot come to rest yet. The others hear nothing meanwhile.
    pub fn run_until(&mut self, who: usize, holds: impl Fn(&Self) -> bool) {
        let mut round = |_| {
            self.0.pass_time(1000);
            self.0.catch_up(who);
            holds(self)
        };
        assert!((0..ROUNDS).any(&mut round), "what the script waits for in {who} never happens");
    }

    /// Its sidecar dies just after the head's version of `path` is swapped in, and then runs again until it is quiet.
    pub fn land_with_crash(&mut self, who: usize, path: &str) {
        self.0.sandboxes[who].plan.borrow_mut().crash_after_swap = Some(path.to_owned());
        self.run_alone(who);
        assert!(self.0.sandboxes[who].plan.borrow().crash_after_swap.is_none(), "{path} did not land in {who}");
    }

    /// When `path` lands next, its agent appends a line to the old file, and reads that.
    pub fn write_as_it_lands(&mut self, who: usize, path: &str) {
        self.0.sandboxes[who].plan.borrow_mut().write_before_swap = Some(path.to_owned());
    }

    /// It hears of the head, but nothing that it sends arrives.
    pub fn queue_work(&mut self, who: usize) {
        self.0.push_update(who);
        self.0.is_server_down = true;
        self.run_until(who, |case| !case.0.sandboxes[who].status().unwrap().pending.is_empty());
        self.0.sandboxes[who].agent.borrow_mut().in_mind = None;
        self.0.is_server_down = false;
    }

    /// It hears of the head, which cannot land on its edit, and gives that up. Its agent keeps what it has in mind.
    pub fn discard_unsent(&mut self, who: usize, path: &str) {
        let in_mind = self.0.sandboxes[who].agent.borrow_mut().in_mind.take();
        self.queue_work(who);
        self.discard(who, path);
        self.0.sandboxes[who].agent.borrow_mut().in_mind = in_mind;
    }

    pub fn discard(&mut self, who: usize, path: &str) {
        let change = self.0.sandboxes[who].status().unwrap().change;
        self.0.discard_and_check(who, path, change);
    }

    /// Then its sandbox is copied, to a new last folder.
    pub fn copy_with_work_queued(&mut self, who: usize) {
        let round = |_| {
            self.queue_work(who);
            self.0.sandboxes[who].is_all_queued()
        };
        assert!((0..ROUNDS).any(round), "{who} never queues all its work");
        self.0.copy_sandbox(who);
    }

    /// The first call makes a backup, and the second restores it.
    pub fn back_up_or_restore(&mut self) {
        self.0.back_up_or_restore();
    }

    /// It starts to prepare what was written, and hears of the head before that is done. Nothing is submitted yet.
    pub fn hear_while_preparing(&mut self, who: usize) {
        self.0.sandboxes[who].plan.borrow_mut().slow_task = Some("prepare");
        self.0.work(who);
        self.0.pass_time(1000);
        self.0.work(who);
        self.0.push_update(who);
        (0..2).for_each(|_| self.0.deliver_one());
    }

    /// Its work is saved while all others' messages stay on their way.
    pub fn save_first(&mut self, who: usize) {
        for _ in 0..2 {
            self.0.pass_time(1000);
            self.0.work(who);
            while self.0.deliver_own(who) {}
        }
    }

    /// It submits what was written, and that stays on its way until `deliver_delayed`.
    pub fn delay_submit(&mut self, who: usize) {
        let round = |_| {
            self.0.deliver_own(who);
            self.0.pass_time(1000);
            self.0.work(who);
            self.0.delay_submit(who)
        };
        assert!((0..ROUNDS).any(round), "{who} submits nothing");
    }

    pub fn collect(&mut self) {
        self.0.server.keep_up(&self.0.server.another_replica(), Upkeep::Collect);
    }

    /// Nobody hears of them yet.
    pub fn deliver_delayed(&mut self) {
        for message in std::mem::take(&mut self.0.delayed) {
            self.0.in_flight.insert(0, message);
            self.0.deliver_one();
        }
    }

    /// Its sidecar is killed, and has these parts when it next runs.
    pub fn restart_with(&mut self, who: usize, parts: &[&str]) {
        self.0.sandboxes[who].crash();
        self.0.sandboxes[who].set_parts(parts);
    }

    /// Its command starts once earlier work is captured. No message is delivered meanwhile.
    pub fn begin_run(&mut self, who: usize, is_atomic: bool) {
        self.begin_run_on(who, Terms { is_atomic, claim: None });
    }

    pub fn begin_run_under_claim(&mut self, who: usize) {
        let claim = Some(self.0.take_claim(who));
        self.begin_run_on(who, Terms { is_atomic: false, claim });
    }

    pub fn lapse_claim(&mut self) {
        self.0.lapse_claim();
    }

    fn begin_run_on(&mut self, who: usize, terms: Terms) {
        let id = self.0.sandboxes[who].begin_sync(false).unwrap();
        self.0.work(who);
        self.0.sandboxes[who].end_sync(id);
        self.0.sandboxes[who].pause(terms);
    }

    /// Its sync gives up at once.
    pub fn end_run_impatiently(&mut self, who: usize) {
        self.0.sandboxes[who].agent.borrow_mut().claim = None;
        let id = self.0.sandboxes[who].begin_sync(false).unwrap();
        self.0.work(who);
        self.0.sandboxes[who].end_sync(id);
    }

    /// Its sync gives up at once, and what its command wrote is not read until `deliver_delayed`.
    pub fn end_run_unread(&mut self, who: usize) {
        self.0.sandboxes[who].plan.borrow_mut().slow_task = Some("read");
        self.end_run_impatiently(who);
        self.0.sandboxes[who].plan.borrow_mut().slow_task = None;
        assert!(self.0.delay_task(who, "read"), "{who} reads nothing");
    }

    /// Nothing that it sends arrives. Then its sandbox is copied, to a new last folder.
    pub fn end_run_and_copy(&mut self, who: usize) {
        self.0.sandboxes[who].agent.borrow_mut().claim = None;
        let id = self.0.sandboxes[who].begin_sync(false).unwrap();
        self.queue_work(who);
        self.0.sandboxes[who].end_sync(id);
        self.0.copy_sandbox(who);
    }

    pub fn end_run(&mut self, who: usize) {
        let id = self.0.sandboxes[who].begin_sync(false).unwrap();
        self.run_alone(who);
        self.0.sandboxes[who].end_sync(id);
    }

    /// What its command wrote is read only after all that is on its way has arrived.
    pub fn end_run_slowly(&mut self, who: usize) {
        self.0.sandboxes[who].plan.borrow_mut().slow_task = Some("read");
        let id = self.0.sandboxes[who].begin_sync(false).unwrap();
        self.run_alone(who);
        assert!(self.0.sandboxes[who].end_sync(id).is_saved);
    }

    pub fn change_of(&self, line: Mark) -> u64 {
        let history = self.0.shared.history.borrow();
        history.changes[history.saved_by[&line]].number
    }

    pub fn has(&self, who: usize, path: &str) -> bool {
        self.0.sandboxes[who].root.join(path).exists()
    }

    /// The lines that its rollbacks have kept aside.
    pub fn kept_aside(&self, who: usize) -> Vec<Mark> {
        let kept = tree(&self.0.sandboxes[who].root.join(".ws/rolled-back"));
        self.0.shared.ledger.borrow().marks_in_all(&kept).into_iter().collect()
    }

    pub fn held(&self, who: usize) -> Vec<String> {
        self.0.sandboxes[who].status().unwrap().held.into_iter().map(|held| held.path).collect()
    }

    /// In the order of the head's file.
    pub fn saved(&self, path: &str) -> Vec<Mark> {
        self.0.shared.ledger.borrow().marks_in(&self.0.shared.history.borrow().head()[path].1)
    }

    /// The path of each note of this kind, oldest first.
    pub fn noted(&self, kind: &str) -> Vec<String> {
        let history = self.0.shared.history.borrow();
        let notes = history.changes.iter().flat_map(|change| &change.notes);
        notes.filter(|note| note.kind == kind).map(|note| note.path.clone()).collect()
    }
}
