//! How far each user and agent has followed a project.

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

impl Records {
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
