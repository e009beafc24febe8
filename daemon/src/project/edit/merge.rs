//! Bringing a fork's work into its source: what the fork did since the last merge, replayed on the source's head.

use std::sync::Arc;

use anyhow::Result;
use ws_shared::contract::over_total;
use ws_shared::git::diff::Diff;
use ws_shared::git::{ObjectId, Objects};
use ws_shared::moves::Folders;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{Actor, MergeRequest, Merged, Undone};
use ws_shared::settings::Settings;
use ws_shared::text::one_line;

use super::undo::towards;
use super::{Brought, Editing, Instruction, OnConflict, Round, Rounds, refusal};
use crate::access::ticket::Ticket;
use crate::project::Replica;
use crate::storage::database::{History, ProjectRecord, Write};

const MAX_AUTHORS: usize = 50;

pub struct Merging {
    pub merged: Merged,
    /// The fork as it was read.
    fork: ProjectRecord,
    /// The fork's tree as of the last merge, and now.
    trees: [ObjectId; 2],
    /// The source's change that the fork started from.
    forked_at: u64,
}

fn message(given: &str, Merged { fork, through, authors, .. }: &Merged) -> String {
    let subject = if given.is_empty() { format!("Merge {fork}") } else { given.to_owned() };
    let authors: Vec<_> = authors.iter().map(|author| one_line(&author.to_string()).into_owned()).collect();
    format!("{subject}\n\nThe work in {fork} up to its change {through}, by {}.", authors.join(", "))
}

impl Replica {
    /// `ticket` is the fork's.
    pub async fn merge(&self, ticket: &Ticket, request: MergeRequest) -> Result<Undone> {
        self.merge_as_seen(ticket, request, None).await
    }

    /// Nothing is merged if the fork's head is another than `seen`.
    pub async fn merge_as_seen(&self, ticket: &Ticket, request: MergeRequest, seen: Option<u64>) -> Result<Undone> {
        // The fork's objects and content must stay, and so must the base.
        let lease = self.lease(&ticket.project_id).await?;
        let outcome = self.merge_under_lease(ticket, request, seen).await;
        lease.release().await;
        outcome
    }

    async fn merge_under_lease(&self, ticket: &Ticket, request: MergeRequest, seen: Option<u64>) -> Result<Undone> {
        let fork = self.readable(&ticket.project_id).await?;
        if seen.is_some_and(|seen| seen != fork.head.change) {
            let message = "nothing was merged, as the fork has changed since you looked";
            return Err(Problem::new(Code::PreconditionFailed, message, "look at it again").into());
        }
        let Some(origin) = fork.project.forked_from.clone() else {
            let message =
                format!("'{}' is no fork, or was forked by a server that kept no record of its source", ticket.project);
            return Err(
                Problem::invalid(message, "name the fork, and not its source; `wsctl project fork` makes one").into()
            );
        };
        let source = ticket.for_source(&origin)?;
        if self.records.find_project(&origin.project_id).await?.is_none() {
            let message = format!("'{}', which '{}' was forked from, was deleted", origin.project, ticket.project);
            return Err(Problem::new(
                Code::NotFound,
                message,
                "go on in the fork, or get its files with `wsctl export`",
            )
            .into());
        }
        let (base, through) = (fork.history.merged_through, fork.head.change);
        let authors = self.authors_after(&fork, base).await?;
        let merged = Merged { fork_id: fork.project.id.clone(), fork: ticket.project.clone(), through, authors };
        let trees = [self.trees_at(&fork, &[base]).await?[0], fork.head.tree_id()?];
        let editing = Editing {
            message: message(&request.message, &merged),
            instruction: Instruction::Merge(Arc::new(Merging { merged, fork, trees, forked_at: origin.change })),
            brought: Brought::default(),
            on_conflict: if request.keep_both { OnConflict::KeepBoth } else { OnConflict::ChangeNothing },
            is_dry_run: request.dry_run,
            session: request.session,
            safeguards: Default::default(),
        };
        self.edit(&source, editing).await
    }

    /// The source's change that merged the fork up to its change `through`, if it is among the latest.
    pub async fn merge_of(&self, fork: &ProjectRecord, through: u64) -> Result<Option<u64>> {
        const LATEST: u64 = 50;
        let Some(origin) = &fork.project.forked_from else { return Ok(None) };
        let head = self.records.project(&origin.project_id).await?.head.change;
        let changes = self.records.changes_after(&origin.project_id, head.saturating_sub(LATEST), head).await?;
        let is_it = |merged: &Merged| merged.fork_id == fork.project.id && merged.through == through;
        Ok(changes.iter().find(|change| change.merged.as_ref().is_some_and(is_it)).map(|change| change.number))
    }

    /// Of the changes to files, in the order of their first.
    async fn authors_after(&self, fork: &ProjectRecord, base: u64) -> Result<Vec<Actor>> {
        let (mut outbox, mut authors) = (self.records.outbox(&fork.project.id, base, fork.head.change), Vec::new());
        while !outbox.is_done() {
            for change in outbox.next_batch().await?.into_iter().filter(|change| change.path_count > 0) {
                for author in
                    [change.actor()].into_iter().chain(change.merged.into_iter().flat_map(|merged| merged.authors))
                {
                    if authors.len() < MAX_AUTHORS && !authors.contains(&author) {
                        authors.push(author);
                    }
                }
            }
        }
        Ok(authors)
    }

    pub(super) async fn merging_rounds(&self, source: &ProjectRecord, merging: &Merging) -> Result<Rounds> {
        let (trees, fork_id) = (merging.trees, &merging.merged.fork_id);
        let (round, large) = self
            .with_files(fork_id, move |objects, _| {
                let (files, mut large) = (Diff::between(objects, trees[0], trees[1])?.files, Vec::new());
                for (path, version) in files.iter().filter_map(|file| Some((&file.path, file.after?))) {
                    large.extend(objects.pointer(version)?.map(|pointer| (path.clone(), pointer)));
                }
                let folders = Folders::between(objects, trees, &files)?;
                Ok((Round { edits: files.into_iter().map(towards).collect(), folders }, large))
            })
            .await?;
        let hashes: Vec<_> = large.iter().map(|(_, pointer)| pointer.oid).collect();
        let (stored, limit) =
            (self.records.contents(&source.project.id, hashes).await?, Settings::of(&source.project).stored_total);
        let mut total = source.stored_bytes();
        for (path, pointer) in large.iter().filter(|(_, pointer)| !stored.contains_key(pointer)) {
            total += pointer.size;
            if total > limit {
                return Err(refusal(&[over_total(path, "stored-total", limit)]).into());
            }
        }
        Ok(Rounds { edits: vec![round], moved: self.moved_since(source, merging.forked_at, Some(fork_id)).await? })
    }

    /// It is written together with the source's head, so no work is merged twice.
    pub(in crate::project) async fn move_merge_base(&self, Merging { merged, fork, .. }: &Merging) -> Result<Write> {
        if self.records.project(&merged.fork_id).await?.history.value != fork.history.value {
            return Err(
                Problem::new(Code::Unavailable, "other upkeep of the fork got in between", "run it again").into()
            );
        }
        fork.replace_history(&History { merged_through: merged.through, ..fork.history.value.clone() })
    }
}
