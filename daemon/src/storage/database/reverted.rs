//! Which changes were undone, and by which. A revert notes it after its own change, so a kill in between loses the note.

use std::collections::HashMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Records, Write};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Reverted {
    pub by: u64,
    /// That revert left some files as they were.
    pub is_partial: bool,
}

fn partition(project_id: &str) -> String {
    format!("reverted/{project_id}")
}

impl Records {
    pub async fn note_reverted(&self, project_id: &str, changes: &[u64], reverted: Reverted) -> Result<()> {
        let changes = std::collections::BTreeSet::from_iter(changes);
        let write = |number: &u64| Write::put(&partition(project_id), &number.to_string(), &reverted);
        self.write_all(changes.into_iter().map(write).collect::<Result<_>>()?).await
    }

    /// No number comes twice.
    pub async fn reverted(
        &self,
        project_id: &str,
        changes: impl Iterator<Item = u64>,
    ) -> Result<HashMap<u64, Reverted>> {
        let keys = Vec::from_iter(changes.map(|number| number.to_string()));
        let found = self.get_many::<Reverted>(&partition(project_id), &keys).await?;
        found.into_iter().map(|(key, reverted)| Ok((key.parse()?, reverted.value))).collect()
    }
}
