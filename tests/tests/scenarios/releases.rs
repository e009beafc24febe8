//! The current programs together with those of each release, and on what a release has stored.

use ws_tests::harness::Build::Current;
use ws_tests::harness::*;

use crate::chunks::with_insertion;
use crate::compaction::compact;

/// Over the size from which current programs store it as chunks.
const LARGE: usize = 5 << 20;

fn server(build: Build) -> World {
    let mut world = World::stopped();
    world.build = build;
    world.started()
}

/// Its work is saved only by `sync`.
fn join(world: &World, user: &str, sidecar: Build, wsctl: Build) -> Member {
    let mut member = world.member(user).with("WS_SETTLE", "1h");
    (member.sidecar_build, member.wsctl_build) = (sidecar, wsctl);
    member.attached()
}

/// Each does every part once, so that either program is the one that writes, merges and reads.
fn work_together(world: &World, ana: &Member, ben: &Member) {
    for (round, (one, other)) in [(ana, ben), (ben, ana)].into_iter().enumerate() {
        let [text, code, large] = ["text.md", "code.rs", "large.bin"].map(|name| format!("{round}/{name}"));
        one.write(&text, "1\n2\n3\n4\n5\n");
        one.save(&code, "old\n");
        other.wait_for(&text, "1\n2\n3\n4\n5\n");
        other.sync();

        other.write(&text, "1\n2\n3\n4\nfive\n");
        other.write(&code, "second\n");
        one.write(&text, "one\n2\n3\n4\n5\n");
        one.save(&code, "first\n");
        converge(&[other, one]);
        assert_eq!([one.read(&text), one.read(&code)], ["one\n2\n3\n4\nfive\n", "first\n"]);
        let conflict = &one.status()["conflicts"][0];
        let copy = conflict["copy"].as_str().unwrap();
        assert_eq!((conflict["path"].as_str(), one.read(copy)), (Some(code.as_str()), "second\n".into()));
        std::fs::remove_file(one.path(copy)).unwrap();

        let content = noise(round as u64, LARGE);
        one.save(&large, &content);
        other.sync();
        assert!(other.is_pointer(&large));
        other.ctl(&["hydrate", &large]).ok();
        assert!(other.bytes(&large) == content);
        other.save(&large, with_insertion(&content, 1000));
        one.wait_for(&large, with_insertion(&content, 1000));

        one.save(&code, "regretted\n");
        let last = world.change();
        assert_eq!(numbers(other.ctl(&["log", "--json", &code])), [last, last - 4, last - 5]);
        other.ctl(&["revert", &last.to_string()]).ok();
        one.wait_for(&code, "first\n");
        converge(&[one, other]);
    }
    world.operate(&["check"]);
}

#[test]
fn the_programs_of_a_release_are_not_the_current_ones() {
    for release in releases() {
        let Build::Release(commit) = release else { unreachable!() };
        for name in ["wsd", "wsctl", "ws-sidecar"] {
            let version = |build: Build| std::process::Command::new(build.program(name)).arg("--version").run().ok();
            assert!(version(release).contains(commit) && !version(Current).contains(commit), "{name}");
        }
    }
}

#[test]
fn an_old_sidecar_works_with_the_new_server() {
    for old in releases() {
        let world = server(Current);
        work_together(&world, &join(&world, "ana", old, old), &join(&world, "ben", Current, Current));
    }
}

#[test]
fn the_new_sidecar_works_with_an_old_server() {
    for old in releases() {
        let world = server(old);
        work_together(&world, &join(&world, "ana", old, old), &join(&world, "ben", Current, Current));
    }
}

#[test]
fn wsctl_works_with_a_sidecar_of_the_other_age() {
    for old in releases() {
        let world = server(Current);
        let members = [join(&world, "ana", Current, old), join(&world, "ben", old, Current)];
        work_together(&world, &members[0], &members[1]);
        for member in &members {
            member.sync();
            member.ctl(&["dehydrate", "0/large.bin"]).ok();
            assert!(member.is_pointer("0/large.bin"));
            assert_eq!(member.ctl(&["status", "0/large.bin", "--json"]).json()["kind"], "pointer");

            member.write("0/code.rs", "a mistake\n");
            member.ctl(&["discard", "0/code.rs"]).ok();
            assert_eq!(member.read("0/code.rs"), "first\n");

            let script = format!("cd {}; echo $$ >> a.log; echo $$ >> b.log", member.root.display());
            member.ctl(&["run", "-m", "Two logs", "--", "sh", "-c", &script]).ok();
            let change = &world.log()[0];
            assert!(change["message"] == "Two logs" && change["path_count"] == 2, "{change}");

            member.write("last.md", member.root.to_str().unwrap());
            member.ctl(&["detach"]).ok();
            assert_eq!(world.ctl(&["show", "last.md", "--project", "demo"]).ok(), member.root.to_str().unwrap());
        }
    }
}

