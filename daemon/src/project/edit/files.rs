//! Writing, moving and deleting files, as edits.

use std::collections::BTreeMap;

use anyhow::Result;
use ws_shared::git::tree::Snapshot;
use ws_shared::git::{Mode, ObjectId, Objects, Version};
use ws_shared::merge::Repeats;
use ws_shared::path::{WsPath, is_within};
use ws_shared::problem::Problem;
use ws_shared::proto::{LogRequest, Undone};
use ws_shared::rebase::Edit;

use super::{Brought, Editing, Instruction, OnConflict};
use crate::access::ticket::Ticket;
use crate::project::Replica;
use crate::project::read::condition::Condition;
use crate::project::read::files::{self, parse_path};
use crate::storage::database::ProjectRecord;

fn edit(path: WsPath, from: Option<Version>, to: Option<Version>) -> Edit {
    Edit { path, from, to, landed: None }
}

/// Whole files to write, and files or folders to delete.
#[derive(Clone)]
pub struct Put {
    /// The change that the caller read. Without one, whatever the head has at the last moment is replaced.
    pub base: Option<u64>,
    /// With the blob of each.
    pub written: Vec<(WsPath, ObjectId)>,
    pub deleted: Vec<WsPath>,
    /// It must hold for the very head that the change follows.
    pub condition: Option<(WsPath, Condition)>,
}

fn writes(objects: &dyn Objects, tree: ObjectId, written: Vec<(WsPath, ObjectId)>) -> Result<Vec<Edit>> {
    let mut before = Snapshot::new(tree);
    let write = |(path, id): (WsPath, ObjectId)| {
        let from = before.file(objects, path.as_str())?;
        let mode = from.filter(|from| !from.is_link()).map_or(Mode::File, |from| from.mode);
        Ok(edit(path, from, Some(Version { mode, id })))
    };
    written.into_iter().map(write).collect()
}

impl Replica {
    /// Sending it again changes nothing more: what is there already, or gone already, needs no edit.
    pub async fn put(
        &self,
        ticket: &Ticket,
        put: Put,
        brought: Brought,
        message: String,
        session: String,
    ) -> Result<Undone> {
        let (instruction, on_conflict) = (Instruction::Put(put), OnConflict::ChangeNothing);
        self.edit(
            ticket,
            Editing {
                instruction,
                brought,
                on_conflict,
                is_dry_run: false,
                message,
                session,
                safeguards: Default::default(),
            },
        )
        .await
    }

    /// Fails unless the record's head meets the condition.
    pub async fn require(&self, record: &ProjectRecord, path: &WsPath, condition: &Condition) -> Result<()> {
        if condition.is_given() {
            let found = self.node_at(&record.project.id, record.head.tree_id()?, path.as_str()).await?;
            condition.check(found).map_err(|unmet| unmet.problem(path.as_str()))?;
        }
        Ok(())
    }

    /// The edits, and the change whose files they are of.
    pub(super) async fn putting(&self, record: &ProjectRecord, put: Put) -> Result<(Vec<Edit>, u64)> {
        let Put { base, written, deleted, condition } = put;
        if let Some((path, condition)) = &condition {
            self.require(record, path, condition).await?;
        }
        let (at, head) = (base.unwrap_or(record.head.change), record.head.tree_id()?);
        let tree = self.trees_at(record, &[at]).await?[0];
        let edits = self.with_files(&record.project.id, move |objects, _| {
            let (mut before, mut now, mut edits) = (Snapshot::new(tree), Snapshot::new(head), BTreeMap::new());
            for path in &deleted {
                if let (Some(node), Some(_)) = (before.node(objects, path.as_str())?, now.node(objects, path.as_str())?)
                {
                    let deletion = |(path, from): (WsPath, _)| (path.clone(), edit(path, Some(from), None));
                    edits.extend(files::all_at(objects, node, path)?.into_iter().map(deletion));
                }
            }
            edits.extend(writes(objects, tree, written)?.into_iter().map(|edit| (edit.path.clone(), edit)));
            Ok(edits.into_values().filter(|edit| edit.from != edit.to).collect())
        });
        Ok((edits.await?, at))
    }

