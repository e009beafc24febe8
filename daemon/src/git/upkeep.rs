//! Background work that keeps submits fast. It never pauses them.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;

use super::{OpenProject, Replica, blocking, command};
use crate::durable;

/// Each submit adds a pack, and each lookup may search them all.
const MAX_PACKS: usize = 48;
const PAUSE: Duration = Duration::from_millis(500);
const IDLE: Duration = Duration::from_secs(60);

pub async fn run(replica: Arc<Replica>) {
    loop {
        let is_idle = tokio::time::timeout(IDLE, replica.upkeep_due.notified()).await.is_err();
        tokio::time::sleep(PAUSE).await;
        let open: Vec<_> = replica.open.lock().values().cloned().collect();
        for project in open {
            let accepted = *project.accepted.borrow();
            if project.tended.swap(accepted, Ordering::Relaxed) != accepted {
                if let Err(error) = tend(&replica, &project).await {
                    tracing::warn!(project = project.id, "upkeep failed: {error:#}");
                }
            } else if is_idle {
                project.repository.close();
            }
        }
        if is_idle {
            replica.open.lock().retain(|_, project| Arc::strong_count(project) > 1);
        }
    }
}

async fn tend(replica: &Replica, project: &Arc<OpenProject>) -> Result<()> {
    let Some(record) = replica.records.find_project(&project.id).await? else { return Ok(()) };
    let project = project.clone();
    blocking(move || {
        let repository = &project.repository;
        // A copy of the head for Git's own commands.
        durable::write(&repository.path.join("refs/heads/main"), &format!("{}\n", record.head.commit))?;
        if fs::read_dir(repository.packs())?.count() > 2 * MAX_PACKS {
            // A geometric repack rolls up the small packs, and drops no object, reachable or not.
            let mut repack = command::git(&repository.path);
            repack.args(["repack", "--geometric=2", "-d", "-n", "--quiet", "--no-write-bitmap-index", "--threads=1"]);
            command::succeeded("repack", repack.output()?)?;
            repository.close();
        }
        Ok(())
    })
    .await
}
