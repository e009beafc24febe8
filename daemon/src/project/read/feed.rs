//! How a replica learns that a project has changed, once for all who follow it, and makes each update once.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::watch;
use ws_shared::parts::Parts;
use ws_shared::proto::{Position, Update};

use crate::project::{OpenProject, Replica};
use crate::storage::database::{Cue, Glance, ProjectRecord, Records};

/// Watchers are nearly all at one position, with a few choices of parts.
const MOST_UPDATES: usize = 8;

#[derive(Default)]
pub struct Feed {
    /// The last change that was accepted here.
    accepted: AtomicU64,
    /// It counts the times that the project may have changed.
    news: watch::Sender<u64>,
    /// Whether a task looks out for what others write.
    is_followed: Mutex<bool>,
    latest: tokio::sync::Mutex<Option<Latest>>,
}

struct Latest {
    /// The count of news from before the record was read.
    news: u64,
    record: ProjectRecord,
    updates: Vec<(Option<Position>, Parts, Update)>,
}

impl Feed {
    pub fn accepted(&self) -> u64 {
        self.accepted.load(Ordering::Relaxed)
    }

    pub fn announce(&self, accepted: u64) {
        self.accepted.store(accepted, Ordering::Relaxed);
        self.wake();
    }

    fn wake(&self) {
        self.news.send_modify(|count| *count += 1);
    }

    /// They are for the moment after a change, and may be large.
    pub fn forget_updates(&self) {
        self.latest.try_lock().iter_mut().for_each(|latest| **latest = None);
    }
}

pub struct Follower {
    news: watch::Receiver<u64>,
    project: Arc<OpenProject>,
    /// Its caller may know of a newer head than the last one that was read here.
    is_new: bool,
}

impl Follower {
    /// Until the head may have moved, or the project may have been changed or deleted.
    pub async fn until_news(&mut self) {
        self.news.changed().await.ok();
    }
}

impl Replica {
    pub fn follow(&self, project_id: &str) -> Follower {
        let project = self.project(project_id);
        let news = project.feed.news.subscribe();
        if !std::mem::replace(&mut *project.feed.is_followed.lock(), true) {
            tokio::spawn(look_out(self.records.clone(), project.clone(), self.records.project_cue(project_id)));
        }
        Follower { news, project, is_new: true }
    }

    /// The brief update from `since` to the head as of the last news.
    pub(super) async fn shared_update(
        &self,
        follower: &mut Follower,
        since: Option<&Position>,
        parts: &Parts,
    ) -> Result<Update> {
        let (project, is_new) = (&follower.project, std::mem::take(&mut follower.is_new));
        let mut slot = project.feed.latest.lock().await;
        let news = *follower.news.borrow_and_update();
        let latest = match slot.take().filter(|latest| latest.news == news && !is_new) {
            Some(latest) => slot.insert(latest),
            None => slot.insert(Latest { news, record: self.readable(&project.id).await?, updates: Vec::new() }),
        };
        if let Some((.., update)) = latest.updates.iter().find(|made| (made.0.as_ref(), &made.1) == (since, parts)) {
            return Ok(update.clone());
        }
        let update = self.brief_update(&latest.record, since, parts).await?;
        latest.updates.truncate(MOST_UPDATES - 1);
        latest.updates.insert(0, (since.cloned(), parts.clone(), update.clone()));
        Ok(update)
    }
}

/// It also finds a move of the head here whose caller hung up before it was announced. It ends with the last follower.
async fn look_out(records: Records, project: Arc<OpenProject>, mut cue: Cue) {
    let (feed, mut known) = (&project.feed, None::<Glance>);
    loop {
        let now = records.glance(&project.id).await.ok();
        let is_known = known.as_ref().zip(now.as_ref()).is_some_and(|(known, now)| {
            let was_announced = now.head.as_ref().is_some_and(|head| head.change == feed.accepted() && head.change > 0);
            known.project == now.project && (known.head == now.head || was_announced)
        });
        // A failure wakes them too, so that they meet it themselves.
        if !is_known {
            feed.wake();
        }
        known = now;
        let again = async { if known.is_some() { cue.next().await } else { Cue::Poll.next().await } };
        tokio::select! { () = again => continue, () = feed.news.closed() => {} }
        let mut is_followed = feed.is_followed.lock();
        if feed.news.is_closed() {
            *is_followed = false;
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use ws_shared::proto::{Change, Head, Project};

    use super::*;
    use crate::storage::data_folder::DataFolder;
    use crate::storage::database::HeadMove;
    use crate::storage::{Locations, Storage};

    #[tokio::test]
    async fn a_move_of_the_head_that_nobody_announces_wakes_its_followers() {
        let folder = tempfile::tempdir().unwrap();
        let data = DataFolder::locate(Some(folder.path().to_owned())).unwrap();
        let replica =
            Replica::new(Storage::open(&data, &Locations::default(), "test".into()).await.unwrap(), Duration::ZERO);
        let (records, project) =
            (&replica.records, Project { id: "id".into(), name: "demo".into(), ..Project::default() });
        records.add_project(&project, &Default::default()).await.unwrap();
        let mut follower = replica.follow("id");
        follower.until_news().await;
        for number in 1..=3 {
            let (head, change) = (&Head { change: number, ..Head::default() }, &Change { number, ..Change::default() });
            let moved = HeadMove {
                head,
                change,
                added_bytes: 0,
                rewrite: None,
                visits: false,
                brings_content: false,
                along: Vec::new(),
            };
            assert!(records.move_head(&records.project("id").await.unwrap(), moved).await.unwrap());
            tokio::time::timeout(Duration::from_secs(60), follower.until_news()).await.unwrap();
        }
    }
}
