//! Gathering the facts about one path that is behind, for the rules in `decide::landing`. It changes nothing.

use anyhow::Result;
use ws_shared::git::Version;
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;

use super::landing::{Blocker, Wish};
use crate::folder::{FileKind, Place, Stat};
use crate::state::{Author, Entry, Form};
use crate::sync::context::Context;
use crate::sync::decide::landing::{Look, Objection, Situation, Verdict, by_disk, by_state, form};

/// All that a plan takes from the engine. A swap is made only if this is still the same once its file is staged.
#[derive(Clone, PartialEq)]
pub struct Basis {
    pub entry: Option<Entry>,
    pub situation: Situation,
    pub wish: Option<Wish>,
    /// Where its edits go, if not to the path itself.
    pub diverted: Option<WsPath>,
    pub is_in_head: bool,
}

/// The replacement of one file by another, or by nothing.
pub struct Swap {
    pub path: WsPath,
    pub basis: Basis,
    pub on_disk: Option<Stat>,
    pub new: Option<(Version, Form)>,
    /// What to take from the cache, if the file is hydrated.
    pub content: Option<Pointer>,
    pub author: Author,
}

impl Swap {
    pub fn discards(&self) -> bool {
        matches!(self.basis.wish, Some(Wish::Discard(_)))
    }

    /// The large content that it needs, with its version.
    pub fn needs(&self) -> Option<(Version, Pointer)> {
        Some((self.new?.0, self.content?))
    }

    /// Whether the path is at the head afterwards.
    pub fn is_final(&self) -> bool {
        self.basis.situation.follows_head() && !self.discards()
    }
}

pub enum Step {
    UpToDate,
    /// It is as it should be for now, but must follow the head later.
    UpToDateForNow,
    /// The file has changed, and the detector must be told.
    Unnoticed,
    Blocked(Blocker),
    Swap(Box<Swap>),
}

pub struct Plan {
    pub step: Step,
    /// Why its wish cannot be granted.
    pub refusal: Option<Problem>,
}

pub fn not_saved() -> Problem {
    Problem::failed(
        "it has content that is not saved",
        "run `wsctl sync` first, or give the edit up with `wsctl discard`",
    )
}

/// `is_gone` tells of content that the server does not have.
pub fn plan(
    cx: &Context,
    path: &WsPath,
    basis: Basis,
    author: Author,
    is_gone: impl Fn(&Pointer) -> bool,
) -> Result<Plan> {
    let Basis { entry, situation, mut wish, .. } = basis;
    let swap = move |on_disk, new, content| {
        Step::Swap(Box::new(Swap { path: path.clone(), basis, on_disk, new, content, author }))
    };
    let failed = |error: std::io::Error| Step::Blocked(Blocker::Failed(error.to_string()));
    if let Some(Wish::Discard(_)) = wish {
        if situation.is_paused {
            return Ok(Plan { step: Step::Blocked(Blocker::Unsaved), refusal: None });
        }
        let version = cx.head_file(path)?;
        let form = if cx.pointer(version)?.is_some() { Form::Pointer } else { Form::Content };
        let stat = cx.folder().stat(Place::Path(path)).map(|stat| stat.filter(|stat| stat.kind != FileKind::Folder));
        let step = stat.map_or_else(failed, |stat| swap(stat, version.map(|version| (version, form)), None));
        return Ok(Plan { step, refusal: None });
    }

    // If it was written after it was to be dehydrated, it is the only copy of that.
    let mut refusal =
        wish.take_if(|wish| situation.state.is_queued && wish.form() == Form::Pointer).map(|_| not_saved());
    let version = if situation.follows_head() { cx.head_file(path)? } else { entry.map(|entry| entry.version) };
    let pointer = cx.pointer(version)?;
    let large = pointer.map(|pointer| cx.hydration.cover(path, pointer));
    let mut new = version.map(|version| (version, form(entry, version, large, wish.map(Wish::form))));
    let is_here =
        |version: Version| entry.is_some_and(|entry| entry.version.id == version.id && entry.form == Form::Content);
    if let Some((version, form @ Form::Content)) = &mut new
        && !is_here(*version)
        && pointer.is_some_and(|pointer| is_gone(&pointer))
    {
        *form = Form::Pointer;
        refusal = Some(Problem::failed(
            "the project does not have its content",
            "put the real file in its place, or remove it",
        ));
    }

    let step = match by_state(entry, new, situation) {
        Verdict::UpToDate => Step::UpToDate,
        Verdict::UpToDateForNow => Step::UpToDateForNow,
        Verdict::Unsaved => Step::Blocked(Blocker::Unsaved),
        Verdict::Writer => Step::Blocked(Blocker::Writer),
        Verdict::Replace => match cx.folder().stat(Place::Path(path)) {
            Ok(stat) => objection(cx, path, entry, stat)?.unwrap_or_else(|| {
                let content = pointer.filter(|_| new.is_some_and(|(_, form)| form == Form::Content));
                swap(stat.filter(|stat| stat.mode().is_some()), new, content)
            }),
            Err(error) => failed(error),
        },
    };
    Ok(Plan { step, refusal })
}

/// What the disk has against replacing the file.
fn objection(cx: &Context, path: &WsPath, entry: Option<Entry>, stat: Option<Stat>) -> Result<Option<Step>> {
    let file = stat.filter(|stat| stat.mode().is_some());
    let is_large = cx.pointer(entry.map(|entry| entry.version))?.is_some();
    let look = Look {
        is_taken: entry.is_none() && stat.is_some_and(|stat| stat.kind == FileKind::Special),
        live_log: is_large.then(|| cx.folder().live_companion(path)).flatten(),
        differs_from_index: file.map(|stat| stat.stamp()) != entry.map(|entry| entry.stamp),
        has_writer: file.is_some() && cx.folder().is_being_written(path),
    };
    Ok(by_disk(look).map(|objection| match objection {
        Objection::Obstacle => Step::Blocked(Blocker::Obstacle),
        Objection::Database(log) => Step::Blocked(Blocker::Database(log)),
        Objection::Unnoticed => Step::Unnoticed,
        Objection::Writer => Step::Blocked(Blocker::Writer),
    }))
}
