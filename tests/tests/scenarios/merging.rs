//! The merge table, row by row.

use ws_shared::git::Mode;
use ws_tests::harness::*;

/// Both edit the same files without seeing the other's work, and Ana's is saved first.
pub fn race(files: &[(&str, &[u8])], anas: &str, bens: &str) -> (World, Member) {
    let world = World::start();
    let (ana, ben) = world.pair(files);
    ben.shell(bens);
    ana.shell(anas);
    converge(&[&ana, &ben]);
    (world, ben)
}

#[test]
fn an_edit_that_the_head_already_has_makes_no_change() {
    let (world, ben) = race(&[("a.rs", b"old\n")], "echo new > a.rs", "echo new > a.rs");
    assert_eq!((ben.names(), ben.read("a.rs"), world.log().len()), (vec!["a.rs".into()], "new\n".into(), 2));
}

#[test]
fn insertions_at_one_place_are_kept_whole_with_the_heads_first() {
    for name in ["a.csv", "a.tsv", "a.jsonl", "a.ndjson", "A.LOG", "a.md", "a.txt", "a.rst"] {
        let append = |who: &str| format!("printf '{who} 1\\n{who} 2\\n' >> {name}");
        let (_world, ben) = race(&[(name, b"top\n")], &append("ana"), &append("ben"));
        assert_eq!(ben.read(name), "top\nana 1\nana 2\nben 1\nben 2\n");
    }
}

#[test]
fn insertions_never_join_two_lines() {
    let (_world, ben) = race(&[("a.csv", b"\xef\xbb\xbftop\r\n")], "printf ana >> a.csv", "printf ben >> a.csv");
    assert_eq!(ben.read("a.csv"), "\u{feff}top\r\nana\r\nben");
}

#[test]
fn identical_insertions_count_twice_in_records_and_once_in_prose() {
    let script = "echo same >> a.log; echo same >> a.md";
    let (_world, ben) = race(&[("a.log", b"top\n"), ("a.md", b"top\n")], script, script);
    assert_eq!([ben.read("a.log"), ben.read("a.md")], ["top\nsame\nsame\n", "top\nsame\n"]);
}

#[test]
fn edits_apart_merge_and_so_does_the_run_bit() {
    let (_world, ben) =
        race(&[("a.sh", b"1\n2\n3\n4\n5\n")], "sed -i s/1/one/ a.sh; chmod +x a.sh", "sed -i s/5/five/ a.sh");
    assert_eq!(ben.tree()["a.sh"], (Mode::Executable, b"one\n2\n3\n4\nfive\n".to_vec()));
}

#[test]
fn hydrated_text_merges_too() {
    let (world, text) = (World::start(), numbered_lines("line", 200_000));
    let (ana, ben) = world.pair(&[("big.txt", text.as_bytes())]);
    assert!(ben.is_pointer("big.txt"));
    ben.ctl(&["hydrate", "big.txt"]).ok();
    ben.write("big.txt", text.replace("line 7\n", "ben\n"));
    ana.write("big.txt", text.replace("line 199990\n", "ana\n"));
    converge(&[&ana, &ben]);
    assert!(ben.read("big.txt") == text.replace("line 7\n", "ben\n").replace("line 199990\n", "ana\n"));
}

#[test]
fn an_edit_follows_a_move_by_either_side() {
    let (moves, edits) = ("mkdir d; mv a.md d/b.md", "echo more >> a.md");
    for (anas, bens) in [(moves, edits), (edits, moves)] {
        let (_world, ben) = race(&[("a.md", b"text\n")], anas, bens);
        assert_eq!((ben.names(), ben.read("d/b.md")), (vec!["d/b.md".into()], "text\nmore\n".into()));
    }
}

#[test]
fn an_edit_outlives_a_deletion_by_either_side() {
    for (anas, bens) in [("rm a.md", "echo more >> a.md"), ("echo more >> a.md", "rm a.md")] {
        assert_eq!(race(&[("a.md", b"text\n")], anas, bens).1.read("a.md"), "text\nmore\n");
    }
}

#[test]
fn what_cannot_merge_becomes_a_conflict_copy() {
    let files: [(&str, &[u8]); 2] = [("a.md", b"text\n"), ("a.rs", b"top\n")];
    for (anas, bens, path, copy) in [
        ("echo ana > a.md", "echo ben > a.md", "a.md", "a.conflict-ben-2.md"),
        ("echo ana >> a.rs", "echo ben >> a.rs", "a.rs", "a.conflict-ben-2.rs"),
        ("echo ana > new.md", "echo ben > new.md", "new.md", "new.conflict-ben-2.md"),
        ("mkdir x; echo ana > x/y", "echo ben > x", "x", "x.conflict-ben-2"),
        ("echo ana > x", "mkdir x; echo ben > x/y", "x/y", "x.conflict-ben-2/y"),
    ] {
        let (_world, ben) = race(&files, anas, bens);
        assert!(ben.read(copy).contains("ben"), "{copy}");
        let others: Vec<_> = ben.names().into_iter().filter(|name| name != copy).map(|name| ben.read(&name)).collect();
        assert!(others.concat().contains("ana") && !others.concat().contains("ben"), "{others:?}");
        assert_eq!(ben.status()["conflicts"], serde_json::json!([{"path": path, "copy": copy}]));
        assert!(ben.read("_workspace/notices.md").contains(copy));

        std::fs::remove_file(ben.path(copy)).unwrap();
        ben.sync();
        assert_eq!(ben.status()["conflicts"], serde_json::json!([]));
    }
}

