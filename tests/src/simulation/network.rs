//! Messages that arrive in any order, late, twice or never.

use std::io::Read;

use ws_shared::lfs::pointer::Pointer;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::SubmitHeader;
use ws_sidecar::state::Source;
use ws_sidecar::sync::{Answer, Download, Job, Report, Transfer, Upload};

use super::Simulation;
use super::server::Upkeep;

#[derive(Clone, Copy, PartialEq)]
pub struct Sender {
    pub who: usize,
    /// None if nobody waits for the answer any more.
    life: Option<u32>,
}

pub struct Message {
    sender: Sender,
    body: Body,
}

enum Body {
    Submit(Box<SubmitHeader>, Vec<u8>),
    Other(Job),
    Report(Box<Report>),
}

impl Body {
    fn of(job: Job) -> Self {
        match job {
            Job::Submit { header, mut pack, .. } => {
                let mut bytes = Vec::new();
                pack.read_to_end(&mut bytes).unwrap();
                Self::Submit(header, bytes)
            }
            other => Self::Other(other),
        }
    }
}

fn outage() -> Problem {
    Problem::new(Code::Unavailable, "the network failed", "")
}

impl Simulation<'_> {
    fn sender(&self, who: usize) -> Sender {
        Sender { who, life: Some(self.sandboxes[who].life) }
    }

    pub(super) fn send(&mut self, who: usize, jobs: Vec<Job>) {
        let sender = self.sender(who);
        self.in_flight.extend(jobs.into_iter().map(|job| Message { sender, body: Body::of(job) }));
    }

    fn reply(&mut self, sender: Sender, report: Report) {
        self.in_flight.push(Message { sender, body: Body::Report(Box::new(report)) });
    }

    /// Whether a submit that nobody waits for is on its way.
    pub(super) fn has_orphaned_submit(&self, who: usize) -> bool {
        let submits =
            self.in_flight.iter().chain(&self.delayed).filter(|message| matches!(message.body, Body::Submit(..)));
        let mut senders = submits.map(|message| message.sender).chain(self.line.senders());
        senders.any(|sender| sender.who == who && sender != self.sender(who))
    }

    /// Returns whether the folder has sent one.
    pub(super) fn delay_submit(&mut self, who: usize) -> bool {
        self.delay(who, |body| matches!(body, Body::Submit(..)))
    }

    /// Returns whether the folder has started one of this name.
    pub(super) fn delay_task(&mut self, who: usize, name: &str) -> bool {
        self.delay(who, |body| matches!(body, Body::Other(Job::Task(task)) if task.name == name))
    }

    fn delay(&mut self, who: usize, is_chosen: impl Fn(&Body) -> bool) -> bool {
        let position = self.in_flight.iter().position(|message| message.sender.who == who && is_chosen(&message.body));
        position.inspect(|position| self.delayed.push(self.in_flight.remove(*position))).is_some()
    }

    pub(super) fn deliver_one(&mut self) {
        if self.in_flight.is_empty() {
            return;
        }
        self.deliver(self.shared.next_of(self.in_flight.len()));
    }

    /// Delivers the oldest message that a folder's sidecar waits for. Returns whether there was one.
    pub(super) fn deliver_own(&mut self, who: usize) -> bool {
        let position = self.in_flight.iter().position(|message| message.sender == self.sender(who));
        position.inspect(|position| self.deliver(*position)).is_some()
    }

    fn deliver(&mut self, position: usize) {
        let Message { sender, body } = self.in_flight.remove(position);
        let who = sender.who;
        let (is_awaited, is_lost) =
            (sender.life == Some(self.sandboxes[who].life), self.is_server_down || self.shared.fault(6));
        let report = match body {
            Body::Report(report) if is_awaited => return self.hand_over(who, *report),
            Body::Report(_) => return,
            Body::Submit(mut header, pack) => {
                header.may_transplant &= !self.theme.has_old_server;
                if is_lost {
                    self.answer_submit(sender, &header, None)
                } else {
                    self.submit(sender, &header, &pack)
                }
                if self.shared.fault(if is_lost { 40 } else { 5 }) {
                    self.in_flight
                        .push(Message { sender: Sender { who, life: None }, body: Body::Submit(header, pack) });
                }
                return;
            }
            Body::Other(_) if !is_awaited => return,
            Body::Other(Job::Task(task)) => {
                self.shared.say(format!("{who}: a worker does '{}'", task.name));
                task.run()
            }
            Body::Other(Job::GiveBackTurn(_)) if is_lost => return,
            Body::Other(Job::GiveBackTurn(unit)) => return self.give_back_turn(who, &unit),
            Body::Other(Job::Fetch(request)) => {
                self.shared.say(format!("{who}: fetches"));
                Report::Answer((!is_lost).then(|| self.server.fetch(&request)).ok_or_else(outage))
            }
            Body::Other(Job::Upload(wanted)) => {
                let mut upload = |Upload { pointer, source, .. }| {
                    (pointer, if is_lost { Transfer::Failed(outage()) } else { self.upload(who, pointer, source) })
                };
                Report::Uploaded(wanted.into_iter().map(&mut upload).collect())
            }
            Body::Other(Job::Download(wanted)) => {
                let download = |Download { pointer, .. }| {
                    (pointer, if is_lost { Transfer::Failed(outage()) } else { self.download(who, pointer) })
                };
                Report::Downloaded(wanted.into_iter().map(download).collect())
            }
            Body::Other(Job::Submit { .. }) => unreachable!("a submit has a body of its own"),
        };
        self.reply(sender, report);
    }

    fn hand_over(&mut self, who: usize, report: Report) {
        let (slow_tasks, life) = (self.sandboxes[who].plan.borrow().slow_tasks, self.sandboxes[who].life);
        let mut found = Vec::new();
        if matches!(&report, Report::Answer(Ok(Answer::Update(received))) if received.closing().rejoin) {
            self.shared.say(format!("{who}: is told to join anew"));
            found = self.begin_rejoin(who);
            // The checks take this for the moment of joining, which comes only once the pack is stored.
            self.sandboxes[who].plan.borrow_mut().slow_tasks = 0;
        }
        // A sync relies on events being quicker than a worker or the network.
        if self.sandboxes[who].callers.are_waiting() {
            self.sandboxes[who].hand_over_events();
        }
        self.sandboxes[who].take_report(report);
        self.work(who);
        if self.sandboxes[who].life != life {
            self.doubt_rejoin(&found);
        }
        self.sandboxes[who].plan.borrow_mut().slow_tasks = slow_tasks;
    }

    fn submit(&mut self, sender: Sender, header: &SubmitHeader, pack: &[u8]) {
        let (shared, who, replica) = (self.shared.clone(), sender.who, self.server.another_replica());
        let (actor, any_upkeep) = (self.sandboxes[who].actor(), || *shared.pick(&[Upkeep::Collect, Upkeep::Compact]));
        if shared.fault(4) {
            shared.say(format!("a replica crashes during {who}'s submit"));
            replica.crash_after(shared.below(6));
        } else if self.theme.upkeep && shared.fault(15) {
            let upkeep = any_upkeep();
            shared.say(format!("{upkeep:?} runs during {who}'s submit"));
            self.server.keep_up_during(&replica, shared.below(4), upkeep);
        } else if self.theme.upkeep && shared.fault(15) {
            let upkeep = any_upkeep();
            shared.say(format!("{who}'s submit of {} arrives during {upkeep:?}", header.unit));
            self.server.submit_during(&replica, shared.below(14), actor, header, pack);
            self.server.keep_up(&replica, upkeep);
            return self.answer_submit(sender, header, None);
        } else if self.theme.turns && !shared.fault(10) {
            return self.join_line(sender, header, pack);
        }
        let answer = self.server.submit(&replica, actor, header, pack);
        self.answer_submit(sender, header, answer);
    }

    pub(super) fn answer_submit(&mut self, sender: Sender, header: &SubmitHeader, answer: Option<Answer>) {
        let outcome = match &answer {
            Some(Answer::Accepted(accepted)) => format!("change {}", accepted.head.as_ref().unwrap().change),
            Some(Answer::Transplanted(received)) => {
                format!("transplanted, up to {}", received.closing().head.as_ref().unwrap().change)
            }
            Some(Answer::Update(..)) => "stale".into(),
            Some(Answer::Refused(violations)) => format!("{violations:?}"),
            None => "no answer".into(),
        };
        let notes: Vec<_> =
            header.notes.iter().map(|note| format!("{} {} {}", note.kind, note.path, note.copy)).collect();
        self.shared.say(format!("{}: submits {} ({}) {notes:?}: {outcome}", sender.who, header.unit, header.message));
        self.read_history();
        self.reply(sender, Report::Answer(answer.filter(|_| !self.shared.fault(12)).ok_or_else(outage)));
    }

    fn upload(&mut self, who: usize, pointer: Pointer, source: Option<Source>) -> Transfer {
        if self.server.has_content(pointer) {
            return Transfer::Done;
        }
        let content = self.sandboxes[who].read_content(pointer, source.as_ref());
        if Pointer::of_bytes(&content) != pointer {
            self.shared.say(format!("{who}: {source:?} changed before its upload"));
            return Transfer::Gone;
        }
        self.shared.ledger.borrow_mut().contents.insert(pointer, content.clone());
        if !self.theme.chunks {
            self.server.add_content(&content);
        } else if !self.upload_in_chunks(who, &content) {
            return Transfer::Failed(outage());
        }
        Transfer::Done
    }

    fn upload_in_chunks(&mut self, who: usize, content: &[u8]) -> bool {
        let (shared, replica) = (self.shared.clone(), self.server.another_replica());
        if shared.fault(30) {
            shared.say(format!("{who}'s chunks arrive during a collection"));
            let steps = shared.below(30);
            self.server.add_in_chunks_during(&replica, steps, content);
            self.server.keep_up(&replica, Upkeep::Collect);
            return replica.steps_so_far() > steps;
        } else if shared.fault(40) {
            shared.say(format!("a collection runs during {who}'s upload"));
            self.server.keep_up_during(&replica, shared.below(24), Upkeep::Collect);
        } else if shared.fault(15) {
            shared.say(format!("a replica crashes during {who}'s upload"));
            replica.crash_after(shared.below(24));
        }
        self.server.add_in_chunks(&replica, content)
    }

    fn download(&self, who: usize, pointer: Pointer) -> Transfer {
        let Some(content) = self.server.content(pointer) else { return Transfer::Gone };
        assert!(
            content == self.shared.ledger.borrow().contents[&pointer],
            "the server has other bytes for {pointer:?}"
        );
        self.sandboxes[who].store_content(&content);
        Transfer::Done
    }

    pub(super) fn push_update(&mut self, who: usize) {
        let (sender, sandbox) = (self.sender(who), &mut self.sandboxes[who]);
        let Some(since) = sandbox.watched_from.take().or_else(|| sandbox.position()) else { return };
        if self.is_server_down {
            return self.reply(sender, Report::WatchBroke);
        }
        let update = self.server.brief_update(&since, sandbox.parts());
        sandbox.watched_from = update.head.as_ref().map(|head| head.position(&since.project_id));
        let copies = if self.shared.fault(5) { self.shared.below(3) } else { 1 };
        (0..copies).for_each(|_| self.reply(sender, Report::Pushed(update.clone().into())));
    }

    /// What a watch had sent goes with its connection.
    pub(super) fn break_watches(&mut self) {
        self.in_flight
            .retain(|one| !matches!(&one.body, Body::Report(report) if matches!(**report, Report::Pushed(_))));
        for who in 0..self.sandboxes.len() {
            self.sandboxes[who].watched_from = None;
            self.reply(self.sender(who), Report::WatchBroke);
        }
    }
}
