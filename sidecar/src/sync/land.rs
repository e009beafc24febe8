//! Deciding which files to bring up to the head, and in which form.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use ws_shared::git::{ObjectId, Objects, Version};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;
use ws_shared::proto::Change;

use super::swap::Swap;
use super::{Engine, hasten, take_due};
use crate::folder::{FileKind, Place};
use crate::state::{Form, Source};

const RETRY: u64 = 1000;

/// Why a path has not landed.
#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    /// It has not been looked at since the head moved.
    Turn,
    Unsaved,
    Writer,
    /// With the log or journal that is in the way.
    Database(WsPath),
    Download,
    Obstacle,
    Failed(String),
}

#[derive(Clone, Copy)]
pub struct Wish {
    pub form: Form,
    /// Someone is waiting to hear how it went.
    pub is_asked: bool,
}

#[derive(Default)]
pub struct Landing {
    pub due: Option<u64>,
    /// Paths whose entry in the index may not be the head's.
    pub behind: BTreeMap<WsPath, Wait>,
    pub wishes: BTreeMap<WsPath, Wish>,
    /// Why wishes that were asked for failed.
    pub unmet: BTreeMap<WsPath, Problem>,
    pub failed_downloads: HashMap<Pointer, Problem>,
    /// The last change by someone else to each path that is behind, and to any path.
    authors: HashMap<WsPath, (u64, String)>,
    last_author: (u64, String),
}

impl Landing {
    pub fn fall_behind(&mut self, paths: impl Iterator<Item = WsPath>) {
        self.behind.extend(paths.map(|path| (path, Wait::Turn)));
    }

    /// A file that is here as content stays so under a new name.
    pub fn keep_form(&mut self, path: &WsPath, form: Form) {
        if form == Form::Content {
            self.wishes.entry(path.clone()).or_insert(Wish { form, is_asked: false });
            self.behind.insert(path.clone(), Wait::Turn);
        }
    }

    pub fn note_author(&mut self, change: &Change) {
        self.last_author = (change.number, change.user.clone());
        let paths = change.paths.iter().filter_map(|one| self.behind.get_key_value(one.path.as_str()));
        self.authors.extend(paths.map(|(path, _)| (path.clone(), self.last_author.clone())));
    }

    pub fn author_of(&self, path: &WsPath) -> (u64, String) {
        self.authors.get(path).unwrap_or(&self.last_author).clone()
    }

    pub fn wait(&mut self, path: &WsPath, wait: Wait) {
        let unmet = match &wait {
            Wait::Writer => Some(Problem::failed("a program has it open for writing", "close it, and try again")),
            Wait::Database(companion) => Some(database_in_use(companion)),
            Wait::Failed(error) => Some(Problem::failed(error, "check the folder's free space and permissions")),
            _ => None,
        };
        unmet.into_iter().for_each(|problem| self.give_up(path, problem));
        self.behind.insert(path.clone(), wait);
    }

    pub fn give_up(&mut self, path: &WsPath, problem: Problem) {
        if self.wishes.get(path).is_some_and(|wish| wish.is_asked) {
            self.wishes.remove(path);
            self.unmet.insert(path.clone(), problem);
        }
    }
}

pub fn database_in_use(companion: &WsPath) -> Problem {
    Problem::failed(
        format!("it is a database in use, as {} shows", companion.name()),
        "close it; if its program crashed, open and close it once",
    )
}

enum Plan {
    Done,
    Wait(Wait),
    Swap(Box<Swap>),
}

/// What one round of landing knows.
#[derive(Default)]
struct Round {
    queued: HashSet<WsPath>,
    /// Files that are about to be replaced or moved, whose content another path may want.
    leaving: HashMap<ObjectId, WsPath>,
    downloads: Vec<Pointer>,
}

impl Engine {
    pub(super) fn land_soon(&mut self) {
        self.landing.due = Some(0);
    }

    pub(super) fn land(&mut self) -> Result<()> {
        let started = self.host.now();
        if !take_due(&mut self.landing.due, started) || self.landing.behind.is_empty() {
            return Ok(());
        }
        let paths = std::mem::take(&mut self.landing.behind);
        let queued = self.state.queue.values().flat_map(|unit| &unit.edits);
        let hydrated = paths.keys().filter_map(|path| {
            Some((self.state.index.get(path).filter(|entry| entry.form == Form::Content)?.version.id, path.clone()))
        });
        let mut round = Round {
            queued: queued
                .filter_map(|edit| if let Source::Path(path) = &edit.source { Some(path.clone()) } else { None })
                .collect(),
            leaving: hydrated.collect(),
            downloads: Vec::new(),
        };
        let mut swaps = Vec::new();
        for path in paths.into_keys() {
            match self.plan(&path, &mut round)? {
                Plan::Done => self.note_landed(&path),
                Plan::Wait(wait) => self.landing.wait(&path, wait),
                Plan::Swap(swap) => swaps.push(*swap),
            }
        }
        self.landing.failed_downloads.clear();
        if !self.landing.behind.values().any(|wait| *wait == Wait::Download) && self.state.queue.is_empty() {
            self.transfers.problem = None;
        }
        self.download(round.downloads);
        self.swap_all(swaps)?;
        if self
            .landing
            .behind
            .values()
            .any(|wait| matches!(wait, Wait::Writer | Wait::Database(_) | Wait::Obstacle | Wait::Failed(_)))
        {
            let now = self.host.now();
            hasten(&mut self.landing.due, now + RETRY + 10 * (now - started));
        }
        Ok(())
    }