#[test]
fn valid_json_never_merges_into_invalid() {
    // Each side drops one member and the same comma, so the merge would open with a comma.
    let files: [(&str, &[u8]); 1] = [("a.json", b"[\n1\n\n,\n\n2\n\n,\n\n3\n]\n")];
    let (_world, ben) = race(&files, "sed -i '2d;4d' a.json", "sed -i '4d;6d' a.json");
    assert_eq!(ben.names(), ["a.conflict-ben-2.json", "a.json"]);
    assert_eq!(
        [ben.read("a.json"), ben.read("a.conflict-ben-2.json")],
        ["[\n\n\n2\n\n,\n\n3\n]\n", "[\n1\n\n\n\n,\n\n3\n]\n"]
    );
}

#[test]
fn binary_files_are_never_merged() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("a.bin", b"\0\n1\n2\n3\n4\n")]);
    ben.ctl(&["hydrate", "a.bin"]).ok();
    ben.write("a.bin", b"\0\n1\n2\n3\nben\n");
    ana.write("a.bin", b"\0\nana\n2\n3\n4\n");
    ana.sync();
    ben.sync();
    assert_eq!([ben.read("a.bin"), ben.read("a.conflict-ben-2.bin")], ["\0\nana\n2\n3\n4\n", "\0\n1\n2\n3\nben\n"]);
}

fn append_at_once(folders: usize, lines: usize, settle: &str) {
    let world = World::start();
    world.pair(&[("all.log", b"")]);
    let members: Vec<_> =
        (0..folders).map(|n| world.member(&format!("user{n}")).with("WS_SETTLE", settle).attached()).collect();
    std::thread::scope(|scope| {
        for (number, member) in members.iter().enumerate() {
            let writer = scope.spawn(move || {
                for line in numbered_lines(&number.to_string(), lines).split_inclusive('\n') {
                    member.append("all.log", line);
                    // The pace of the writer, not a wait for anything.
                    std::thread::sleep(std::time::Duration::from_millis(fastrand::u64(1..6)));
                }
            });
            scope.spawn(move || {
                while !writer.is_finished() {
                    member.sync();
                }
            });
        }
    });
    converge(&members.iter().collect::<Vec<_>>());
    let mut expected: Vec<_> = (0..folders).flat_map(|n| (0..lines).map(move |line| format!("{n} {line}"))).collect();
    let mut found: Vec<_> = members[0].read("all.log").lines().map(str::to_owned).collect();
    found.sort();
    expected.sort();
    assert!(found == expected, "{} lines of {}", found.len(), expected.len());
    assert_eq!(members[0].names(), ["all.log"]);
    assert!(world.submits("stale") > 0, "the writers never met");
}

#[test]
fn eight_folders_append_to_one_file() {
    append_at_once(8, 200, "20ms");
}

#[test]
fn two_folders_append_two_thousand_lines_each_while_changes_land() {
    append_at_once(2, 2000, "1ms");
}

#[test]
fn a_write_from_an_outdated_copy_keeps_both_edits() {
    let (world, text) = (World::start(), numbered_lines("line", 10));
    let (ana, ben) = world.pair(&[("plan.md", text.as_bytes())]);
    let in_mind = ben.read("plan.md");
    ana.write("plan.md", text.replace("line 1", "ana"));
    ana.sync();
    ben.sync();
    ben.shell("ls -l plan.md; stat plan.md");
    ben.write("plan.md", in_mind.replace("line 8", "ben"));
    converge(&[&ben, &ana]);
    assert_eq!(ana.read("plan.md"), text.replace("line 1", "ana").replace("line 8", "ben"));
    assert!([ana, ben].iter().all(|side| side.read("_workspace/notices.md").contains("outdated copy")));
}

#[test]
fn a_revert_made_after_reading_stands_and_is_reported() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("plan.md", b"old\n")]);
    ana.write("plan.md", "new\n");
    ana.sync();
    ben.sync();
    assert_eq!(ben.read("plan.md"), "new\n");
    ben.write("plan.md", "old\n");
    converge(&[&ben, &ana]);
    assert_eq!(ana.read("plan.md"), "old\n");
    assert!(world.log()[0]["message"].as_str().unwrap().contains("Overwrote: plan.md (change 2 by ana)"));
    assert!([ana, ben].iter().all(|side| side.read("_workspace/notices.md").contains("overwrote")));
}

