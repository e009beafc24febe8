//! Which large content each project has. Knowing a hash grants nothing in another project.

use std::collections::HashSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use ws_shared::lfs::pointer::Pointer;

use super::projects::{self, LFS_BYTES};
use super::{Records, Stored, Write};

fn partition(project_id: &str) -> String {
    format!("content/{project_id}")
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Content {
    pub pointer: Pointer,
    /// When it was uploaded.
    pub touched: u64,
}

impl Records {
    pub async fn stored_among(
        &self,
        project_id: &str,
        pointers: impl IntoIterator<Item = Pointer>,
    ) -> Result<HashSet<Pointer>> {
        let keys: Vec<_> = pointers.into_iter().map(|pointer| pointer.oid.to_string()).collect();
        let mut stored = HashSet::new();
        for keys in keys.chunks(1000) {
            for item in self.0.get(&partition(project_id), keys).await? {
                stored.insert(Stored::<Content>::parse(&item)?.pointer);
            }
        }
        Ok(stored)
    }

    /// Call it once the verified bytes are durable.
    pub async fn add_content(&self, project_id: &str, pointer: Pointer) -> Result<()> {
        let content = Content { pointer, touched: ws_shared::time::now() };
        while self.stored_among(project_id, [pointer]).await?.is_empty() {
            let total = self.project(project_id).await?.lfs_bytes;
            let writes = vec![
                Write::put(&partition(project_id), &pointer.oid.to_string(), &content)?.if_absent(),
                Write::put(&projects::partition(project_id), LFS_BYTES, &(total.value + pointer.size))?
                    .if_still(&total),
            ];
            if self.0.transact(writes).await? {
                break;
            }
        }
        Ok(())
    }
}
