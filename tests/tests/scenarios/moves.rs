//! Files and folders that are moved while someone else works on them.

use std::os::unix::fs::MetadataExt;

use serde_json::json;
use ws_tests::harness::*;

use crate::merging::race;

const DRAFT: [(&str, &[u8]); 2] = [("draft/a.md", b"first\n"), ("draft/sub/b.md", b"second\n")];

fn code() -> String {
    numbered_lines("statement", 100)
}

#[test]
fn a_file_that_one_renames_and_edits_gets_the_others_fix() {
    let (renames, fixes) = ("mv old.py new.py; sed -i '1s/.*/top/' new.py", "sed -i '90s/.*/fix/' old.py");
    for (anas, bens) in [(renames, fixes), (fixes, renames)] {
        let (_world, ben) = race(&[("old.py", code().as_bytes())], anas, bens);
        assert_eq!(ben.names(), ["new.py"]);
        assert_eq!(ben.read("new.py"), code().replace("statement 0\n", "top\n").replace("statement 89", "fix"));
    }
    let clashes = "sed -i '1s/.*/other/' old.py";
    for (anas, bens) in [(renames, clashes), (clashes, renames)] {
        let (_world, ben) = race(&[("old.py", code().as_bytes())], anas, bens);
        assert_eq!(ben.names(), ["new.conflict-ben-2.py", "new.py"]);
        assert_eq!(ben.read("new.py").starts_with("top"), anas == renames);
    }
}

#[test]
fn a_new_file_under_the_old_name_does_not_replace_the_one_that_both_have_moved() {
    let (moves, rotates) = ("mv run.log old.log", "mv run.log old.log; echo fresh > run.log");
    let (_world, ben) = race(&[("run.log", code().as_bytes())], moves, rotates);
    assert_eq!(ben.names(), ["old.log", "run.log"]);
    assert_eq!([ben.read("old.log"), ben.read("run.log")], [code(), "fresh\n".into()]);
}

#[test]
fn a_rotated_log_is_not_taken_for_a_like_one_that_was_deleted() {
    let (other, current) = (code(), code() + "current\n");
    let (appends, rotates) = ("echo late >> other.log", "rm other.log; mv run.log old.log; echo fresh > run.log");
    for (anas, bens) in [(appends, rotates), (rotates, appends)] {
        let (_world, ben) = race(&[("other.log", other.as_bytes()), ("run.log", current.as_bytes())], anas, bens);
        assert_eq!(ben.names(), ["old.log", "other.log", "run.log"]);
        assert_eq!([ben.read("old.log"), ben.read("other.log")], [current.clone(), code() + "late\n"]);
    }
}

#[test]
fn log_diff_and_revert_follow_a_move_that_was_edited() {
    let world = World::start();
    let (ana, _) = world.pair(&[("old.py", code().as_bytes())]);
    for step in ["sed -i '50s/.*/bad/' old.py", "mv old.py new.py; sed -i '1s/.*/top/' new.py", "echo last >> new.py"] {
        ana.shell(step);
        ana.sync();
    }
    assert_eq!(world.log()[1]["paths"], json!([{"path": "new.py", "op": "move", "from": "old.py"}]));
    assert_eq!(numbers(ana.ctl(&["log", "new.py", "--json"])), [4, 3, 2, 1]);
    ana.write("../move.patch", ana.ctl(&["diff", "3"]).ok());
    assert!(ana.read("../move.patch").contains("rename from old.py") && ana.read("../move.patch").lines().count() < 15);
    ana.write("../old.py", ana.ctl(&["show", "old.py", "--at", "2"]).ok());
    assert_eq!(ana.shell("cd ..; git apply move.patch; head -n 1 new.py"), "top\n");

    ana.ctl(&["revert", "2"]).ok();
    ana.sync();
    assert!(!ana.read("new.py").contains("bad"));
    ana.ctl(&["revert", "3"]).ok();
    ana.sync();
    assert_eq!((ana.names(), ana.read("old.py")), (vec!["old.py".into()], code() + "last\n"));

    // A file that was moved on since stays there, and loses the edit.
    for step in ["mv old.py mid.py; echo wrong >> mid.py", "mv mid.py far.py"] {
        ana.shell(step);
        ana.sync();
    }
    ana.ctl(&["revert", "7"]).ok();
    ana.sync();
    assert_eq!((ana.names(), ana.read("far.py")), (vec!["far.py".into()], code() + "last\n"));
}

