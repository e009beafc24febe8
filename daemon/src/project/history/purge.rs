//! Erasing a path from every commit, and its content from storage.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::ControlFlow;

use anyhow::Result;
use ws_shared::git::diff::{Diff, walk_files};
use ws_shared::git::tree::{Node, Snapshot, Tree};
use ws_shared::git::{Kind, ObjectId, Objects, Overlay};
use ws_shared::path::WsPath;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{Actor, Purged};
use ws_shared::rebase::{Edit, NoContents, Onto, Rebased, rebase};
use ws_shared::settings::Settings;
use ws_shared::text::one_line;

use super::replay::Replay;
use super::rewrite::Rewrite;
use crate::access::ticket::Ticket;
use crate::project::Replica;
use crate::project::upkeep::Lease;
use crate::support::blocking;

const MAX_OTHER_PATHS: usize = 100;

pub struct Eraser {
    path: WsPath,
    /// By the length of the path that is left, and the tree.
    done: HashMap<(usize, ObjectId), ObjectId>,
    erased: HashSet<ObjectId>,
    unrecorded: Vec<ObjectId>,
    /// The last version of the path, if it is a folder.
    last_folder: ObjectId,
}

impl Eraser {
    fn new(path: WsPath) -> Self {
        Self {
            path,
            done: HashMap::new(),
            erased: HashSet::new(),
            unrecorded: Vec::new(),
            last_folder: ObjectId::EMPTY_TREE,
        }
    }

    pub fn erase(&mut self, objects: &mut Overlay, root: ObjectId) -> Result<ObjectId> {
        self.erase_inside(objects, root, self.path.clone().as_str())
    }

    fn erase_inside(&mut self, objects: &mut Overlay, id: ObjectId, path: &str) -> Result<ObjectId> {
        if let Some(known) = self.done.get(&(path.len(), id)) {
            return Ok(*known);
        }
        let (tree, (name, rest)) = (Tree::load(objects, id)?, path.split_once('/').unwrap_or((path, "")));
        let replacement = match (tree.get(name.as_bytes()), rest) {
            (Some(node), "") => {
                self.note(objects, node)?;
                Some(ObjectId::EMPTY_TREE)
            }
            (Some(Node::Folder(old)), _) => Some(self.erase_inside(objects, old, rest)?).filter(|new| *new != old),
            _ => None,
        };
        let new = replacement
            .map_or(Ok(id), |folder| objects.new.write(Kind::Tree, tree.replacing(name.as_bytes(), folder)?))?;
        self.done.insert((path.len(), id), new);
        Ok(new)
    }

    fn note(&mut self, objects: &dyn Objects, node: Node) -> Result<()> {
        let mut versions = Vec::from_iter(node.file());
        if let Some(folder) = node.folder() {
            let diff = Diff::between(objects, std::mem::replace(&mut self.last_folder, folder), folder)?;
            versions.extend(diff.files.into_iter().filter_map(|file| file.after));
        }
        self.unrecorded.extend(
            versions
                .into_iter()
                .map(|version| version.id)
                .filter(|id| self.erased.insert(*id) && *id != ObjectId::EMPTY_BLOB),
        );
        Ok(())
    }

    pub fn take_unrecorded(&mut self) -> (WsPath, Vec<ObjectId>) {
        (self.path.clone(), std::mem::take(&mut self.unrecorded))
    }

    pub fn delete_from(&self, objects: &dyn Objects, settings: &Settings, tree: ObjectId) -> Result<Rebased> {
        let mut edits = Vec::new();
        let mut delete = |path, version| {
            edits.push(Edit { path, from: Some(version), to: None, landed: None });
            Ok(ControlFlow::Continue(()))
        };
        match Snapshot::new(tree).node(objects, self.path.as_str())? {
            Some(Node::File(version)) => delete(self.path.clone(), version).map(drop)?,
            Some(Node::Folder(folder)) => walk_files(objects, Some(&self.path), folder, &mut delete).map(drop)?,
            _ => {}
        }
        Ok(rebase(&Onto { objects, settings, tree, change: 0, user: "" }, &mut NoContents, &edits)?)
    }
}

impl Replica {
    pub async fn purge(&self, ticket: &Ticket, path: &str) -> Result<Purged> {
        ticket.require_admin()?;
        let (project_id, actor) = (&ticket.project_id, &ticket.actor);
        let invalid = |error| {
            Problem::invalid(
                format!("'{path}' is not a path in a project: {error}"),
                "give it from the project's root, as in config/key.txt",
            )
        };
        let path = WsPath::new(path.trim_start_matches("./").trim_matches('/')).map_err(invalid)?;
        let lease = self.lease(project_id).await?;
        let outcome = self.purge_under(&lease, project_id, actor, path).await;
        lease.release().await;
        outcome
    }

    async fn purge_under(&self, lease: &Lease, project_id: &str, actor: &Actor, path: WsPath) -> Result<Purged> {
        let start = self.readable(project_id).await?;
        let (stops, mut replay) =
            (self.stops(&start).await?, Replay::new(self.project(project_id), Some(Eraser::new(path.clone()))));
        let replay = blocking(move || replay.follow(&stops).map(|()| replay)).await?;
        if replay.eraser.as_ref().is_none_or(|eraser| eraser.erased.is_empty()) {
            // It may have been compacted away and still be stored, or a purge may have been cut short.
            self.collect_under(lease, 0).await?;
            let message = format!("'{path}' is nowhere in the history that the project keeps");
            return Err(Problem::new(
                Code::NotFound,
                message,
                "check the path with `wsctl log`; if it is right, none of its content is stored any more",
            )
            .into());
        }
        let rewrite = Rewrite {
            actor: actor.clone(),
            message: format!("Purge {} from all history", one_line(path.as_str())),
            thinned_through: start.history.thinned_through,
        };
        let (change, replay) = self.finish_rewrite(&start, replay, rewrite).await?;
        self.collect_under(lease, 0).await.map_err(|error| match error.downcast::<Problem>() {
            Ok(Problem { code, message, hint, .. }) => {
                let message = format!("'{path}' is gone from history, but its bytes may still be stored: {message}");
                Problem::new(code, message, format!("{hint}; then run `wsd gc`")).into()
            }
            Err(other) => other,
        })?;
        blocking(move || {
            let (tip, mut others) = (Vec::from_iter(replay.new_tip().map(|tip| tip.to_string())), BTreeSet::new());
            let erased = replay.eraser.map(|eraser| eraser.erased).unwrap_or_default();
            replay.project.repository.list_objects(&["--objects"], &tip, |id, path| {
                if erased.contains(&id) && id != ObjectId::EMPTY_BLOB && others.len() < MAX_OTHER_PATHS {
                    others.insert(path.to_owned());
                }
                Ok(())
            })?;
            Ok(Purged { change, versions: erased.len() as u64, same_content_at: others.into_iter().collect() })
        })
        .await
    }
}
