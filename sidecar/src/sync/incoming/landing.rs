//! Which paths may be behind the head, and what each waits for.
//!
//! Nothing tells this part when to look again. A blocker names a condition, and a path is due once that has passed.

use std::collections::{BTreeMap, HashMap};

use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;
use ws_shared::proto::Change;

use crate::folder::Stamp;
use crate::state::{Author, Form};
use crate::sync::decide::landing::Situation;
use crate::sync::timer::Timer;

const RETRY: u64 = 1000;

/// Why a path has not landed.
#[derive(Clone, Debug, PartialEq)]
pub enum Blocker {
    /// Nothing that is known: it has yet to be planned.
    Unplanned,
    /// Work here, or a `wsctl run`. It passes when the path's situation changes.
    Unsaved,
    /// It passes when that content has stopped moving.
    Content(Box<Pointer>),
    // No event tells when the rest pass, so they are tried again on a timer.
    /// The file is not as indexed, although no write to it is known.
    Unsteady,
    Writer,
    /// With the log or journal that is in the way.
    Database(WsPath),
    Obstacle,
    /// No file can be renamed from `.ws` onto another file system.
    Volume,
    Failed(String),
}

impl Blocker {
    fn is_on_disk(&self) -> bool {
        !matches!(self, Self::Unplanned | Self::Unsaved | Self::Content(_))
    }

