//! Messages that arrive in any order, late, twice or never.

use std::io::Read;

use ws_shared::lfs::pointer::Pointer;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::SubmitHeader;
use ws_sidecar::state::Source;
use ws_sidecar::sync::{Answer, Job, Report, Transfer};

use super::Simulation;
use super::server::Upkeep;

pub struct Message {
    who: usize,
    /// None if nobody waits for the answer any more.
    life: Option<u32>,
    body: Body,
}

enum Body {
    Submit(Box<SubmitHeader>, Vec<u8>),
    Other(Job),
    Report(Box<Report>),
}

impl Message {
    pub fn request(who: usize, life: u32, job: Job) -> Self {
        let body = match job {
            Job::Submit { header, mut pack, .. } => {
                let mut bytes = Vec::new();
                pack.read_to_end(&mut bytes).unwrap();
                Body::Submit(header, bytes)
            }
            other => Body::Other(other),
        };
        Self { who, life: Some(life), body }
    }
}

fn outage() -> Problem {
    Problem::new(Code::Unavailable, "the network failed", "")
}

impl Simulation<'_> {
    pub(super) fn deliver_one(&mut self) {
        if self.in_flight.is_empty() {
            return;
        }
        let Message { who, life, body } = self.in_flight.remove(self.shared.below(self.in_flight.len()));
        let (is_awaited, is_lost) =
            (life == Some(self.sandboxes[who].life), self.is_server_down || self.shared.fault(6));
        let report = match body {
            Body::Report(report) => {
                if is_awaited {
                    self.sandboxes[who].with_engine(|engine| engine.take_report(*report));
                    self.work(who);
                }
                return;
            }
            Body::Submit(header, pack) => {
                let answer = (!is_lost).then(|| self.submit(who, &header, &pack)).flatten();
                if self.shared.fault(if is_lost { 40 } else { 5 }) {
                    self.in_flight.push(Message { who, life: None, body: Body::Submit(header, pack) });
                }
                Report::Answer(answer.filter(|_| !self.shared.fault(12)).ok_or_else(outage))
            }
            Body::Other(_) if !is_awaited => return,
            Body::Other(Job::Fetch(since)) => {
                self.shared.say(format!("{who}: fetches"));
                Report::Answer((!is_lost).then(|| self.server.fetch(since.as_ref())).ok_or_else(outage))
            }
            Body::Other(Job::Upload(wanted)) => {
                let mut upload = |(pointer, source)| {
                    (pointer, if is_lost { Transfer::Failed(outage()) } else { self.upload(who, pointer, source) })
                };
                Report::Uploaded(wanted.into_iter().map(&mut upload).collect())
            }
            Body::Other(Job::Download(wanted)) => {
                let download =
                    |pointer| (pointer, if is_lost { Transfer::Failed(outage()) } else { self.download(who, pointer) });
                Report::Downloaded(wanted.into_iter().map(download).collect())
            }
            Body::Other(Job::Submit { .. }) => unreachable!("a submit has a body of its own"),
        };
        self.in_flight.push(Message { who, life, body: Body::Report(Box::new(report)) });
    }

    fn submit(&mut self, who: usize, header: &SubmitHeader, pack: &[u8]) -> Option<Answer> {
        let (actor, upkeep) =
            (self.sandboxes[who].actor(), if self.shared.chance(50) { Upkeep::Collect } else { Upkeep::Compact });
        if self.shared.fault(4) {
            self.shared.say(format!("the server crashes during {who}'s submit"));
            self.server.crash_after(self.shared.below(6));
        } else if self.has_upkeep && self.shared.fault(15) {
            self.shared.say(format!("{upkeep:?} runs during {who}'s submit"));
            self.server.keep_up_after(self.shared.below(4), upkeep);
        } else if self.has_upkeep && self.shared.fault(15) {
            self.shared.say(format!("{who}'s submit of {} arrives during {upkeep:?}", header.unit));
            self.server.submit_after(self.shared.below(14), actor, header, pack);
            self.server.keep_up(upkeep);
            return None;
        }
        let answer = self.server.submit(actor, header, pack)?;
        let outcome = match &answer {
            Answer::Accepted(accepted) => format!("change {}", accepted.head.as_ref().unwrap().change),
            Answer::Update(..) => "stale".into(),
            Answer::Refused(violations) => format!("{violations:?}"),
        };
        let notes: Vec<_> =
            header.notes.iter().map(|note| format!("{} {} {}", note.kind, note.path, note.copy)).collect();
        self.shared.say(format!("{who}: submits {} ({}) {notes:?}: {outcome}", header.unit, header.message));
        Some(answer)
    }

    fn upload(&mut self, who: usize, pointer: Pointer, source: Option<Source>) -> Transfer {
        if self.server.has_content(pointer) {
            return Transfer::Done;
        }
        let (engine, mut content) = (self.sandboxes[who].engine.as_ref().unwrap(), Vec::new());
        let file = engine.cache().open_or(engine.folder(), source.as_ref().map(Source::place), pointer);
        file.map(|file| file.take(pointer.size).read_to_end(&mut content).unwrap());
        if Pointer::of_bytes(&content) != pointer {
            self.shared.say(format!("{who}: {source:?} changed before its upload"));
            return Transfer::Gone;
        }
        self.shared.ledger.borrow_mut().contents.insert(pointer, content.clone());
        self.server.add_content(content);
        Transfer::Done
    }

    fn download(&self, who: usize, pointer: Pointer) -> Transfer {
        if !self.server.has_content(pointer) {
            return Transfer::Gone;
        }
        let cache = self.sandboxes[who].engine.as_ref().unwrap().cache();
        cache.store(&mut self.shared.ledger.borrow().contents[&pointer].as_slice()).unwrap();
        Transfer::Done
    }

    pub(super) fn push_update(&mut self, who: usize) {
        let sandbox = &mut self.sandboxes[who];
        let Some(since) = sandbox.watched_from.take().or_else(|| sandbox.engine.as_ref()?.position()) else { return };
        let life = Some(sandbox.life);
        if self.is_server_down {
            return self.in_flight.push(Message { who, life, body: Body::Report(Box::new(Report::WatchBroke)) });
        }
        let update = self.server.brief_update(&since);
        sandbox.watched_from = update.head.as_ref().map(|head| head.position(&since.project_id));
        let copies = if self.shared.fault(5) { self.shared.below(3) } else { 1 };
        self.in_flight.extend((0..copies).map(|_| Message {
            who,
            life,
            body: Body::Report(Box::new(Report::Pushed(update.clone()))),
        }));
    }
}
