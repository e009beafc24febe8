//! How far each user and agent has followed the project.

use std::collections::BTreeSet;

use anyhow::Result;
use ws_shared::proto::{Actor, Change};

use crate::project::Replica;
use crate::storage::database::{ProjectRecord, Visitor};

impl Replica {
    pub async fn last_visit(&self, project_id: &str, visitor: &Visitor) -> Result<Option<u64>> {
        self.records.last_visit(project_id, visitor).await
    }

    /// A number beyond the head stands for the head.
    pub async fn record_visit(&self, project_id: &str, visitor: &Visitor, change: u64) -> Result<()> {
        let head = self.records.project(project_id).await?.head.change;
        self.records.visit(project_id, visitor, change.min(head)).await
    }
}

/// Which changes a person has yet to look at.
pub struct Unseen {
    actor: Actor,
    /// All through this one were marked as seen.
    through: u64,
    /// Without such a mark: when they first signed in.
    since: u64,
    opened: BTreeSet<u64>,
}

impl Unseen {
    pub fn has(&self, change: &Change) -> bool {
        change.number > self.through
            && change.time >= self.since
            && change.path_count > 0
            && change.actor() != self.actor
            && !self.opened.contains(&change.number)
    }
}

impl Replica {
    pub async fn unseen(&self, project_id: &str, actor: &Actor) -> Result<Unseen> {
        let mark = self.last_visit(project_id, &Visitor::Browser(actor.clone())).await?;
        let since = if mark.is_some() { 0 } else { self.records.first_sign_in(&actor.user).await?.unwrap_or(u64::MAX) };
        let opened = self.records.opened(project_id, actor).await?;
        Ok(Unseen { actor: actor.clone(), through: mark.unwrap_or(0), since, opened })
    }

    /// Among the latest changes.
    pub async fn has_unseen(&self, record: &ProjectRecord, actor: &Actor) -> Result<bool> {
        const LATEST: u64 = 50;
        let (unseen, head) = (self.unseen(&record.project.id, actor).await?, record.head.change);
        let from = unseen.through.max(head.saturating_sub(LATEST));
        Ok(from < head
            && self
                .records
                .changes_after(&record.project.id, from, head)
                .await?
                .iter()
                .any(|change| unseen.has(change)))
    }

    pub async fn note_opened(&self, project_id: &str, actor: &Actor, changes: &[Change]) -> Result<()> {
        let mut unseen = self.unseen(project_id, actor).await?;
        let new = Vec::from_iter(changes.iter().filter(|change| unseen.has(change)).map(|change| change.number));
        if new.is_empty() {
            return Ok(());
        }
        unseen.opened.extend(new);
        self.records.set_opened(project_id, actor, unseen.opened.split_off(&(unseen.through + 1))).await
    }
}