#[test]
fn writing_back_what_was_there_before_an_unread_landing_is_told_to_both() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("plan.md", b"old\n")]);
    ana.save("plan.md", "new\n");
    ben.sync();
    ben.write("plan.md", "old\n");
    ben.ctl(&["sync"]).fails(0, &["plan.md", "outdated copy", "change 2 by ana"]);
    converge(&[&ben, &ana]);
    assert_eq!((ben.read("plan.md"), ben.ctl(&["sync"]).err), ("new\n".into(), String::new()));
    assert!([&ana, &ben].iter().all(|side| side.read("_workspace/notices.md").contains("outdated copy")));

    ben.save("plan.md", "old\n");
    ana.wait_for("plan.md", "old\n");
}

#[test]
fn a_conflict_copy_can_replace_its_unread_original() {
    for (steps, expected, notice) in [
        (&["mv a.conflict-* a.txt"][..], "ben\n", "overwrote"),
        (&["cp a.conflict-* a.txt", "rm a.conflict-*"], "ben\n", "overwrote"),
        (&["mv a.conflict-* aside", "mv aside a.txt"], "ben\n", "overwrote"),
        (&["sh -c 'echo more >> $0' a.conflict-*", "mv a.conflict-* a.txt"], "ben\nmore\n", "overwrote"),
        // A writer that knows nothing of the conflict.
        (&["ls -l; echo ben > a.txt"], "ana\n", "stale-write"),
    ] {
        let world = World::start();
        let (ana, ben) = world.pair(&[("a.txt", b"old\n")]);
        ben.write("a.txt", "ben\n");
        ana.save("a.txt", "ana\n");
        ben.sync();
        for step in steps {
            ben.shell(step);
            ben.sync();
        }
        converge(&[&ben, &ana]);
        assert_eq!(ana.read("a.txt"), expected, "{steps:?}");
        assert!(ana.notices().iter().any(|one| one.starts_with(notice)), "{steps:?}: {:?}", ana.notices());
    }
}

#[test]
fn reading_a_conflict_copy_leaves_later_edits_safe_from_an_outdated_write() {
    let (world, text) = (World::start(), numbered_lines("line", 10));
    let (ana, ben) = world.pair(&[("a.txt", text.as_bytes())]);
    ben.write("a.txt", text.replace("line 1", "ben"));
    ana.save("a.txt", text.replace("line 1", "ana"));
    ben.sync();
    ben.shell("cat a.conflict-*");
    let in_mind = ben.read("a.txt");
    ana.save("a.txt", in_mind.replace("line 4", "later"));
    ben.sync();
    ben.write("a.txt", in_mind.replace("line 8", "outdated"));
    converge(&[&ben, &ana]);
    assert_eq!(ana.read("a.txt"), in_mind.replace("line 4", "later").replace("line 8", "outdated"));
}

#[test]
fn what_a_write_drops_from_versions_that_were_never_read_is_reported() {
    for has_conflict in [false, true] {
        let world = World::start();
        let (ana, ben) = world.pair(&[(if has_conflict { "a.log" } else { "other.md" }, b"old\n")]);
        if has_conflict {
            ben.write("a.log", "ben\n");
        }
        ana.save("a.log", "one\n");
        ben.sync();
        if has_conflict {
            ben.shell("cat a.conflict-*");
        }
        ana.save("a.log", "one\ntwo\n");
        ben.sync();
        ben.write("a.log", "mine\n");
        converge(&[&ben, &ana]);
        assert_eq!(ana.read("a.log"), "mine\ntwo\n");
        assert!(ana.notices().contains(&"overwrote a.log".into()), "{has_conflict}: {:?}", ana.notices());
    }
}

#[test]
fn putting_an_unread_binary_version_back_overwrites_nothing() {
    let world = World::start();
    let (ana, ben) = (world.join("ana"), world.member("ben"));
    ben.start(&["--hydrate", "*"]);
    for version in [b"\0one", b"\0two"] {
        ana.save("a.bin", version);
        ben.sync();
    }
    ben.write("a.bin", b"\0one");
    converge(&[&ben, &ana]);
    assert_eq!((ben.read("a.bin"), ana.notices()), ("\0two".into(), vec!["stale-write a.bin".into()]));
}

#[test]
fn a_name_that_a_folder_has_just_freed_can_be_taken_again() {
    let (_world, ben) =
        race(&[("a.md", b"text\n"), ("d/b.md", b"text\n")], "rm -r a.md d", "echo more | tee -a a.md d/b.md");
    assert_eq!([ben.read("a.md"), ben.read("d/b.md")], ["text\nmore\n"; 2]);
}
