//! `revert` and `restore`.

use ws_tests::harness::*;

#[test]
fn a_revert_keeps_later_work_follows_moves_and_is_itself_undone() {
    let world = World::start();
    let (ana, ben) =
        world.pair(&[("a.rs", b"1\n2\n3\n4\n5\n"), ("gone.md", b"back"), ("x.md", b"moves"), ("a.bin", b"\0old")]);
    ana.shell("sed -i s/1/one/ a.rs; rm gone.md; mv x.md y.md; echo new > new.md; printf '\\0new' > a.bin");
    converge(&[&ana]);
    ben.sync();
    ben.shell("mv a.rs b.rs");
    ben.sync();
    ben.shell("sed -i s/5/five/ b.rs; echo ' on' >> y.md");
    ben.sync();

    let effect = ben.ctl(&["revert", "2", "--dry-run"]).ok();
    assert!(
        effect.contains("This would change 5 files") && effect.contains("-one\n+1\n") && world.change() == 4,
        "{effect}"
    );
    let before = ben.tree();
    assert!(ben.ctl(&["revert", "2"]).ok().contains("change 5"));
    assert_eq!(ben.names(), ["a.bin", "b.rs", "gone.md", "x.md"]);
    assert_eq!([ben.read("b.rs"), ben.read("x.md")], ["1\n2\n3\n4\nfive\n", "moves on\n"]);
    ana.wait_for("a.bin", "\0old");
    let change = &world.log()[0];
    assert!(change["user"] == "ben" && change["message"].as_str().unwrap().starts_with("Revert change 2: Edit"));
    assert!(ben.ctl(&["revert", "2"]).ok().contains("Nothing to change"));
    world.ctl(&["revert", "5", "--project", "demo"]).ok();
    ben.sync();
    assert!(ben.tree() == before);
}

#[test]
fn a_whole_session_is_reverted_around_others_work_large_text_included() {
    let world = World::start();
    let large = numbered_lines("line", 200_000);
    let (ana, _) = world.pair(&[("events.log", b"start\n"), ("large.txt", large.as_bytes())]);
    let bot = world.member("bot").with("WS_SESSION", "run 7").with("WS_SETTLE", "1h").attached();
    for round in 0..3 {
        for (member, who) in [(&bot, "bot"), (&ana, "ana")] {
            member.sync();
            ["events.log", "large.txt"].into_iter().for_each(|file| member.append(file, &format!("{who} {round}\n")));
            member.save(&format!("{who}.md"), round.to_string());
        }
    }
    ana.ctl(&["revert", "--session", "run 8"]).fails(1, &["no change has the session"]);
    assert_eq!(ana.ctl(&["revert", "--session", "run 7", "--json"]).json()["change"], 8);
    assert_eq!(ana.names(), ["ana.md", "events.log", "large.txt"]);
    assert_eq!(ana.read("events.log"), "start\nana 0\nana 1\nana 2\n");
    ana.wait_for("large.txt", large + "ana 0\nana 1\nana 2\n");
}

#[test]
fn a_revert_that_conflicts_changes_nothing() {
    let world = World::start();
    let (ana, _) = world.pair(&[("a.md", b"1\n"), ("fine.md", b"old")]);
    ana.shell("echo 2 > a.md; echo new > fine.md; echo new > added.md");
    ana.sync();
    // Not saved yet: the revert saves it first.
    ana.shell("echo 3 > a.md; echo more >> added.md");
    ana.ctl(&["revert", "2"])
        .fails(1, &["nothing was changed", "a.md: later work", "added.md: it would be deleted", "--skip-conflicts"]);
    assert!(world.change() == 3 && ana.read("fine.md") == "new\n");
    assert_eq!(ana.ctl(&["revert", "2", "--dry-run"]).code, 1);
    assert!(ana.ctl(&["revert", "2", "--skip-conflicts"]).err.contains("skipped"));
    assert_eq!(["a.md", "fine.md", "added.md"].map(|path| ana.read(path)), ["3\n", "old", "new\nmore\n"]);

    ana.ctl(&["revert", "99"]).fails(1, &["no change 99"]);
    let reader = world.member("cat").with("WS_TOKEN", &world.token("cat", &["--role", "read"])).attached();
    reader.ctl(&["revert", "4", "--dry-run"]).ok();
    reader.ctl(&["revert", "4"]).fails(1, &["read-only"]);
}

