//! Which commit stands for which change. Records never change, so after a rewrite a blob says it instead.

use anyhow::{Context, Result, ensure};
use ws_shared::git::commit::Commit;
use ws_shared::git::{Kind, ObjectId, Objects};
use ws_shared::problem::{Code, Problem};
use ws_shared::proto;

use crate::project::Replica;
use crate::storage::database::ProjectRecord;
use crate::support::blocking;
use crate::support::errors::no_such_change;

const FORMAT: &str = "workspaces timeline 1";

/// A change whose content is kept.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stop {
    pub number: u64,
    pub time: u64,
    pub commit: ObjectId,
}

pub fn encode(stops: &[Stop]) -> Vec<u8> {
    let lines: String = stops.iter().map(|stop| format!("{} {} {}\n", stop.number, stop.time, stop.commit)).collect();
    format!("{FORMAT}\n{lines}").into_bytes()
}

fn decode(blob: &[u8]) -> Result<Vec<Stop>> {
    let mut lines = str::from_utf8(blob)?.lines();
    ensure!(lines.next() == Some(FORMAT), "the project's timeline is not in format '{FORMAT}': upgrade wsd");
    let stop = |line: &str| {
        let mut fields = line.split(' ');
        Some(Stop {
            number: fields.next()?.parse().ok()?,
            time: fields.next()?.parse().ok()?,
            commit: fields.next()?.parse().ok()?,
        })
    };
    lines.map(|line| stop(line).context("the project's timeline is damaged")).collect()
}

impl Replica {
    /// Those before the last rewrite, oldest first.
    pub(super) async fn rewritten_stops(&self, record: &ProjectRecord) -> Result<Vec<Stop>> {
        let (project, Some(blob)) = (self.project(&record.project.id), record.history.timeline) else {
            return Ok(Vec::new());
        };
        blocking(move || decode(&project.repository.objects()?.read(Kind::Blob, blob)?)).await
    }

    /// Oldest first, up to the record's head.
    pub(super) async fn stops(&self, record: &ProjectRecord) -> Result<Vec<Stop>> {
        let mut stops = self.rewritten_stops(record).await?;
        stops.extend(self.recorded_stops(record, record.history.rewritten_at.saturating_sub(1)).await?);
        Ok(stops)
    }

    pub(super) async fn recorded_stops(&self, record: &ProjectRecord, after: u64) -> Result<Vec<Stop>> {
        let (mut outbox, mut stops) = (self.records.outbox(&record.project.id, after, record.head.change), Vec::new());
        while !outbox.is_done() {
            for change in outbox.next_batch().await? {
                stops.push(Stop { number: change.number, time: change.time, commit: change.commit.parse()? });
            }
        }
        Ok(stops)
    }

    /// The project's files as they were after each of these changes, less what was purged since.
    pub async fn trees_at(&self, record: &ProjectRecord, numbers: &[u64]) -> Result<Vec<ObjectId>> {
        let (project, head) = (self.project(&record.project.id), record.head.change);
        let is_rewritten = |number: &u64| (1..record.history.rewritten_at).contains(number);
        let stops = if numbers.iter().any(is_rewritten) { self.rewritten_stops(record).await? } else { Vec::new() };
        let mut trees = Vec::new();
        for &number in numbers {
            trees.push(match stops.binary_search_by_key(&number, |stop| stop.number) {
                Ok(at) => {
                    let (project, commit) = (project.clone(), stops[at].commit);
                    blocking(move || Ok(Commit::load(&project.repository.objects()?, commit)?.tree)).await?
                }
                Err(next) if is_rewritten(&number) => return Err(not_kept(number, &stops, next).into()),
                _ if number == 0 => ObjectId::EMPTY_TREE,
                _ if number == head => record.head.tree_id()?,
                _ if number > head => return Err(no_such_change(number, head).into()),
                _ => proto::tree_id(
                    &self.records.change(&project.id, number).await?.context("the outbox has a gap")?.tree_after,
                )?,
            });
        }
        Ok(trees)
    }
}

fn not_kept(number: u64, stops: &[Stop], next: usize) -> Problem {
    let near: Vec<_> =
        stops.iter().take(next + 1).skip(next.saturating_sub(1)).map(|stop| stop.number.to_string()).collect();
    let message = format!("the content of change {number} is no longer kept: history was compacted");
    Problem::new(Code::NotFound, message, format!("use the nearest change that is: {}", near.join(" or ")))
}