    /// What to tell someone who asked for this file, if waiting is of no use.
    pub fn problem(&self) -> Option<Problem> {
        match self {
            Self::Unplanned | Self::Unsaved | Self::Content(_) | Self::Unsteady => None,
            Self::Writer => Some(Problem::failed("a program has it open for writing", "close it, and try again")),
            Self::Database(companion) => Some(Problem::failed(
                format!("it is a database in use, as {} shows", companion.name()),
                "close it; if its program crashed, open and close it once",
            )),
            Self::Obstacle => Some(Problem::failed("something else is in its place", "move that away, and try again")),
            Self::Volume => Some(Problem::failed(
                "it is on a volume that is mounted inside the folder, where nothing can land",
                "unmount that, and attach the volume as a folder of its own or copy its files in",
            )),
            Self::Failed(error) => Some(Problem::failed(error, "check the folder's free space and permissions")),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wish {
    /// A file that is here as content stays so under a new name, or a rule wants it. Nobody waits to hear of it.
    KeepContent,
    /// `hydrate` or `dehydrate`.
    Convert(Form),
    /// A program opens the pointer. To that program, its content is no other file.
    Open,
    /// Take the head's version in place of the file whose content has this stamp.
    Discard(Option<Stamp>),
}

impl Wish {
    pub fn form(self) -> Form {
        match self {
            Self::KeepContent | Self::Open => Form::Content,
            Self::Convert(form) => form,
            // A large file comes back as a pointer, which needs no server.
            Self::Discard(_) => Form::Pointer,
        }
    }
}

/// Counts the times that paths fell behind, so that one can wait for those until now and not for later ones.
pub type Wave = u64;

struct Behind {
    blocker: Blocker,
    /// When it was blocked.
    situation: Situation,
    since: Wave,
    /// Some from its staging until its swap is flushed, with the wave in which it fell behind again, if it has.
    under_way: Option<Option<Wave>>,
    /// The last change to it by someone else.
    author: Option<Author>,
}

#[derive(Default)]
pub struct Landing {
    behind: BTreeMap<WsPath, Behind>,
    wave: Wave,
    wishes: BTreeMap<WsPath, Wish>,
    /// Why wishes that were asked for failed.
    unmet: BTreeMap<WsPath, Problem>,
    last_author: Author,
    retry: Timer,
}

impl Landing {
    pub fn fall_behind(&mut self, paths: impl IntoIterator<Item = WsPath>) {
        self.wave += 1;
        for path in paths {
            let (blocker, situation) = (Blocker::Unplanned, Situation::default());
            let new = Behind { blocker, situation, since: self.wave, under_way: None, author: None };
            let behind = self.behind.entry(path).or_insert(new);
            match &mut behind.under_way {
                Some(again) => _ = again.get_or_insert(self.wave),
                None => behind.blocker = Blocker::Unplanned,
            }
        }
    }

    pub fn wave(&self) -> Wave {
        self.wave
    }

    pub fn paths(&self) -> impl Iterator<Item = &WsPath> {
        self.behind.keys()
    }

    pub fn blockers(&self) -> impl Iterator<Item = (&WsPath, &Blocker)> {
        self.behind.iter().map(|(path, behind)| (path, &behind.blocker))
    }

    pub fn blocker(&self, path: &WsPath) -> Option<&Blocker> {
        self.behind.get(path).map(|behind| &behind.blocker)
    }

    /// Whether a path of this wave or an earlier one is on its way, and needs only time.
    pub fn is_landing(&self, wave: Wave, counts_downloads: bool) -> bool {
        self.behind.values().filter(|behind| behind.since <= wave).any(|behind| match behind.blocker {
            Blocker::Unplanned => true,
            Blocker::Content(_) => counts_downloads,
            _ => behind.under_way.is_some(),
        })
    }

    /// Whether such a path is kept back by a `wsctl run`, or with its folder's move.
    pub fn awaits_run(&self, wave: Wave) -> bool {
        self.behind
            .values()
            .any(|behind| behind.since <= wave && behind.blocker == Blocker::Unsaved && behind.situation.is_paused)
    }

    pub fn is_under_way(&self) -> bool {
        self.behind.values().any(|behind| behind.under_way.is_some())
    }

    pub fn is_path_under_way(&self, path: &WsPath) -> bool {
        self.behind.get(path).is_some_and(|behind| behind.under_way.is_some())
    }

    pub fn failure(&self) -> Option<Problem> {
        self.blockers().find_map(|(path, blocker)| {
            let cause = matches!(blocker, Blocker::Failed(_) | Blocker::Volume).then(|| blocker.problem())??;
            Some(Problem::failed(
                format!("{path} cannot land: {cause}"),
                format!("{}; landing then resumes by itself", cause.hint),
            ))
        })
    }

    /// Whether it is time to look again at what is in the way on disk.
    pub fn take_retry(&mut self, now: u64) -> bool {
        self.retry.take(now)
    }

    /// The paths to plan now. While a batch is open, they are only those that someone asked for.
    pub fn due(
        &self,
        (is_batch_open, is_retry): (bool, bool),
        situation_of: impl Fn(&WsPath) -> Situation,
        is_awaited: impl Fn(&Pointer) -> bool,
    ) -> Vec<WsPath> {
        let is_due = |path, behind: &Behind| match &behind.blocker {
            _ if behind.under_way.is_some() || is_batch_open && !self.is_asked_for(path) => false,
            Blocker::Unplanned => true,
            Blocker::Content(pointer) => !is_awaited(pointer),
            blocker => is_retry && blocker.is_on_disk() || situation_of(path) != behind.situation,
        };
        self.behind.iter().filter(|(path, behind)| is_due(path, behind)).map(|(path, _)| path.clone()).collect()
    }

    /// For when something that was in the way on disk may be gone.
    pub fn retry_now(&mut self) {
        self.retry = if self.behind.is_empty() { Timer::default() } else { Timer::NOW };
    }

    /// Keeps retries of many paths from taking most of the time.
    pub fn delay_retry(&mut self, by: u64) {
        if let Some(due) = self.retry.deadline().filter(|due| *due > 0) {
            self.retry = Timer::default();
            self.retry.ring_by(due + by);
        }
    }

    pub fn block(&mut self, path: &WsPath, blocker: Blocker, situation: Situation, now: u64) {
        let Some(behind) = self.behind.get_mut(path) else { return };
        if blocker.is_on_disk() {
            self.retry.ring_by(now + RETRY);
        }
        let has_fallen_again = behind.under_way.take().flatten().is_some();
        (behind.blocker, behind.situation) = (if has_fallen_again { Blocker::Unplanned } else { blocker }, situation);
    }

    /// From now until `end`, it is not planned again. A failure stays on show while it is retried.
    pub fn begin(&mut self, path: &WsPath) {
        if let Some(behind) = self.behind.get_mut(path) {
            behind.under_way.get_or_insert(None);
            if !matches!(behind.blocker, Blocker::Obstacle | Blocker::Volume | Blocker::Failed(_)) {
                behind.blocker = Blocker::Unplanned;
            }
        }
    }

    /// `is_at_head` is as of when it was planned. Returns whether it still is.
    pub fn end(&mut self, path: &WsPath, is_at_head: bool) -> bool {
        let Some(behind) = self.behind.get_mut(path) else { return false };
        match behind.under_way.take().flatten() {
            None if is_at_head => return self.behind.remove(path).is_some(),
            Some(again) if is_at_head => behind.since = again,
            _ => {}
        }
        behind.blocker = Blocker::Unplanned;
        false
    }

    pub fn note_author(&mut self, change: &Change) {
        self.last_author = (change.number, change.user.as_str().into());
        for path in change.paths.iter().flat_map(|one| [&one.path, &one.from]) {
            if let Some(behind) = self.behind.get_mut(path.as_str()) {
                behind.author = Some(self.last_author.clone());
            }
        }
    }

    /// A change lists only so many paths, so the last author of any stands in.
    pub fn author_of(&self, path: &WsPath) -> Author {
        self.behind.get(path).and_then(|behind| behind.author.as_ref()).unwrap_or(&self.last_author).clone()
    }

    pub fn wish(&mut self, path: &WsPath, wish: Wish) {
        if wish != Wish::KeepContent || !self.wishes.contains_key(path) {
            self.wishes.insert(path.clone(), wish);
        }
        if wish != Wish::KeepContent {
            self.unmet.remove(path);
        }
        self.fall_behind([path.clone()]);
    }

    pub fn wish_for(&self, path: &WsPath) -> Option<Wish> {
        self.wishes.get(path).copied()
    }

    pub fn is_asked_for(&self, path: &WsPath) -> bool {
        self.wish_for(path).is_some_and(|wish| wish != Wish::KeepContent)
    }

    pub fn is_discarding(&self, path: &WsPath) -> bool {
        matches!(self.wish_for(path), Some(Wish::Discard(_)))
    }

    pub fn grant(&mut self, path: &WsPath) {
        self.wishes.remove(path);
    }

    /// Returns whether someone had asked.
    pub fn give_up(&mut self, path: &WsPath, problem: Problem) -> bool {
        let was_asked = self.is_asked_for(path);
        if was_asked {
            self.wishes.remove(path);
            self.unmet.insert(path.clone(), problem);
        }
        was_asked
    }

    /// Whoever asked for this content is told now. What a rule wants is tried again.
    pub fn give_up_on_content(&mut self, failures: &HashMap<Pointer, Problem>) {
        let failed = self.blockers().filter(|_| !failures.is_empty()).filter_map(|(path, blocker)| {
            let Blocker::Content(pointer) = blocker else { return None };
            Some((path.clone(), failures.get(pointer)?.clone()))
        });
        for (path, problem) in failed.collect::<Vec<_>>() {
            if self.give_up(&path, problem) {
                self.fall_behind([path]);
            }
        }
    }

    pub fn unmet(&self, path: &WsPath) -> Option<&Problem> {
        self.unmet.get(path)
    }

    /// For while no batch is open.
    pub fn deadline(&self) -> Option<u64> {
        let is_unplanned = |behind: &Behind| behind.blocker == Blocker::Unplanned && behind.under_way.is_none();
        if self.behind.values().any(is_unplanned) { Some(0) } else { self.retry.deadline() }
    }
}
