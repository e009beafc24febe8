//! The conflict copies at the head, and the files that they are copies of.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use ws_shared::conflict;
use ws_shared::git::diff::Diff;
use ws_shared::git::{self, ObjectId};
use ws_shared::path::{MAX_NAME_BYTES, MAX_PATH_BYTES, WsPath};
use ws_shared::problem::Problem;
use ws_shared::proto::{Change, LogRequest, MAX_NOTES, Note, note};

use super::files::parse_path;
use crate::access::ticket::Ticket;
use crate::project::Replica;
use crate::storage::database::ProjectRecord;

const MAX_KNOWN_PROJECTS: usize = 1000;
/// Of the copies that are new to one look. The others count by their names.
const MAX_CHECKED: usize = 100;

pub type Copies = Arc<BTreeSet<WsPath>>;

/// For each project, a tree and its conflict copies. The next caller looks only at what changed since.
pub type Known = Mutex<HashMap<String, (ObjectId, Copies)>>;

fn original_of(copy: &WsPath) -> Result<WsPath, Problem> {
    parse_path(&conflict::original_of(copy.as_str()).ok_or_else(|| {
        Problem::invalid(format!("'{copy}' is not a conflict copy"), "load the list of conflicts again")
    })?)
}

/// The file or folder that has the name of a copy: a folder that was in a file's way is set aside whole.
pub fn set_aside(copy: &WsPath) -> WsPath {
    let is_copy = |name: &&str| conflict::original_of(name).is_some();
    let inner: usize = copy.as_str().rsplit('/').take_while(|name| !is_copy(name)).map(|name| name.len() + 1).sum();
    copy.as_str()
        .get(..copy.as_str().len().saturating_sub(inner))
        .and_then(|own| WsPath::new(own).ok())
        .unwrap_or(copy.clone())
}

/// The folder around it may have been moved since.
pub fn conflict_of<'a>(change: &'a Change, copy: &WsPath) -> Option<&'a Note> {
    let own = set_aside(copy);
    change.notes.iter().find(|one| one.kind == note::CONFLICT && one.copy.split('/').any(|name| name == own.name()))
}

impl Replica {
    /// The change whose conflict made this copy, or else the first that has it.
    pub async fn maker_of(&self, ticket: &Ticket, copy: &WsPath) -> Result<Option<Change>> {
        let filter = LogRequest { path: copy.to_string(), ..LogRequest::default() };
        let (mut log, mut first) = (self.log(&ticket.project_id, &ticket.actor, filter).await?, None);
        while let page @ [.., oldest] = log.next_page().await?.as_slice() {
            if let Some(maker) = page.iter().find(|change| conflict_of(change, copy).is_some()) {
                return Ok(Some(maker.clone()));
            }
            first = Some(oldest.clone());
        }
        Ok(first)
    }

    /// Whether its author gave it such a name. What came from a fork or its source has no notes, and counts as a copy.
    async fn is_only_named_so(&self, ticket: &Ticket, copy: &WsPath) -> Result<bool> {
        let tells_all = |maker: &Change| maker.notes.len() < MAX_NOTES && maker.merged.is_none();
        Ok(self
            .maker_of(ticket, copy)
            .await?
            .is_some_and(|maker| tells_all(&maker) && conflict_of(&maker, copy).is_none()))
    }

    /// A long name was shortened for its copy, and only the change that made the copy has all of it.
    pub async fn original_beside(&self, ticket: &Ticket, copy: &WsPath) -> Result<WsPath> {
        // Cutting a name at a character leaves up to three bytes unused.
        if (copy.name().len() + 3 >= MAX_NAME_BYTES || copy.as_str().len() + 3 >= MAX_PATH_BYTES)
            && let Some(one) = self.maker_of(ticket, copy).await?.as_ref().and_then(|maker| conflict_of(maker, copy))
        {
            return Ok(parse_path(&one.path)?);
        }
        Ok(original_of(copy)?)
    }

    pub async fn conflict_copies(&self, ticket: &Ticket, record: &ProjectRecord) -> Result<Copies> {
        let (id, tree) = (&record.project.id, record.head.tree_id()?);
        let (known_tree, known) =
            self.known_conflicts.lock().get(id).cloned().unwrap_or((ObjectId::EMPTY_TREE, Copies::default()));
        if known_tree == tree {
            return Ok(known);
        }
        let old = known.clone();
        let mut copies = self
            .with_files(id, move |objects, _| {
                let (mut copies, diff) = match Diff::between(objects, known_tree, tree) {
                    Err(git::Error::Missing(_)) => {
                        (BTreeSet::new(), Diff::between(objects, ObjectId::EMPTY_TREE, tree)?)
                    }
                    diff => ((*known).clone(), diff?),
                };
                for file in diff.files.into_iter().filter(|file| original_of(&file.path).is_ok()) {
                    if file.after.is_some() {
                        copies.insert(file.path)
                    } else {
                        copies.remove(&file.path)
                    };
                }
                Ok(copies)
            })
            .await?;
        for copy in Vec::from_iter(copies.difference(&old).take(MAX_CHECKED).cloned()) {
            if self.is_only_named_so(ticket, &copy).await? {
                copies.remove(&copy);
            }
        }
        let copies = Arc::new(copies);
        let mut all = self.known_conflicts.lock();
        if all.len() >= MAX_KNOWN_PROJECTS {
            all.clear();
        }
        all.insert(id.clone(), (tree, copies.clone()));
        Ok(copies)
    }
}
