//! Nothing slow stalls a folder. The slow thing is made to last for as long as the test looks at the rest.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use ws_shared::git::commit::NewCommit;
use ws_shared::git::pack::PackWriter;
use ws_shared::git::{Kind, ObjectId};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::MAX_PATH_BYTES;
use ws_shared::proto::{Actor, MAX_MESSAGE_BYTES, MAX_NOTES, Note, SubmitHeader};
use ws_tests::harness::*;

fn two_folders(world: &World) -> (Member, Member) {
    (world.join("ana"), world.join("ben"))
}

/// Status, a save and a landing, each of a file that has nothing to do with the slow work.
fn the_rest_goes_on(slow: &Member, other: &Member) {
    assert_eq!(slow.status()["project"], "demo");
    slow.write("out.md", "saved meanwhile");
    other.wait_for("out.md", "saved meanwhile");
    other.write("in.md", "landed meanwhile");
    slow.wait_for("in.md", "landed meanwhile");
}

fn cached(member: &Member, content: &[u8]) -> std::path::PathBuf {
    member.path(&format!(".ws/content/{}", Pointer::of_bytes(content).oid))
}

#[test]
fn hashing_four_gigabytes() {
    if !can_stall() {
        return;
    }
    let world = World::start();
    let (ana, ben) = two_folders(&world);
    let stall = Stall::of(&ana, "read", Some(&ana.path("big.bin")));
    ana.shell("truncate -s 4G big.bin");
    stall.wait_until_reached();
    the_rest_goes_on(&ana, &ben);
    ana.ctl(&["sync", "--timeout", "200ms"]).fails(3, &["big.bin"]);

    ana.shell("rm big.bin");
    drop(stall);
    converge(&[&ana, &ben]);
    assert_eq!(ben.names(), ["in.md", "out.md"]);
}

#[test]
fn a_file_that_was_written_with_a_slow_one_stays_in_its_unit_until_it_is_written_again() {
    if !can_stall() {
        return;
    }
    let world = World::start();
    let (ana, ben) = (world.join_manual("ana"), world.join("ben"));
    let stall = Stall::of(&ana, "read", Some(&ana.path("big.bin")));
    ana.shell("truncate -s 5M big.bin; echo done > DONE; echo first > note.md");
    ana.ctl(&["sync", "--timeout", "200ms"]).fails(3, &["big.bin", "DONE"]);
    ana.write("note.md", "second");
    ana.ctl(&["sync", "--timeout", "200ms"]).fails(3, &["big.bin"]);
    ben.wait_for("note.md", "second");
    assert_eq!(ben.names(), ["note.md"]);

    drop(stall);
    converge(&[&ana, &ben].map(|member| {
        member.sync();
        member.ctl(&["hydrate", "."]).ok();
        member
    }));
    let paths: Vec<_> = world.log().iter().map(|change| change["paths"].to_string()).collect();
    assert!(paths.len() == 2 && paths[0].contains("big.bin") && paths[0].contains("DONE"), "{paths:?}");
}

#[test]
fn a_sync_waits_for_a_file_that_is_moved_while_it_is_read() {
    if !can_stall() {
        return;
    }
    let world = World::start();
    let (ana, ben) = world.pair(&[]);
    let stall = Stall::of(&ana, "read", Some(&ana.path("old.bin")));
    ana.shell("truncate -s 5M old.bin");
    std::thread::scope(|scope| {
        scope.spawn(|| ana.sync());
        stall.wait_until_reached();
        ana.shell("mv old.bin new.bin");
        drop(stall);
    });
    ben.sync();
    assert_eq!(ben.names(), ["new.bin"]);
}

#[test]
fn a_snapshot_of_a_database() {
    if !can_stall() {
        return;
    }
    let world = World::start();
    let (ana, ben) =
        (world.member("ana").with("WS_SETTLE", "50ms").with("WS_CHECKPOINT", "300ms").attached(), world.join("ben"));
    let stall = Stall::of(&ana, "pread64", Some(&ana.path("app.db")));
    let live = rusqlite::Connection::open(ana.path("app.db")).unwrap();
    live.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (1)").unwrap();
    stall.wait_until_reached();
    the_rest_goes_on(&ana, &ben);
    drop(stall);
    ana.sync();
    ben.sync();
    assert!(ben.is_pointer("app.db"));
}

#[test]
fn a_merge() {
    if !can_stall() {
        return;
    }
    let (world, rows) = (World::start(), numbered_lines("row", 200_000));
    let (ana, ben) = two_folders(&world);
    ana.save("rows.csv", &rows);
    ben.sync();
    ben.ctl(&["hydrate", "rows.csv"]).ok();
    let (theirs, mut ours) = (format!("first\n{rows}"), ben.open("rows.csv"));
    let stall = Stall::of(&ben, "read", Some(&cached(&ben, theirs.as_bytes())));
    ours.write_all(b"last\n").unwrap();
    ana.save("rows.csv", &theirs);
    wait_until("the head is known", || ben.status()["change"] == world.change());
    drop(ours);
    stall.wait_until_reached();
    the_rest_goes_on(&ben, &ana);
    drop(stall);
    converge(&[&ben, &ana]);
    assert!(ana.read("rows.csv") == theirs + "last\n");
}

