//! Replaying edits on the head: the merge table. Every edit is applied, merged, copied or given back.

mod draft;
mod following;
mod stale;
mod text;
pub mod transplant;

use std::io::{self, Read};

use serde::{Deserialize, Serialize};

use crate::conflict;
use crate::content::TextKind;
use crate::git::{Memory, Mode, ObjectId, Objects, Result, Version};
use crate::lfs::pointer::Pointer;
use crate::merge::{Repeats, changed_side, file};
use crate::moves::{Folders, Moved};
use crate::path::WsPath;
use crate::proto::{Note, Violation, note};
use crate::settings::Settings;
use draft::Draft;
pub use stale::Landed;
use text::Step;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    pub path: WsPath,
    pub from: Option<Version>,
    pub to: Option<Version>,
    /// Set when `from` came from someone else and the writer may not have seen it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub landed: Option<Box<Landed>>,
}

pub enum Content {
    Ready(Box<dyn Read>),
    /// It is being fetched: rebase again when it is here.
    Later,
    Gone,
}

/// Large content, for merging it.
pub trait Contents {
    fn open(&mut self, pointer: Pointer) -> io::Result<Content>;
    /// Keeps new content until it is uploaded.
    fn store(&mut self, content: &mut dyn Read) -> io::Result<Pointer>;

    /// Whether a new file was a pointer in its writer's folder, where text may have been appended to it.
    fn was_pointer(&self, _: Version) -> bool {
        false
    }
}

/// For edits that are applied whole, or not at all, where content is large.
pub struct NoContents;

impl Contents for NoContents {
    fn open(&mut self, _: Pointer) -> io::Result<Content> {
        Ok(Content::Gone)
    }

    fn store(&mut self, _: &mut dyn Read) -> io::Result<Pointer> {
        Err(io::Error::other("there is no room for large content"))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// The path that took the edit: its own, the one that its file has moved to, or a conflict copy.
    Applied(WsPath),
    /// The head needs no change for it.
    Settled,
    /// It needs content that is not here yet.
    Waiting,
    Held(Violation),
}

pub struct Rebased {
    pub tree: ObjectId,
    /// The trees and merged blobs that `tree` needs.
    pub objects: Memory,
    /// One for each edit, in order.
    pub outcomes: Vec<Outcome>,
    pub notes: Vec<Note>,
}

pub struct Onto<'a> {
    pub objects: &'a dyn Objects,
    pub settings: &'a Settings,
    pub tree: ObjectId,
    /// The head's number and the author, for the names of conflict copies.
    pub change: u64,
    pub user: &'a str,
}

pub fn rebase(onto: &Onto, contents: &mut dyn Contents, edits: &[Edit]) -> Result<Rebased> {
    rebase_with(Repeats::Keep, onto, contents, edits)
}

pub fn rebase_with(repeats: Repeats, onto: &Onto, contents: &mut dyn Contents, edits: &[Edit]) -> Result<Rebased> {
    let hints = Hints { repeats, moved: &Moved::default(), folders: &Folders::default(), is_view: false };
    rebase_knowing(&hints, onto, contents, edits)
}

/// What neither the edits nor the head can tell.
pub struct Hints<'a> {
    pub repeats: Repeats,
    pub moved: &'a Moved,
    pub folders: &'a Folders,
    /// The tree has only some parts of the project.
    pub is_view: bool,
}

pub fn rebase_knowing(hints: &Hints, onto: &Onto, contents: &mut dyn Contents, edits: &[Edit]) -> Result<Rebased> {
    let (draft, repeats) = (Draft::new(onto.objects, onto.tree, hints.is_view)?, hints.repeats);
    let mut rebase = Rebase { draft, onto, contents, repeats, notes: Vec::new() };
    let mut edits = edits.iter().map(|edit| rebase.draft.without_block(edit)).collect::<Result<Vec<_>>>()?;
    let own_moves = rebase.follow_moves(hints, &mut edits)?;
    let mut outcomes = vec![Outcome::Settled; edits.len()];
    // Deletions go first, so that a file can take a folder's place and a folder a file's.
    let (deletions, writes): (Vec<_>, Vec<_>) = edits.iter().enumerate().partition(|(_, edit)| edit.to.is_none());
    for (position, edit) in deletions.into_iter().chain(writes) {
        let replayed = match edit.to {
            Some(ours) => rebase.write(edit, ours, own_moves.carried.get(&position).copied()),
            None => rebase.delete(edit),
        };
        outcomes[position] = match replayed {
            Ok(outcome) => outcome,
            Err(text::Stop::Waiting) => Outcome::Waiting,
            Err(text::Stop::Held(violation)) => Outcome::Held(violation),
            Err(text::Stop::Failed(error)) => return Err(error),
        };
    }
    rebase.carry_new_files(&own_moves.folders, &edits)?;
    // A change carries only the first notes, and `--strict` must hear of a conflict.
    rebase.notes.sort_by_key(|one| (one.kind != note::CONFLICT, one.kind != note::FOLDER_MOVED));
    let (tree, objects) = rebase.draft.finish()?;
    Ok(Rebased { tree, objects, outcomes, notes: rebase.notes })
}