#[test]
fn a_new_file_follows_its_folder_and_its_writer_is_told() {
    for (first, is_offline) in [("mover", false), ("mover", true), ("writer", false)] {
        let world = World::start();
        let (mover, _) = world.pair(&DRAFT);
        let (writer, relay) = world.join_by_relay("cat");
        let (order, kind) =
            if first == "mover" { ([&mover, &writer], "followed") } else { ([&writer, &mover], "carried") };
        relay.set_down(is_offline);
        writer.write("draft/sub/c.md", "third\n");
        mover.shell("mv draft final");
        is_offline.then(|| writer.ctl(&["sync", "--timeout", "100ms"]).fails(3, &["c.md"]));
        order[0].sync();
        relay.set_down(false);
        converge(&order);
        assert_eq!(writer.names(), ["final/a.md", "final/sub/b.md", "final/sub/c.md"], "{first} first");
        assert!(!writer.has("draft") && !mover.has("draft"), "{first} first");
        assert_eq!(writer.notices(), [format!("{kind} draft/sub/c.md")]);
        assert!(writer.read("_workspace/notices.md").contains("`final/sub/c.md`"));
        assert_eq!(mover.notices(), writer.notices());

        writer.save("draft/later.md", "on purpose\n");
        converge(&order);
        assert!(mover.has("draft/later.md"));
    }
}

#[test]
fn taking_the_last_task_out_of_a_folder_does_not_move_it() {
    let (takes, adds) = ("mkdir doing; mv todo/t1 doing", "mkdir -p todo; echo two > todo/t2");
    for (anas, bens) in [(takes, adds), (adds, takes)] {
        assert_eq!(race(&[("todo/t1", b"one\n")], anas, bens).1.names(), ["doing/t1", "todo/t2"]);
    }
}

#[test]
fn of_five_who_move_one_file_the_first_stands_and_the_others_are_told() {
    for content in ["a task\n", ""] {
        let world = World::start();
        world.pair(&[("todo/t1", content.as_bytes())]);
        let agents: Vec<_> = (0..5).map(|number| world.join_manual(&format!("agent{number}"))).collect();
        agents
            .iter()
            .zip(0..)
            .for_each(|(agent, me)| _ = agent.shell(&format!("mkdir -p doing/{me}; mv todo/t1 doing/{me}/")));
        agents[0].sync();
        for (agent, me) in agents.iter().zip(0..).skip(1) {
            agent.ctl(&["sync"]).fails(0, &[&format!("`doing/{me}/t1`"), "change 2 by `agent0`", "`doing/0/t1` first"]);
        }
        converge(&agents.iter().collect::<Vec<_>>());
        assert_eq!(agents[4].names(), ["doing/0/t1"]);
    }
}

#[test]
fn the_edits_and_new_files_of_a_later_rename_follow_the_first() {
    let (_world, ben) = race(&DRAFT, "mv draft anas", "mv draft bens; echo more >> bens/a.md; echo new > bens/c.md");
    assert_eq!(ben.names(), ["anas/a.md", "anas/c.md", "anas/sub/b.md"]);
    assert_eq!(ben.read("anas/a.md"), "first\nmore\n");
    assert!(ben.notices().contains(&"moved-first bens/a.md".into()) && !ben.has("bens"));

    let (_world, ben) = race(&DRAFT, "mv draft same", "mv draft same; echo more >> same/a.md");
    assert_eq!((ben.read("same/a.md"), ben.notices()), ("first\nmore\n".into(), Vec::new()));
}

