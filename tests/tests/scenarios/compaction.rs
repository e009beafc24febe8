//! History that stops growing.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::scope;

use ws_tests::harness::*;

pub fn compact(world: &World) -> serde_json::Value {
    world.ctl(&["project", "compact", "demo", "--json"]).json()
}

pub fn save_versions(member: &Member, seeds: std::ops::Range<u64>) {
    for seed in seeds {
        member.write("a.bin", noise(seed, 1 << 20));
        member.write("a.txt", noise(seed, 300_000).iter().map(|byte| b'!' + byte % 90).collect::<Vec<_>>());
        member.sync();
    }
}

pub fn stored(world: &World) -> [u64; 2] {
    ["repositories", "blobs"].map(|part| disk_use(&world.data().join(part)))
}

#[test]
fn compaction_keeps_the_newest_commits_and_the_log_and_the_disk_shrinks_after_the_grace_period() {
    let world = World::start();
    let ana = world.join_manual("ana");
    save_versions(&ana, 0..12);
    assert_eq!(compact(&world)["compacted"], false);
    let (log, before, cat) = (world.log(), stored(&world), world.git_user("cat").cloned(&[]));
    let newest = "git log -2 --format='%T %an %ad %B'";
    world.set("compact-keep=2");
    assert_eq!(compact(&world)["thinned_through"], 10);
    assert_eq!(compact(&world)["compacted"], false);
    assert!(world.log()[1..] == log && world.log()[0]["paths"] == serde_json::json!([]));
    let after = world.git_user("dan").cloned(&[]);
    assert_eq!(after.shell(newest).ok(), cat.shell(newest).ok());
    assert!(
        after
            .git(&["log", "--skip=2", "--format=%s"])
            .ok()
            .lines()
            .all(|subject| subject.starts_with("Snapshot at change"))
    );
    cat.commit("from-git.md", "text");
    cat.shell("git pull --rebase; git push").ok();

    world.operate(&["gc", "--grace", "1h"]);
    assert!(stored(&world)[1] >= before[1] && stored(&world)[0] > before[0] / 2);
    world.kill_server();
    let world = world.with("WSD_GRACE", "1s");
    world.start_server();
    save_versions(&ana, 12..14);
    compact(&world);
    wait_until("the disk shrinks", || (0..2).all(|part| stored(&world)[part] < before[part] / 2));
    wait_until("the usage follows", || {
        world.show()["usage"]["stored-total"].as_u64() < Some((before[0] + before[1]) / 2)
    });
    world.operate(&["check"]);
}

#[test]
fn an_upload_that_no_commit_names_is_collected() {
    let world = World::stopped().with("WSD_GRACE", "1s").started();
    let (client, content) = (LfsClient::new(&world, "demo"), noise(1, 1 << 20));
    assert_eq!(client.put(&client.batch("upload", &content)["actions"]["upload"], &content), 200);
    wait_until("it is gone", || stored(&world)[1] < 1 << 20);
    assert_eq!(client.batch("download", &content)["error"]["code"], 404);
}

#[test]
fn sidecars_trigger_it_and_it_finishes_while_eight_folders_write() {
    let world = World::stopped().with("WSD_GRACE", "500ms").started();
    ["compact-after=30", "compact-keep=10"].into_iter().for_each(|setting| world.set(setting));
    world.pair(&[("all.log", b"")]);
    let (members, is_over) =
        (Vec::from_iter((0..8).map(|number| world.join_manual(&format!("user{number}")))), AtomicBool::new(false));
    let write = |member: &Member| {
        let mut count = 0;
        while !is_over.load(SeqCst) {
            member.append("all.log", &format!("{} {count}\n", member.root.display()));
            member.sync();
            count += 1;
        }
        count
    };
    let written: usize = scope(|scope| {
        let writers: Vec<_> = members.iter().map(|member| scope.spawn(|| write(member))).collect();
        let compactions = || world.log().iter().filter(|change| change["path_count"] == 0).count();
        let waited = scope.spawn(move || wait_until("three compactions are done", || compactions() >= 3)).join();
        is_over.store(true, SeqCst);
        waited.unwrap();
        writers.into_iter().map(|writer| writer.join().unwrap()).sum()
    });
    converge(&Vec::from_iter(&members));
    let text = members[0].read("all.log");
    assert!(
        text.lines().count() == written && std::collections::HashSet::<&str>::from_iter(text.lines()).len() == written
    );
    world.operate(&["check"]);
}

