//! The folders that watch a project, for the replicas that do not serve them.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use ws_shared::proto::Attached;
use ws_shared::time;

use super::{Format, Records, Write};

fn partition(project_id: &str) -> String {
    format!("attached/{project_id}")
}

#[derive(Serialize, Deserialize)]
struct Listing {
    format: Format,
    folder: Attached,
    /// For when its replica is killed.
    expires: u64,
}

impl Records {
    /// `watch` is a key that only one watch has.
    pub async fn list_folder(&self, project_id: &str, watch: &str, folder: Attached, expires: u64) -> Result<()> {
        self.write_all(vec![Write::put(&partition(project_id), watch, &Listing { format: Format, folder, expires })?])
            .await
    }

    pub async fn unlist_folder(&self, project_id: &str, watch: &str) -> Result<()> {
        self.write_all(vec![Write::delete(&partition(project_id), watch)]).await
    }

    /// It also drops those that have expired.
    pub async fn listed_folders(&self, project_id: &str) -> Result<Vec<Attached>> {
        let (partition, now) = (partition(project_id), time::now());
        let (live, expired): (Vec<_>, Vec<_>) =
            self.all::<Listing>(&partition).await?.into_iter().partition(|(_, one)| one.expires > now);
        // Reading must work on a full disk too.
        self.write_all(expired.iter().map(|(watch, _)| Write::delete(&partition, watch)).collect()).await.ok();
        Ok(live.into_iter().map(|(_, one)| one.value.folder).collect())
    }
}