#[test]
fn a_folder_is_renamed_under_a_shell_and_its_ignored_files_go_along_unshared() {
    for unsaved in ["true", "echo more >> draft/a.md; echo new > draft/c.md"] {
        let world = World::start();
        let rules: [(&str, &[u8]); 2] = [(".gitignore", b"/draft/secret\n"), ("draft/.gitignore", b"*.tmp\n")];
        let (ana, ben) = world.pair(&[DRAFT, rules].concat());
        ben.shell("cd draft; mkdir node_modules; echo private | tee secret sub/own.tmp .env node_modules/x");
        ben.shell(unsaved);
        let folders =
            |top: &str| ["", "/sub"].map(|inner| ben.path(&format!("{top}{inner}")).metadata().unwrap().ino());
        let (before, held_open) = (folders("draft"), std::fs::File::open(ben.path("draft/sub")).unwrap());
        ana.shell("mkdir done; mv draft done/final");
        [&ana, &ben, &ben, &ana].into_iter().for_each(Member::sync);
        assert!(
            folders("done/final") == before && held_open.metadata().unwrap().nlink() > 0 && !ben.has("draft"),
            "{unsaved}"
        );
        for private in ["secret", "sub/own.tmp", ".env", "node_modules/x"].map(|name| format!("done/final/{name}")) {
            assert!(ben.read(&private) == "private\n" && !ana.has(&private), "{private}");
        }
        assert_eq!(ana.has("done/final/c.md"), unsaved != "true");

        ben.write("done/final/sub/later.md", "it is still watched");
        [&ben, &ana].into_iter().for_each(Member::sync);
        assert!(ana.has("done/final/sub/later.md"));
    }
}

#[test]
fn the_api_and_a_push_follow_and_make_moves_too() {
    let world = World::start();
    let (ana, ben) = world.pair(&[DRAFT[0], DRAFT[1], ("old.py", code().as_bytes())]);
    ben.write("draft/bens.md", "new\n");
    let pusher = world.git_user("cat").cloned(&[]);
    pusher.shell("git mv draft final; git mv old.py new.py; sed -i 1d new.py; git commit -qam Move; git push -q").ok();
    let token = format!("Bearer {}", world.token("dan", &[]));
    for (path, text) in [("old.py", code() + "last\n"), ("draft/dans.md", "other\n".into())] {
        let route = format!("PUT /api/v1/projects/demo/files/{path}?base=1");
        let answer = http_send(world.address, &route, &[("Authorization", &token)], &text);
        assert!(answer.contains(r#""conflicts":[]"#), "{answer}");
    }
    converge(&[&ben, &ana]);
    assert_eq!(ana.names(), ["final/a.md", "final/bens.md", "final/dans.md", "final/sub/b.md", "new.py"]);
    assert_eq!(ana.read("new.py"), code().replace("statement 0\n", "") + "last\n");
}

#[test]
fn a_short_file_that_keeps_its_name_and_lines_has_moved_however_much_it_grows() {
    let takes = |me: &str| format!("mkdir {me}; mv todo/t1 {me}");
    let (_world, ben) =
        race(&[("todo/t1", b"task\n")], &takes("ana"), &(takes("ben") + "; echo 'notes of Ben' >> ben/t1"));
    assert_eq!((ben.names(), ben.notices()), (vec!["ana/t1".into()], vec!["moved-first ben/t1".into()]));
}

#[test]
fn content_follows_an_empty_file_only_with_its_folder() {
    let files: [(&str, &[u8]); 2] = [("a/__init__.py", b""), ("a/m.py", b"code\n")];
    let writes = "echo V=1 > a/__init__.py";
    for (other, written) in [("rm a/__init__.py; mkdir b; touch b/__init__.py", "a"), ("mv a b", "b")] {
        for (anas, bens) in [(other, writes), (writes, other)] {
            let (_world, ben) = race(&files, anas, bens);
            assert_eq!(ben.shell("grep -rl V=1 --include '*.py'"), format!("{written}/__init__.py\n"), "{anas}");
        }
    }
}

#[test]
fn a_revert_of_a_folders_move_takes_later_files_back_with_it() {
    let (_world, ben) = race(&DRAFT, "mv draft final", "echo third > draft/c.md");
    ben.ctl(&["revert", "2"]).ok();
    ben.sync();
    assert_eq!(ben.names(), ["draft/a.md", "draft/c.md", "draft/sub/b.md"]);
}
