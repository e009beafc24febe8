//! Revert and restore, as edits.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use ws_shared::git::ObjectId;
use ws_shared::git::diff::{Diff, Difference};
use ws_shared::git::tree::Snapshot;
use ws_shared::moves::{self, Folders};
use ws_shared::path::is_within;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{LogRequest, Note, PathChange, Restore, UndoRequest, Undone, op};
use ws_shared::rebase::Edit;
use ws_shared::text::{count, one_line};

use super::renames::Renames;
use super::{Brought, Editing, Instruction, OnConflict, Round, Safeguards};
use crate::access::ticket::Ticket;
use crate::project::Replica;
use crate::project::read::files;
use crate::storage::database::ProjectRecord;
use crate::support::errors::no_such_change;

const MAX_REVERTED: usize = 100_000;

pub(super) fn towards(file: Difference) -> Edit {
    Edit { path: file.path, from: file.before, to: file.after, landed: None }
}

fn unclear() -> Problem {
    let hint = "name either changes, or a session, or an agent and perhaps since when, or a path to restore";
    Problem::invalid("it is not clear what to undo", hint)
}

impl Replica {
    pub async fn undo(&self, ticket: &Ticket, request: UndoRequest) -> Result<Undone> {
        self.undo_with(ticket, request, Safeguards::default()).await
    }

    pub async fn undo_with(&self, ticket: &Ticket, request: UndoRequest, safeguards: Safeguards) -> Result<Undone> {
        let UndoRequest { changes, of_session, of_agent, since, restore, dry_run, skip_conflicts, message, session } =
            request;
        let (description, instruction) = match (changes.as_slice(), of_session.as_str(), restore) {
            ([], "", None) if !of_agent.is_empty() => {
                let what = format!(
                    "the agent '{of_agent}'{}",
                    if since > 0 { format!(" after change {since}") } else { String::new() }
                );
                let changes = self
                    .changes_matching(
                        ticket,
                        LogRequest { agent: of_agent.clone(), since, ..LogRequest::default() },
                        &what,
                    )
                    .await?;
                (
                    format!("Revert agent {}: {}", one_line(&of_agent), count(changes.len(), "change")),
                    Instruction::Revert(changes),
                )
            }
            _ if !of_agent.is_empty() || since > 0 => return Err(unclear().into()),
            ([], "", Some(restore)) => {
                let path = if restore.path.is_empty() { "all files".into() } else { one_line(&restore.path) };
                (format!("Restore {path} as of change {}", restore.at), Instruction::Restore(restore))
            }
            ([number], "", None) => {
                let subject =
                    self.records.change(&ticket.project_id, *number).await?.unwrap_or_default().subject().to_owned();
                (format!("Revert change {number}: {subject}"), Instruction::Revert(changes))
            }
            ([_, ..], "", None) if changes.len() <= MAX_REVERTED => (
                format!("Revert changes {}", changes.iter().map(u64::to_string).collect::<Vec<_>>().join(", ")),
                Instruction::Revert(changes),
            ),
            ([], label, None) if !label.is_empty() => {
                let filter = LogRequest { session: label.to_owned(), ..LogRequest::default() };
                let changes = self.changes_matching(ticket, filter, &format!("the session '{label}'")).await?;
                (
                    format!("Revert session {}: {}", one_line(label), count(changes.len(), "change")),
                    Instruction::Revert(changes),
                )
            }
            _ => return Err(unclear().into()),
        };
        let on_conflict = if skip_conflicts { OnConflict::Skip } else { OnConflict::ChangeNothing };
        let message = if message.is_empty() { description } else { message };
        self.edit(
            ticket,
            Editing {
                instruction,
                brought: Brought::default(),
                on_conflict,
                is_dry_run: dry_run,
                message,
                session,
                safeguards,
            },
        )
        .await
    }

    /// `what` is the filter in words.
    async fn changes_matching(&self, ticket: &Ticket, filter: LogRequest, what: &str) -> Result<Vec<u64>> {
        let mut log = self.log(&ticket.project_id, &ticket.actor, filter).await?;
        let mut numbers = Vec::new();
        while let page @ [_, ..] = log.next_page().await?.as_slice() {
            numbers.extend(page.iter().map(|change| change.number));
        }
        let unknown = Problem::new(
            Code::NotFound,
            format!("no change has {what}"),
            "see each change's agent and session with `wsctl log`",
        );
        if numbers.is_empty() { Err(unknown.into()) } else { Ok(numbers) }
    }

