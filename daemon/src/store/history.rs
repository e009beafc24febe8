//! The head and the outbox, which only ever move together.

use anyhow::Result;
use ws_shared::proto::{Change, Head};

use super::projects::{self, GIT_BYTES, HEAD};
use super::{Order, PAGE, ProjectRecord, Records, Write};

fn partition(project_id: &str) -> String {
    format!("changes/{project_id}")
}

/// Padded, so that keys sort as numbers.
fn key(number: u64) -> String {
    format!("{number:020}")
}

impl Records {
    /// Moves the head and appends the change, if the head is still the one in `base`.
    pub async fn swap_head(
        &self,
        base: &ProjectRecord,
        head: &Head,
        change: &Change,
        added_bytes: u64,
    ) -> Result<bool> {
        let own = projects::partition(&base.project.id);
        let writes = vec![
            Write::put(&own, HEAD, head)?.if_still(&base.head),
            Write::put(&partition(&base.project.id), &key(change.number), change)?.if_absent(),
            Write::put(&own, GIT_BYTES, &(base.git_bytes.value + added_bytes))?,
        ];
        self.0.transact(writes).await
    }

    pub async fn change(&self, project_id: &str, number: u64) -> Result<Option<Change>> {
        Ok(self.get(&partition(project_id), &key(number)).await?.map(|change| change.value))
    }

    /// One page of the changes in `after + 1..=through`, oldest first.
    pub async fn changes_after(&self, project_id: &str, after: u64, through: u64) -> Result<Vec<Change>> {
        let wanted = usize::try_from(through.saturating_sub(after)).unwrap_or(PAGE);
        self.page(&partition(project_id), Some(&key(after)), Order::Ascending, wanted).await
    }

    /// One page of the changes below `number`, newest first.
    pub async fn changes_before(&self, project_id: &str, number: u64) -> Result<Vec<Change>> {
        self.page(&partition(project_id), Some(&key(number)), Order::Descending, PAGE).await
    }
}
