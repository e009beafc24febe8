//! Reading a project: its files at any change, its log, and what a caller lacks.

mod archive;
pub(super) mod authorship;
pub mod compare;
pub mod condition;
pub mod conflicts;
pub mod events;
pub mod feed;
pub mod files;
pub mod log;
mod meter;
pub(super) mod search;
mod space;
mod streams;
mod update;
mod visible;
pub mod visits;

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use ws_shared::change_name::ChangeName;
use ws_shared::git::ObjectId;
use ws_shared::lfs::pointer::Pointer;
use ws_shared::proto::{Change, Description};

use super::Replica;
use crate::storage::blobs::Pieces;
use crate::storage::database::Reverted;
use crate::storage::git::repository::Repository;
use crate::support::blocking;
use crate::support::errors::no_such_change;
use crate::support::scratch::Folder;

impl Replica {
    pub async fn find_change(&self, project_id: &str, number: u64) -> Result<Option<Change>> {
        self.records.change(project_id, number).await
    }

    pub async fn change(&self, project_id: &str, number: u64) -> Result<Change> {
        match self.find_change(project_id, number).await? {
            Some(change) => Ok(change),
            None => Err(no_such_change(number, self.records.project(project_id).await?.head.change).into()),
        }
    }

    /// Those of the changes that are undone. One whose revert was itself reverted is not.
    pub async fn reverted(&self, project_id: &str, changes: &[Change]) -> Result<HashMap<u64, Reverted>> {
        let mut all = self.records.reverted(project_id, changes.iter().map(|change| change.number)).await?;
        let reverts = BTreeSet::from_iter(all.values().map(|one| one.by));
        let undone = self.records.reverted(project_id, reverts.into_iter()).await?;
        all.retain(|_, one| !undone.contains_key(&one.by));
        Ok(all)
    }

    /// With its tags.
    pub async fn named_change(&self, project_id: &str, name: ChangeName) -> Result<Change> {
        let change = self.change(project_id, self.number_of(project_id, name).await?).await?;
        Ok(self.tags_by_change(&self.records.project(project_id).await?).await?.put_on(change))
    }

    /// The number and tree of a change, or of the head.
    pub async fn tree_at(&self, project_id: &str, at: Option<u64>) -> Result<(u64, ObjectId)> {
        let record = self.readable(project_id).await?;
        let at = at.unwrap_or(record.head.change);
        Ok((at, self.trees_at(&record, &[at]).await?[0]))
    }

    /// A repository for Git to read, whose branch is the head that the database has now.
    pub async fn head_view(&self, project_id: &str) -> Result<Folder> {
        let (record, project) = (self.readable(project_id).await?, self.project(project_id));
        let tags = self.tagged_commits(&record).await?;
        blocking(move || {
            let view = project.repository.view(&record.head.commit)?;
            Repository::tag_view(view.path(), &tags).map(|()| view.into())
        })
        .await
    }

    /// What the parser made of a large file.
    pub async fn description(&self, project_id: &str, source: Pointer) -> Result<Description> {
        Ok(self.storage.describe(project_id, &[source]).await?.remove(0))
    }

    /// At most `limit` bytes of a large file's text.
    pub async fn read_text(&self, project_id: &str, source: Pointer, limit: u64) -> Result<Pieces> {
        self.storage.read_text(project_id, source, limit).await
    }
}
