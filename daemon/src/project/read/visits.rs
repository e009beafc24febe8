//! How far each user and agent has followed the project.

use anyhow::Result;

use crate::project::Replica;
use crate::storage::database::Visitor;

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
