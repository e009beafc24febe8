//! Bringing one project's cursor up to its head.

use std::collections::BTreeMap;
use std::future::ready;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::{StreamExt, stream};
use ws_shared::document::{Markup, Original, may_have_text};
use ws_shared::git::ObjectId;
use ws_shared::git::diff::Diff;
use ws_shared::time::millis;

use super::Parser;
use super::job::Job;
use crate::storage::database::{Cursor, Duty, Parsed, ParserTask, Skill};
use crate::storage::git::repository::Repository;
use crate::support::blocking;

const LEASE: Duration = Duration::from_secs(15);
const LEASE_POLL: Duration = Duration::from_secs(1);
/// Then it looks at the head again, so that a new document need not wait for all of an old backlog.
const ROUND: Duration = Duration::from_secs(10);

/// Whether a parser with this skill would get more out of the content.
fn can_improve(skill: Skill, markup: Option<Markup>, old: &Parsed) -> bool {
    let has_more_room = skill.limits.iter().zip(old.skill.limits).any(|(new, old)| *new > old);
    markup.is_some() && old.markup.is_none()
        || skill.version > old.skill.version
        || skill.ocr && old.has_unread_scans
        || has_more_room && old.met_limit
}

impl Parser {
    /// The lease only saves work: two parsers on one project would do no harm.
    pub(super) async fn work_on(&self, task: &ParserTask) -> Result<()> {
        let (records, id, name) = (&self.storage.records, &task.project_id, &self.storage.process_name);
        let hold = || records.hold_lease(id, Duty::Parsing, name, millis(LEASE));
        if !hold().await? {
            tokio::time::sleep(LEASE_POLL).await;
            return Ok(());
        }
        let renew = async {
            loop {
                tokio::time::sleep(LEASE / 3).await;
                hold().await.ok();
            }
        };
        let outcome = tokio::select! { outcome = self.catch_up(task) => outcome, never = renew => never };
        outcome.and(records.release_lease(id, Duty::Parsing, name).await)
    }

    async fn catch_up(&self, task: &ParserTask) -> Result<()> {
        let (records, id) = (&self.storage.records, &task.project_id);
        let Some(record) = records.find_project(id).await? else { return records.finish_parser_task(task, None).await };
        let (fence, tree) = (record.fence.value, record.head.tree_id()?);
        let last = records.parser_cursor(id).await?;
        let cursor = last.as_ref().filter(|old| (old.fence, old.skill) == (fence, self.skill));
        let mut jobs = self.jobs_between(id, cursor.map_or(ObjectId::EMPTY_TREE, |old| old.tree), tree).await?;
        let done = records.parsed(id, &Vec::from_iter(jobs.iter().map(|job| job.original.source))).await?;
        jobs.retain(|job| done.get(&job.original.source).is_none_or(|old| can_improve(self.skill, job.markup, old)));
        // Most documents are readable soonest that way.
        jobs.sort_by_key(|job| (done.contains_key(&job.original.source), job.original.source.size));
        let (started, all) = (Instant::now(), jobs.len());
        let new = jobs.iter().filter(|job| !done.contains_key(&job.original.source)).count();
        let jobs =
            stream::iter(jobs).take_while(|_| ready(started.elapsed() < ROUND)).map(|job| self.parse(&record, job));
        let outcomes: Vec<_> = jobs.buffer_unordered(self.workers).collect().await;
        // A parser may have been killed between replacing a text and saying so.
        if outcomes.len() > new || !done.is_empty() && last.is_some_and(|last| last.skill != self.skill) {
            records.announce_new_texts(id).await?;
        }
        if outcomes.into_iter().collect::<Result<Vec<_>>>()?.len() == all {
            let cursor = Cursor { change: record.head.change, tree, fence, skill: self.skill };
            // What was parsed across a collection may not have been kept.
            if records.find_project(id).await?.is_none_or(|now| now.fence.value == fence) {
                records.finish_parser_task(task, Some(&cursor)).await?;
            }
        }
        Ok(())
    }

    async fn jobs_between(&self, project_id: &str, before: ObjectId, after: ObjectId) -> Result<Vec<Job>> {
        if before == after {
            return Ok(Vec::new());
        }
        let (_slot, repository) = (self.slots.acquire().await?, Repository::of(&self.storage, project_id));
        blocking(move || {
            let (objects, mut jobs) = (repository.objects()?, BTreeMap::new());
            for file in Diff::between(&objects, before, after)?.files {
                if let Some(version) = file.after.filter(|_| may_have_text(&file.path))
                    && let Some(original) = Original::of(&objects, &file.path, version)?
                {
                    let job = jobs.entry(original.source).or_insert(Job { original, markup: None });
                    job.markup = job.markup.or(Markup::of(&file.path));
                }
            }
            Ok(Vec::from_iter(jobs.into_values()))
        })
        .await
    }
}
