//! Rules that hold for any input. The seed is fixed, so a failure repeats.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::path::{Component, Path};
use std::process::Command;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::RngSeed;
use ws_shared::content::TextKind;
use ws_shared::git::Kind;
use ws_shared::git::ObjectId;
use ws_shared::git::pack::PackWriter;
use ws_shared::lfs::pointer::{ContentHash, Pointer};
use ws_shared::merge::merge;
use ws_shared::path::WsPath;

const KINDS: [TextKind; 3] = [TextKind::Records, TextKind::Prose, TextKind::Code];

/// Few distinct lines, so that diffs are ambiguous.
fn any_text() -> impl Strategy<Value = String> {
    "\u{feff}?([abc]?\r?\n){0,8}[abc]?"
}

/// For each line of the base: whether it stays, and how many new lines go before it.
fn any_edit() -> impl Strategy<Value = Vec<(bool, usize)>> {
    vec((prop::bool::weighted(0.9), prop_oneof![6 => Just(0usize), 1 => 1..3usize]), 10)
}

fn edited(side: &str, edit: &[(bool, usize)]) -> Vec<String> {
    let at = |(line, &(stays, added)): (usize, &(bool, usize))| {
        (0..added).map(move |n| format!("{side} {line} {n}\n")).chain(stays.then(|| format!("base {line}\n")))
    };
    edit.iter().enumerate().flat_map(at).collect()
}

fn any_name() -> impl Strategy<Value = String> {
    let parts = [".", "..", "/", "\\", "git", "GIT", "~1", " ", ":", "\u{200c}", "a", "é", ".ws", "_workspace", "\0"];
    vec(prop::sample::select(parts.to_vec()), 1..5).prop_map(|parts| parts.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_change_by_one_side_alone_merges_to_itself(base in any_text(), side in any_text()) {
        let (base, side) = (base.as_bytes(), side.as_bytes());
        for kind in KINDS {
            prop_assert_eq!(merge(kind, base, base, side), Some(side.to_vec()));
            prop_assert_eq!(merge(kind, base, side, base), Some(side.to_vec()));
        }
    }

    #[test]
    fn a_merge_has_exactly_what_neither_side_removed_in_each_sides_order(head in any_edit(), ours in any_edit()) {
        let (base, head, ours) = (edited("", &[(true, 0); 10]), edited("head", &head), edited("ours", &ours));
        let is_kept = |line: &&String| !base.contains(line) || head.contains(line) && ours.contains(line);
        for kind in KINDS {
            let [base_text, head_text, our_text] = [&base, &head, &ours].map(|lines| lines.concat().into_bytes());
            let Some(merged) = merge(kind, &base_text, &head_text, &our_text) else { continue };
            let merged = String::from_utf8(merged).unwrap();
            for (side, other) in [(&head, "ours"), (&ours, "head")] {
                let seen: String = merged.split_inclusive('\n').filter(|line| !line.starts_with(other)).collect();
                prop_assert_eq!(seen, side.iter().filter(is_kept).cloned().collect::<String>());
            }
        }
    }

    #[test]
    fn appended_records_always_merge(base in "([ab]\n){0,6}", head in "([ab]\n){0,4}", ours in "([ab]\n){0,4}") {
        let [with_head, with_ours] = [&head, &ours].map(|added| format!("{base}{added}"));
        let merged = merge(TextKind::Records, base.as_bytes(), with_head.as_bytes(), with_ours.as_bytes());
        prop_assert_eq!(merged, Some(format!("{base}{head}{ours}").into_bytes()));
    }

    #[test]
    fn a_pointer_is_read_back_however_it_was_saved(oid: [u8; 32], size: u64, appended in "[a-z,]{1,9}\n") {
        let pointer = Pointer { oid: ContentHash(oid), size };
        let text = String::from_utf8(pointer.encode()).unwrap();
        for saved in [text.clone(), format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")), text.trim_end().into()] {
            prop_assert_eq!(Pointer::parse(saved.as_bytes()), Some(pointer));
        }
        let longer = text + &appended;
        prop_assert_eq!(Pointer::parse(longer.as_bytes()), None);
        prop_assert_eq!(Pointer::parse_start(longer.as_bytes()), Some((pointer, appended.as_bytes())));
    }

    #[test]
    fn a_pointer_with_a_foreign_byte_in_it_is_no_pointer(oid: [u8; 32], size: u64, at: prop::sample::Index, byte: u8) {
        let mut text = Pointer { oid: ContentHash(oid), size }.encode();
        prop_assume!(!b"0123456789\r\n".contains(&byte));
        text.insert(at.index(text.len()), byte);
        prop_assert_eq!(Pointer::parse(&text), None);
    }

    #[test]
    fn a_path_stays_inside_its_folder_and_out_of_reserved_ones(text in any_name()) {
        if let Ok(path) = WsPath::new(&text) {
            let is_plain = |part| matches!(part, Component::Normal(name) if name != ".ws" && name != ".git");
            prop_assert!(Path::new(path.as_str()).components().all(is_plain));
            prop_assert!(!Path::new(path.as_str()).starts_with("_workspace") && !text.contains('\0'));
        }
    }
}

/// One name that Git refuses would block every later commit, so Git itself is the judge.
#[test]
fn git_accepts_every_name_that_we_do() {
    let (mut runner, scratch) = (proptest::test_runner::TestRunner::deterministic(), tempfile::tempdir().unwrap());
    let drawn = (0..20_000).map(|_| any_name().new_tree(&mut runner).unwrap().current());
    let names: std::collections::BTreeSet<_> =
        drawn.filter(|name| WsPath::child(None, name.as_bytes()).is_ok()).collect();
    let tree = names.iter().flat_map(|name| [b"100644 ", name.as_bytes(), b"\0", &ObjectId::EMPTY_BLOB.0].concat());
    let mut pack = PackWriter::new(std::fs::File::create(scratch.path().join("a.pack")).unwrap(), 2).unwrap();
    pack.add(Kind::Blob, b"").unwrap();
    pack.add(Kind::Tree, &tree.collect::<Vec<_>>()).unwrap();
    pack.finish().unwrap();
    let script = "git init -q --bare . && git index-pack --strict --stdin < a.pack";
    let output = Command::new("sh").current_dir(&scratch).args(["-c", script]).output().unwrap();
    assert!(names.len() > 1000 && output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
