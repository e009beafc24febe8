//! Accept: the decision whether a commit becomes the head. Every door's changes come through here.
//! Only rewrites of history, which `history` makes, move the head by themselves.

mod examine;
mod notes;
pub mod pack_limits;
mod quarantine;
pub(super) mod turns;

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Result;
use ws_shared::contract;
use ws_shared::document::Markup;
use ws_shared::git;
use ws_shared::path::is_within;
use ws_shared::proto::{Accepted, Head, MAX_MESSAGE_BYTES, MAX_NOTES, SubmitHeader, Violation};
use ws_shared::text::truncate;
use ws_shared::{moves, time};

use super::edit::Merging;
use super::{OpenProject, Replica, history, record};
use crate::access::ticket::Ticket;
use crate::storage::database::{HeadMove, ProjectRecord};
use crate::support::blocking;
use examine::{Findings, examine};
use quarantine::Quarantine;
use ws_shared::settings::Settings;

pub struct Submission {
    /// Without a message, the change gets its last commit's.
    pub header: SubmitHeader,
    pub pack: File,
    /// Where in that file the pack begins.
    pub pack_start: u64,
    /// How long the pack took to arrive.
    pub transfer_time: Duration,
    /// Set if it brings in a fork's work.
    pub merge: Option<Arc<Merging>>,
}

#[derive(Debug)]
pub enum Decision {
    Accepted(Box<Accepted>),
    Stale,
    Refused(Vec<Violation>),
}

/// So that each is a metric before it first happens.
pub fn announce_metrics() {
    turns::announce_metrics();
    metrics::counter!("ws_packs_indexed_by_git_total").increment(0);
    for outcome in ["accepted", "stale", "refused"] {
        metrics::counter!("ws_submits_total", "outcome" => outcome).increment(0);
    }
}

impl Replica {
    pub async fn accept(&self, ticket: &Ticket, submission: Submission) -> Result<Decision> {
        ticket.require_write()?;
        record::check_header(&submission.header)?;
        let (project, submission) = (self.project(&ticket.project_id), Arc::new(submission));
        let (header, holder) = (&submission.header, turns::TurnHolder::of(ticket, &submission.header.unit));
        let (started, guard) = (Instant::now(), project.line.enter(holder.as_ref()).await);
        let decision = loop {
            let base = self.readable(&project.id).await?;
            if header.base != Some(base.head.position(&project.id)) {
                break Decision::Stale;
            }
            // Moving the head also fails when a collection began meanwhile. Then the base is still the head.
            if let Some(decision) = self.accept_on(base, &project, ticket, &submission).await? {
                break decision;
            }
        };
        let name = match &decision {
            Decision::Accepted(_) => "accepted",
            Decision::Refused(_) => "refused",
            Decision::Stale => {
                if let Some(holder) = holder {
                    let last_attempt = submission.transfer_time + Duration::from_millis(header.prepare_ms.into());
                    project.line.reserve_turn(guard, holder, turns::length(last_attempt, header.losses));
                }
                "stale"
            }
        };
        metrics::counter!("ws_submits_total", "outcome" => name).increment(1);
        metrics::histogram!("ws_submit_seconds", "outcome" => name).record(started.elapsed());
        Ok(decision)
    }

    /// For stock Git, which names its base by commit. `old` is empty for a project without one.
    pub async fn accept_push(
        &self,
        ticket: &Ticket,
        old: &str,
        new: String,
        pack: File,
        pack_start: u64,
    ) -> Result<Decision> {
        let head = self.readable(&ticket.project_id).await?.head;
        let base = (head.commit == old).then(|| head.position(&ticket.project_id));
        let header = SubmitHeader { base, commit: new, session: "git-push".into(), ..SubmitHeader::default() };
        self.accept(ticket, Submission { header, pack, pack_start, transfer_time: Duration::ZERO, merge: None }).await
    }

