//! Following a project's outbox.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::watch;
use ws_shared::parts::Parts;
use ws_shared::proto::{Change, EventBatch, EventsRequest, FetchRequest, Update};

use crate::project::attached::Presence;
use crate::project::{OpenProject, Replica};
use crate::storage::database::ProjectRecord;
use crate::support::errors::no_such_change;
use crate::support::streams::Sink;

/// How soon a follower hears of what another replica or control wrote.
const POLL: Duration = Duration::from_secs(1);
/// Load balancers cut streams that are silent for a minute, pings or not.
const HEARTBEAT: Duration = Duration::from_secs(20);

pub struct Follower {
    accepted: watch::Receiver<u64>,
    _kept_open: Arc<OpenProject>,
}

impl Follower {
    /// Until the head may have moved.
    pub async fn until_news(&mut self) {
        tokio::time::timeout(POLL, self.accepted.changed()).await.ok();
    }
}

impl Replica {
    pub fn follow(&self, project_id: &str) -> Follower {
        let project = self.project(project_id);
        Follower { accepted: project.accepted.subscribe(), _kept_open: project }
    }

    /// An update for each move of the head and each change of settings, and one as a heartbeat. It ends only by failing.
    pub async fn watch(
        &self,
        project_id: &str,
        request: FetchRequest,
        presence: &Presence,
        replies: &impl Sink<Update>,
    ) -> Result<()> {
        let (mut since, parts) = (request.since, Parts::new(&request.only)?);
        let mut follower = self.follow(project_id);
        let (mut told_project, mut told_at) = (None, Instant::now());
        loop {
            let record = self.readable(project_id).await?;
            let position = Some(record.head.position(project_id));
            if since != position
                || told_project.as_ref() != Some(&record.project.value)
                || told_at.elapsed() > HEARTBEAT
            {
                replies.send(self.brief_update(&record, since.as_ref(), &parts).await?).await?;
                presence.note_told(record.head.change);
                (since, told_project, told_at) = (position, Some(record.project.value), Instant::now());
            }
            follower.until_news().await;
        }
    }

    /// At most `limit` changes, and the number to go on after if there are more.
    pub async fn events_page(&self, project_id: &str, after: u64, limit: u64) -> Result<(Vec<Change>, Option<u64>)> {
        let record = self.record_from(project_id, after).await?;
        let (head, tags) = (record.head.change, self.tags_by_change(&record).await?);
        let changes = self.records.changes_after(project_id, after, head.min(after + limit)).await?;
        let next = changes.last().map(|last| last.number).filter(|last| *last < head);
        Ok((changes.into_iter().map(|change| tags.put_on(change)).collect(), next))
    }

    pub async fn until_change_after(&self, project_id: &str, cursor: u64) -> Result<()> {
        let mut follower = self.follow(project_id);
        while self.record_from(project_id, cursor).await?.head.change == cursor {
            if self.is_alone() { follower.accepted.changed().await? } else { follower.until_news().await }
        }
        Ok(())
    }

    /// For a cursor that must not be beyond the head.
    async fn record_from(&self, project_id: &str, cursor: u64) -> Result<ProjectRecord> {
        let record = self.records.project(project_id).await?;
        if cursor > record.head.change { Err(no_such_change(cursor, record.head.change).into()) } else { Ok(record) }
    }

    pub async fn send_events(
        &self,
        project_id: &str,
        EventsRequest { mut after, follow }: EventsRequest,
        replies: &impl Sink<EventBatch>,
    ) -> Result<()> {
        let (mut follower, mut told_at) = (self.follow(project_id), None::<Instant>);
        loop {
            let record = self.record_from(project_id, after).await?;
            let head = record.head.change;
            let tags = if head > after { self.tags_by_change(&record).await? } else { Default::default() };
            let mut outbox = self.records.outbox(project_id, std::mem::replace(&mut after, head), head);
            while !outbox.is_done() || told_at.is_none_or(|time| time.elapsed() > HEARTBEAT) {
                let changes = outbox.next_batch().await?.into_iter().map(|change| tags.put_on(change)).collect();
                replies.send(EventBatch { changes }).await?;
                told_at = Some(Instant::now());
            }
            if !follow {
                return Ok(());
            }
            follower.until_news().await;
        }
    }
}
