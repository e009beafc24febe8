//! The database can name a head before a shared file system shows this replica the pack that another one wrote.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Result;
use ws_shared::git::Objects;
use ws_shared::problem::{Code, Problem};

use crate::project::Replica;
use crate::storage::database::ProjectRecord;
use crate::support::blocking;

const PATIENCE: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(10);

impl Replica {
    /// The project as it is now, once its head can be read here. Whatever reads objects starts from this.
    pub async fn readable(&self, project_id: &str) -> Result<ProjectRecord> {
        let (project, started, mut pause) = (self.project(project_id), Instant::now(), FIRST_PAUSE);
        loop {
            let record = self.records.project(project_id).await?;
            let is_new = project.visible.load(Ordering::Relaxed) != record.head.change;
            let Some(commit) = record.head.commit_id()?.filter(|_| is_new) else { return Ok(record) };
            let reader = project.clone();
            if blocking(move || Ok(reader.repository.objects()?.header(commit)?.is_some())).await? {
                project.visible.store(record.head.change, Ordering::Relaxed);
                return Ok(record);
            }
            if started.elapsed() > PATIENCE {
                tracing::warn!(project = project_id, change = record.head.change, "the folder does not show the head");
                let hint = "try again; if it lasts, check the mount of the cell's folder, and run `wsd check`";
                return Err(
                    Problem::new(Code::Unavailable, "the server cannot read the project's head yet", hint).into()
                );
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(PATIENCE / 10);
        }
    }
}