    /// Newest first, each with its edits sent after the files that were moved since.
    pub(super) async fn reverting(&self, record: &ProjectRecord, changes: &[u64]) -> Result<Vec<Round>> {
        let changes = BTreeSet::from_iter(changes.iter().copied());
        if let Some(wrong) = changes.iter().find(|number| !(1..=record.head.change).contains(*number)) {
            return Err(no_such_change(*wrong, record.head.change).into());
        }
        let ends: Vec<_> = changes.iter().flat_map(|number| [*number, number - 1]).collect();
        let trees = self.trees_at(record, &ends).await.map_err(|error| match error.downcast::<Problem>() {
            Ok(thinned) => {
                Problem { hint: format!("only `wsctl restore` can go back that far; {}", thinned.hint), ..thinned }
                    .into()
            }
            Err(other) => other,
        })?;
        let spans: HashMap<u64, Vec<ObjectId>> =
            changes.iter().copied().zip(trees.chunks(2).map(<[_]>::to_vec)).collect();
        let later = self.moves_since(record, changes.first().map_or(u64::MAX, |first| first - 1)).await?;
        self.with_files(&record.project.id, move |objects, _| {
            let (mut rounds, mut renames) = (Vec::new(), Renames::default());
            for number in later.keys().chain(&changes).collect::<BTreeSet<_>>().into_iter().rev() {
                let Some(span) = spans.get(number) else {
                    renames.step_back(&later[number].paths);
                    continue;
                };
                let mut inverse = Diff::between(objects, span[0], span[1])?.files;
                // A file that someone moved on stays where they put it, and only loses its edit.
                let mut overtaken = Vec::new();
                for (from, to) in moves::between(objects, &inverse) {
                    let (path, earlier) = (inverse[from].path.to_string(), inverse[to].path.to_string());
                    if renames.has_moved(&path) {
                        inverse[from].after = inverse[to].after.take();
                        overtaken.push(PathChange { path, op: op::MOVE.into(), from: earlier });
                    }
                }
                inverse.retain(|file| file.before != file.after);
                let follow = |edit: Edit| if edit.from.is_some() { renames.follow(edit) } else { edit };
                let moved =
                    later.get(number).into_iter().flat_map(|change| &change.notes).filter_map(Note::folder_move);
                let (new, gone) = moved.map(|(from, to)| (from.to_string(), to.to_string())).unzip();
                let edits = inverse.into_iter().map(towards).map(follow).collect();
                rounds.push(Round { edits, folders: Folders { gone, new } });
                renames.step_back(&overtaken);
            }
            Ok(rounds)
        })
        .await
    }

    /// That bring back the file or folder at a path after a change. A file that was moved since gets its old content
    /// where it is now.
    pub async fn edits_to_restore(&self, record: &ProjectRecord, path: &str, at: u64) -> Result<Vec<Edit>> {
        let edits = self.restoring(record, Restore { path: path.into(), at, exact: false }).await?;
        let (moved, mut head) = (self.moved_since(record, at, None).await?, Snapshot::new(record.head.tree_id()?));
        self.with_files(&record.project.id, move |objects, _| {
            let mut followed = BTreeMap::new();
            for edit in edits {
                let place = moved.files.get(&edit.path).filter(|_| edit.from.is_none());
                let edit = match place.zip(place.map(|now| head.file(objects, now.as_str())).transpose()?.flatten()) {
                    Some((now, version)) => Edit { path: now.clone(), from: Some(version), ..edit },
                    None => edit,
                };
                followed.entry(edit.path.clone()).or_insert(edit);
            }
            Ok(followed.into_values().filter(|edit| edit.from != edit.to).collect())
        })
        .await
    }

    pub(super) async fn restoring(
        &self,
        record: &ProjectRecord,
        Restore { path, at, exact }: Restore,
    ) -> Result<Vec<Edit>> {
        let (then, now) = (self.trees_at(record, &[at]).await?[0], record.head.tree_id()?);
        self.with_files(&record.project.id, move |objects, _| {
            files::find(objects, then, &path, at)?;
            let wanted = |file: &Difference| is_within(file.path.as_str(), &path) && (exact || file.after.is_some());
            Ok(Diff::between(objects, now, then)?.files.into_iter().filter(wanted).map(towards).collect())
        })
        .await
    }
}