struct Rebase<'a> {
    onto: &'a Onto<'a>,
    contents: &'a mut dyn Contents,
    draft: Draft<'a>,
    repeats: Repeats,
    notes: Vec<Note>,
}

impl Rebase<'_> {
    fn delete(&mut self, edit: &Edit) -> Step<Outcome> {
        let Some((head, base)) = self.draft.file(edit.path.as_str())?.zip(edit.from) else {
            return Ok(Outcome::Settled);
        };
        if head.content() != base.content() {
            self.notes.push(Note::about(note::KEPT, &edit.path, None));
            return Ok(Outcome::Settled);
        }
        self.notes.extend(stale::deletion_note(edit));
        Ok(self.put(&edit.path, None))
    }

    /// `carried` is the head's version of a file that we moved to the edit's path.
    fn write(&mut self, edit: &Edit, ours: Version, carried: Option<Version>) -> Step<Outcome> {
        let path = &edit.path;
        let there = self.draft.file(path.as_str())?;
        let (head, is_new_pointer) = (there.or(carried), edit.from.is_none() && self.contents.was_pointer(ours));
        let ours = if is_new_pointer { self.new_file(edit, ours)? } else { ours };
        let (merged, notes) = match self.append_to_pointer(edit, head)? {
            Some(appended) => (Some(appended), Vec::new()),
            None => {
                let (base, notes) = self.true_base(edit, ours)?;
                (head.map_or(Ok(Some(ours)), |head| self.combine(path, base, head, ours))?, notes)
            }
        };
        let obstacle = if there.is_none() { self.draft.obstacle(path)? } else { None };
        let (Some(merged), None) = (merged, obstacle) else {
            // After a restore, every folder brings the same newer file.
            if edit.from.is_none() && self.draft.has_copy(path, ours)? {
                return Ok(Outcome::Settled);
            }
            match (carried.filter(|_| merged.is_none()), obstacle) {
                (Some(theirs), None) => self.draft.set(path, Some(theirs)),
                (Some(theirs), Some(obstacle)) => _ = self.copy(path, obstacle, theirs)?,
                (None, _) => {}
            }
            return self.copy(path, obstacle.unwrap_or(path.as_str()), merged.unwrap_or(ours));
        };
        self.notes.extend(notes);
        self.notes.extend((head.is_none() && edit.from.is_some()).then(|| Note::about(note::RESTORED, path, None)));
        Ok(if there == Some(merged) { Outcome::Settled } else { self.put(path, Some(merged)) })
    }

    /// Both sides' work in one version, or none if they conflict.
    fn combine(&mut self, path: &WsPath, base: Option<Version>, head: Version, ours: Version) -> Step<Option<Version>> {
        let kind = TextKind::of(path);
        let is_same = head.content() == ours.content();
        let is_empty = |version: Version| version.content() == (false, ObjectId::EMPTY_BLOB);
        let content = match base {
            Some(base) if base.content() == head.content() => Some(ours),
            Some(base) if base.content() == ours.content() => Some(head),
            // Equal records from two writers are two events, so even equal files may need a merge.
            Some(base) if !is_same || kind == TextKind::Records => {
                let texts = self.texts(path, [ours, base, head])?;
                let merged =
                    texts.and_then(|[ours, base, head]| file::merge(path, self.repeats, [&base, &head, &ours]));
                merged.map(|text| self.store_text(path, text)).transpose()?.or(is_same.then_some(head))
            }
            // Each made the file, and one has yet to write it.
            None if is_empty(head) && !ours.is_link() => Some(ours),
            None if is_empty(ours) && !head.is_link() => Some(head),
            _ => is_same.then_some(head),
        };
        Ok(content.map(|content| with_merged_mode(content, base, head, ours)))
    }

    fn put(&mut self, path: &WsPath, version: Option<Version>) -> Outcome {
        self.draft.set(path, version);
        Outcome::Applied(path.clone())
    }

    fn copy(&mut self, path: &WsPath, clash: &str, ours: Version) -> Step<Outcome> {
        let mut attempt = 0;
        loop {
            let copy = conflict::copy_of(path, clash, self.onto.user, self.onto.change, attempt).map_err(|error| {
                let reason = "it conflicts with another change, and its path leaves no room for a conflict copy";
                text::Stop::Held(Violation::new(path, "name", reason, error.hint()))
            })?;
            if self.draft.is_free(&copy)? {
                self.notes.push(Note::about(note::CONFLICT, path, Some(&copy)));
                return Ok(self.put(&copy, Some(ours)));
            }
            attempt += 1;
        }
    }
}

fn with_merged_mode(content: Version, base: Option<Version>, head: Version, ours: Version) -> Version {
    let runs = |version: Version| version.mode == Mode::Executable;
    let mode = match changed_side(base.is_some_and(runs), runs(head), runs(ours)) {
        _ if content.is_link() => Mode::Link,
        true => Mode::Executable,
        false => Mode::File,
    };
    Version { mode, ..content }
}
