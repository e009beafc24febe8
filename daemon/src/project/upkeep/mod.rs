//! Background work that keeps submits fast and storage small. It never pauses them.

mod chunks;
mod collect;
mod content;
mod lease;
mod repack;
mod rounds;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::task::JoinSet;
use ws_shared::time;

use super::Replica;
use crate::storage::database::Due;
pub use lease::Lease;
pub(super) use rounds::Opened;

const TICK: Duration = Duration::from_millis(500);
const PROJECTS_AT_ONCE: usize = 8;
/// After a failure.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

pub async fn run(replica: Arc<Replica>) {
    let (mut tasks, mut busy) = (JoinSet::new(), HashMap::new());
    let mut failed = HashMap::<String, (Instant, Duration)>::new();
    for round in 0.. {
        tokio::time::sleep(TICK).await;
        let reserve = replica.storage.reserve.clone();
        tokio::task::spawn_blocking(move || reserve.restore()).await.ok();
        replica.searches.close_idle();
        while let Some(ended) = tasks.try_join_next_with_id() {
            let (task, result) = ended.unwrap_or_else(|panic| (panic.id(), Err(panic.into())));
            let Some(project) = busy.remove(&task) else { continue };
            let pause = failed.remove(&project).map_or(FIRST_PAUSE, |(_, last)| (last * 2).min(LONGEST_PAUSE));
            if let Err(error) = result {
                tracing::warn!(project, "upkeep failed: {error:#}");
                failed.insert(project, (Instant::now(), pause));
            }
        }
        let due = replica.records.due(&replica.storage.cell, None, time::now()).await.unwrap_or_default();
        let collections = due.into_iter().map(|due| (due.project_id.clone(), Some(due)));
        for (id, due) in collections.chain(replica.projects_to_tend(round).into_iter().map(|id| (id, None))) {
            // Collections are slow, so they leave room for the rest.
            let room = if due.is_some() { PROJECTS_AT_ONCE / 2 } else { PROJECTS_AT_ONCE };
            if tasks.len() < room
                && failed.get(&id).is_none_or(|(time, pause)| time.elapsed() > *pause)
                && !busy.values().any(|other| *other == id)
            {
                busy.insert(tasks.spawn(replica.clone().tend(id.clone(), due)).id(), id);
            }
        }
    }
}

impl Replica {
    async fn tend(self: Arc<Self>, project_id: String, due: Option<Due>) -> Result<()> {
        match due {
            Some(due) => self.storage.reserve.spend_on(|| self.run_due(&due)).await,
            None => self.roll_up(&project_id).await.and(self.digest_log(&project_id).await),
        }
    }
}