    pub(super) fn note_landed(&mut self, path: &WsPath) {
        self.state.diverted.remove(path);
        self.landing.wishes.remove(path);
        self.landing.authors.remove(path);
    }

    fn plan(&mut self, path: &WsPath, round: &mut Round) -> Result<Plan> {
        let (old, head) = (self.state.index.get(path).copied(), self.head_file(path)?);
        // A file with queued edits keeps its version, but its form may still change.
        let is_free = !self.is_paused() && !round.queued.contains(path);
        if round.queued.contains(path) && self.landing.wishes.get(path).is_some_and(|wish| wish.form == Form::Pointer) {
            // It was written after it was to be dehydrated, and is the only copy of that.
            self.landing.give_up(path, super::hydrate::not_saved());
        }
        let version = if is_free { head } else { old.map(|old| old.version) };
        let pointer = version.map(|version| self.state.objects.pointer(version)).transpose()?.flatten();
        let new = version.map(|version| (version, self.form_for(path, version, pointer)));
        if new == old.map(|old| (old.version, old.form)) {
            if is_free {
                return Ok(Plan::Done);
            } else if self
                .landing
                .wishes
                .get(path)
                .is_some_and(|wish| old.map_or(wish.is_asked, |old| old.form == wish.form))
            {
                self.landing.wishes.remove(path);
            }
            return Ok(Plan::Wait(Wait::Unsaved));
        }
        if let Some(hold) = self.holds.get(path.as_str()) {
            self.landing.give_up(path, Problem::failed(&hold.violation.reason, &hold.violation.hint));
            return Ok(Plan::Wait(Wait::Unsaved));
        } else if self.unsaved.get(path).is_some() {
            return Ok(Plan::Wait(if self.unsaved.open.contains_key(path) { Wait::Writer } else { Wait::Unsaved }));
        }

        let on_disk = match self.folder.stat(Place::Path(path)) {
            Ok(Some(stat)) if stat.kind == FileKind::Special && old.is_none() => return Ok(Plan::Wait(Wait::Obstacle)),
            Ok(stat) => stat.filter(|stat| stat.mode().is_some()),
            Err(error) => return Ok(Plan::Wait(Wait::Failed(error.to_string()))),
        };
        let is_binary = old.map(|old| self.state.objects.pointer(old.version)).transpose()?.flatten().is_some();
        if let Some(companion) = is_binary.then(|| self.folder.live_companion(path)).flatten() {
            return Ok(Plan::Wait(Wait::Database(companion)));
        } else if on_disk.map(|stat| stat.stamp()) != old.map(|old| old.stamp) {
            self.look_again(path)?;
            return Ok(Plan::Wait(Wait::Unsaved));
        } else if on_disk.is_some() && self.has_writer(path) {
            return Ok(Plan::Wait(Wait::Writer));
        }

        let content = pointer.filter(|_| new.is_some_and(|(_, form)| form == Form::Content));
        if let Some(pointer) = content.filter(|pointer| !self.cache.has(*pointer)) {
            let nearby = version.and_then(|version| round.leaving.get(&version.id));
            self.chores.cache_grew = true;
            if !nearby
                .is_some_and(|nearby| self.cache.copy_in(&self.folder, Place::Path(nearby), pointer).unwrap_or(false))
            {
                if let Some(problem) = self.landing.failed_downloads.get(&pointer).cloned() {
                    self.landing.give_up(path, problem);
                    self.landing.due = Some(self.host.now() + RETRY);
                }
                round.downloads.push(pointer);
                return Ok(Plan::Wait(Wait::Download));
            }
        }
        Ok(Plan::Swap(Box::new(Swap {
            path: path.clone(),
            old,
            on_disk,
            new,
            content,
            is_final: is_free,
            discards: false,
        })))
    }

    pub(super) fn form_for(&mut self, path: &WsPath, version: Version, pointer: Option<Pointer>) -> Form {
        let old = self.state.index.get(path).copied();
        let same = old.filter(|old| old.version.id == version.id).map(|old| old.form);
        let Some(pointer) = pointer else { return same.unwrap_or(Form::Content) };
        let stays_content = old.is_some_and(|old| old.form == Form::Content && !old.version.is_link());
        let usual =
            if stays_content || self.is_hydrated_by_rule(path, pointer) { Form::Content } else { Form::Pointer };
        let form = self.landing.wishes.get(path).map(|wish| wish.form).or(same).unwrap_or(usual);
        if form == Form::Content && same != Some(form) && self.transfers.gone.contains(&pointer) {
            self.landing.give_up(
                path,
                Problem::failed(
                    "the project does not have its content",
                    "put the real file in its place, or remove it",
                ),
            );
            return Form::Pointer;
        }
        form
    }
}
