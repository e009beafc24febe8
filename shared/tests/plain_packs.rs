//! A pack that skips Git must be one that Git would take, and be indexed as Git would.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs;
use std::path::Path;
use std::process::Command;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use ws_shared::git::pack_index::IndexedPack;
use ws_shared::git::{Kind, Memory, plain};

const NAMES: [&str; 24] = [
    "a",
    "a.b",
    "a0",
    "b",
    "é",
    "notes~",
    ".gitattributes",
    ".gitignore",
    "",
    ".",
    "..",
    "a/b",
    ".git",
    ".GIT",
    "git~1",
    ".git .",
    ".g\u{200c}it",
    "a\\.git",
    ".gitmodules",
    ".Gitmodules:x",
    "\u{feff}.gitmodules",
    "gitmod~1",
    "gi7eba~1",
    "gitatt~2",
];
const MODES: [&str; 8] = ["100644", "100755", "120000", "40000", "040000", "100664", "100600", "160000"];
const SIGNATURES: [&str; 10] = [
    "ana <a@b> 1700000000 +0000",
    "<a@b> 1 +0000",
    "ana<a@b> 1 +0000",
    "a>na <a@b> 1 +0000",
    "ana <a<b> 1 +0000",
    "ana <a@b> 01 +0000",
    "ana <a@b> 99999999999999999999 +0000",
    "ana <a@b> +1 +0000",
    "ana <a@b> 1 0000",
    "ana <a@b> 1 +0000\nauthor ben <a@b> 1 +0000",
];

/// Mostly the first few, which are sound.
fn mostly<const N: usize>(all: &'static [&'static str; N], sound: usize) -> impl Strategy<Value = &'static str> {
    prop_oneof![4 => select(&all[..sound]), 1 => select(&all[..])]
}

fn any_objects() -> impl Strategy<Value = Memory> {
    let entries = vec((mostly(&NAMES, 8), mostly(&MODES, 4)), 1..4);
    let message = mostly(&["\nEdit\n", "", "\na\0b\n"], 1);
    (entries, prop::bool::weighted(0.8), mostly(&SIGNATURES, 1), message).prop_map(
        |(mut entries, sorts, author, message)| {
            let mut objects = Memory::default();
            // Git objects to it as a .gitmodules.
            let blob = objects.write(Kind::Blob, b"[submodule \"../x\"]\n\tpath = x\n\turl = -u\n".into()).unwrap();
            if sorts {
                entries.sort_unstable();
            }
            let mut tree = Vec::new();
            for (name, mode) in entries {
                let mut folder = || objects.write(Kind::Tree, [&b"100644 f\0"[..], &blob.0].concat()).unwrap();
                let id = if mode.ends_with("40000") { folder() } else { blob };
                tree.extend([format!("{mode} {name}\0").as_bytes(), &id.0].concat());
            }
            let tree = objects.write(Kind::Tree, tree).unwrap();
            let commit = format!("tree {tree}\nauthor {author}\ncommitter {}\n{message}", SIGNATURES[0]);
            objects.write(Kind::Commit, commit.into()).unwrap();
            objects
        },
    )
}

fn git(folder: &Path, arguments: &[&str]) -> bool {
    Command::new("git").current_dir(folder).args(arguments).output().unwrap().status.success()
}

#[test]
fn git_takes_every_plain_pack_and_writes_the_same_index() {
    let (scratch, mut runner, mut counts) = (tempfile::tempdir().unwrap(), TestRunner::deterministic(), [0, 0]);
    assert!(git(scratch.path(), &["init", "--bare", "--object-format=sha1"]));
    for case in 0..1500 {
        let objects = any_objects().new_tree(&mut runner).unwrap().current();
        let IndexedPack { mut pack, index, .. } = objects.indexed_pack().unwrap();
        let read = plain::read(&pack);
        counts[usize::from(read.is_some())] += 1;
        let Some(read) = read else { continue };
        fs::write(scratch.path().join(format!("{case}.pack")), &pack).unwrap();
        assert!(git(scratch.path(), &["index-pack", "--strict", &format!("{case}.pack")]), "{objects:?}");
        assert!(read.0 == objects.0 && fs::read(scratch.path().join(format!("{case}.idx"))).unwrap() == index);
        let at = case % pack.len();
        pack[at] ^= 1;
        assert!(plain::read(&pack).is_none());
    }
    assert!(counts.iter().all(|count| *count > 300), "{counts:?}");
}
