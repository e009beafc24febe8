//! What the parser made of each project's content, and where it has work.

use std::collections::HashMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use ws_shared::document::Markup;
use ws_shared::git::ObjectId;
use ws_shared::lfs::pointer::{ContentHash, Pointer};
use ws_shared::proto::{Description, Project};
use ws_shared::{random, time};

use super::access::SERVER;
use super::{Order, PAGE, ProjectRecord, Records, Stored, Write, content, projects};

const CURSOR: &str = "parser-cursor";

fn partition(project_id: &str) -> String {
    format!("parsed/{project_id}")
}

fn tasks(cell: &str) -> String {
    format!("unparsed/{cell}")
}

/// What a parser can do. A result stands until one comes that can do more for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skill {
    pub version: u32,
    pub ocr: bool,
    /// Seconds, and bytes of memory and of output.
    pub limits: [u64; 3],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parsed {
    pub source: Pointer,
    /// The source stands for a file in Git itself, and names no content.
    #[serde(default)]
    pub is_inline: bool,
    /// What it was read as.
    #[serde(default)]
    pub markup: Option<Markup>,
    pub description: Description,
    /// Of the text, in the blob store.
    pub key: Option<String>,
    pub skill: Skill,
    pub has_unread_scans: bool,
    pub met_limit: bool,
}

/// Everything in this tree was parsed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cursor {
    pub change: u64,
    pub tree: ObjectId,
    /// A collection may take the tree, and results that it had.
    pub fence: u64,
    pub skill: Skill,
}

/// Says that a project's outbox has something for the parser. No two are equal, so none is finished unseen.
pub struct ParserTask {
    pub project_id: String,
    cell: String,
    mark: Stored<String>,
}

pub(super) fn task(project: &Project) -> Result<Write> {
    Write::put(&tasks(&project.cell), &project.id, &format!("{} {}", time::now(), random::hex::<6>()?))
}

impl Records {
    pub async fn parsed(&self, project_id: &str, sources: &[Pointer]) -> Result<HashMap<Pointer, Parsed>> {
        let mut keys: Vec<_> = sources.iter().map(|source| source.oid.to_string()).collect();
        keys.sort_unstable();
        keys.dedup();
        let found = self.get_many::<Parsed>(&partition(project_id), &keys).await?;
        Ok(found.into_iter().map(|(_, parsed)| (parsed.source, parsed.value)).collect())
    }

    pub async fn all_parsed(&self, project_id: &str) -> Result<Vec<Parsed>> {
        Ok(self.all(&partition(project_id)).await?.into_iter().map(|(_, parsed)| parsed.value).collect())
    }

    /// False if the project no longer has the source, as after a purge. For an inline one, that may be so whenever a
    /// collection has begun since `base`.
    pub async fn add_parsed(&self, base: &ProjectRecord, parsed: &Parsed) -> Result<bool> {
        let (project_id, key) = (&base.project.id, parsed.source.oid.to_string());
        if parsed.is_inline {
            let fence = Write::check(&projects::partition(project_id), projects::FENCE, &base.fence);
            return self.0.transact(vec![fence, Write::put(&partition(project_id), &key, parsed)?]).await;
        }
        while let Some(source) = self.contents(project_id, [parsed.source.oid]).await?.get(&parsed.source) {
            let writes = vec![
                Write::check(&content::partition(project_id), &key, source),
                Write::put(&partition(project_id), &key, parsed)?,
            ];
            if self.0.transact(writes).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// For a project that is not visible yet.
    pub async fn add_first_parsed(&self, project_id: &str, all: &[Parsed]) -> Result<()> {
        let write = |parsed: &Parsed| Write::put(&partition(project_id), &parsed.source.oid.to_string(), parsed);
        self.write_all(all.iter().map(write).collect::<Result<_>>()?).await
    }

    pub async fn remove_parsed(&self, project_id: &str, sources: &[ContentHash]) -> Result<()> {
        self.write_all(sources.iter().map(|oid| Write::delete(&partition(project_id), &oid.to_string())).collect())
            .await
    }

    /// Tells the folders, through their watches, that texts which they may have were replaced.
    pub async fn announce_new_texts(&self, project_id: &str) -> Result<()> {
        while let Some(ProjectRecord { project, .. }) = self.find_project(project_id).await? {
            let new = Project { text_revision: project.text_revision + 1, ..project.value.clone() };
            if self.replace_project(&project, &new).await? {
                break;
            }
        }
        Ok(())
    }

    /// Has the parser look at all of the head again.
    pub async fn parse_anew(&self, project: &Project) -> Result<()> {
        self.write_all(vec![Write::delete(&projects::partition(&project.id), CURSOR), task(project)?]).await
    }

    /// One page.
    pub async fn parser_tasks(&self, cell: &str, after: Option<&str>) -> Result<Vec<ParserTask>> {
        let items = self.0.scan(&tasks(cell), after, Order::Ascending, PAGE).await?;
        items
            .iter()
            .map(|item| Ok(ParserTask { project_id: item.key.clone(), cell: cell.into(), mark: Stored::parse(item)? }))
            .collect()
    }

    /// When the longest-waiting project, among the first page of them, last got a task.
    pub async fn oldest_parser_task(&self, cell: &str) -> Result<Option<u64>> {
        let tasks = self.parser_tasks(cell, None).await?;
        Ok(tasks.iter().filter_map(|task| task.mark.split(' ').next()?.parse().ok()).min())
    }

    pub async fn parser_cursor(&self, project_id: &str) -> Result<Option<Cursor>> {
        Ok(self.get(&projects::partition(project_id), CURSOR).await?.map(|cursor| cursor.value))
    }

    /// It does nothing if the task was renewed meanwhile. There is no cursor for a project that is gone.
    pub async fn finish_parser_task(&self, task: &ParserTask, cursor: Option<&Cursor>) -> Result<()> {
        let own = projects::partition(&task.project_id);
        let writes = vec![
            Write::delete(&tasks(&task.cell), &task.project_id).if_still(&task.mark),
            cursor.map_or(Ok(Write::delete(&own, CURSOR)), |cursor| Write::put(&own, CURSOR, cursor))?,
        ];
        self.0.transact(writes).await.map(drop)
    }

    /// Gives the parser a task in every project of a cell that has files, if its skill is not the last one's.
    pub async fn announce_skill(&self, cell: &str, skill: Skill) -> Result<()> {
        let key = format!("parser-skill/{cell}");
        if self.get::<Skill>(SERVER, &key).await?.is_some_and(|last| last.value == skill) {
            return Ok(());
        }
        for (_, id) in self.all_projects().await? {
            let record = self.find_project(&id).await?;
            if let Some(record) = record.filter(|record| record.project.cell == cell && record.head.change > 0) {
                self.write_all(vec![task(&record.project)?]).await?;
            }
        }
        self.write_all(vec![Write::put(SERVER, &key, &skill)?]).await
    }
}
