//! An edit reads and writes the folders on its way, however large the tree.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::cell::Cell;

use ws_shared::contract;
use ws_shared::git::diff::Diff;
use ws_shared::git::{Kind, Memory, Mode, ObjectId, Objects, Overlay, Result, Version, update};
use ws_shared::path::WsPath;
use ws_shared::rebase::{Edit, NoContents, Onto, rebase};
use ws_shared::settings::Settings;

struct Counted {
    objects: Memory,
    reads: Cell<usize>,
}

impl Objects for Counted {
    fn find(&self, id: ObjectId) -> Result<Option<(Kind, Vec<u8>)>> {
        self.reads.update(|reads| reads + 1);
        self.objects.find(id)
    }

    fn header(&self, id: ObjectId) -> Result<Option<(Kind, u64)>> {
        self.reads.update(|reads| reads + 1);
        self.objects.header(id)
    }
}

/// The objects that rebasing and checking one edit reads, and those that it sends.
fn work_of_an_edit(files: usize) -> (usize, usize) {
    let (mut objects, nothing, settings) = (Memory::default(), Memory::default(), Settings::default());
    let mut file =
        |text: String| Some(Version { mode: Mode::File, id: objects.write(Kind::Blob, text.into()).unwrap() });
    let path = |number: usize| WsPath::new(&format!("{}/{}/{number}.txt", number / 400, number / 20)).unwrap();
    let edit = Edit { path: path(7), from: file("7".into()), to: file("edited".into()), landed: None };
    let all = (0..files).map(|number| (path(number), file(number.to_string()))).collect();
    let mut trees = Overlay::on(&nothing);
    let tree = update::apply(&mut trees, ObjectId::EMPTY_TREE, &all).unwrap();
    objects.0.extend(trees.new.0);

    let stored = Counted { objects, reads: Cell::new(0) };
    let onto = Onto { objects: &stored, settings: &settings, tree, change: 1, user: "ana" };
    let rebased = rebase(&onto, &mut NoContents, &[edit]).unwrap();
    let objects = Overlay { new: rebased.objects, stored: &stored };
    let diff = Diff::between(&objects, tree, rebased.tree).unwrap();
    assert_eq!(contract::check(&objects, &settings, Default::default(), &diff).unwrap().violations, []);
    (stored.reads.get(), diff.new_objects().len())
}

#[test]
fn one_edit_costs_the_same_in_any_tree() {
    let (reads, sent) = work_of_an_edit(20_000);
    assert_eq!((reads, sent), work_of_an_edit(20));
    assert!(reads <= 20 && sent == 4, "{reads} read, {sent} sent");
}
