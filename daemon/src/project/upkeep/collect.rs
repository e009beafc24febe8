//! Collection: freeing what no kept commit refers to, while submits go on.
//!
//! It lists the packs, raises the fence, and only then reads the head. An accept that began before the fence starts
//! again. One that begins after it brings, in a pack of its own, all that the head lacks, and renews its content.

use std::collections::HashSet;

use anyhow::Result;
use ws_shared::time;

use super::Lease;
use crate::project::Replica;
use crate::storage::blobs::UPLOAD_TIME;
use crate::storage::database::{Due, ProjectRecord};
use crate::support::blocking;
use crate::support::durable::unless_absent;

impl Replica {
    pub(super) async fn run_due(&self, due: &Due) -> Result<()> {
        if self.records.find_project(&due.project_id).await?.is_some() {
            self.collect(&due.project_id, if due.is_urgent { 0 } else { self.grace }).await?;
        } else {
            self.free_deleted(due).await?;
        }
        self.records.unschedule(due).await
    }

    /// Frees the storage of every deleted project without waiting for a server to.
    pub async fn free_all_deleted(&self) -> Result<()> {
        let mut page = self.records.due(&self.storage.cell, None, time::now()).await?;
        while !page.is_empty() {
            for due in &page {
                if self.records.find_project(&due.project_id).await?.is_none() {
                    self.free_files(&due.project_id).await?;
                }
            }
            page = self.records.due(&self.storage.cell, page.last(), time::now()).await?;
        }
        Ok(())
    }

    async fn free_deleted(&self, due: &Due) -> Result<()> {
        if self.free_files(&due.project_id).await? {
            // An upload that was under way may still arrive.
            self.records.schedule(&due.later(time::now() + time::millis(UPLOAD_TIME))).await?;
        }
        self.records.0.shrink().await
    }

    /// The files go first, which needs no room. Returns whether it had a repository or content.
    async fn free_files(&self, project_id: &str) -> Result<bool> {
        let repository = &self.project(project_id).repository;
        let had_repository = unless_absent(tokio::fs::remove_dir_all(&repository.path).await)?.is_some();
        repository.close();
        self.remove_search_indexes(project_id, u64::MAX).await?;
        let had_content = !self.storage.blobs.list(project_id).await?.is_empty();
        self.storage.blobs.delete_project(project_id).await?;
        self.records.forget_project(project_id).await?;
        Ok(had_repository || had_content)
    }

    async fn remove_search_indexes(&self, project_id: &str, written_by: u64) -> Result<()> {
        let (storage, id) = (self.storage.clone(), project_id.to_owned());
        blocking(move || Ok(storage.remove_search_indexes(&id, written_by)?)).await
    }

    /// For content that is stored before the change that names it, which may never come.
    pub async fn expect_garbage(&self, record: &ProjectRecord) -> Result<()> {
        self.records.schedule(&Due::after_grace(&record.project, self.grace)).await
    }

    /// `grace` is in milliseconds.
    pub async fn collect(&self, project_id: &str, grace: u64) -> Result<()> {
        let lease = self.lease(project_id).await?;
        let outcome = self.collect_under(&lease, grace).await;
        lease.release().await;
        outcome
    }

    pub(in crate::project) async fn collect_under(&self, lease: &Lease, grace: u64) -> Result<()> {
        let (project, packs) = (lease.project.clone(), lease.packs().await?);
        let unused_by = if grace == 0 { u64::MAX } else { time::now().saturating_sub(grace) };
        let record = self.records.raise_fence(&project.id, unused_by).await?;
        self.remove_search_indexes(&project.id, unused_by).await?;
        let (roots, commit) = (record.roots(), record.head.commit.clone());
        let referenced = blocking(move || {
            let mut referenced = HashSet::new();
            project.repository.list_pointers(&roots, |pointer, _| {
                referenced.insert(pointer);
            })?;
            if !commit.is_empty() {
                project.repository.write_branch(&commit).ok();
            }
            Ok(referenced)
        })
        .await?;
        let has_young_garbage = self.sweep_content(&record, &referenced, unused_by).await?;
        let has_young_chunks = self.sweep_chunks(&record, &referenced, unused_by).await;
        let repacked = lease.keep_reachable(packs, record.roots()).await;
        self.records.set_git_bytes(&record, lease.stored_bytes().await?).await?;
        if has_young_garbage || matches!(has_young_chunks, Ok(true)) {
            self.records.schedule(&Due::after_grace(&record.project, self.grace.max(1000))).await?;
        }
        has_young_chunks.and(repacked)
    }
}
