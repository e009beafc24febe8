//! Following a project's outbox.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::watch;
use ws_shared::proto::{EventBatch, EventsRequest};

use super::history::no_such_change;
use super::{OpenProject, Replica};
use crate::reply_stream::Replies;

/// How soon a follower hears of what another replica or control wrote.
const POLL: Duration = Duration::from_secs(1);
/// Load balancers cut streams that are silent for a minute, pings or not.
pub const HEARTBEAT: Duration = Duration::from_secs(20);

pub struct Follower {
    accepted: watch::Receiver<u64>,
    _kept_open: Arc<OpenProject>,
}

impl Follower {
    /// Until the head may have moved.
    pub async fn wait(&mut self) {
        tokio::time::timeout(POLL, self.accepted.changed()).await.ok();
    }
}

impl Replica {
    pub fn follow(&self, project_id: &str) -> Follower {
        let project = self.project(project_id);
        Follower { accepted: project.accepted.subscribe(), _kept_open: project }
    }

    pub(super) async fn send_events(
        &self,
        project_id: &str,
        EventsRequest { mut after, follow }: EventsRequest,
        replies: &Replies<EventBatch>,
    ) -> Result<()> {
        let (mut follower, mut told_at) = (self.follow(project_id), None::<Instant>);
        loop {
            let head = self.records.project(project_id).await?.head.change;
            if after > head {
                return Err(no_such_change(after, head).into());
            }
            let mut outbox = self.records.outbox(project_id, std::mem::replace(&mut after, head), head);
            while !outbox.is_done() || told_at.is_none_or(|time| time.elapsed() > HEARTBEAT) {
                replies.send(EventBatch { changes: outbox.next_batch().await? }).await?;
                told_at = Some(Instant::now());
            }
            if !follow {
                return Ok(());
            }
            follower.wait().await;
        }
    }
}
