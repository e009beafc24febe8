//! Following a project's outbox.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, timeout_at};
use ws_shared::parts::Parts;
use ws_shared::proto::{Change, EventBatch, EventsRequest, FetchRequest, Update};

use super::feed::Follower;
use crate::project::Replica;
use crate::project::attached::Presence;
use crate::storage::database::ProjectRecord;
use crate::support::errors::no_such_change;
use crate::support::streams::Sink;

/// Load balancers cut streams that are silent for a minute, pings or not.
const HEARTBEAT: Duration = Duration::from_secs(20);

/// On a whole second of one clock: waking up costs more than a heartbeat, so many streams share it.
fn next_heartbeat(told_at: Instant) -> Instant {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    *START + Duration::from_secs(told_at.saturating_duration_since(*START).as_secs()) + HEARTBEAT
}

/// Sends `heartbeat` whenever the stream has been silent for long.
async fn until_news<T: Clone>(
    follower: &mut Follower,
    replies: &impl Sink<T>,
    heartbeat: &T,
    told_at: &mut Instant,
) -> Result<()> {
    while timeout_at(next_heartbeat(*told_at), follower.until_news()).await.is_err() {
        replies.send(heartbeat.clone()).await?;
        *told_at = Instant::now();
    }
    Ok(())
}

impl Replica {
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
        let (mut heartbeat, mut told_at) = (Update::default(), Instant::now());
        loop {
            let update = self.shared_update(&mut follower, since.as_ref(), &parts).await?;
            if (&update.head, &update.project) != (&heartbeat.head, &heartbeat.project) {
                let (head, project) = (update.head.clone().unwrap_or_default(), update.project.clone());
                replies.send(update).await?;
                presence.note_told(head.change);
                (since, told_at) = (Some(head.position(project_id)), Instant::now());
                heartbeat = Update {
                    since: head.change,
                    head: Some(head),
                    project,
                    is_partial: !parts.is_whole(),
                    ..Update::default()
                };
            }
            until_news(&mut follower, replies, &heartbeat, &mut told_at).await?;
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
            follower.until_news().await;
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
            while !outbox.is_done() || told_at.is_none() {
                let changes = outbox.next_batch().await?.into_iter().map(|change| tags.put_on(change)).collect();
                replies.send(EventBatch { changes }).await?;
                told_at = Some(Instant::now());
            }
            if !follow {
                return Ok(());
            }
            until_news(&mut follower, replies, &EventBatch::default(), told_at.get_or_insert_with(Instant::now))
                .await?;
        }
    }
}
