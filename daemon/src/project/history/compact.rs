//! Compaction: the newest changes stay as they are, and the rest become a few snapshots.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use ws_shared::git::commit::{Commit, NewCommit};
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{Actor, CompactRequest, Compacted};
use ws_shared::settings::Settings;
use ws_shared::time;

use super::replay::Replay;
use super::rewrite::Rewrite;
use super::timeline::Stop;
use crate::access::ticket::Ticket;
use crate::project::Replica;
use crate::storage::database::ProjectRecord;
use crate::support::blocking;

const HOUR: u64 = 3600 * 1000;
const HOURLY_FOR: u64 = 30 * 24 * HOUR;

#[derive(Clone, Copy, PartialEq)]
pub enum Thinning {
    WhenDue,
    Now,
    /// To the head and what is tagged, with the rest freed at once: the cure for a project that its history has filled.
    All,
}

pub fn is_compaction_due(record: &ProjectRecord, head: u64) -> bool {
    let Settings { compact_after, compact_keep, .. } = Settings::of(&record.project);
    // Where the two settings leave no room between them, every change would be followed by a compaction.
    let threshold = compact_after.max(compact_keep.saturating_add((compact_keep / 4).max(4)));
    head - record.history.thinned_through >= threshold
}

fn not_due(project: &str) -> Problem {
    Problem::new(
        Code::Forbidden,
        format!("project '{project}' is not due for compaction, and only an admin token may compact it sooner"),
        "use an admin token, or wait until the project has as many changes as its compact-after says",
    )
}

/// The last of each hour since the given time, the last of all before, and the `pinned` ones.
fn snapshots_among(stops: &[Stop], pinned: &HashSet<u64>, hourly_since: u64) -> Vec<Stop> {
    let period = |stop: &Stop| (stop.time >= hourly_since).then_some(stop.time / HOUR);
    stops
        .chunk_by(|left, right| period(left) == period(right) && !pinned.contains(&left.number))
        .filter_map(|same| same.last().copied())
        .collect()
}

impl Replica {
    /// Refuses a reader at once, so that a caller who does not wait for the work still hears of it.
    /// What is thinned cannot be undone, so only an admin may thin history before that is due.
    pub fn compact_for(
        self: Arc<Self>,
        ticket: Ticket,
        CompactRequest { when_due, all }: CompactRequest,
    ) -> Result<impl Future<Output = Result<Compacted>> + Send, Problem> {
        ticket.require_write()?;
        if all {
            ticket.require_admin()?;
        }
        Ok(async move {
            if !ticket.is_admin && !when_due {
                let record = self.records.project(&ticket.project_id).await?;
                if !is_compaction_due(&record, record.head.change) {
                    return Err(not_due(&ticket.project).into());
                }
            }
            let thinning = match (all, when_due || !ticket.is_admin) {
                (true, _) => Thinning::All,
                (false, true) => Thinning::WhenDue,
                (false, false) => Thinning::Now,
            };
            self.compact(&ticket.project_id, &ticket.actor, thinning).await
        })
    }

    pub async fn compact(&self, project_id: &str, actor: &Actor, thinning: Thinning) -> Result<Compacted> {
        let lease = self.lease(project_id).await?;
        let outcome = async {
            let mut compacted = self.compact_under_lease(project_id, actor, thinning).await?;
            if thinning == Thinning::All {
                self.collect_under(&lease, 0).await?;
                compacted.stored_bytes = Some(self.records.project(project_id).await?.stored_bytes());
            }
            Ok(compacted)
        }
        .await;
        lease.release().await;
        outcome
    }

    async fn compact_under_lease(&self, project_id: &str, actor: &Actor, thinning: Thinning) -> Result<Compacted> {
        let (start, is_all) = (self.readable(project_id).await?, thinning == Thinning::All);
        let nothing = Compacted { thinned_through: start.history.thinned_through, ..Compacted::default() };
        let keep = if is_all { 0 } else { Settings::of(&start.project).compact_keep };
        let thinned_through = start.head.change.saturating_sub(keep).max(nothing.thinned_through);
        let is_repeat =
            start.history.rewritten_at == start.head.change && thinned_through <= nothing.thinned_through + 1;
        if thinned_through == nothing.thinned_through
            || is_repeat && !is_all
            || thinning == Thinning::WhenDue && !is_compaction_due(&start, start.head.change)
        {
            return Ok(nothing);
        }
        let mut thinned = self.stops(&start).await?;
        let kept = thinned.split_off(thinned.partition_point(|stop| stop.number <= thinned_through));
        let tagged = self.records.tags(&start).await?.into_iter().map(|one| one.tag.change);
        let pinned = tagged.chain([start.history.merged_through]).collect();
        let hourly_since = if is_all { u64::MAX } else { time::now().saturating_sub(HOURLY_FOR) };
        let (snapshots, mut replay) =
            (snapshots_among(&thinned, &pinned, hourly_since), Replay::new(self.project(project_id), None));
        let count = snapshots.len() as u64;
        let replay = blocking(move || {
            let (stored, actor) =
                (replay.project.repository.objects()?, &Actor { user: "Workspaces".into(), agent: String::new() });
            for stop in snapshots {
                let (tree, message) =
                    (Commit::load(&stored, stop.commit)?.tree, &format!("Snapshot at change {}", stop.number));
                let snapshot = NewCommit {
                    tree,
                    parent: replay.new_tip(),
                    actor,
                    session: "compaction",
                    time: stop.time,
                    message,
                    notes: &[],
                };
                replay.thin(stop, snapshot.encode())?;
            }
            replay.follow(&kept)?;
            replay.flush().map(|()| replay)
        })
        .await?;
        let rewrite = Rewrite {
            actor: actor.clone(),
            message: format!("Compact history up to change {thinned_through}"),
            thinned_through,
        };
        let (change, _) = self.finish_rewrite(&start, replay, rewrite).await?;
        Ok(Compacted { change, thinned_through, snapshots: count, stored_bytes: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn snapshots_are_hourly_for_thirty_days_and_one_before() {
        let (day, now) = (24 * HOUR, 2400 * HOUR);
        let times =
            [now - 90 * day, now - 31 * day, now - 29 * day, now - 2 * HOUR, now - 2 * HOUR + 1, now - HOUR, now - 1];
        let stops: Vec<_> = (1..)
            .zip(times)
            .map(|(number, time)| Stop { number, time, commit: ws_shared::git::ObjectId::EMPTY_TREE })
            .collect();
        let kept = |pinned: &[u64]| -> Vec<_> {
            snapshots_among(&stops, &pinned.iter().copied().collect(), now - HOURLY_FOR)
                .iter()
                .map(|stop| stop.number)
                .collect()
        };
        assert_eq!(kept(&[]), [2, 3, 5, 7]);
        assert_eq!(kept(&[1, 4]), [1, 2, 3, 4, 5, 7]);
    }
}
