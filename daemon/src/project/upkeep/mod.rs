//! Background work that keeps submits fast and storage small. It never pauses them.

mod chunks;
mod collect;
mod content;
mod lease;
mod repack;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::task::JoinSet;
use ws_shared::time;

use super::Replica;
use crate::storage::database::Due;
pub use lease::Lease;

const TICK: Duration = Duration::from_millis(500);
const PROJECTS_AT_ONCE: usize = 8;
/// Opening a repository looks at each of its packs, which a save that follows another is spared.
const READER_LIFE: Duration = Duration::from_secs(5);
/// Each holds its packs open.
const MOST_READERS: usize = 32;
/// After a failure.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

pub async fn run(replica: Arc<Replica>) {
    let (mut tasks, mut busy) = (JoinSet::new(), HashMap::new());
    let mut failed = HashMap::<String, (Instant, Duration)>::new();
    loop {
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
        for (id, due) in collections.chain(replica.changed_projects().into_iter().map(|id| (id, None))) {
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
    /// Also lets go of idle projects, and of packs that another process may have deleted.
    fn changed_projects(&self) -> Vec<String> {
        let (mut open, mut changed) = (self.open.lock(), Vec::new());
        let is_crowded =
            open.values().filter(|project| project.repository.close_after(READER_LIFE)).count() > MOST_READERS;
        open.retain(|id, project| {
            let is_reading = project.repository.close_after(if is_crowded { Duration::ZERO } else { READER_LIFE });
            let has_changed = project.tended.load(Ordering::Relaxed) != project.feed.accepted();
            project.feed.forget_updates();
            changed.extend(has_changed.then(|| id.clone()));
            has_changed || is_reading || Arc::strong_count(project) > 1 || project.line.has_turn()
        });
        changed
    }

    async fn tend(self: Arc<Self>, project_id: String, due: Option<Due>) -> Result<()> {
        match due {
            Some(due) => self.storage.reserve.spend_on(|| self.run_due(&due)).await,
            None => self.roll_up(&project_id).await.and(self.digest_log(&project_id).await),
        }
    }
}
