//! Writes and reads of which the kernel tells nothing.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use ws_tests::harness::*;

#[test]
fn the_last_save_finds_a_write_through_a_link_from_outside() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("a.log", b"one\n")]);
    ana.shell("ln a.log ../outside; echo two >> ../outside");
    assert_eq!(ana.terminate(), 0);
    ben.sync();
    assert_eq!(ben.read("a.log"), "one\ntwo\n");
}

/// The agent works in the overlay's upper layer, which the sidecar sees and hears nothing of, as with a host's share.
#[test]
fn a_revert_stands_where_reads_raise_no_events() {
    if !in_own_namespace() {
        return;
    }
    for is_known_beforehand in [false, true] {
        let world = World::start();
        let (ana, ben) = (world.join_manual("ana"), world.member("ben").with("WS_SETTLE", "1h"));
        mount_tmpfs(&ben.path("../layers"), "16m");
        ben.shell("cd ../layers; mkdir l u w; mount -t overlay -o lowerdir=l,upperdir=u,workdir=w overlay ../work");
        let upper = ben.path("../layers/u");
        ana.save("plan.md", "old\n");
        ben.start(&[]);
        ana.save("plan.md", "new\n");
        ben.sync();
        assert_eq!(fs::read_to_string(upper.join("plan.md")).unwrap(), "new\n");
        if is_known_beforehand {
            // As `wsctl` asks from another container: the event of its cookie never comes.
            let mut socket = UnixStream::connect(ben.path(".ws/socket")).unwrap();
            socket.write_all(b"{\"version\":1,\"cookie\":\"unheard\",\"command\":\"status\"}\n").unwrap();
            BufReader::new(socket).lines().next().unwrap().unwrap();
            assert!(ben.ctl(&["status"]).ok().contains("events do not arrive"));
        }
        fs::write(upper.join("plan.md"), "old\n").unwrap();
        assert_eq!(ben.terminate(), 0);
        ana.sync();
        assert_eq!(ana.read("plan.md"), "old\n");
        assert!(ana.read("_workspace/notices.md").contains("overwrote"));
    }
}