#[test]
fn a_large_copy() {
    if !can_stall() {
        return;
    }
    let (world, content) = (World::start(), noise(1, 5 << 20));
    let (ana, ben) = (world.join_manual("ana"), world.member("ben").with("WS_SETTLE", "50ms"));
    ben.start(&["--hydrate", "*.bin"]);
    let stall = Stall::of(&ben, "read", Some(&cached(&ben, &content)));
    ana.write("a.bin", &content);
    ana.save("b.bin", &content);
    stall.wait_until_reached();
    the_rest_goes_on(&ben, &world.join("cat"));
    drop(stall);
    converge(&[&ana, &ben]);
}

#[test]
fn a_flush_of_the_file_system() {
    if !can_stall() {
        return;
    }
    let world = World::start();
    let (ana, ben) = (world.join_manual("ana"), world.join("ben"));
    let stall = Stall::of(&ben, "syncfs", None);
    (0..50).for_each(|number| ana.write(&format!("many/{number}.md"), "text"));
    ana.sync();
    stall.wait_until_reached();
    the_rest_goes_on(&ben, &world.join("cat"));
    ben.ctl(&["sync", "--timeout", "200ms"]).fails(1, &["not landed yet"]);
    drop(stall);
    converge(&[&ana, &ben]);
}

#[test]
fn a_caller_that_does_not_read_its_answers() {
    const REQUESTS: usize = 2000;
    let world = World::start();
    let (ana, ben) = two_folders(&world);
    let mut deaf = UnixStream::connect(ana.path(".ws/socket")).unwrap();
    deaf.write_all("{\"version\":1,\"command\":\"status\"}\n".repeat(REQUESTS).as_bytes()).unwrap();
    the_rest_goes_on(&ana, &ben);
    let answers = BufReader::new(deaf).lines().take(REQUESTS).map(|line| serde_json::from_str(&line.unwrap()).unwrap());
    assert_eq!(answers.filter(|answer: &serde_json::Value| answer["done"]["project"] == "demo").count(), REQUESTS);
}

#[test]
fn a_sidecar_whose_rebase_comes_out_empty_gives_its_turn_back() {
    if !can_stall() {
        return;
    }
    let world = World::start();
    let (ana, ben) = two_folders(&world);
    let stall = Stall::of(&ben, "fdatasync", None);
    ben.write("a.md", "the same");
    stall.wait_until_reached();
    ana.save("a.md", "the same");
    // A turn is twice as long as the rebase was, and this one must not run out by itself.
    wait_until("the rebase is slow", || ben.status()["oldest_unsaved_seconds"].as_f64() > Some(4.0));
    drop(stall);
    ben.sync();
    let turns = |event| world.metric(&format!("ws_turns_total{{event=\"{event}\"}}"));
    wait_until("the turn has ended", || turns("given_back") + turns("expired") > 0);
    assert_eq!((turns("reserved"), turns("given_back"), world.change()), (1, 1, 1));
}

#[test]
fn any_number_of_another_users_units_hold_back_only_their_own_files() {
    let world = World::start();
    let (mut folder, cat) = world.pair(&[("a.log", b"")]);
    world.kill_server();
    for number in 0..260 {
        folder.append("a.log", &format!("{number}\n"));
        folder.ctl(&["sync", "--timeout", "0s"]).fails(3, &["a.log"]);
    }
    folder.kill();
    world.start_server();
    let anas = folder.variables.insert("WS_TOKEN".into(), world.token("ben", &[])).unwrap();
    folder.start(&[]);
    folder.write("other.md", "unrelated");
    folder.ctl(&["sync"]).fails(3, &["a.log", "ana"]);
    cat.sync();
    assert_eq!((cat.read("other.md"), cat.read("a.log")), ("unrelated".into(), String::new()));

    folder.kill();
    folder.variables.insert("WS_TOKEN".into(), anas);
    folder.start(&[]);
    folder.ctl(&["sync", "--timeout", "10m"]).ok();
    cat.sync();
    assert_eq!(cat.read("a.log"), (0..260).map(|number| format!("{number}\n")).collect::<String>());
}

#[test]
fn resuming_after_many_large_changes_does_not_hold_them_in_memory() {
    let world = World::start();
    let (_, ben) = world.pair(&[("a.md", b"text")]);
    let before = peak_memory(ben.sidecar_id());
    ben.terminate();
    let (mut client, long) = (Client::new(&world), "x".repeat(MAX_PATH_BYTES));
    let note = Note { kind: "any".into(), path: long.clone(), copy: long, ..Note::default() };
    let largest = SubmitHeader {
        message: "x".repeat(MAX_MESSAGE_BYTES),
        notes: vec![note; MAX_NOTES],
        ..SubmitHeader::default()
    };
    for _ in 0..400 {
        let (tree, parent, actor) = (
            client.head.tree_id().unwrap(),
            client.head.commit_id().unwrap(),
            &Actor { user: "raw".into(), agent: String::new() },
        );
        let commit = NewCommit { tree, parent, actor, session: "s", time: 0, message: "m", notes: &[] }.encode();
        let mut pack = PackWriter::new(Vec::new(), 1).unwrap();
        pack.add(Kind::Commit, &commit).unwrap();
        client.submit_with(largest.clone(), ObjectId::of(Kind::Commit, &commit).unwrap(), &pack.finish().unwrap());
    }
    let relay = Relay::to(world.address);
    let ben = ben.with("WS_SERVER", &relay.url).attached();
    ben.sync();
    assert_eq!(ben.status()["change"], 401);
    let (received, growth) = (relay.bytes().1, peak_memory(ben.sidecar_id()).saturating_sub(before));
    println!("{received} bytes took {growth}");
    assert!(received > 40 << 20 && growth < 30 << 20, "{received} bytes took {growth}");
}