    /// That put the files in place of what `tree` has.
    pub async fn edits_to_write(
        &self,
        record: &ProjectRecord,
        tree: ObjectId,
        written: Vec<(WsPath, ObjectId)>,
    ) -> Result<Vec<Edit>> {
        self.with_files(&record.project.id, move |objects, _| writes(objects, tree, written)).await
    }

    /// A form that is sent again, as after the back button, holds the lines that it added before.
    pub async fn repeats_since(&self, ticket: &Ticket, session: &str, at: u64) -> Result<Repeats> {
        let own_since = LogRequest { session: session.to_owned(), since: at, limit: 1, ..LogRequest::default() };
        let is_first = self.log(&ticket.project_id, &ticket.actor, own_since).await?.next_page().await?.is_empty();
        Ok(if is_first { Repeats::Keep } else { Repeats::Drop })
    }

    /// Of the file at a path after a change, or of all in the folder there.
    pub async fn edits_to_delete(&self, record: &ProjectRecord, at: u64, path: WsPath) -> Result<Vec<Edit>> {
        let tree = self.trees_at(record, &[at]).await?[0];
        self.with_files(&record.project.id, move |objects, _| {
            let all = files::all_at(objects, files::find(objects, tree, path.as_str(), at)?, &path)?;
            Ok(all.into_iter().map(|(path, version)| edit(path, Some(version), None)).collect())
        })
        .await
    }

    /// Of what the head has there, so that a folder's newer files do not stay behind. An edit that has both sides
    /// replaces a file.
    pub async fn edits_to_move(&self, record: &ProjectRecord, from: WsPath, to: WsPath) -> Result<Vec<Edit>> {
        if is_within(to.as_str(), from.as_str()) {
            return Err(Problem::invalid("it cannot be moved onto or into itself", "give another path").into());
        }
        let (inside, mut head) = (from.as_str().len(), Snapshot::new(record.head.tree_id()?));
        let deletions = self.edits_to_delete(record, record.head.change, from).await?;
        self.with_files(&record.project.id, move |objects, _| {
            let mut edits = BTreeMap::from_iter(deletions.iter().map(|one| (one.path.clone(), one.clone())));
            for deletion in deletions {
                let path = parse_path(&format!("{to}{}", &deletion.path.as_str()[inside..]))?;
                edits.insert(path.clone(), edit(path.clone(), head.file(objects, path.as_str())?, deletion.from));
            }
            Ok(edits.into_values().filter(|edit| edit.from != edit.to).collect())
        })
        .await
    }

    /// The conflict copy goes, and may first take the original's place. Each of the two may be a folder.
    pub async fn edits_to_resolve(
        &self,
        record: &ProjectRecord,
        at: u64,
        [original, copy]: [WsPath; 2],
        keeps_copy: bool,
    ) -> Result<Vec<Edit>> {
        let (tree, mut edits) =
            (self.trees_at(record, &[at]).await?[0], self.edits_to_delete(record, at, copy.clone()).await?);
        self.with_files(&record.project.id, move |objects, _| {
            let mut replacements = BTreeMap::new();
            if let Some(node) = Snapshot::new(tree).node(objects, original.as_str())?.filter(|_| keeps_copy) {
                replacements.extend(
                    files::all_at(objects, node, &original)?
                        .into_iter()
                        .map(|(path, old)| (path.clone(), edit(path, Some(old), None))),
                );
            }
            for deletion in edits.iter().filter(|_| keeps_copy) {
                let path = parse_path(&format!("{original}{}", &deletion.path.as_str()[copy.as_str().len()..]))?;
                replacements.entry(path.clone()).or_insert(edit(path, None, None)).to = deletion.from;
            }
            edits.extend(replacements.into_values().filter(|edit| edit.from != edit.to));
            Ok(edits)
        })
        .await
    }
}
