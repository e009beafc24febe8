//! A change's files appear together, and changes appear in order.

use std::sync::atomic::Ordering::SeqCst;

use ws_tests::harness::*;

/// Ben hydrates everything, over a link that stands still after a megabyte.
fn with_a_stalling_link(world: &World) -> (Member, Member, Relay) {
    let relay = Relay::to(world.address);
    let ben = world.member("ben").with("WS_SERVER", &relay.url);
    ben.start(&["--hydrate-under", "100MB"]);
    relay.faults.stalls_after.store(1 << 20, SeqCst);
    (world.join_manual("ana"), ben, relay)
}

fn wait_for_head(world: &World, member: &Member) {
    wait_until("the head is known", || member.status()["change"] == world.change());
}

#[test]
fn small_files_and_later_changes_wait_for_a_download() {
    let (world, rows) = (World::start(), noise(1, 3 << 20));
    let (ana, ben, relay) = with_a_stalling_link(&world);
    ana.write("z.csv", &rows);
    ana.save("DONE", "");
    ana.save("LATER", "");
    wait_for_head(&world, &ben);
    ben.ctl(&["sync", "--timeout", "300ms"]).fails(1, &["not landed yet"]);
    assert!(ben.ctl(&["status", "DONE"]).ok().contains("being downloaded"));
    assert_eq!(ben.names(), [""; 0]);

    ben.write("own.md", "saving goes on");
    ana.wait_for("own.md", "saving goes on");
    relay.faults.stalls_after.store(0, SeqCst);
    wait_until("the last has landed", || {
        let seen = ["LATER", "DONE", "z.csv"].map(|path| ben.has(path));
        assert!(seen.is_sorted(), "{seen:?}");
        seen[0]
    });
    assert!(ben.bytes("z.csv") == rows);
}

#[test]
fn a_download_that_stalls_holds_others_back_only_for_a_while() {
    let (world, rows) = (World::start(), noise(1, 3 << 20));
    let (ana, ben, relay) = with_a_stalling_link(&world);
    ana.write("z.csv", &rows);
    ana.save("DONE", "");
    ben.wait_for("DONE", "");
    ana.save("LATER", "");
    ben.wait_for("LATER", "");
    assert!(!ben.has("z.csv") && ben.ctl(&["status", "z.csv"]).ok().contains("being downloaded"));
    relay.faults.stalls_after.store(0, SeqCst);
    converge(&[&ana, &ben]);
}

#[test]
fn a_file_that_is_written_while_it_waits_is_merged() {
    let world = World::start();
    let (ana, ben, relay) = with_a_stalling_link(&world);
    ana.save("a.log", "one\n");
    ben.sync();
    ana.write("z.csv", noise(1, 3 << 20));
    ana.save("a.log", "one\nana\n");
    wait_for_head(&world, &ben);
    ben.append("a.log", "ben\n");
    ana.wait_for("a.log", "one\nana\nben\n");

    relay.faults.stalls_after.store(0, SeqCst);
    converge(&[&ana, &ben]);
    assert_eq!(ben.read("a.log"), "one\nana\nben\n");
}
