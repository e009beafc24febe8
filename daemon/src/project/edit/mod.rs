//! Changes that the server makes for someone who has no sidecar: undo, and the web page's. They go through accept too.

mod draft;
mod files;
pub mod intake;
mod merge;
mod renames;
mod safeguards;
pub mod typing;
mod undo;

use std::collections::HashSet;
use std::io::{BufWriter, Seek, Write};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use ws_shared::contract::CONTENT_MISSING;
use ws_shared::git::commit::NewCommit;
use ws_shared::git::{Kind, Memory, ObjectId, Objects, Overlay};
use ws_shared::merge::Repeats;
use ws_shared::moves::{Folders, Moved};
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{MAX_MESSAGE_BYTES, MAX_NOTES, SubmitHeader, Undone, Violation};
use ws_shared::rebase::Edit;
use ws_shared::settings::Settings;
use ws_shared::{moves, path_rules, random, summary, text, time};

use super::Replica;
use super::accept::turns::TurnGuard;
use super::accept::{Decision, Submission};
use super::read::compare::changed_files;
use super::read::files::Unstored;
use crate::access::ticket::Ticket;
use crate::storage::database::{ProjectRecord, Reverted};
use draft::Draft;
pub use files::Put;
pub use merge::Merging;
pub use safeguards::Safeguards;
use ws_shared::git::pack::PackWriter;

const MAX_LISTED: usize = 1000;
const MAX_PATCH_BYTES: usize = 1 << 20;
const ATTEMPTS: u32 = 12;

#[derive(Clone, Copy, PartialEq)]
pub enum OnConflict {
    /// As in a folder.
    KeepBoth,
    ChangeNothing,
    Skip,
}

pub enum Instruction {
    /// Edits of the files as they were after a change.
    Write {
        at: u64,
        edits: Vec<Edit>,
        repeats: Repeats,
    },
    Put(Put),
    Revert(Vec<u64>),
    Restore(ws_shared::proto::Restore),
    Merge(Arc<Merging>),
}

impl Instruction {
    fn merging(&self) -> Option<&Arc<Merging>> {
        if let Self::Merge(merging) = self { Some(merging) } else { None }
    }
}

/// The new content that an instruction needs.
#[derive(Default)]
pub struct Brought {
    pub blobs: Memory,
    pub large: Unstored,
}

pub struct Editing {
    pub instruction: Instruction,
    pub brought: Brought,
    pub on_conflict: OnConflict,
    pub is_dry_run: bool,
    /// If it is empty, one is made from what changed.
    pub message: String,
    pub session: String,
    pub safeguards: Safeguards,
}

struct Round {
    edits: Vec<Edit>,
    /// Lets files that others have added follow a folder that the edits move.
    folders: Folders,
}

impl From<Vec<Edit>> for Round {
    fn from(edits: Vec<Edit>) -> Self {
        Self { edits, folders: Folders::default() }
    }
}

struct Rounds {
    /// The sets of edits to replay on the head, one after another.
    edits: Vec<Round>,
    /// Since the change whose files they are of.
    moved: Moved,
}

struct Attempt {
    submission: Submission,
    /// The paths whose large content the next attempt could store again.
    at_hand: HashSet<String>,
}

