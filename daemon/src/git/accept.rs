//! The one way that a project's head moves.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use ws_shared::contract::{self, Verdict};
use ws_shared::git::commit::Commit;
use ws_shared::git::diff::Diff;
use ws_shared::git::{self, ObjectId};
use ws_shared::proto::{Accepted, Head, SubmitHeader, Violation};
use ws_shared::settings::Settings;

use super::quarantine::Quarantine;
use super::{OpenProject, Replica, blocking, record, turns};
use crate::store::ProjectRecord;
use crate::ticket::Ticket;

/// Up to this size a change that does not grow the head passes the stored-total limit, so a full project can be cleared.
const SMALL_PACK_BYTES: u64 = 16 << 20;

pub struct Submission {
    pub header: SubmitHeader,
    pub pack: File,
    /// How long the pack took to arrive.
    pub transfer_time: Duration,
}

#[derive(Debug)]
pub enum Outcome {
    Accepted(Box<Accepted>),
    Stale,
    Refused(Vec<Violation>),
}

struct Examined {
    quarantine: Quarantine,
    tree: ObjectId,
    diff: Diff,
    verdict: Verdict,
}

impl Replica {
    pub async fn accept(self: &Arc<Self>, ticket: &Ticket, submission: Submission) -> Result<Outcome> {
        ticket.require_write()?;
        let Submission { header, pack, transfer_time } = submission;
        record::check_header(&header)?;
        let project = self.project(&ticket.project_id);
        let caller = format!("{} {}", ticket.token_id, header.unit);
        let turn = project.turns.take(&caller).await;

        let outcome = self.accept_in_turn(&project, ticket, &header, pack).await?;
        let count = match &outcome {
            Outcome::Accepted(_) => &self.submits.accepted,
            Outcome::Refused(_) => &self.submits.refused,
            Outcome::Stale => {
                let last_attempt = transfer_time + Duration::from_millis(header.prepare_ms.into());
                project.turns.reserve(turn, &caller, turns::length(last_attempt, header.losses));
                &self.submits.stale
            }
        };
        count.fetch_add(1, Ordering::Relaxed);
        Ok(outcome)
    }

    async fn accept_in_turn(
        self: &Arc<Self>,
        project: &Arc<OpenProject>,
        ticket: &Ticket,
        header: &SubmitHeader,
        pack: File,
    ) -> Result<Outcome> {
        let base = self.records.project(&project.id).await?;
        if header.base != Some(base.head.position(&project.id)) {
            return Ok(Outcome::Stale);
        }

        let examined = {
            let (replica, project, base, commit) = (self.clone(), project.clone(), base.clone(), header.commit.clone());
            blocking(move || {
                project.repository.ensure_exists(&replica.scratch)?;
                Ok(Quarantine::take(&project.repository, &replica.scratch, pack)
                    .and_then(|taken| examine(taken, &base, &commit)))
            })
        };
        let Examined { quarantine, tree, diff, mut verdict } = match examined.await? {
            Ok(examined) => examined,
            Err(git::Error::Io(error)) => return Err(error.into()),
            Err(fault) => return Ok(Outcome::Refused(vec![bad_pack(&fault)])),
        };
        let stored =
            self.records.stored_among(&project.id, verdict.pointers.iter().map(|(_, pointer)| *pointer)).await?;
        let dangling = verdict.pointers.iter().filter(|(_, pointer)| !stored.contains(pointer));
        verdict.violations.extend(dangling.map(|(path, _)| contract::content_missing(path)));
        if !verdict.violations.is_empty() {
            return Ok(Outcome::Refused(verdict.violations));
        }

        let (added_bytes, owner) = (quarantine.bytes, project.clone());
        blocking(move || Ok(quarantine.admit(&owner.repository)?)).await?;

        let head = Head {
            change: base.head.change + 1,
            commit: header.commit.to_lowercase(),
            tree: tree.to_string(),
            usage: Some(verdict.usage),
        };
        let change = record::change(&base.head, &head, &ticket.actor, header, &diff.files);
        if !self.records.swap_head(&base, &head, &change, added_bytes).await? {
            return Ok(Outcome::Stale);
        }
        project.accepted.send_replace(head.change);
        self.upkeep_due.notify_one();
        Ok(Outcome::Accepted(Box::new(Accepted { change: Some(change), head: Some(head) })))
    }
}

fn examine(quarantine: Quarantine, base: &ProjectRecord, commit: &str) -> git::Result<Examined> {
    let commit = Commit::load(&quarantine, commit.parse()?)?;
    if commit.parents != Vec::from_iter(base.head.commit_id()?) {
        return Err(git::Error::Malformed("its commit is not a child of the head".into()));
    }
    let (settings, usage) = (Settings::of(&base.project), base.head.usage.unwrap_or_default());
    // Room to replace every file and folder, and then some, so that limits are reported by path.
    let entries =
        usize::try_from(settings.files.max(usage.files).saturating_mul(4)).unwrap_or(usize::MAX).max(1_000_000);
    let diff = Diff::bounded(&quarantine, base.head.tree_id()?, commit.tree, entries)?;
    let mut verdict = contract::check(&quarantine, &settings, usage, &diff)?;

    let grows = verdict.usage.inline_bytes > usage.inline_bytes || quarantine.bytes > SMALL_PACK_BYTES;
    if grows && base.stored_bytes() + quarantine.bytes > settings.stored_total {
        let written = diff.files.iter().filter(|file| file.after.is_some());
        verdict
            .violations
            .extend(written.map(|file| contract::over_total(&file.path, "stored-total", settings.stored_total)));
    }
    Ok(Examined { quarantine, tree: commit.tree, diff, verdict })
}

pub fn bad_pack(fault: &git::Error) -> Violation {
    let hint = match fault {
        git::Error::TooLarge(_) => "send it as several smaller changes",
        _ => "fix or remove what Git complains of, and send it again; the project is unchanged",
    };
    Violation::new("", "pack", format!("the server refused the pack: {fault}"), hint)
}
