//! All that the server has accepted, read back from it after each request that may have moved the head.

use std::collections::{BTreeMap, BTreeSet};

use ws_shared::git::diff::Diff;
use ws_shared::git::pack::{Encoding, PackReader};
use ws_shared::git::{Kind, Memory, ObjectId, Objects};
use ws_shared::path::is_within;
use ws_shared::proto::{Change, Position, note, op, tree_id};

use super::Simulation;
use super::ledger::{Mark, Overwrite};
use crate::harness::Tree;

pub struct History {
    /// The files after each change, by its number. Large ones are pointers.
    pub heads: Vec<Tree>,
    /// In the order of their acceptance, with those that a restore took back.
    pub changes: Vec<Change>,
    /// For each line that reached the head, which of `changes` brought it.
    pub saved_by: BTreeMap<Mark, usize>,
    objects: Memory,
    position: Option<Position>,
}

impl Default for History {
    fn default() -> Self {
        let (heads, changes) = (vec![Tree::new()], Vec::new());
        Self { heads, changes, saved_by: BTreeMap::new(), objects: Memory::default(), position: None }
    }
}

impl History {
    pub fn last_number(&self) -> usize {
        self.heads.len() - 1
    }

    pub fn head(&self) -> &Tree {
        &self.heads[self.last_number()]
    }

    /// Returns the lines that only the changes after `position` had saved.
    pub fn rewind(&mut self, position: Position) -> Vec<Mark> {
        self.heads.truncate(position.change as usize + 1);
        let lost = self.saved_by.extract_if(.., |_, by| self.changes[*by].number > position.change);
        let lost = lost.map(|(mark, _)| mark).collect();
        self.position = Some(position);
        lost
    }

    /// Whether a later change of the writer has a note on that file, under any name that it was moved or copied to.
    pub fn reports(&self, overwrite: &Overwrite) -> bool {
        let mut names = BTreeSet::from([overwrite.path.as_str()]);
        self.changes.iter().enumerate().any(|(at, change)| {
            let moves = change.paths.iter().filter(|one| one.op == op::MOVE).map(|one| (&one.from, &one.path));
            let copies = change.notes.iter().rev().filter(|one| !one.copy.is_empty()).map(|one| (&one.path, &one.copy));
            let new_names: Vec<_> = moves.chain(copies).filter(|(from, _)| names.contains(from.as_str())).collect();
            names.extend(new_names.into_iter().map(|(_, to)| to.as_str()));
            at >= overwrite.after
                && change.user == overwrite.user
                && change.notes.iter().any(|one| one.kind == note::OVERWROTE && names.contains(one.path.as_str()))
        })
    }

    /// Whether a file of this name was ever moved, or became a conflict copy.
    pub fn has_left(&self, path: &str) -> bool {
        self.changes.iter().any(|change| {
            change.paths.iter().any(|one| one.from == path)
                || change.notes.iter().any(|one| !one.copy.is_empty() && is_within(path, &one.path))
        })
    }

    fn take_pack(&mut self, pack: &[u8]) {
        if !pack.is_empty() {
            let mut reader = PackReader::new(pack, u64::MAX).unwrap();
            while let Some(entry) = reader.next_entry().unwrap() {
                let Encoding::Whole(kind) = entry.encoding else { panic!("a small pack holds a delta") };
                self.objects.write(kind, entry.data).unwrap();
            }
        }
    }

    fn files_of(&self, tree: ObjectId) -> Tree {
        let files = Diff::between(&self.objects, ObjectId::EMPTY_TREE, tree).unwrap().files;
        let versions = files.into_iter().map(|file| (file.path.to_string(), file.after.unwrap()));
        versions.map(|(path, one)| (path, (one.mode, self.objects.read(Kind::Blob, one.id).unwrap()))).collect()
    }
}

impl Simulation<'_> {
    pub(super) fn read_history(&self) {
        let (mut history, mut ledger) = (self.shared.history.borrow_mut(), self.shared.ledger.borrow_mut());
        let since = history.position.clone().unwrap_or_else(|| self.server.beginning());
        let (update, pack) = self.server.update_since(since.clone());
        assert!(!update.rejoin, "the server no longer knows change {}", since.change);
        history.position = update.head.map(|head| head.position(&since.project_id));
        history.take_pack(&pack);
        for change in update.changes {
            let (files, at) = (history.files_of(tree_id(&change.tree_after).unwrap()), history.changes.len());
            for mark in ledger.marks_in_all(&files) {
                assert!(!ledger.private.contains(&mark), "mark {mark} of an ignored file was saved");
                assert!(!ledger.withdrawn.contains(&mark), "mark {mark} was discarded, and saved all the same");
                let is_fenced = ledger.claimed.get(&mark).is_some_and(|claim| ledger.lost_claims.contains(claim));
                assert!(
                    !is_fenced || history.saved_by.contains_key(&mark),
                    "mark {mark} was saved after its claim was lost"
                );
                ledger.forgotten.remove(&mark);
                history.saved_by.entry(mark).or_insert(at);
            }
            history.heads.push(files);
            history.changes.push(change);
        }
    }
}
