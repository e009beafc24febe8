//! Projects, by name and by id.

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{Head, Project, ProjectState};

use super::{Cue, Due, History, Item, Order, PAGE, Records, Stored, Write, parsed};

const NAMES: &str = "names";

pub(super) const PROJECT: &str = "project";
pub(super) const HEAD: &str = "head";
pub(super) const GIT_BYTES: &str = "git-bytes";
pub(super) const LFS_BYTES: &str = "lfs-bytes";
pub(super) const FENCE: &str = "fence";
pub(super) const HISTORY: &str = "history";
const SMALL_RECORDS: [&str; 6] = [PROJECT, HEAD, GIT_BYTES, LFS_BYTES, FENCE, HISTORY];
const _: () = assert!(SMALL_RECORDS.len() <= super::READ_TOGETHER);

pub(super) fn partition(project_id: &str) -> String {
    format!("project/{project_id}")
}

fn find<T: DeserializeOwned>(items: &[Item], key: &str) -> Result<Option<Stored<T>>> {
    items.iter().find(|item| item.key == key).map(Stored::parse).transpose()
}

/// A project's small records, read together.
#[derive(Clone, Debug)]
pub struct ProjectRecord {
    pub project: Stored<Project>,
    pub head: Stored<Head>,
    pub git_bytes: Stored<u64>,
    pub lfs_bytes: Stored<u64>,
    /// A collection raises it first. No move of the head succeeds that began before, and so may rely on what is collected.
    pub fence: Stored<u64>,
    pub history: Stored<History>,
}

impl ProjectRecord {
    pub fn stored_bytes(&self) -> u64 {
        self.git_bytes.value + self.lfs_bytes.value
    }

    /// A write that fails if the history is no longer as it was read.
    pub fn replace_history(&self, new: &History) -> Result<Write> {
        Ok(Write::put(&partition(&self.project.id), HISTORY, new)?.if_still(&self.history))
    }

    /// The objects from which all that is kept can be reached.
    pub fn roots(&self) -> Vec<String> {
        let others = self.history.retired.iter().map(|retired| retired.commit).chain(self.history.timeline);
        let head = Some(self.head.commit.clone()).filter(|commit| !commit.is_empty());
        head.into_iter().chain(others.map(|id| id.to_string())).collect()
    }
}

impl From<ProjectRecord> for ProjectState {
    fn from(record: ProjectRecord) -> Self {
        Self { stored_bytes: record.stored_bytes(), project: Some(record.project.value), head: Some(record.head.value) }
    }
}

/// Enough of a project to tell that it has changed. The two may be of different moments.
pub struct Glance {
    pub project: Option<Project>,
    pub head: Option<Head>,
}

/// What a project starts with: nothing, unless it is a fork.
#[derive(Default)]
pub struct Beginning {
    pub head: Head,
    pub git_bytes: u64,
    pub lfs_bytes: u64,
    pub history: History,
}

impl Records {
    /// False if the name is taken.
    pub async fn add_project(&self, project: &Project, beginning: &Beginning) -> Result<bool> {
        let own = partition(&project.id);
        let mut writes = vec![
            Write::put(NAMES, &project.name, &project.id)?.if_absent(),
            Write::put(&own, PROJECT, project)?,
            Write::put(&own, HEAD, &beginning.head)?,
            Write::put(&own, GIT_BYTES, &beginning.git_bytes)?,
            Write::put(&own, LFS_BYTES, &beginning.lfs_bytes)?,
            Write::put(&own, FENCE, &0)?,
            Write::put(&own, HISTORY, &beginning.history)?,
        ];
        if !beginning.head.tree.is_empty() {
            writes.push(parsed::task(project)?);
        }
        self.0.transact(writes).await
    }

    pub async fn project_id(&self, name: &str) -> Result<Option<String>> {
        Ok(self.get(NAMES, name).await?.map(|id| id.value))
    }

    /// Pairs of name and id, by name.
    pub async fn projects_after(&self, name: Option<&str>) -> Result<Vec<(String, String)>> {
        self.projects_starting("", name, PAGE).await
    }

    /// The same, from the first name that is not before `first`.
    pub async fn projects_starting(
        &self,
        first: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(String, String)>> {
        let (first, mut items) = (Some(first).filter(|first| !first.is_empty()), Vec::new());
        if let Some(first) = first.filter(|first| Some(*first) > after) {
            items = self.0.get(NAMES, &[first.to_owned()]).await?;
        }
        items.extend(self.0.scan(NAMES, first.max(after), Order::Ascending, limit).await?);
        items.into_iter().map(|item| Ok((item.key, serde_json::from_str(&item.value)?))).collect()
    }

    pub async fn all_projects(&self) -> Result<Vec<(String, String)>> {
        Ok(self.all::<String>(NAMES).await?.into_iter().map(|(name, id)| (name, id.value)).collect())
    }

    pub async fn find_project(&self, id: &str) -> Result<Option<ProjectRecord>> {
        fn take<T: DeserializeOwned>(items: &[Item], key: &str) -> Result<Stored<T>> {
            find(items, key)?.with_context(|| format!("a project lacks its {key}"))
        }
        let items = self.0.get(&partition(id), &SMALL_RECORDS.map(String::from)).await?;
        if items.is_empty() {
            return Ok(None);
        }
        Ok(Some(ProjectRecord {
            project: take(&items, PROJECT)?,
            head: take(&items, HEAD)?,
            git_bytes: take(&items, GIT_BYTES)?,
            lfs_bytes: take(&items, LFS_BYTES)?,
            fence: take(&items, FENCE)?,
            history: take(&items, HISTORY)?,
        }))
    }

    pub async fn project(&self, id: &str) -> Result<ProjectRecord> {
        let deleted =
            || Problem::new(Code::NotFound, "the project was deleted", "see what exists with `wsctl project list`");
        Ok(self.find_project(id).await?.ok_or_else(deleted)?)
    }

    /// One plain read, where `project` is a transaction over six items.
    pub async fn glance(&self, id: &str) -> Result<Glance> {
        // The partition has only the small records, leases and the parser's cursor.
        let items = self.0.scan(&partition(id), None, Order::Ascending, PAGE).await?;
        Ok(Glance {
            project: find(&items, PROJECT)?.map(|project| project.value),
            head: find(&items, HEAD)?.map(|head| head.value),
        })
    }

    pub fn project_cue(&self, id: &str) -> Cue {
        self.0.cue(&partition(id))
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
            Due::at(project, ws_shared::time::now()).write()?,
        ];
        writes.extend(SMALL_RECORDS[1..].iter().map(|key| Write::delete(&own, key)));
        self.0.transact(writes).await
    }

    /// Drops what is left of a project that was removed.
    pub async fn forget_project(&self, id: &str) -> Result<()> {
        for kind in [
            "changes",
            "content",
            "packs",
            "hooks",
            "condemned",
            "purged",
            "digests",
            "parsed",
            "reverted",
            "visits",
            "claims",
            "tags",
            "attached",
            "project",
        ] {
            self.clear(&format!("{kind}/{id}")).await?;
        }
        Ok(())
    }
}
