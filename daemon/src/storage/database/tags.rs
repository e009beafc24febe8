//! A project's tags.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use ws_shared::git::ObjectId;
use ws_shared::proto::Tag;

use super::{Format, History, ProjectRecord, Records, Stored, Write};

fn partition(project_id: &str) -> String {
    format!("tags/{project_id}")
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredTag {
    format: Format,
    pub tag: Tag,
    /// As its change's record has it. After a rewrite the timeline knows better.
    pub commit: ObjectId,
}

impl StoredTag {
    pub fn new(tag: Tag, commit: ObjectId) -> Self {
        Self { format: Format, tag, commit }
    }
}

impl Records {
    pub async fn tag(&self, project_id: &str, name: &str) -> Result<Option<Stored<StoredTag>>> {
        self.get(&partition(project_id), name).await
    }

    /// By name.
    pub async fn tags(&self, record: &ProjectRecord) -> Result<Vec<StoredTag>> {
        if record.history.tags_made == 0 {
            return Ok(Vec::new());
        }
        Ok(self.all(&partition(&record.project.id)).await?.into_iter().map(|(_, tag)| tag.value).collect())
    }

    /// False if the name is taken or history was rewritten since `record` was read. It fails a rewrite that is under way.
    pub async fn add_tag(&self, record: &ProjectRecord, tag: &StoredTag) -> Result<bool> {
        let history = History { tags_made: record.history.tags_made + 1, ..record.history.value.clone() };
        let write = Write::put(&partition(&record.project.id), &tag.tag.name, tag)?.if_absent();
        self.0.transact(vec![write, record.replace_history(&history)?]).await
    }

    /// For a project that is not visible yet.
    pub async fn add_first_tags(&self, project_id: &str, tags: &[StoredTag]) -> Result<()> {
        self.write_all(
            tags.iter().map(|one| Write::put(&partition(project_id), &one.tag.name, one)).collect::<Result<_>>()?,
        )
        .await
    }

    /// False if someone else changed it meanwhile.
    pub async fn remove_tag(&self, project_id: &str, tag: &Stored<StoredTag>) -> Result<bool> {
        self.0.transact(vec![Write::delete(&partition(project_id), &tag.tag.name).if_still(tag)]).await
    }
}
