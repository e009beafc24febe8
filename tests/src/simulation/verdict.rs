//! The promises, checked once everything is at rest.

use std::collections::{BTreeSet, HashSet};

use ws_shared::git::diff::Diff;
use ws_shared::git::pack::{Encoding, PackReader};
use ws_shared::git::{Kind, Memory, ObjectId, Objects};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::is_within;
use ws_shared::proto::note;

use super::Simulation;
use crate::harness::{Tree, tree};

/// Whether two files cannot both be in one folder.
pub fn clash(left: &str, right: &str) -> bool {
    is_within(left, right) || is_within(right, left)
}

impl Simulation<'_> {
    pub(super) fn check(&self) {
        let (ledger, head, changes) = (self.shared.ledger.borrow(), self.head_files(), self.server.changes());
        if self.has_upkeep {
            assert_eq!(self.server.faults(), [""; 0]);
        }
        let mut applied = HashSet::new();
        for change in &changes {
            for edit in change.unit_edits.iter().flat_map(|range| range.start..range.end) {
                assert!(applied.insert((&change.unit, edit)), "unit {} was applied twice", change.unit);
            }
        }

        let mut surviving: BTreeSet<_> = head.values().flat_map(|(_, content)| ledger.marks_in(content)).collect();
        for (number, sandbox) in self.sandboxes.iter().enumerate() {
            let (mut ours, mut expected) = (tree(&sandbox.root), head.clone());
            for held in sandbox.status().unwrap().held {
                let is_on_a_pointer =
                    ours.get(&held.path).is_some_and(|(_, content)| Pointer::parse_start(content).is_some());
                assert!(
                    held.reason.contains("file-size") || held.reason.contains("not text") || is_on_a_pointer,
                    "{number} holds {held:?}"
                );
                surviving
                    .extend(ours.remove(&held.path).into_iter().flat_map(|(_, content)| ledger.marks_in(&content)));
                expected.retain(|path, _| !clash(path, &held.path));
            }
            let show = |files: &Tree| {
                files
                    .iter()
                    .map(|(path, (mode, content))| {
                        format!("{path} {mode:?} {:?} {}", ledger.marks_in(content), content.len())
                    })
                    .collect::<Vec<_>>()
            };
            assert!(
                ours == expected,
                "folder {number} has {:#?}\nand the head has {:#?}",
                show(&ours),
                show(&expected)
            );
        }

        let owned_up = |user: &String| {
            changes
                .iter()
                .any(|change| change.user == *user && change.notes.iter().any(|one| one.kind == note::OVERWROTE))
        };
        for mark in (0..ledger.written).filter(|mark| !surviving.contains(mark) && !ledger.removed.contains(mark)) {
            assert!(
                ledger.overwritten.get(&mark).is_some_and(|users| users.iter().any(owned_up)),
                "mark {mark} was lost"
            );
        }
        // Two copies of a sandbox may each decide alone what to do with an edit that they share.
        let users: HashSet<_> = self.sandboxes.iter().map(|sandbox| sandbox.actor().user).collect();
        for (path, (_, content)) in head.iter().filter(|_| users.len() == self.sandboxes.len()) {
            let marks = ledger.marks_in(content);
            let twice = marks.iter().enumerate().find(|(at, mark)| {
                marks[..*at].contains(mark)
                    && !ledger.overwritten.contains_key(mark)
                    && !ledger.written_again.contains(mark)
            });
            assert!(twice.is_none(), "{path} has a mark twice: {marks:?}");
        }
    }

    /// With the real content of large files.
    fn head_files(&self) -> Tree {
        let ((update, pack), mut objects) = (self.server.update(None), Memory::default());
        if !pack.is_empty() {
            let mut reader = PackReader::new(pack.as_slice(), u64::MAX).unwrap();
            while let Some(entry) = reader.next_entry().unwrap() {
                let Encoding::Whole(kind) = entry.encoding else { panic!("a small pack holds a delta") };
                objects.write(kind, entry.data).unwrap();
            }
        }
        let files =
            Diff::between(&objects, ObjectId::EMPTY_TREE, update.head.unwrap().tree_id().unwrap()).unwrap().files;
        let with_content = files.into_iter().map(|file| {
            let version = file.after.unwrap();
            let blob = objects.read(Kind::Blob, version.id).unwrap();
            let stored = Pointer::parse(&blob)
                .inspect(|pointer| assert!(self.server.has_content(*pointer), "{} dangles", file.path));
            (
                file.path.to_string(),
                (version.mode, stored.map_or(blob, |pointer| self.shared.ledger.borrow().contents[&pointer].clone())),
            )
        });
        with_content.collect()
    }
}
