//! Making replayed commits the head, while others go on saving.

use anyhow::{Context, Result};
use ws_shared::contract;
use ws_shared::git::Kind;
use ws_shared::git::commit::{Commit, NewCommit};
use ws_shared::git::diff::Diff;
use ws_shared::moves;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{Actor, Change, Head, SubmitHeader};
use ws_shared::settings::Settings;
use ws_shared::time;

use super::replay::Replay;
use super::timeline;
use crate::project::{Replica, record};
use crate::storage::database::{Due, HeadMove, History, ProjectRecord, Retired};
use crate::support::blocking;

const MAX_RETIRED: usize = 32;

pub struct Rewrite {
    pub actor: Actor,
    pub message: String,
    pub thinned_through: u64,
}

impl Replica {
    /// `replay` has reached the head of `start`. Only what arrived since is replayed while submits wait.
    /// Returns the number of the change, which has no paths unless a purge took some from the head.
    pub(super) async fn finish_rewrite(
        &self,
        start: &ProjectRecord,
        mut replay: Replay,
        rewrite: Rewrite,
    ) -> Result<(u64, Replay)> {
        let (project, mut reached, rewrite) = (replay.project.clone(), start.head.change, std::sync::Arc::new(rewrite));
        let _guard = project.line.enter(None).await;
        loop {
            let base = self.readable(&project.id).await?;
            if base.fence.value != start.fence.value || base.history.value != start.history.value {
                return Err(Problem::new(
                    Code::Unavailable,
                    "other upkeep of the project got in between",
                    "run it again",
                )
                .into());
            }
            let tail = self.recorded_stops(&base, std::mem::replace(&mut reached, base.head.change)).await?;
            let (record, described) = (base.clone(), rewrite.clone());
            let (head, change, mut history);
            (head, change, history, replay) = blocking(move || {
                replay.follow(&tail)?;
                let (head, change) = conclude(&mut replay, &record, &described)?;
                let timeline = Some(replay.write(Kind::Blob, timeline::encode(&replay.stops))?);
                replay.flush()?;
                let history = History {
                    rewritten_at: head.change,
                    timeline,
                    thinned_through: described.thinned_through,
                    ..record.history.value
                };
                Ok((head, change, history, replay))
            })
            .await?;
            let due = if let Some(eraser) = &mut replay.eraser {
                let (path, blobs) = eraser.take_unrecorded();
                self.records.add_purged(&project.id, &path, blobs.into_iter()).await?;
                (history.retired, history.has_purged) = (Vec::new(), true);
                Due::urgent(&base.project)
            } else {
                history.retired.extend(base.head.commit_id()?.map(|commit| Retired { commit, time: time::now() }));
                history.retired.drain(..history.retired.len().saturating_sub(MAX_RETIRED));
                Due::after_grace(&base.project, self.grace)
            };
            let moved = HeadMove {
                brings_content: false,
                head: &head,
                change: &change,
                added_bytes: replay.written_bytes,
                rewrite: Some((history, due)),
                visits: false,
                along: Vec::new(),
            };
            if self.records.move_head(&base, moved).await? {
                project.feed.announce(head.change);
                return Ok((head.change, replay));
            }
        }
    }
}

/// The head that takes the place of the one in `base`, and the record of that.
fn conclude(replay: &mut Replay, base: &ProjectRecord, rewrite: &Rewrite) -> Result<(Head, Change)> {
    replay.flush()?;
    let (stored, settings, old_tree) =
        (replay.project.repository.objects()?, Settings::of(&base.project), base.head.tree_id()?);
    let mut commit = replay.new_tip().context("nothing was replayed")?;
    let mut tree = Commit::load(&stored, commit)?.tree;
    if let Some(eraser) = &replay.eraser {
        // Deleting the files as a folder would also keeps the list of LFS files right.
        let deleted = eraser.delete_from(&stored, &settings, old_tree)?;
        if deleted.tree != tree {
            let Rewrite { actor, message, .. } = rewrite;
            let tidying = NewCommit {
                tree: deleted.tree,
                parent: Some(commit),
                actor,
                session: "purge",
                time: time::now(),
                message,
                notes: &[],
            };
            (commit, tree) = (replay.write(Kind::Commit, tidying.encode())?, deleted.tree);
            replay.take(deleted.objects)?;
            replay.flush()?;
        }
    }
    let diff = Diff::between(&stored, old_tree, tree)?;
    let usage = contract::usage_after(&stored, base.head.usage.unwrap_or_default(), &diff)?;
    let head =
        Head { change: base.head.change + 1, commit: commit.to_string(), tree: tree.to_string(), usage: Some(usage) };
    let header = SubmitHeader { message: rewrite.message.clone(), ..SubmitHeader::default() };
    let change = record::change(&base.head, &head, &rewrite.actor, &header, moves::describe(&diff.files));
    Ok((head, change))
}
