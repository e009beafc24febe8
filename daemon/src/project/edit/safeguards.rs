//! What keeps a person's form from being done twice, or to something other than what they saw.

use anyhow::Result;
use ws_shared::git::diff::Difference;
use ws_shared::git::tree::Snapshot;
use ws_shared::git::{ObjectId, Objects};
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{Change, LogRequest, Undone};

use crate::access::ticket::Ticket;
use crate::project::Replica;

/// Of one user, after a form was shown.
const MOST_OWN_CHANGES: u64 = 500;

#[derive(Clone, Default)]
pub struct Safeguards {
    /// The head that the form showed.
    pub seen: u64,
    /// It is the same each time the form is sent. If a change after `seen` has it, that change is the answer.
    pub unit: Option<String>,
    /// If it is given, nothing is changed unless these paths, and all that would be changed, are as they were then.
    pub as_seen: Option<Vec<String>>,
}

/// The trees are of what was seen, and of the head.
pub(super) fn require_as_seen(
    objects: &dyn Objects,
    trees: [ObjectId; 2],
    watched: &[String],
    changed: &[Difference],
) -> Result<()> {
    let [mut then, mut now] = trees.map(Snapshot::new);
    let changed = changed.iter().map(|file| file.path.as_str()).filter(|path| *path != ws_shared::attributes::FILE);
    for path in watched.iter().map(String::as_str).chain(changed) {
        if then.node(objects, path)? != now.node(objects, path)? {
            let message = format!("nothing was changed, as someone has changed '{path}' since you looked");
            return Err(Problem::new(Code::PreconditionFailed, message, "look at it again").into());
        }
    }
    Ok(())
}

impl Replica {
    /// The caller's own after `since` whose unit starts so, newest first.
    pub(super) async fn changes_of_unit(&self, ticket: &Ticket, start: &str, since: u64) -> Result<Vec<Change>> {
        let filter =
            LogRequest { user: ticket.actor.user.clone(), since, limit: MOST_OWN_CHANGES, ..LogRequest::default() };
        let mut changes = self.log(&ticket.project_id, &ticket.actor, filter).await?.all().await?;
        changes.retain(|change| change.unit.starts_with(start));
        Ok(changes)
    }

    /// What came of the form, if it was sent before.
    pub async fn done_before(&self, ticket: &Ticket, safeguards: &Safeguards) -> Result<Option<Undone>> {
        let Some(unit) = &safeguards.unit else { return Ok(None) };
        let change = self.changes_of_unit(ticket, unit, safeguards.seen).await?.into_iter().next();
        Ok(change.map(|Change { number, paths, path_count, .. }| Undone {
            change: number,
            paths,
            path_count,
            ..Undone::default()
        }))
    }
}
