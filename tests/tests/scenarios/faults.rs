//! Kills, outages, lost replies, full disks and restores.

use std::fs;
use std::sync::atomic::Ordering::SeqCst;

use ws_tests::harness::*;

#[test]
fn the_queue_outlives_an_outage_and_a_kill() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("a.log", b"")]);
    world.kill_server();
    for message in ["first", "second"] {
        ana.append("a.log", &format!("{message}\n"));
        ana.ctl(&["sync", "-m", message, "--timeout", "300ms"]).fails(3, &["cannot reach the server", "a.log"]);
    }
    ana.kill();
    ana.append("a.log", "third\n");
    ana.start(&[]);
    assert_eq!(ana.status()["state"], "offline");
    world.start_server();
    ben.wait_for("a.log", "first\nsecond\nthird\n");
    let messages: Vec<_> = world.log().iter().map(|change| change["message"].clone()).collect();
    assert_eq!(messages, ["Edit a.log", "second", "first", "Add a.log"]);
}

/// The server has saved the line that Ana appended to `a.log`, and her link drops all its answers.
pub fn with_a_lost_answer(world: &World, before: &str, line: &str) -> (Member, Member, Relay) {
    let (ben, _) = world.pair(&[("a.log", before.as_bytes())]);
    let relay = Relay::to(world.address);
    let ana = world.member("ana").with("WS_SERVER", &relay.url).attached();
    relay.faults.drops_answers.store(true, SeqCst);
    ana.append("a.log", line);
    ben.wait_for("a.log", format!("{before}{line}"));
    (ana, ben, relay)
}

#[test]
fn a_unit_whose_reply_was_lost_is_not_applied_twice() {
    for is_killed in [false, true] {
        let world = World::start();
        let (ana, ben, relay) = with_a_lost_answer(&world, "", "once\n");
        assert_eq!(ana.status()["pending"][0], "a.log");
        relay.set_down(true);
        if is_killed {
            ana.kill();
            ana.start(&[]);
        }
        relay.faults.drops_answers.store(false, SeqCst);
        relay.set_down(false);
        converge(&[&ana, &ben]);
        assert_eq!((ana.read("a.log"), world.log().len()), ("once\n".into(), 2));
    }
}

#[test]
fn what_a_kill_leaves_behind_is_swept() {
    let world = World::start();
    let relay = Relay::to(world.address);
    let ana = world.member("ana").with("WS_SERVER", &relay.url).attached();
    relay.faults.stalls_after.store(8 << 20, SeqCst);
    // It goes in one chunk pack. A finished one would stay, for the upload to go on from.
    ana.write("a.bin", noise(1, 15 << 20));
    wait_until("part of it is on the server", || disk_use(&world.data()) > 6 << 20);
    ana.kill();
    world.kill_server();
    ana.shell("rm a.bin; echo staged > .ws/swap/999; echo draft > .ws/content/.tmp1");
    world.start_server();
    ana.start(&[]);
    ana.sync();
    assert!(disk_use(&world.data()) < 3 << 20 && !ana.has(".ws/swap/999") && !ana.has(".ws/content/.tmp1"));
}

#[test]
fn a_folder_whose_state_is_lost_or_damaged_joins_anew() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("a.md", b"text"), ("b.md", b"text")]);
    for (round, damage) in ["rm -r .ws", "head -c 9000 /dev/urandom > .ws/state.db"].into_iter().enumerate() {
        ana.terminate();
        ana.shell(&format!("{damage}; rm b.md; echo new > {round}.md"));
        ana.start(&[]);
        converge(&[&ana, &ben]);
    }
    assert_eq!(ben.names(), ["0.md", "1.md", "a.md", "b.md"]);
}

#[test]
fn after_a_restore_from_a_backup_folders_bring_back_what_it_lacks() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("a.md", b"old"), ("deleted.md", b"old")]);
    world.kill_server();
    copy_tree(&world.data(), &world.path("backup"));
    world.start_server();
    ana.shell("printf new > a.md; printf '\\0new' > new.bin; rm deleted.md");
    ana.sync();
    ben.kill();
    world.lose_server();
    fs::rename(world.path("backup"), world.data()).unwrap();
    world.start_server();

    ana.sync();
    assert_eq!(ana.names(), ["a.conflict-ana-1.md", "a.md", "deleted.md", "new.bin"]);
    assert_eq!(ana.read("a.conflict-ana-1.md"), "new");
    assert!(ana.ctl(&["status"]).ok().contains("joined anew"));
    let cat = world.member("cat");
    cat.start(&["--hydrate", "*"]);
    assert_eq!(cat.tree(), ana.tree());
}

#[test]
fn a_full_disk_in_the_sandbox_truncates_nothing_and_passes() {
    if !in_own_namespace() {
        return;
    }
    let (world, text) = (World::start(), numbered_lines("line", 60_000));
    let (ben, _) = world.pair(&[("a.md", b"old"), ("a.bin", &noise(1, 2 << 20)), ("mine.md", b"old")]);
    let ana = world.member("ana");
    mount_tmpfs(&ana.path(".."), "16m");
    ana.start(&[]);
    ana.write("mine.md", "new");
    fill_disk(&ana.path("../filler"), 100_000);
    ana.ctl(&["hydrate", "a.bin"]).fails(1, &["space"]);
    fill_disk(&ana.path("../rest"), 0);
    ben.write("a.md", &text);
    ben.sync();
    wait_until("the status says so", || ana.status()["problem"].to_string().contains("full"));
    assert!(ana.read("a.md") == "old" && ana.is_pointer("a.bin"));

    fs::remove_file(ana.path("../filler")).unwrap();
    ana.wait_for("a.md", &text);
    ana.ctl(&["hydrate", "a.bin"]).ok();
    converge(&[&ana, &ben]);
    assert_eq!(ben.read("mine.md"), "new");
}

#[test]
fn a_full_disk_on_the_server_loses_nothing_and_passes() {
    if !in_own_namespace() {
        return;
    }
    let world = World::stopped();
    mount_tmpfs(&world.data(), "16m");
    let world = world.started();
    let (ana, ben) = world.pair(&[("a.md", b"old")]);
    fill_disk(&world.data().join("filler"), 0);
    ana.write("a.md", "new");
    ana.ctl(&["sync", "--timeout", "2s"]).fails(3, &["server's disk is full"]);
    ana.write("a.bin", noise(1, 2 << 20));
    ana.ctl(&["sync", "--timeout", "1s"]).fails(3, &["a.bin"]);
    ben.sync();
    assert_eq!(ben.read("a.md"), "old");

    fs::remove_file(world.data().join("filler")).unwrap();
    ana.wait_for_state("synced");
    ben.sync();
    ben.ctl(&["hydrate", "a.bin"]).ok();
    converge(&[&ana, &ben]);
}

#[test]
fn a_discard_tells_if_the_edit_had_been_sent() {
    for can_find_out in [true, false] {
        let world = World::start();
        let (ana, _ben, relay) = with_a_lost_answer(&world, "", "sent\n");
        let discarded = std::thread::scope(|scope| {
            let discard = scope.spawn(|| ana.ctl(&["discard", "a.log"]));
            ana.wait_for("a.log", "");
            if can_find_out {
                relay.faults.drops_answers.store(false, SeqCst);
                relay.cut();
            } else {
                relay.set_down(true);
            }
            discard.join().unwrap()
        });
        discarded.fails(1, &["a.log", if can_find_out { "is saved as change 2" } else { "may be saved" }]);
    }
}
