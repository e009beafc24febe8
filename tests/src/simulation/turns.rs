//! The server's turns: a caller that was told it is stale goes next, and the others wait in the order they came.

use std::collections::VecDeque;

use ws_shared::proto::{Actor, SubmitHeader};
use ws_sidecar::sync::Answer;

use super::Simulation;
use super::network::Sender;
use super::server::Accepting;

/// In the schedule's time.
const TURN_LENGTH: u64 = 1000;

/// What the line at the server ought to be.
#[derive(Default)]
pub struct Line {
    turn: Option<Turn>,
    waiting: VecDeque<Waiting>,
}

struct Turn {
    actor: Actor,
    unit: String,
    ends_at: u64,
}

struct Waiting {
    sender: Sender,
    header: SubmitHeader,
    accepting: Accepting,
}

impl Line {
    pub fn senders(&self) -> impl Iterator<Item = Sender> {
        self.waiting.iter().map(|waiting| waiting.sender)
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }
}

impl Simulation<'_> {
    pub(super) fn join_line(&mut self, sender: Sender, header: &SubmitHeader, pack: &[u8]) {
        let actor = self.sandboxes[sender.who].actor();
        let accepting = self.server.begin_submit(actor.clone(), header, pack);
        let mut arrival = Waiting { sender, header: header.clone(), accepting };
        if self.line.turn.as_ref().is_none_or(|turn| turn.actor == actor && turn.unit == header.unit) {
            self.line.turn = None;
            self.line.waiting.push_front(arrival);
            return self.serve_line();
        }
        assert!(self.server.go_on(&mut arrival.accepting).is_none(), "{} was served in another's turn", sender.who);
        self.shared.say(format!("{}: waits with {} for another's turn to end", sender.who, header.unit));
        self.line.waiting.push_back(arrival);
    }

    fn serve_line(&mut self) {
        while self.line.turn.is_none()
            && let Some(Waiting { sender, header, mut accepting }) = self.line.waiting.pop_front()
        {
            let Some(answer) = self.server.go_on(&mut accepting) else {
                panic!("{} is kept waiting, though it is next", sender.who)
            };
            if let Answer::Update(..) = answer {
                let (actor, ends_at) = (self.sandboxes[sender.who].actor(), self.shared.now.get() + TURN_LENGTH);
                self.line.turn = Some(Turn { actor, unit: header.unit.clone(), ends_at });
            }
            self.answer_submit(sender, &header, Some(answer));
        }
    }

    pub(super) fn end_overdue_turn(&mut self) {
        if self.line.turn.as_ref().is_some_and(|turn| turn.ends_at <= self.shared.now.get()) {
            self.end_turn();
        }
    }

    pub(super) fn give_back_turn(&mut self, who: usize, unit: &str) {
        self.shared.say(format!("{who}: gives back the turn of {unit}"));
        let actor = self.sandboxes[who].actor();
        match &self.line.turn {
            Some(turn) if turn.actor == actor && turn.unit == unit => self.end_turn(),
            _ => self.server.end_turn(actor, unit),
        }
    }

    pub(super) fn end_turn(&mut self) {
        if let Some(Turn { actor, unit, .. }) = self.line.turn.take() {
            self.shared.say(format!("the turn of {unit} ends"));
            self.server.end_turn(actor, &unit);
            self.serve_line();
        }
    }

    /// Turns are kept in memory, and those who waited get no answer.
    pub(super) fn restart_server(&mut self) {
        for Waiting { sender, header, .. } in std::mem::take(&mut self.line).waiting {
            self.answer_submit(sender, &header, None);
        }
        self.server.restart();
    }
}
