//! The head's tree with sets of edits replayed on it, and what could not be.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use ws_shared::git::diff::Diff;
use ws_shared::git::tree::Snapshot;
use ws_shared::git::{ObjectId, Objects, Overlay};
use ws_shared::merge::Repeats;
use ws_shared::moves::Moved;
use ws_shared::proto::{Head, Note, Violation, note};
use ws_shared::rebase::{Contents, Edit, Hints, Onto, Outcome, rebase_knowing};
use ws_shared::settings::Settings;
use ws_shared::{attributes, moves};

use super::{Instruction, OnConflict, Round};

const MERGE_HINT: &str = "make the fork's version agree with the source's there, or keep both sides with --keep-both";

pub struct Draft<'a> {
    pub objects: Overlay<'a>,
    pub tree: ObjectId,
    pub conflicts: Vec<Violation>,
    pub notes: Vec<Note>,
    pub gone: BTreeSet<String>,
    head: &'a Head,
    settings: &'a Settings,
    user: &'a str,
    on_conflict: OnConflict,
}

impl<'a> Draft<'a> {
    pub fn on(
        head: &'a Head,
        objects: Overlay<'a>,
        settings: &'a Settings,
        user: &'a str,
        on_conflict: OnConflict,
    ) -> Result<Self> {
        Ok(Self {
            objects,
            tree: head.tree_id()?,
            conflicts: Vec::new(),
            notes: Vec::new(),
            gone: BTreeSet::new(),
            head,
            settings,
            user,
            on_conflict,
        })
    }

    pub fn diff(&self) -> Result<Diff> {
        Ok(Diff::between(&self.objects, self.head.tree_id()?, self.tree)?)
    }

    pub fn replay(
        &mut self,
        large: &mut dyn Contents,
        Round { mut edits, folders }: Round,
        moved: &Moved,
        instruction: &Instruction,
    ) -> Result<()> {
        let mut files = Snapshot::new(self.tree);
        let repeats = match instruction {
            Instruction::Write { repeats, .. } => *repeats,
            Instruction::Merge(_) => Repeats::Keep,
            _ => Repeats::Drop,
        };
        if let Instruction::Revert(_) = instruction {
            // A revert neither repeats what is undone already, nor brings back a file that was deleted since.
            let mut needless = HashSet::new();
            for (at, edit) in edits.iter().enumerate() {
                let now = files.file(&self.objects, edit.path.as_str())?;
                let is_gone = now.is_none() && edit.from.is_some();
                needless.extend((is_gone || now == edit.to).then_some(at));
                self.gone.extend((is_gone && edit.path.as_str() != attributes::FILE).then(|| edit.path.to_string()));
            }
            remove_with_other_halves(&self.objects, &mut edits, needless);
        }
        loop {
            let onto = Onto {
                objects: &self.objects,
                settings: self.settings,
                tree: self.tree,
                change: self.head.change,
                user: self.user,
            };
            let hints = Hints { repeats, moved, folders: &folders, is_view: false };
            let (rebased, mut failed) = (rebase_knowing(&hints, &onto, large, &edits)?, HashSet::new());
            let copies: HashSet<_> =
                rebased.notes.iter().filter(|one| one.kind == note::CONFLICT).map(|one| one.copy.clone()).collect();
            for (at, (edit, outcome)) in edits.iter().zip(rebased.outcomes).enumerate() {
                let hint = match instruction {
                    Instruction::Restore(_) => "move it away first, or restore the folder around it with --exact",
                    Instruction::Merge(_) => MERGE_HINT,
                    _ => "edit it by hand, or bring back a whole version with `wsctl restore`",
                };
                let conflict = |reason| Violation::new(&edit.path, "conflict", reason, hint);
                let is_deletion = edit.to.is_none() && edit.path.as_str() != attributes::FILE;
                let is_kept = is_deletion && files.file(&self.objects, edit.path.as_str())?.is_some();
                let conflict = match outcome {
                    Outcome::Held(violation) => violation,
                    Outcome::Settled if is_kept => conflict("it would be deleted, but was edited since"),
                    Outcome::Settled
                        if is_deletion && matches!(instruction, Instruction::Write { .. } | Instruction::Put(_)) =>
                    {
                        conflict("it was moved or deleted since")
                    }
                    Outcome::Applied(path)
                        if copies.contains(path.as_str()) && self.on_conflict != OnConflict::KeepBoth =>
                    {
                        // With nothing in its way, a new file is one that was moved here and merged.
                        let is_blocked = files.node(&self.objects, edit.path.as_str())?.is_some()
                            || path.parent() != edit.path.parent();
                        conflict(if edit.from.is_some() || !is_blocked {
                            if instruction.merging().is_some() {
                                "both sides changed the same part of it"
                            } else {
                                "later work changed the same part of it"
                            }
                        } else {
                            "something else is in its place now"
                        })
                    }
                    _ => continue,
                };
                failed.insert(at);
                if self.conflicts.last().is_none_or(|last| last.path != conflict.path) {
                    self.conflicts.push(conflict);
                }
            }
            if failed.is_empty() {
                if instruction.merging().is_some() && self.on_conflict != OnConflict::KeepBoth {
                    self.conflicts.extend(rebased.notes.iter().filter_map(clash_in));
                }
                self.tree = rebased.tree;
                self.objects.new.0.extend(rebased.objects.0);
                self.notes.extend(rebased.notes);
                return Ok(());
            }
            remove_with_other_halves(&self.objects, &mut edits, failed);
        }
    }
}

/// A folder settles these by itself, and tells. Whoever merges a fork must decide.
fn clash_in(one: &Note) -> Option<Violation> {
    let reason = match one.kind.as_str() {
        note::RESTORED => "the fork changed or moved it, and the source deleted it",
        note::KEPT => "the fork deleted it, and the source moved it",
        note::MOVED_FIRST => "both sides moved it, to different places",
        _ => return None,
    };
    Some(Violation::new(&one.path, "conflict", reason, MERGE_HINT))
}

/// Half of a move would lose the file, or double it.
fn remove_with_other_halves(objects: &dyn Objects, edits: &mut Vec<Edit>, mut positions: HashSet<usize>) {
    for (from, to) in moves::between(objects, &edits.iter().map(Edit::difference).collect::<Vec<_>>()) {
        if positions.contains(&from) || positions.contains(&to) {
            positions.extend([from, to]);
        }
    }
    let mut all = 0..;
    edits.retain(|_| all.next().is_some_and(|at| !positions.contains(&at)));
}
