//! Who is here. A folder counts as attached while it has a watch open.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::oneshot;
use ws_shared::proto::{Attached, FetchRequest, MAX_LABEL_BYTES};
use ws_shared::text::truncate;
use ws_shared::{random, time};

use super::{OpenProject, Replica};
use crate::access::ticket::Ticket;

/// How often other replicas are told. They believe it for three times as long.
const REFRESH: Duration = Duration::from_secs(20);
/// From the end of a ticket until its sidecar is back with the next.
const BETWEEN_WATCHES: Duration = Duration::from_secs(2);

/// Dropping it takes the folder off the list.
pub struct Presence {
    project: Arc<OpenProject>,
    watch: String,
    will_return: oneshot::Sender<()>,
}

impl Presence {
    pub(super) fn note_told(&self, change: u64) {
        self.project.attached.lock().get_mut(&self.watch).into_iter().for_each(|folder| folder.change = change);
    }

    /// For a watch that the server ends.
    pub fn expect_back(self) {
        self.will_return.send(()).ok();
    }
}

impl Replica {
    pub fn admit_watcher(self: &Arc<Self>, ticket: &Ticket, request: &FetchRequest) -> Result<Presence> {
        let (project, watch, now) = (self.project(&ticket.project_id), random::hex::<12>()?, time::now());
        // An older sidecar says nothing of itself, so its next watch could not be told from another folder's.
        let (is_named, given) = (request.folder.is_some(), request.folder.clone());
        let given = given.unwrap_or_else(|| Attached { id: watch.clone(), since: now, ..Attached::default() });
        let folder = Attached {
            id: format!("{} {}", ticket.actor.user, truncate(&given.id, MAX_LABEL_BYTES)),
            user: ticket.actor.user.clone(),
            agent: ticket.actor.agent.clone(),
            session: truncate(&given.session, MAX_LABEL_BYTES).to_owned(),
            since: given.since.min(now),
            change: request.since.as_ref().map_or(0, |since| since.change),
            only: ws_shared::parts::Parts::new(&request.only)?.named().to_vec(),
        };
        project.attached.lock().insert(watch.clone(), folder);
        let (will_return, ended) = oneshot::channel();
        tokio::spawn(self.clone().keep_listed(project.clone(), watch.clone(), is_named, ended));
        Ok(Presence { project, watch, will_return })
    }

    /// What fails to be written is written next time, or expires.
    async fn keep_listed(
        self: Arc<Self>,
        project: Arc<OpenProject>,
        watch: String,
        is_named: bool,
        mut ended: oneshot::Receiver<()>,
    ) {
        let will_return = loop {
            let folder = project.attached.lock().get(&watch).cloned();
            let Some(folder) = folder.filter(|_| !self.is_alone()) else { break ended.await.is_ok() };
            self.records.list_folder(&project.id, &watch, folder, time::now() + 3 * time::millis(REFRESH)).await.ok();
            if let Ok(end) = tokio::time::timeout(REFRESH, &mut ended).await {
                break end.is_ok();
            }
        };
        if will_return && is_named {
            tokio::time::sleep(BETWEEN_WATCHES).await;
        }
        project.attached.lock().remove(&watch);
        if !self.is_alone() {
            self.records.unlist_folder(&project.id, &watch).await.ok();
        }
    }

    /// In the order that they came.
    pub async fn who(&self, project_id: &str) -> Result<Vec<Attached>> {
        let mut all = self.records.listed_folders(project_id).await?;
        all.extend(self.project(project_id).attached.lock().values().cloned());
        all.sort_by_key(|folder| folder.change);
        let newest: BTreeMap<_, _> = all.into_iter().map(|folder| (folder.id.clone(), folder)).collect();
        let mut all: Vec<_> = newest.into_values().map(|folder| Attached { id: String::new(), ..folder }).collect();
        all.sort_by_key(|folder| folder.since);
        Ok(all)
    }
}
