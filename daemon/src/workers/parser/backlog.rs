//! Bringing one project's cursor up to its head.

use std::collections::BTreeSet;
use std::future::ready;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::{StreamExt, stream};
use ws_shared::document::may_have_text;
use ws_shared::git::diff::Diff;
use ws_shared::git::{ObjectId, Objects};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::time::millis;

use super::Parser;
use crate::storage::database::{Cursor, Duty, Parsed, ParserTask, Skill};
use crate::storage::git::repository::Repository;
use crate::support::blocking;

const LEASE: Duration = Duration::from_secs(15);
const LEASE_POLL: Duration = Duration::from_secs(1);
/// Then it looks at the head again, so that a new document need not wait for all of an old backlog.
const ROUND: Duration = Duration::from_secs(10);

/// Whether a parser with this skill would get more out of the content.
fn can_improve(skill: Skill, old: &Parsed) -> bool {
    let has_more_room = skill.limits.iter().zip(old.skill.limits).any(|(new, old)| *new > old);
    skill.version > old.skill.version || skill.ocr && old.has_unread_scans || has_more_room && old.met_limit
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
        let cursor = records.parser_cursor(id).await?.filter(|old| (old.fence, old.skill) == (fence, self.skill));
        let mut sources = self.sources_between(id, cursor.map_or(ObjectId::EMPTY_TREE, |old| old.tree), tree).await?;
        let done = records.parsed(id, &sources).await?;
        sources.retain(|source| done.get(source).is_none_or(|old| can_improve(self.skill, old)));
        // Most documents are readable soonest that way.
        sources.sort_by_key(|source| (done.contains_key(source), source.size));
        let (started, all) = (Instant::now(), sources.len());
        let jobs =
            stream::iter(sources).take_while(|_| ready(started.elapsed() < ROUND)).map(|source| self.parse(id, source));
        let outcomes: Vec<_> = jobs.buffer_unordered(self.workers).collect().await;
        if outcomes.into_iter().collect::<Result<Vec<_>>>()?.len() == all {
            let cursor = Cursor { change: record.head.change, tree, fence, skill: self.skill };
            records.finish_parser_task(task, Some(&cursor)).await?;
        }
        Ok(())
    }

    async fn sources_between(&self, project_id: &str, before: ObjectId, after: ObjectId) -> Result<Vec<Pointer>> {
        if before == after {
            return Ok(Vec::new());
        }
        let (_slot, repository) = (self.slots.acquire().await?, Repository::of(&self.storage, project_id));
        blocking(move || {
            let (objects, mut sources) = (repository.objects()?, BTreeSet::new());
            for file in Diff::between(&objects, before, after)?.files {
                if let Some(version) = file.after.filter(|_| may_have_text(&file.path)) {
                    sources.extend(objects.pointer(version)?);
                }
            }
            Ok(Vec::from_iter(sources))
        })
        .await
    }
}
