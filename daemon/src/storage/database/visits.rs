//! How far each user and agent has followed a project.

use std::collections::BTreeSet;

use anyhow::Result;
use ws_shared::proto::Actor;

use super::{Records, Write};

/// Having the files in a folder is not having looked at the timeline, so each has its own mark.
pub enum Visitor {
    Folder(Actor),
    Browser(Actor),
}

fn partition(project_id: &str) -> String {
    format!("visits/{project_id}")
}

fn key(visitor: &Visitor) -> Result<String> {
    let (kind, actor) = match visitor {
        Visitor::Folder(actor) => ("folder", actor),
        Visitor::Browser(actor) => ("browser", actor),
    };
    Ok(serde_json::to_string(&[kind, &actor.user, &actor.agent])?)
}

pub(super) fn write(project_id: &str, visitor: &Visitor, change: u64) -> Result<Write> {
    Write::put(&partition(project_id), &key(visitor)?, &change)
}

fn opened_key(actor: &Actor) -> Result<String> {
    Ok(serde_json::to_string(&["opened", &actor.user, &actor.agent])?)
}

impl Records {
    /// The changes that a person has looked at one by one.
    pub async fn opened(&self, project_id: &str, actor: &Actor) -> Result<BTreeSet<u64>> {
        Ok(self.get(&partition(project_id), &opened_key(actor)?).await?.map(|all| all.value).unwrap_or_default())
    }

    /// Only the latest are kept.
    pub async fn set_opened(&self, project_id: &str, actor: &Actor, changes: BTreeSet<u64>) -> Result<()> {
        const MOST: usize = 5000;
        let latest = Vec::from_iter(changes.into_iter().rev().take(MOST));
        self.write_all(vec![Write::put(&partition(project_id), &opened_key(actor)?, &latest)?]).await
    }

    pub async fn last_visit(&self, project_id: &str, visitor: &Visitor) -> Result<Option<u64>> {
        Ok(self.get(&partition(project_id), &key(visitor)?).await?.map(|change| change.value))
    }

    /// RACE: of two at once the older may win, and then a few changes are reported again.
    pub async fn visit(&self, project_id: &str, visitor: &Visitor, change: u64) -> Result<()> {
        if self.last_visit(project_id, visitor).await? < Some(change) {
            self.write_all(vec![write(project_id, visitor, change)?]).await?;
        }
        Ok(())
    }
}