#[test]
fn the_new_server_opens_the_data_of_an_old_one() {
    for old in releases() {
        let mut world = server(old);
        world.ctl(&["project", "create", "other"]).ok();
        world.set("compact-keep=2");
        let (ana, revoked) = (join(&world, "ana", old, old), world.token("eve", &[]));
        world.ctl(&["token", "revoke", &revoked]).ok();
        for version in 1..=6 {
            ana.write("large.bin", noise(version, LARGE));
            ana.save("a.md", format!("version {version}\n"));
        }
        assert_eq!(compact(&world)["compacted"], true);
        ana.save("b.md", "after the compaction\n");
        let login = world.member("cat").with("WS_TOKEN", "").with("WS_SERVER", "");
        let mut log_in = login.command(old.program("wsctl"));
        log_in.args(["login", &world.url()]).run_with_input(&world.token("cat", &[])).ok();

        // The same program asks both times, so only the server can make a difference.
        let questions = [
            "project list --json",
            "log --project demo --json",
            "diff 6 --project demo",
            "show a.md --at 5 --project demo",
        ];
        let answers = |world: &World| {
            questions.map(|question| world.command(old.program("wsctl")).args(question.split(' ')).run().ok())
        };
        let before = answers(&world);
        world.kill_server();
        world.build = Current;
        world.operate(&["check"]);
        world.start_server();
        assert_eq!(answers(&world), before);
        assert_eq!(before[3], "version 5\n");

        let list = || login.command(program("wsctl")).args(["project", "list", "--json"]).run();
        assert_eq!(list().json()[0]["name"], "demo");
        let mut refused = world.command(program("wsctl"));
        refused.env("WS_TOKEN", &revoked).args(["project", "list"]).run().fails(1, &["token"]);

        ana.save("b.md", "after the upgrade\n");
        assert!(ana.status()["joined_anew"].is_null());
        let ben = join(&world, "ben", Current, Current);
        ben.ctl(&["hydrate", "large.bin"]).ok();
        assert!(ben.tree() == ana.tree());
        ben.ctl(&["revert", "6"]).ok();
        ben.wait_for("large.bin", noise(5, LARGE));
        assert_eq!(compact(&world)["compacted"], true);
        world.operate(&["gc"]);
        world.operate(&["check"]);
    }
}

#[test]
fn the_new_sidecar_saves_what_an_old_one_queued() {
    for old in releases() {
        let world = server(Current);
        let (mut ana, ben) = (join(&world, "ana", old, old), join(&world, "ben", Current, Current));
        ana.shell("seq 5 > text.md; echo gone > gone.md; echo moved > here.md");
        converge(&[&ana, &ben]);

        world.kill_server();
        ana.write("large.bin", noise(1, LARGE));
        let units = [("Add", "sed -i s/1/one/ text.md"), ("Delete", "rm gone.md"), ("Move", "mv here.md there.md")];
        for (message, script) in units {
            ana.shell(script);
            ana.ctl(&["sync", "-m", message, "--timeout", "0s"]).fails(3, &[]);
        }
        ana.kill();
        ana.write("uncaptured.md", "written while no sidecar ran\n");
        world.start_server();
        ben.shell("sed -i s/5/five/ text.md");
        ben.sync();

        (ana.sidecar_build, ana.wsctl_build) = (Current, Current);
        ana.start(&[]);
        ana.sync();
        // Only the queue knows the messages: a folder that had joined anew would have lost them.
        let log = world.log();
        let messages: Vec<_> = log.iter().rev().skip(2).map(|change| change["message"].as_str().unwrap()).collect();
        assert_eq!(messages, ["Add", "Delete", "Move", "Add uncaptured.md"]);
        ben.sync();
        ben.ctl(&["hydrate", "large.bin"]).ok();
        converge(&[&ana, &ben]);
        assert_eq!(ben.names(), ["large.bin", "text.md", "there.md", "uncaptured.md"]);
        assert_eq!([ben.read("text.md"), ben.read("there.md")], ["one\n2\n3\n4\nfive\n", "moved\n"]);
        assert!(ben.bytes("large.bin") == noise(1, LARGE));
    }
}