#[test]
fn a_restore_brings_back_a_file_or_folder_and_leaves_the_rest() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("d/a.md", b"old"), ("d/e/b.bin", &noise(1, 2 << 20)), ("other.md", b"old")]);
    ana.shell("rm -r d/e; echo new > d/a.md; echo new > d/later.md; echo new > other.md");
    ana.sync();
    ben.ctl(&["restore", "d/later.md", "--at", "1"]).fails(1, &["no 'd/later.md' at change 1"]);
    assert_eq!(
        ben.ctl(&["restore", "d", "--at", "1", "--dry-run", "--json"]).json()["change"],
        serde_json::Value::Null
    );
    ben.ctl(&["restore", "d", "--at", "1"]).ok();
    assert_eq!(["d/a.md", "d/later.md", "other.md"].map(|path| ben.read(path)), ["old", "new\n", "new\n"]);
    ben.ctl(&["hydrate", "d"]).ok();
    assert!(ben.bytes("d/e/b.bin") == noise(1, 2 << 20) && world.change() == 3);
    ben.ctl(&["restore", ".", "--at", "1", "--exact"]).ok();
    assert_eq!(ben.ctl(&["diff", "1.."]).ok(), "");
}

#[test]
fn a_revert_gets_through_while_others_save_nonstop() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("a.md", b"text")]);
    let is_over = std::sync::atomic::AtomicBool::new(false);
    std::thread::scope(|scope| {
        for (member, path) in [(&ana, "ana.md"), (&ben, "ben.md")] {
            let rounds = (0..).take_while(|_| !is_over.load(std::sync::atomic::Ordering::SeqCst));
            scope.spawn(move || rounds.for_each(|round: u64| member.save(path, round.to_string())));
        }
        wait_until("they are under way", || world.change() > 5);
        let reverted = world.ctl(&["revert", "1", "--project", "demo"]);
        is_over.store(true, std::sync::atomic::Ordering::SeqCst);
        reverted.ok();
    });
    converge(&[&ana, &ben]);
    assert_eq!(ana.names(), ["ana.md", "ben.md"]);
}

#[test]
fn a_revert_puts_no_line_back_twice() {
    let world = World::start();
    let (ana, _) = world.pair(&[("a.csv", b"1\n2\n3\n4\n"), ("a.md", b"1\n2\n3\n4\n")]);
    ana.shell("sed -i 2,3d a.csv a.md");
    ana.sync();
    ana.shell("printf '1\\n2\\n4\\n5\\n' | tee a.csv > a.md");
    for _ in 0..2 {
        ana.ctl(&["revert", "2"]).ok();
        assert_eq!([ana.read("a.csv"), ana.read("a.md")], ["1\n2\n3\n4\n5\n"; 2]);
    }
}

#[test]
fn a_revert_follows_a_folder_of_equal_files_and_names_what_is_gone() {
    let world = World::start();
    let (ana, _) = world.pair(&[("d/a/x.md", b"old a"), ("d/b/x.md", b"old b"), ("gone.md", b"old")]);
    ana.shell("echo same | tee d/a/x.md d/b/x.md > gone.md");
    ana.sync();
    ana.shell("mv d e; rm gone.md");
    let reverted = ana.ctl(&["revert", "2"]);
    assert!(reverted.err.contains("left alone") && reverted.err.contains("gone.md"), "{reverted:?}");
    assert_eq!([ana.read("e/a/x.md"), ana.read("e/b/x.md")], ["old a", "old b"]);
    ana.ctl(&["diff", "1", "nosuch"]).fails(1, &["no 'nosuch'"]);
}

#[test]
fn one_agents_work_is_undone_across_its_sessions() {
    let world = World::start();
    let ana = world.join_manual("ana");
    for (user, file) in [("ana", "early.md"), ("ana", "one.md"), ("ben", "two.md")] {
        let token = world.token(user, &["--agent", "bot"]);
        world.member("bot").with("WS_TOKEN", &token).attached().save(file, file);
    }
    ana.save("own.md", "stays");
    ana.ctl(&["revert", "--agent", "nobody"]).fails(1, &["nobody"]);
    ana.ctl(&["revert", "--agent", "bot", "--since", "1"]).ok();
    assert_eq!(ana.names(), ["early.md", "own.md"]);
}
