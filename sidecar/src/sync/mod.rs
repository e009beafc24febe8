//! The engine that owns one folder's state. It touches no network: it hands out jobs and takes reports.
//!
//! Any error leaves memory ahead of what is stored. Drop the engine then, and open it again.

mod arrivals;
mod barrier;
mod capture;
mod discard;
mod displaced;
mod fill;
mod guard;
mod holds;
mod host;
mod hydrate;
mod inventory;
mod land;
mod link;
mod queue;
mod reading;
mod receive;
mod same_file;
mod scan;
pub mod status;
mod submit;
mod survey;
mod swap;
mod tidy;
mod transfers;
mod unsaved;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use ws_shared::git::tree::Snapshot;
use ws_shared::git::{ObjectId, Version};
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;
use ws_shared::proto::Position;
use ws_shared::settings::{Globs, Settings};

use crate::folder::ignore::{IgnoreRules, Reason};
use crate::folder::{Folder, Lost, Slot};
use crate::lfs::cache::Cache;
use crate::state::{Durability, State};
pub use barrier::{BarrierId, SyncRequest};
pub use host::{Answer, Host, Job, Options, Point, Report, Transfer};
pub use hydrate::Selection;

pub struct Engine {
    host: Box<dyn Host>,
    options: Options,
    folder: Arc<Folder>,
    cache: Cache,
    state: State,
    settings: Settings,
    project_hydrates: Globs,
    head: Snapshot,
    /// The head's conflict copies.
    copies: BTreeSet<WsPath>,
    /// Whether `take_large_files` has news.
    have_large_files_changed: bool,

    has_scanned: bool,
    rules: IgnoreRules,
    ignored: BTreeMap<String, Reason>,
    unsaved: unsaved::Unsaved,
    holds: holds::Holds,
    hard_links: same_file::HardLinks,
    barriers: barrier::Barriers,
    link: link::Link,
    sending: submit::Sending,
    transfers: transfers::Transfers,
    landing: land::Landing,
    chores: tidy::Chores,

    /// Slots to clear once the state that no longer names them is durable.
    trash: Vec<Slot>,
    jobs: Vec<Job>,
}

impl Engine {
    pub fn open(path: &Path, options: Options, host: impl FnOnce(&Folder) -> Result<Box<dyn Host>>) -> Result<Self> {
        let folder = Arc::new(Folder::open(path, options.abilities)?);
        let state = State::open(&folder.state_path())?;
        let (known, wanted) = (&state.meta.project.name, &options.project);
        if !known.is_empty() && known != wanted {
            let message = format!("{} belongs to project '{known}', not '{wanted}'", path.display());
            return Err(Problem::invalid(message, "use another folder, or remove its .ws to join its files").into());
        }
        let mut engine = Self {
            host: host(&folder)?,
            cache: Cache::open(&folder)?,
            settings: Settings::default(),
            project_hydrates: Globs::default(),
            head: Snapshot::new(state.meta.head.as_ref().map_or(Ok(ObjectId::EMPTY_TREE), |head| head.tree_id())?),
            copies: BTreeSet::new(),
            have_large_files_changed: true,
            has_scanned: false,
            rules: IgnoreRules::default(),
            ignored: BTreeMap::new(),
            unsaved: unsaved::Unsaved::new(&options),
            holds: Default::default(),
            hard_links: Default::default(),
            barriers: Default::default(),
            link: link::Link::new(),
            sending: Default::default(),
            transfers: Default::default(),
            landing: Default::default(),
            chores: Default::default(),
            trash: Vec::new(),
            jobs: Vec::new(),
            options,
            folder,
            state,
        };
        engine.cache.sweep_drafts()?;
        engine.folder.clear_nursery();
        engine.read_settings()?;
        engine.recover_swaps()?;
        engine.watch_arrivals_again()?;
        engine.compare_with_head()?;
        engine.commit(Durability::Process)?;
        Ok(engine)
    }

    /// Does what is due. Start the jobs and call it again, until it returns none.
    pub fn step(&mut self) -> Result<Vec<Job>> {
        self.check_in_place()?;
        if self.state.meta.head.is_some() {
            if !self.has_scanned {
                self.first_scan()?;
            }
            self.capture_what_is_due()?;
            self.review_displaced()?;
            self.advance_queue()?;
            // A submit must not wait behind a landing: its turn on the server is running out.
            if self.jobs.is_empty() {
                self.land()?;
                self.tidy()?;
            }
        }
        self.fetch_if_needed();
        self.commit(Durability::Process)?;
        Ok(std::mem::take(&mut self.jobs))
    }

    /// When to step again if nothing happens before.
    pub fn deadline(&self) -> Option<u64> {
        self.state.meta.head.as_ref().map_or(self.link.deadline(), |_| {
            let capture =
                self.unsaved.deadline().into_iter().chain(self.chores.displaced_due).chain(self.barriers.owed_due);
            let others = [self.link.deadline(), self.transfers.deadline(), self.landing.due, self.chores.due];
            let capture = capture.filter(|_| !self.is_paused());
            let sending = self.sending.due.filter(|_| self.link.can_submit());
            capture.chain(sending).chain(others.into_iter().flatten()).min()
        })
    }

    pub fn folder(&self) -> &Arc<Folder> {
        &self.folder
    }

    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    pub fn position(&self) -> Option<Position> {
        self.state.meta.head.as_ref().map(|head| head.position(&self.state.meta.project.id))
    }

    fn head_file(&mut self, path: &WsPath) -> Result<Option<Version>> {
        Ok(self.head.file(&self.state.objects, path.as_str())?)
    }

    fn user(&self) -> Option<&str> {
        self.state.meta.access.as_ref().map(|access| access.actor.user.as_str())
    }

    fn check_in_place(&self) -> Result<(), Lost> {
        self.folder.check_in_place()?;
        if self.state.is_in_place() { Ok(()) } else { Err(Lost::State) }
    }

    fn commit(&mut self, durability: Durability) -> Result<()> {
        self.host.reached(Point::BeforeCommit)?;
        self.state.meta.bytes_since_collection += self.state.objects.take_added_bytes();
        self.state.commit(if self.trash.is_empty() { durability } else { Durability::Power })?;
        self.host.reached(Point::AfterCommit)?;
        self.trash.drain(..).for_each(|slot| self.folder.clear_slot(slot));
        Ok(())
    }
}

/// Moves a deadline forward, never back.
fn hasten(due: &mut Option<u64>, time: u64) {
    *due = Some(due.map_or(time, |due| due.min(time)));
}

/// Clears a deadline that has come, and tells whether it had.
fn take_due(due: &mut Option<u64>, now: u64) -> bool {
    due.take_if(|due| *due <= now).is_some()
}
