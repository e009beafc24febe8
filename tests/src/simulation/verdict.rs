//! The promises, checked once everything is at rest.

use std::collections::HashSet;

use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::is_within;

use super::Simulation;
use super::ignoring::{is_kept, is_private};
use crate::harness::{Tree, tree};

/// Whether two files cannot both be in one folder.
pub fn clash(left: &str, right: &str) -> bool {
    is_within(left, right) || is_within(right, left)
}

impl Simulation<'_> {
    pub(super) fn check(&self) {
        let (ledger, head, changes) = (self.shared.ledger.borrow(), self.head_files(), self.server.changes());
        if self.theme.upkeep {
            assert_eq!(self.server.faults(), [""; 0]);
        }
        let mut applied = HashSet::new();
        for change in &changes {
            for edit in change.unit_edits.iter().flat_map(|range| range.start..range.end) {
                assert!(applied.insert((&change.unit, edit)), "unit {} was applied twice", change.unit);
            }
        }

        let mut surviving = ledger.marks_in_all(&head);
        for (number, sandbox) in self.sandboxes.iter().enumerate() {
            let (mut ours, mut expected) = (tree(&sandbox.root), sandbox.view_of(&head));
            surviving.extend(ledger.marks_in_all(&ours.extract_if(.., |path, _| is_private(path)).collect()));
            let status = sandbox.status().unwrap();
            for behind in status.behind.iter().filter(|one| sandbox.has_ignored_in(&one.path)) {
                expected.remove(&behind.path);
            }
            for held in status.held {
                let is_on_a_pointer =
                    ours.get(&held.path).is_some_and(|(_, content)| Pointer::parse_start(content).is_some());
                // A folder that joins anew cannot know that its ignored file once was the project's.
                let is_ignored_now = sandbox.has_rejoined && is_kept(&held.path);
                assert!(
                    held.reason.contains("file-size")
                        || held.reason.contains("not text")
                        || is_on_a_pointer
                        || is_ignored_now
                        || held.reason.contains("outside the parts") && !sandbox.parts().is_whole(),
                    "{number} holds {held:?}"
                );
                surviving
                    .extend(ours.remove(&held.path).into_iter().flat_map(|(_, content)| ledger.marks_in(&content)));
                // What is in the way of a held deletion may have landed all the same.
                expected.retain(|path, file| !clash(path, &held.path) || ours.get(path) == Some(file));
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

        let history = self.shared.history.borrow();
        for mark in (0..ledger.lines.len()).filter(|mark| !surviving.contains(mark)) {
            let is_reported = ledger.overwritten.get(&mark).into_iter().flatten().any(|one| history.reports(one));
            let is_given_up = ledger.removed.contains(&mark) || ledger.forgotten.contains(&mark);
            assert!(is_given_up || is_reported, "mark {mark} was lost");
        }
        // Two copies of a sandbox may each decide alone what to do with an edit that they share.
        let users: HashSet<_> = self.sandboxes.iter().map(|sandbox| sandbox.actor().user).collect();
        for (path, (_, content)) in head.iter().filter(|_| users.len() == self.sandboxes.len()) {
            let marks = ledger.marks_in(content);
            let twice = marks.iter().enumerate().find(|(at, mark)| {
                marks[..*at].contains(mark)
                    && !ledger.overwritten.contains_key(mark)
                    && !ledger.written_again.contains(mark)
                    && !ledger.carried.get(mark).into_iter().flatten().any(|one| history.reports(one))
            });
            assert!(twice.is_none(), "{path} has a mark twice: {marks:?}");
        }
    }

    /// With the real content of large files.
    fn head_files(&self) -> Tree {
        let (ledger, mut files) = (self.shared.ledger.borrow(), self.shared.history.borrow().head().clone());
        for (path, (_, content)) in &mut files {
            if let Some(pointer) = Pointer::parse(content) {
                assert!(self.server.has_content(pointer), "{path} dangles");
                content.clone_from(&ledger.contents[&pointer]);
            }
        }
        files
    }
}