#[test]
fn a_folder_that_slept_through_compactions_merges_its_unsaved_edits() {
    let world = World::start();
    world.set("compact-keep=1");
    let (ana, ben) = world.pair(&[("a.md", b"1\n2\n3\n4\n"), ("moved.md", b"text\n"), ("deleted.md", b"old")]);
    ana.write("first.md", "so that no snapshot is where Ben falls asleep");
    converge(&[&ana, &ben]);
    ben.kill();
    ben.shell("sed -i s/4/four/ a.md; echo more >> moved.md");
    ana.shell("sed -i s/1/one/ a.md; mv moved.md here.md; rm deleted.md");
    for round in 0..3 {
        save_versions(&ana, 2 * round..2 * round + 2);
        assert_eq!(compact(&world)["compacted"], true);
        world.operate(&["gc"]);
    }
    ben.start(&["--hydrate", "*"]);
    converge(&[&ana, &ben]);
    assert_eq!(ben.names(), ["a.bin", "a.md", "a.txt", "first.md", "here.md"]);
    assert_eq!([ana.read("a.md"), ana.read("here.md")], ["one\n2\n3\nfour\n", "text\nmore\n"]);
}

#[test]
fn kills_during_compaction_purge_and_collection_leave_the_project_whole() {
    let world = World::stopped().with("WSD_GRACE", "0s").started();
    world.set("compact-keep=2");
    let ana = world.join_manual("ana");
    for round in 0..12 {
        ana.write("leak.txt", round.to_string());
        save_versions(&ana, 2 * round..2 * round + 2);
        let arguments: &[&str] = if round % 2 == 0 { &["compact", "demo"] } else { &["purge", "demo", "leak.txt"] };
        let mut work =
            Daemon::start(world.command(program("wsctl")).arg("project").args(arguments), &world.path("work.log"));
        // Each round kills it later: once its repository has changed so many times.
        let packs = || std::fs::metadata(world.repository().join("objects/pack")).unwrap().modified().unwrap();
        for _ in 0..=round / 2 {
            let before = packs();
            while packs() == before && work.is_running() {
                std::thread::yield_now();
            }
        }
        world.kill_server();
        world.operate(&["check"]);
        world.start_server();
        ana.sync();
    }
    let ben = world.member("ben");
    ben.start(&["--hydrate", "*"]);
    assert!(ben.tree() == ana.tree());
}

#[test]
fn small_packs_are_joined() {
    let world = World::start();
    let ana = world.join_manual("ana");
    for round in 0..120 {
        ana.write("a.md", round.to_string());
        ana.sync();
    }
    wait_until("there are few", || {
        std::fs::read_dir(world.repository().join("objects/pack")).unwrap().count() <= 2 * 48
    });
    assert_eq!(world.git_user("cat").cloned(&[]).shell("git fsck --strict; git rev-list --count HEAD").ok(), "120\n");
}

#[test]
fn only_an_admin_compacts_before_it_is_due() {
    let world = World::start();
    let (ana, token) = (world.join_manual("ana"), world.token("ben", &[]));
    let compact_as =
        |token: &str| world.command(program("wsctl")).env("WS_TOKEN", token).args(["project", "compact", "demo"]).run();
    (0..6).for_each(|round| ana.save("a.md", round.to_string()));
    world.set("compact-keep=1");
    compact_as(&token).fails(1, &["not due", "admin"]);
    assert_eq!(world.ctl(&["show", "a.md", "--at", "2", "--project", "demo"]).ok(), "1");

    world.set("compact-after=6");
    compact_as(&world.token("cat", &["--role", "read"])).fails(1, &["read-only"]);
    assert!(compact_as(&token).ok().contains("up to 5"));

    ana.save("a.md", "more");
    compact_as(&token).fails(1, &["not due"]);
    let tenant = world.ctl(&["token", "create", "--user", "robot", "--admin", "--prefix", "de"]).ok();
    assert!(compact_as(tenant.trim()).ok().contains("up to 7"));
}
