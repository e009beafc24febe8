//! Projects, by name and by id.

use anyhow::Result;
use serde::de::DeserializeOwned;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{Head, Project};

use super::{Item, Order, PAGE, Records, Stored, Write};

const NAMES: &str = "names";
/// Ids of deleted projects whose storage is not freed yet.
const DELETED: &str = "deleted";
const PROJECT: &str = "project";
pub(super) const HEAD: &str = "head";
pub(super) const GIT_BYTES: &str = "git-bytes";
pub(super) const LFS_BYTES: &str = "lfs-bytes";

pub(super) fn partition(project_id: &str) -> String {
    format!("project/{project_id}")
}

/// A project's small records, read together.
#[derive(Clone, Debug)]
pub struct ProjectRecord {
    pub project: Stored<Project>,
    pub head: Stored<Head>,
    pub git_bytes: Stored<u64>,
    pub lfs_bytes: Stored<u64>,
}

impl ProjectRecord {
    pub fn stored_bytes(&self) -> u64 {
        self.git_bytes.value + self.lfs_bytes.value
    }
}

impl Records {
    /// False if the name is taken.
    pub async fn add_project(&self, project: &Project) -> Result<bool> {
        let own = partition(&project.id);
        let writes = vec![
            Write::put(NAMES, &project.name, &project.id)?.if_absent(),
            Write::put(&own, PROJECT, project)?,
            Write::put(&own, HEAD, &Head::default())?,
            Write::put(&own, GIT_BYTES, &0)?,
            Write::put(&own, LFS_BYTES, &0)?,
        ];
        self.0.transact(writes).await
    }

    pub async fn project_id(&self, name: &str) -> Result<Option<String>> {
        Ok(self.get(NAMES, name).await?.map(|id| id.value))
    }

    /// Pairs of name and id, by name.
    pub async fn projects_after(&self, name: Option<&str>) -> Result<Vec<(String, String)>> {
        let items = self.0.scan(NAMES, name, Order::Ascending, PAGE).await?;
        items.into_iter().map(|item| Ok((item.key, serde_json::from_str(&item.value)?))).collect()
    }

    pub async fn find_project(&self, id: &str) -> Result<Option<ProjectRecord>> {
        fn take<T: DeserializeOwned>(items: &[Item], key: &str) -> Result<Option<Stored<T>>> {
            items.iter().find(|item| item.key == key).map(Stored::parse).transpose()
        }
        let items = self.0.get(&partition(id), &[PROJECT, HEAD, GIT_BYTES, LFS_BYTES].map(String::from)).await?;
        Ok(match (take(&items, PROJECT)?, take(&items, HEAD)?, take(&items, GIT_BYTES)?, take(&items, LFS_BYTES)?) {
            (Some(project), Some(head), Some(git_bytes), Some(lfs_bytes)) => {
                Some(ProjectRecord { project, head, git_bytes, lfs_bytes })
            }
            _ => None,
        })
    }

    pub async fn project(&self, id: &str) -> Result<ProjectRecord> {
        let deleted =
            || Problem::new(Code::NotFound, "the project was deleted", "see what exists with `wsctl project list`");
        Ok(self.find_project(id).await?.ok_or_else(deleted)?)
    }

    /// False if someone else changed it meanwhile.
    pub async fn replace_project(&self, old: &Stored<Project>, new: &Project) -> Result<bool> {
        self.0.transact(vec![Write::put(&partition(&old.id), PROJECT, new)?.if_still(old)]).await
    }

    /// False if someone else changed it meanwhile.
    pub async fn remove_project(&self, project: &Stored<Project>) -> Result<bool> {
        let own = partition(&project.id);
        let mut writes = vec![
            Write::delete(&own, PROJECT).if_still(project),
            Write::delete(NAMES, &project.name),
            Write::put(DELETED, &project.id, &project.value)?,
        ];
        writes.extend([HEAD, GIT_BYTES, LFS_BYTES].map(|key| Write::delete(&own, key)));
        self.0.transact(writes).await
    }
}
