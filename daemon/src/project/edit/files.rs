//! Writing, moving and deleting files, as edits.

use std::collections::BTreeMap;

use anyhow::Result;
use ws_shared::git::tree::Snapshot;
use ws_shared::git::{Kind, Memory, Mode, ObjectId, Objects, Version};
use ws_shared::merge::{Repeats, line_ends};
use ws_shared::path::{WsPath, is_within};
use ws_shared::problem::Problem;
use ws_shared::proto::{LogRequest, Undone};
use ws_shared::rebase::{Contents, Edit};
use ws_shared::settings::Settings;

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
        self.edit(ticket, Editing { instruction, brought, on_conflict, is_dry_run: false, message, session }).await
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

    /// Of what the head has there, so that a folder's newer files do not stay behind.
    pub async fn edits_to_move(&self, record: &ProjectRecord, from: WsPath, to: &WsPath) -> Result<Vec<Edit>> {
        if is_within(to.as_str(), from.as_str()) {
            return Err(Problem::invalid("it cannot be moved onto or into itself", "give another path").into());
        }
        let (inside, mut edits) = (from.as_str().len(), Vec::new());
        for deletion in self.edits_to_delete(record, record.head.change, from).await? {
            edits.push(edit(parse_path(&format!("{to}{}", &deletion.path.as_str()[inside..]))?, None, deletion.from));
            edits.push(deletion);
        }
        Ok(edits)
    }

    /// The conflict copy goes, and its content may replace the original's.
    pub async fn edits_to_resolve(
        &self,
        record: &ProjectRecord,
        at: u64,
        [original, copy]: [WsPath; 2],
        keeps_copy: bool,
    ) -> Result<Vec<Edit>> {
        let tree = self.trees_at(record, &[at]).await?[0];
        self.with_files(&record.project.id, move |objects, _| {
            let ours = files::find_file(objects, tree, copy.as_str(), at)?;
            let theirs = Snapshot::new(tree).file(objects, original.as_str())?;
            let replacement = keeps_copy.then(|| edit(original, theirs, Some(ours)));
            Ok([edit(copy, Some(ours), None)].into_iter().chain(replacement).collect())
        })
        .await
    }

    /// For text that was typed over `original`, whose line ends it gets. Also returns the content that the edits need.
    pub async fn edits_to_save_text(
        &self,
        record: &ProjectRecord,
        path: WsPath,
        original: Option<(Version, String)>,
        text: String,
    ) -> Result<(Vec<Edit>, Brought)> {
        let (settings, (from, old_text)) = (Settings::of(&record.project), original.unzip());
        self.with_files(&record.project.id, move |_, large| {
            let (mut blob, mut blobs) =
                (line_ends::like(&old_text.unwrap_or_default(), &text).into_bytes(), Memory::default());
            if settings.wants_lfs(&path, blob.len() as u64, &blob) {
                blob = large.store(&mut blob.as_slice())?.encode();
            }
            let to = Version { mode: from.map_or(Mode::File, |from| from.mode), id: blobs.write(Kind::Blob, blob)? };
            let brought = Brought { blobs, large: std::mem::take(&mut large.unstored) };
            Ok((Vec::from_iter((from != Some(to)).then(|| edit(path, from, Some(to)))), brought))
        })
        .await
    }
}
