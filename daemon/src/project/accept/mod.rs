//! Accept: the decision whether a commit becomes the head. Every door's changes come through here.
//! Only rewrites of history, which `history` makes, move the head by themselves.

mod examine;
mod notes;
pub mod pack_limits;
mod quarantine;
mod transplant;
pub(super) mod turns;

use std::collections::HashSet;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Result;
use ws_shared::contract;
use ws_shared::document::Markup;
use ws_shared::git::{self, ObjectId, plain};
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
use transplant::{Missed, Transplanted};
use ws_shared::path_rules::PathRules;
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
    /// Accepted on a newer head than its base. With the objects that its sender has shown to have.
    Transplanted(Box<Accepted>, HashSet<ObjectId>),
    Stale,
    Refused(Vec<Violation>),
}

/// So that each is a metric before it first happens.
pub fn announce_metrics() {
    turns::announce_metrics();
    metrics::counter!("ws_packs_indexed_by_git_total").increment(0);
    metrics::counter!("ws_transplants_total").increment(0);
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
        let (started, mut taken) = (Instant::now(), take_early(&project, &submission).await?);
        let guard = project.line.enter(holder.as_ref()).await;
        let decision = loop {
            let base = self.readable(&project.id).await?;
            let is_on_head = header.base == Some(base.head.position(&project.id));
            let missed = if is_on_head { None } else { self.missed_by(header, &base).await? };
            if !is_on_head && missed.is_none() {
                break Decision::Stale;
            }
            // Moving the head also fails when a collection began meanwhile. Then the base is still the head.
            match self.accept_on((base, missed), &project, ticket, (&submission, taken.take())).await? {
                // A sidecar takes a refusal to mean that it knows the head.
                Some(Decision::Refused(_)) if !is_on_head => break Decision::Stale,
                Some(decision) => break decision,
                None => {}
            }
        };
        let name = match &decision {
            Decision::Accepted(_) => "accepted",
            Decision::Transplanted(..) => {
                metrics::counter!("ws_transplants_total").increment(1);
                "accepted"
            }
            Decision::Refused(_) => "refused",
            Decision::Stale => {
                if let Some((holder, length)) = holder.zip(turns::length(header, submission.transfer_time)) {
                    project.line.reserve_turn(guard, holder, length);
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
        (base, missed): (ProjectRecord, Option<Missed>),
        project: &Arc<OpenProject>,
        ticket: &Ticket,
        (submission, taken): (&Arc<Submission>, Option<Quarantine>),
    ) -> Result<Option<Decision>> {
        let examined = {
            let (project, base, submission) = (project.clone(), base.clone(), submission.clone());
            let rules = ticket.path_rules(&Settings::of(&base.project))?;
            blocking(move || {
                let quarantine = match taken {
                    Some(taken) => Ok(taken),
                    None => submission.quarantine(&project)?,
                };
                Ok(quarantine.and_then(|it| Examined::of(it, &project, (&base, &rules), &submission.header, missed)))
            })
        };
        let Examined { mut findings, quarantine, commit, offered } = match examined.await? {
            Ok(Some(examined)) => examined,
            Ok(None) => return Ok(Some(Decision::Stale)),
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
            commit: commit.to_string(),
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
        project.feed.announce(head.change);
        metrics::counter!("ws_stored_bytes_total", "kind" => "git").increment(added_bytes);
        let compaction_due = history::is_compaction_due(&base, head.change) && project.upkeep.try_lock().is_ok();
        let is_transplanted = offered.is_some();
        let accepted = Box::new(Accepted { change: Some(change), head: Some(head), compaction_due, is_transplanted });
        Ok(Some(match offered {
            Some(offered) => Decision::Transplanted(accepted, offered),
            None => Decision::Accepted(accepted),
        }))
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

impl Submission {
    /// The inner error may be the pack's fault.
    fn quarantine(&self, project: &OpenProject) -> Result<git::Result<Quarantine>> {
        project.repository.ensure_exists()?;
        Ok(Quarantine::take(&project.repository, &self.pack, self.pack_start))
    }
}

/// Git takes a while to index a large pack, and nobody need wait for that. A failure is met again in the line.
async fn take_early(project: &Arc<OpenProject>, submission: &Arc<Submission>) -> Result<Option<Quarantine>> {
    if !submission.header.may_transplant || submission.pack.metadata()?.len() <= plain::MAX_BYTES / 4 {
        return Ok(None);
    }
    let (project, submission) = (project.clone(), submission.clone());
    blocking(move || Ok(submission.quarantine(&project)?.ok())).await
}

struct Examined {
    findings: Findings,
    quarantine: Quarantine,
    /// The one that would become the head.
    commit: ObjectId,
    /// Set if that is a transplant.
    offered: Option<HashSet<ObjectId>>,
}

impl Examined {
    /// None if what it has missed bears on it.
    fn of(
        mut quarantine: Quarantine,
        project: &OpenProject,
        (base, rules): (&ProjectRecord, &PathRules),
        header: &SubmitHeader,
        missed: Option<Missed>,
    ) -> git::Result<Option<Self>> {
        let (commit, offered) =
            match missed.map(|missed| missed.transplant(&mut quarantine, header, &base.head)).transpose()? {
                None => (header.commit.parse()?, None),
                Some(Some(Transplanted { commit, offered })) => (commit, Some(offered)),
                Some(None) => return Ok(None),
            };
        let findings = examine(&project.repository, &quarantine, (base, rules), commit)?;
        if offered.is_some() {
            quarantine.keep_only(&findings.diff.new_objects().into_iter().chain([commit]).collect());
        }
        Ok(Some(Self { findings, quarantine, commit, offered }))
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
