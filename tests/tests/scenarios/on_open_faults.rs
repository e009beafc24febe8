//! An open that cannot have the content fails, and says why. It never gives the pointer.

use std::sync::atomic::Ordering::SeqCst;

use rustix::process::Signal;
use ws_tests::harness::*;

use crate::on_open::{waits_for_the_sidecar, with_pointers};

#[track_caller]
fn assert_open_fails(member: &Member, cause: &str) {
    let ran = member.agent("cat a.csv").run();
    let ours = ran.err.lines().filter(|line| line.starts_with("workspaces:")).count();
    assert_eq!((ran.out.as_str(), ours), ("", 1), "{ran:?}");
    ran.fails(1, &["a.csv", cause, "Input/output error"]);
}

/// A folder with a pointer `a.csv`, behind a link that stands still halfway through its compressed content.
fn with_stalling_download(world: &World) -> (Member, Relay) {
    world.join_manual("ana").save("a.csv", table_of(1, 3_000_000));
    let (ben, relay) = world.join_by_relay("ben");
    relay.faults.stalls_after.store(500_000, SeqCst);
    (ben, relay)
}

#[test]
fn while_the_server_is_away_or_no_sidecar_runs() {
    let world = World::start();
    let (_ana, ben, relay) = with_pointers(&world, &["a.csv"]);
    relay.set_down(true);
    assert_open_fails(&ben, "server");
    ben.agent("mv a.csv ..").run().fails(1, &["server"]);
    assert!(ben.is_pointer("a.csv"));

    ben.kill();
    assert_open_fails(&ben, "no sidecar");
    relay.set_down(false);
    ben.start(&[]);
    ben.terminate();
    assert_open_fails(&ben, "no sidecar");
    ben.start(&[]);
    assert_eq!(ben.agent("wc -l < a.csv").run().ok(), "150000\n");
}

#[test]
fn when_the_download_or_the_sidecar_stands_still() {
    let world = World::start();
    let ben = with_stalling_download(&world).0;
    let cat = world.join_manual("cat");
    signal(cat.sidecar_id(), Signal::STOP);
    std::thread::scope(|scope| {
        scope.spawn(|| assert_open_fails(&ben, "for 15s"));
        // Without `wsctl env`, which asks the sidecar too.
        let library = ben.ctl(&["env", "--json"]).json()["LD_PRELOAD"].as_str().unwrap().to_owned();
        let ran = cat.command("cat").arg("work/a.csv").env("LD_PRELOAD", library).run();
        assert_eq!(ran.out, "");
        ran.fails(1, &["sidecar does not answer"]);
    });
}

#[test]
fn when_the_disk_is_full() {
    if !in_own_namespace() {
        return;
    }
    let world = World::start();
    with_pointers(&world, &["a.csv"]);
    let cat = world.member("cat");
    mount_tmpfs(&cat.root.with_file_name("disk"), "16m");
    let mut cat = cat;
    cat.root = cat.root.with_file_name("disk/work");
    std::fs::create_dir(&cat.root).unwrap();
    cat.start(&[]);
    cat.manifest();
    fill_disk(&cat.path("../filler"), 800_000);
    assert_open_fails(&cat, "space");
    std::fs::remove_file(cat.path("../filler")).unwrap();
    cat.wait_for_state("synced");
    assert_eq!(cat.agent("wc -l < a.csv").run().ok(), "150000\n");
}

#[test]
fn a_pointer_to_content_that_the_project_lacks_does_not_open() {
    let world = World::start();
    let (_ana, ben) = world.pair(&[]);
    ben.write("a.csv", ws_shared::lfs::pointer::Pointer::of_bytes(b"unknown").encode());
    assert_open_fails(&ben, "does not have");
}

#[test]
fn a_long_download_shows_progress_on_a_terminal_and_ctrl_c_ends_the_wait() {
    if !has_tool("script") {
        return;
    }
    let world = World::start();
    let (ben, relay) = with_stalling_download(&world);
    let plain = Daemon::start(&mut ben.agent("exec cat a.csv"), &world.path("plain.log"));
    wait_until("it waits", || waits_for_the_sidecar(&plain));

    // A test that is started in the background inherits an ignored SIGINT.
    let mut terminal =
        ben.agent("exec env --default-signal=INT script --quiet --flush --return --command 'exec cat a.csv' ../screen");
    let mut terminal =
        terminal.stdin(std::process::Stdio::piped()).stdout(std::process::Stdio::null()).spawn().unwrap();
    wait_until("it shows progress", || ben.has("../screen") && ben.read("../screen").contains("Downloading a.csv: "));
    std::io::Write::write_all(terminal.stdin.as_mut().unwrap(), b"\x03").unwrap();
    assert_eq!(terminal.wait().unwrap().code(), Some(130));
    assert_eq!(plain.log(), "", "progress is only for a terminal");

    relay.faults.stalls_after.store(0, SeqCst);
    assert_eq!(plain.exit_code(), 0);
}