    /// None if the head could not be moved.
    async fn accept_on(
        &self,
        base: ProjectRecord,
        project: &Arc<OpenProject>,
        ticket: &Ticket,
        submission: &Arc<Submission>,
    ) -> Result<Option<Decision>> {
        let examined = {
            let (project, base, submission) = (project.clone(), base.clone(), submission.clone());
            let rules = ticket.path_rules(&Settings::of(&base.project))?;
            blocking(move || {
                let repository = &project.repository;
                repository.ensure_exists()?;
                Ok(Quarantine::take(repository, &submission.pack, submission.pack_start).and_then(|quarantine| {
                    Ok((
                        examine(repository, &quarantine, (&base, &rules), submission.header.commit.parse()?)?,
                        quarantine,
                    ))
                }))
            })
        };
        let (mut findings, quarantine) = match examined.await? {
            Ok(examined) => examined,
            Err(git::Error::Io(error)) => return Err(error.into()),
            Err(_) if self.records.project(&project.id).await?.fence.value != base.fence.value => return Ok(None),
            Err(fault) => return Ok(Some(Decision::Refused(vec![bad_pack(&fault)]))),
        };
        let brings_content =
            !findings.pointers.is_empty() || findings.diff.files.iter().any(|file| Markup::of(&file.path).is_some());
        self.check_against_records(&base, &mut findings).await?;
        let (Some(tip), true) = (findings.tip, findings.violations.is_empty()) else {
            blocking(move || {
                drop(quarantine);
                Ok(())
            })
            .await?;
            return Ok(Some(Decision::Refused(findings.violations.into_values().collect())));
        };
        let mut header = submission.header.clone();
        if header.message.is_empty() {
            let earlier = if findings.commits > 1 {
                format!("\n\nThe last of {} pushed commits.", findings.commits)
            } else {
                String::new()
            };
            header.message = truncate(&tip.message(), MAX_MESSAGE_BYTES).to_owned() + &earlier;
        }
        self.name_others(&project.id, base.head.change, &mut header.notes).await?;
        let head = Head {
            change: base.head.change + 1,
            commit: header.commit.to_lowercase(),
            tree: tip.tree.to_string(),
            usage: Some(findings.usage),
        };
        let (owner, before, actor) = (project.clone(), base.head.value.clone(), ticket.actor.clone());
        let (added_bytes, change, head) = blocking(move || {
            let files = &findings.diff.files;
            // Only a sidecar names edits. It knows better, from its disk.
            if header.unit_edits.is_empty() {
                let moved = notes::of_folder_moves(&quarantine, [before.tree_id()?, tip.tree], files)?;
                header.notes = moved.into_iter().chain(header.notes).take(MAX_NOTES).collect();
            }
            let change = record::change(&before, &head, &actor, &header, moves::list(&quarantine, files));
            Ok((quarantine.admit(&owner.repository, findings.borrowed)?, change, head))
        })
        .await?;
        let (visits, mut along) = (submission.header.visits, Vec::new());
        if let Some(merging) = &submission.merge {
            along.push(self.move_merge_base(merging).await?);
        }
        // Read last, as it changes whenever someone joins its line.
        if let Some(proof) = &submission.header.claim {
            match self.guard_claim(&project.id, proof).await? {
                Ok(guard) => along.push(guard),
                Err(violation) => {
                    return self.expect_garbage(&base).await.map(|()| Some(Decision::Refused(vec![violation])));
                }
            }
        }
        let change = record::with_merge(change, submission.merge.as_ref().map(|merging| merging.merged.clone()));
        let moved =
            HeadMove { head: &head, change: &change, added_bytes, rewrite: None, visits, brings_content, along };
        if !self.records.move_head(&base, moved).await? {
            return Ok(None);
        }
        project.visible.store(head.change, Ordering::Relaxed);
        project.accepted.send_replace(head.change);
        metrics::counter!("ws_stored_bytes_total", "kind" => "git").increment(added_bytes);
        let compaction_due = history::is_compaction_due(&base, head.change) && project.upkeep.try_lock().is_ok();
        Ok(Some(Decision::Accepted(Box::new(Accepted { change: Some(change), head: Some(head), compaction_due }))))
    }

    async fn check_against_records(&self, base: &ProjectRecord, findings: &mut Findings) -> Result<()> {
        let (pointers, written) = (std::mem::take(&mut findings.pointers), std::mem::take(&mut findings.written));
        let needed: Vec<_> = pointers.iter().map(|(_, pointer)| *pointer).collect();
        let stored = self.records.renew_contents(base, &needed, time::now().saturating_sub(self.grace / 8)).await?;
        findings.refuse(
            pointers
                .iter()
                .filter(|(_, pointer)| !stored.contains_key(pointer))
                .map(|(path, _)| contract::content_missing(path)),
        );

        let blobs: Vec<_> = written.iter().map(|(_, blob)| *blob).collect();
        let purged = self.records.purged_among(&base.project.id, &blobs).await?;
        let returning = written
            .iter()
            .filter(|(path, blob)| purged.get(blob).is_some_and(|from| is_within(path.as_str(), from.as_str())));
        let hint = "remove it (with Git, clone again and redo your work there), or change its content";
        findings.refuse(
            returning.map(|(path, _)| Violation::new(path, "purged", "an admin purged this version of it", hint)),
        );
        Ok(())
    }
}

pub fn bad_pack(fault: &git::Error) -> Violation {
    let hint = match fault {
        git::Error::TooLarge(_) => {
            "move large files to LFS with `git lfs migrate import --above=1MiB`, or send several smaller changes"
        }
        git::Error::Malformed(complaint) if complaint.contains("did not receive expected object") => {
            "if the clone is shallow, run `git fetch --unshallow` from where it came; the project is unchanged"
        }
        _ => "fix or remove what Git complains of, and send it again; the project is unchanged",
    };
    Violation::new("", contract::BAD_PACK, format!("the server refused the pack: {fault}"), hint)
}
