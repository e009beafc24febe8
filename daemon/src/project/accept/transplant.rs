//! Accepting a commit whose base is no longer the head, if nothing since bears on its paths.

use std::collections::HashSet;

use anyhow::Result;
use ws_shared::git::commit::Commit;
use ws_shared::git::diff::Diff;
use ws_shared::git::{self, Kind, ObjectId};
use ws_shared::proto::{self, Head, MAX_NOTES, SubmitHeader};
use ws_shared::rebase::transplant::{self, Offer, Touched};

use super::quarantine::Quarantine;
use crate::project::Replica;
use crate::storage::database::ProjectRecord;

/// Others wait while these are read and compared. Past them a submit is stale.
const MOST_CHANGES: u64 = 10_000;
const MOST_PATHS: usize = 250_000;

/// What happened between a submit's base and the head.
pub struct Missed {
    base_commit: Option<ObjectId>,
    base_tree: ObjectId,
    touched: Touched,
}

pub struct Transplanted {
    pub commit: ObjectId,
    /// The trees and blobs that the submit brought, which its sender need not be sent.
    pub offered: HashSet<ObjectId>,
}

impl Replica {
    /// None if the submit is stale, whatever its paths are.
    pub(super) async fn missed_by(&self, header: &SubmitHeader, record: &ProjectRecord) -> Result<Option<Missed>> {
        let (id, head) = (&record.project.id, record.head.change);
        // Its notes may have been cut off, and without a unit a repeat could not be told.
        let is_complete = header.may_transplant && !header.unit.is_empty() && header.notes.len() < MAX_NOTES;
        let oldest = record.history.rewritten_at.max(head.saturating_sub(MOST_CHANGES));
        let base = header.base.as_ref().filter(|base| base.project_id == *id && (oldest..head).contains(&base.change));
        let Some(base) = base.filter(|_| is_complete) else { return Ok(None) };

        let (mut then, mut touched) = (Head::default(), Touched::default());
        let mut outbox = self.records.outbox(id, base.change.saturating_sub(1), head);
        while !outbox.is_done() {
            for change in outbox.next_batch().await? {
                if change.number == base.change {
                    (then.commit, then.tree) = (change.commit, change.tree_after);
                } else if change.unit == header.unit || touched.count() > MOST_PATHS {
                    return Ok(None);
                } else {
                    touched.add(&change);
                }
            }
        }
        let missed = Missed { base_commit: then.commit_id()?, base_tree: proto::tree_id(&then.tree)?, touched };
        Ok((then.tree == base.tree).then_some(missed))
    }
}

impl Missed {
    /// Gives the quarantine a commit like the submit's, on the head. It is still to be examined.
    pub fn transplant(
        &self,
        quarantine: &mut Quarantine,
        header: &SubmitHeader,
        head: &Head,
    ) -> git::Result<Option<Transplanted>> {
        let commit = Commit::load(quarantine, header.commit.parse()?)?;
        let diff = Diff::bounded(quarantine, self.base_tree, commit.tree, MOST_PATHS)?;
        if commit.parents != Vec::from_iter(self.base_commit) || !diff.refused.is_empty() {
            return Ok(None);
        }
        let offer =
            Offer { base: self.base_tree, files: &diff.files, notes: &header.notes, is_view: !header.only.is_empty() };
        let Some((tree, mut made)) = transplant::onto(quarantine, head.tree_id()?, &self.touched, &offer)? else {
            return Ok(None);
        };
        let id = made.write(Kind::Commit, commit.replayed(tree, &Vec::from_iter(head.commit_id()?)))?;
        quarantine.add(made);
        Ok(Some(Transplanted { commit: id, offered: diff.new_objects().into_iter().collect() }))
    }
}