impl Replica {
    pub async fn edit(&self, ticket: &Ticket, editing: Editing) -> Result<Undone> {
        if !editing.is_dry_run {
            ticket.require_write()?;
        }
        let unit = editing.safeguards.unit.clone().map_or_else(random::hex::<16>, Ok)?;
        let editing = Arc::new(editing);
        // After a stale attempt there may be nothing left to submit, or a conflict, or no caller.
        let _guard = TurnGuard { replica: self, ticket, unit: &unit };
        let mut obstacle = "";
        for losses in 0..ATTEMPTS {
            let (started, record) = (Instant::now(), self.readable(&ticket.project_id).await?);
            if let Some(done) = self.done_before(ticket, &editing.safeguards).await? {
                return Ok(done);
            }
            let rounds = self.rounds(&record, &editing.instruction).await?;
            if !editing.brought.large.is_empty() || editing.instruction.merging().is_some() && !editing.is_dry_run {
                self.expect_garbage(&record).await?;
            }
            let (outcome, attempt) = self.prepare(ticket, record, editing.clone(), rounds).await?;
            let Some(Attempt { mut submission, at_hand }) = attempt else { return Ok(outcome) };
            submission.transfer_time = started.elapsed();
            submission.header = SubmitHeader { unit: unit.clone(), losses, ..submission.header };
            match self.accept(ticket, submission).await? {
                Decision::Accepted(accepted) | Decision::Transplanted(accepted, _) => {
                    let change = accepted.head.unwrap_or_default().change;
                    if let Instruction::Revert(changes) = &editing.instruction {
                        let is_partial = !outcome.conflicts.is_empty() || !outcome.gone.is_empty();
                        self.records
                            .note_reverted(&ticket.project_id, changes, Reverted { by: change, is_partial })
                            .await
                            .ok();
                    }
                    return Ok(Undone { change, ..outcome });
                }
                Decision::Refused(mut violations) => {
                    violations.retain(|one| one.rule != CONTENT_MISSING || !at_hand.contains(&one.path));
                    if !violations.is_empty() {
                        return Err(refusal(&violations).into());
                    }
                    obstacle = "collections kept deleting the upload before it was saved";
                }
                Decision::Stale => obstacle = "others kept saving first",
            }
        }
        Err(Problem::new(Code::Unavailable, obstacle, "nothing was changed; try again").into())
    }

    async fn rounds(&self, record: &ProjectRecord, instruction: &Instruction) -> Result<Rounds> {
        let (edits, at) = match instruction {
            Instruction::Write { at, edits, .. } => (vec![edits.clone().into()], *at),
            Instruction::Put(put) => {
                self.putting(record, put.clone()).await.map(|(edits, at)| (vec![edits.into()], at))?
            }
            Instruction::Merge(merging) => return self.merging_rounds(record, merging).await,
            Instruction::Revert(changes) => (self.reverting(record, changes).await?, record.head.change),
            Instruction::Restore(restore) => {
                (vec![self.restoring(record, restore.clone()).await?.into()], record.head.change)
            }
        };
        Ok(Rounds { edits, moved: self.moved_since(record, at, None).await? })
    }

