//! The right to repack, compact or collect one project. It lives in the database, as shared file systems may lack locks.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio_util::task::AbortOnDropHandle;
use ws_shared::time::millis;

use crate::project::{OpenProject, Replica};
use crate::storage::database::{Duty, Records};

const LENGTH: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(100);

pub struct Lease {
    pub(super) project: Arc<OpenProject>,
    holder: Arc<Holder>,
    renewal: AbortOnDropHandle<()>,
    _in_this_process: OwnedMutexGuard<()>,
}

struct Holder {
    records: Records,
    project_id: String,
    name: String,
    /// So that two renewals do not take each other for a rival.
    one_at_a_time: Mutex<()>,
}

impl Holder {
    async fn hold(&self) -> Result<bool> {
        let _only = self.one_at_a_time.lock().await;
        self.records.hold_lease(&self.project_id, Duty::Upkeep, &self.name, millis(LENGTH)).await
    }
}

impl Replica {
    /// Waits for it. A server that restarts gets its own back at once.
    pub(in crate::project) async fn lease(&self, project_id: &str) -> Result<Lease> {
        let project = self.project(project_id);
        let in_this_process = project.upkeep.clone().lock_owned().await;
        let holder = Arc::new(Holder {
            records: self.records.clone(),
            project_id: project_id.to_owned(),
            name: self.storage.process_name.clone(),
            one_at_a_time: Mutex::default(),
        });
        while !holder.hold().await? {
            tokio::time::sleep(POLL).await;
        }
        let renewing = holder.clone();
        let renewal = tokio::spawn(async move {
            loop {
                tokio::time::sleep(LENGTH / 3).await;
                renewing.hold().await.ok();
            }
        });
        Ok(Lease { project, holder, renewal: AbortOnDropHandle::new(renewal), _in_this_process: in_this_process })
    }
}

impl Lease {
    /// Call it before deleting anything: this process may have stood still for longer than the lease.
    pub(super) async fn confirm(&self) -> Result<()> {
        ensure!(self.holder.hold().await?, "another process has taken over the project's upkeep");
        Ok(())
    }

    pub async fn release(self) {
        let Holder { records, project_id, name, one_at_a_time } = &*self.holder;
        let _only = one_at_a_time.lock().await;
        self.renewal.abort();
        // Failing that, it expires.
        records.release_lease(project_id, Duty::Upkeep, name).await.ok();
    }
}
