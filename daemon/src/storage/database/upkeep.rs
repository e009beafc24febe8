//! What background work keeps in the database: when it is due, and who is doing it.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use ws_shared::proto::Project;
use ws_shared::time;

use super::projects::{self, FENCE, GIT_BYTES, PROJECT};
use super::{History, Order, PAGE, ProjectRecord, Records, Write};

/// Work that one process at a time does for a project.
#[derive(Clone, Copy)]
pub enum Duty {
    Upkeep,
    Parsing,
    Webhooks,
}

impl Duty {
    fn key(self) -> &'static str {
        match self {
            Self::Upkeep => "lease",
            Self::Parsing => "parser-lease",
            Self::Webhooks => "webhook-lease",
        }
    }
}

fn partition(cell: &str) -> String {
    format!("due/{cell}")
}

/// A collection to run, from some time on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Due {
    pub project_id: String,
    cell: String,
    pub time: u64,
    /// It finishes a purge, so nothing gets a grace period.
    #[serde(default)]
    pub is_urgent: bool,
}

impl Due {
    pub fn at(project: &Project, time: u64) -> Self {
        Self { project_id: project.id.clone(), cell: project.cell.clone(), time, is_urgent: false }
    }

    /// For what becomes garbage now. Times are rounded up, so that a busy project has a few collections in each period.
    pub fn after_grace(project: &Project, grace: u64) -> Self {
        Self::at(
            project,
            time::now().saturating_add(grace).checked_next_multiple_of((grace / 4).max(1)).unwrap_or(u64::MAX),
        )
    }

    pub fn urgent(project: &Project) -> Self {
        Self { is_urgent: true, ..Self::at(project, time::now()) }
    }

    pub fn later(&self, time: u64) -> Self {
        Self { time, ..self.clone() }
    }

    fn key(&self) -> String {
        format!("{:020}-{}{}", self.time, self.project_id, if self.is_urgent { "-urgent" } else { "" })
    }

    pub(super) fn write(&self) -> Result<Write> {
        Write::put(&partition(&self.cell), &self.key(), self)
    }
}

#[derive(Serialize, Deserialize)]
struct LeaseRecord {
    holder: String,
    expires: u64,
}

impl Records {
    pub async fn schedule(&self, due: &Due) -> Result<()> {
        if self.get::<Due>(&partition(&due.cell), &due.key()).await?.is_none() {
            self.0.transact(vec![due.write()?]).await?;
        }
        Ok(())
    }

    /// One page of what is due by `time`, earliest first.
    pub async fn due(&self, cell: &str, after: Option<&Due>, time: u64) -> Result<Vec<Due>> {
        let page = self.page::<Due>(&partition(cell), after.map(Due::key).as_deref(), Order::Ascending, PAGE).await?;
        Ok(page.into_iter().take_while(|due| due.time <= time).collect())
    }

    pub async fn unschedule(&self, due: &Due) -> Result<()> {
        self.write_all(vec![Write::delete(&partition(&due.cell), &due.key())]).await
    }

    /// Takes or renews a project's lease. False if another holder's still runs.
    pub async fn hold_lease(&self, project_id: &str, duty: Duty, holder: &str, length: u64) -> Result<bool> {
        let (own, now) = (projects::partition(project_id), time::now());
        let write = Write::put(&own, duty.key(), &LeaseRecord { holder: holder.to_owned(), expires: now + length })?;
        match self.get::<LeaseRecord>(&own, duty.key()).await? {
            Some(lease) if lease.holder != holder && lease.expires > now => Ok(false),
            Some(lease) => self.0.transact(vec![write.if_still(&lease)]).await,
            None => self.0.transact(vec![write.if_absent()]).await,
        }
    }

    pub async fn release_lease(&self, project_id: &str, duty: Duty, holder: &str) -> Result<()> {
        let own = projects::partition(project_id);
        if let Some(lease) = self.get::<LeaseRecord>(&own, duty.key()).await?.filter(|lease| lease.holder == holder) {
            self.0.transact(vec![Write::delete(&own, duty.key()).if_still(&lease)]).await?;
        }
        Ok(())
    }

    /// Also lets go of the heads that were retired by the given time. Returns the project as it is afterwards.
    pub async fn raise_fence(&self, project_id: &str, retired_by: u64) -> Result<ProjectRecord> {
        let own = projects::partition(project_id);
        loop {
            let old = self.project(project_id).await?;
            let mut history: History = old.history.value.clone();
            history.retired.retain(|retired| retired.time > retired_by);
            let writes = vec![
                Write::put(&own, FENCE, &(old.fence.value + 1))?.if_still(&old.fence),
                old.replace_history(&history)?,
            ];
            if self.0.transact(writes).await? {
                return self.project(project_id).await;
            }
        }
    }

    /// RACE: a move of the head that is under way puts its own sum back, which the next repack corrects.
    pub async fn set_git_bytes(&self, record: &ProjectRecord, bytes: u64) -> Result<()> {
        let own = projects::partition(&record.project.id);
        self.0
            .transact(vec![Write::check(&own, PROJECT, &record.project), Write::put(&own, GIT_BYTES, &bytes)?])
            .await
            .map(drop)
    }
}