    /// What the edits come to, and what to submit, if anything.
    async fn prepare(
        &self,
        ticket: &Ticket,
        record: ProjectRecord,
        editing: Arc<Editing>,
        Rounds { edits: rounds, moved }: Rounds,
    ) -> Result<(Undone, Option<Attempt>)> {
        let (actor, scratch, settings) =
            (ticket.actor.clone(), self.storage.scratch.clone(), Settings::of(&record.project));
        let (rules, own) = (ticket.path_rules(&settings)?, self.project(&ticket.project_id));
        let fork = editing.instruction.merging().map(|merging| self.project(&merging.merged.fork_id));
        let seen = match editing.safeguards.as_seen {
            Some(_) => self.trees_at(&record, &[editing.safeguards.seen]).await?.pop(),
            None => None,
        };
        self.with_files(&ticket.project_id, move |stored, large| {
            let both = fork.as_ref().map(|fork| own.repository.objects_with(&fork.repository)).transpose()?;
            let objects =
                Overlay { new: Memory(editing.brought.blobs.0.clone()), stored: both.as_ref().unwrap_or(stored) };
            large.fork = fork.map(|fork| fork.id.clone());
            large.unstored.clone_from(&editing.brought.large);
            let mut draft = Draft::on(&record.head, objects, &settings, &actor.user, editing.on_conflict)?;
            rounds.into_iter().try_for_each(|round| draft.replay(large, round, &moved, &editing.instruction))?;
            let diff = draft.diff()?;
            if let Some((seen, watched)) = seen.zip(editing.safeguards.as_seen.as_ref()) {
                safeguards::require_as_seen(stored, [seen, record.head.tree_id()?], watched, &diff.files)?;
            }
            let (mut paths, Draft { objects, tree, mut conflicts, mut notes, gone, .. }) =
                (moves::list(&draft.objects, &diff.files), draft);
            let message = if editing.message.is_empty() { summary::summarize(&paths) } else { editing.message.clone() };
            let path_count = paths.len() as u64;
            paths.truncate(MAX_LISTED);
            conflicts.truncate(MAX_LISTED);
            notes.truncate(MAX_NOTES);
            let mut outcome = Undone {
                change: 0,
                paths,
                path_count,
                conflicts,
                patch: String::new(),
                gone: gone.into_iter().take(MAX_LISTED).collect(),
            };
            for file in changed_files(&objects, &diff.files, "").iter().filter(|_| editing.is_dry_run) {
                if outcome.patch.len() < MAX_PATCH_BYTES {
                    outcome.patch += &String::from_utf8_lossy(&file.patch(&objects, large)?);
                }
            }
            outcome.patch.truncate(outcome.patch.floor_char_boundary(MAX_PATCH_BYTES));
            // Accept checks it again. This tells a dry run too, and spares storing content.
            let forbidden = rules.check(&objects, tree, &diff.files)?;
            if !forbidden.is_empty() {
                return Err(refusal(&forbidden).into());
            }
            let is_stopped = editing.on_conflict == OnConflict::ChangeNothing && !outcome.conflicts.is_empty();
            if editing.is_dry_run || is_stopped || diff.files.is_empty() {
                return Ok((outcome, None));
            }

            let mut at_hand = HashSet::new();
            for (path, version) in diff.files.iter().filter_map(|file| Some((&file.path, file.after?))) {
                if let Some(pointer) = objects.pointer(version)?
                    && large.keep(pointer)?
                {
                    at_hand.insert(path.to_string());
                }
            }
            let (message, session) = (text::truncate(&message, MAX_MESSAGE_BYTES), &editing.session);
            let commit = NewCommit {
                tree,
                parent: record.head.commit_id()?,
                actor: &actor,
                session,
                time: time::now(),
                message,
                notes: &notes,
            };
            let (commit, mut ids) = (commit.encode(), diff.new_objects());
            ids.retain(|id| objects.new.0.contains_key(id) || both.is_some() && !stored.has(*id));
            let mut pack = write_pack(&objects, &commit, &ids, BufWriter::new(scratch.file()?))?;
            let commit = ObjectId::of(Kind::Commit, &commit)?.to_string();
            pack.rewind()?;
            let base = Some(record.head.position(&record.project.id));
            let header = SubmitHeader {
                base,
                commit,
                session: session.clone(),
                message: message.to_owned(),
                notes,
                ..SubmitHeader::default()
            };
            let submission = Submission {
                header,
                pack: pack.into_inner()?,
                pack_start: 0,
                transfer_time: Default::default(),
                merge: editing.instruction.merging().cloned(),
            };
            Ok((outcome, Some(Attempt { submission, at_hand })))
        })
        .await
    }
}

fn write_pack<W: Write>(objects: &dyn Objects, commit: &[u8], ids: &[ObjectId], output: W) -> Result<W> {
    let mut pack = PackWriter::new(output, ids.len() + 1)?;
    pack.add(Kind::Commit, commit)?;
    for id in ids {
        let (kind, data) = objects.find(*id)?.ok_or(ws_shared::git::Error::Missing(*id))?;
        pack.add(kind, &data)?;
    }
    Ok(pack.finish()?)
}

pub fn refusal(violations: &[Violation]) -> Problem {
    let Violation { path, rule, reason, hint } = violations.first().cloned().unwrap_or_default();
    let others = if violations.len() > 1 {
        format!(" (and {})", text::count(violations.len() - 1, "other path"))
    } else {
        String::new()
    };
    let message = format!("nothing was changed, because of {path}{others}: {reason}");
    match rule.as_str() {
        path_rules::PATH | path_rules::PROTECT => {
            Problem::new(Code::Forbidden, message, "use a token that may change that path, or ask an admin")
        }
        _ => Problem::invalid(message, hint),
    }
}
