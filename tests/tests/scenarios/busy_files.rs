//! Files that something is still writing.

use std::io::Write;
use std::time::Duration;

use rusqlite::Connection;
use ws_tests::harness::*;

/// Proves that the sidecar has had its chance to save whatever else it would.
fn pass_a_note(from: &Member, to: &Member, note: &str) {
    from.write("note.md", note);
    to.wait_for("note.md", note);
}

#[test]
fn a_slowly_written_file_is_never_seen_in_part() {
    for without in ["exchange", "leases"] {
        let world = World::start();
        let ana = world.member("ana").with("WS_SETTLE", "50ms").with("WS_WITHOUT", without).attached();
        let (ben, mut file) = (world.join("ben"), ana.open("slow.txt"));
        for line in numbered_lines("line", 8).split_inclusive('\n') {
            file.write_all(line.as_bytes()).unwrap();
            pass_a_note(&ana, &ben, line);
            std::thread::sleep(Duration::from_millis(200));
            assert!(!ben.has("slow.txt"));
        }
        drop(file);
        ben.wait_for("slow.txt", numbered_lines("line", 8));
    }
}

#[test]
fn a_log_that_stays_open_is_checkpointed_by_whole_lines_and_loses_nothing() {
    let world = World::start();
    let ana = world.member("ana").with("WS_SETTLE", "50ms").with("WS_CHECKPOINT", "300ms").attached();
    let (ben, mut log) = (world.join("ben"), ana.open("run.log"));
    log.write_all(b"one\ntw").unwrap();
    ben.wait_for("run.log", "one\n");
    ben.append("run.log", "ben\n");
    pass_a_note(&ben, &ana, "other files land");
    log.write_all(b"o\nthr").unwrap();
    ben.wait_for("run.log", "one\nben\ntwo\n");
    log.write_all(b"ee\n").unwrap();
    drop(log);
    converge(&[&ana, &ben]);
    assert_eq!(ana.read("run.log"), "one\nben\ntwo\nthree\n");
}

#[test]
fn a_write_to_a_file_that_was_replaced_meanwhile_is_kept() {
    let world = World::start();
    let ana = world.member("ana").with("WS_WITHOUT", "exchange,leases").attached();
    let ben = world.join("ben");
    ben.write("run.log", "one\n");
    ana.wait_for("run.log", "one\n");
    let mut log = ana.open("run.log");
    ben.append("run.log", "ben\n");
    ana.wait_for("run.log", "one\nben\n");
    log.write_all(b"late\n").unwrap();
    ben.wait_for("run.log", "one\nben\nlate\n");
    let fallbacks = ana.status()["fallbacks"].to_string();
    assert!(fallbacks.contains("hard link") && fallbacks.contains("timer"));
}

#[test]
fn a_database_in_use_is_saved_whole_or_held() {
    for mode in ["WAL", "DELETE"] {
        let world = World::start();
        let (ana, ben) = world.pair(&[]);
        let live = Connection::open(ana.path("app.db")).unwrap();
        live.execute_batch(&format!("PRAGMA journal_mode = {mode}; PRAGMA cache_size = 1; CREATE TABLE t (n, pad)"))
            .unwrap();
        let batch = "WITH RECURSIVE c(n) AS (VALUES (1) UNION SELECT n + 1 FROM c LIMIT 100)
                     INSERT INTO t SELECT n, randomblob(2000) FROM c;";
        let rows_elsewhere = || {
            ben.sync();
            ben.ctl(&["hydrate", "."]).ok();
            assert_eq!(ben.names(), ["app.db"]);
            std::fs::write(world.path("copy.db"), ben.bytes("app.db")).unwrap();
            let query = "SELECT integrity_check, (SELECT count(*) FROM t) FROM pragma_integrity_check";
            let copy = Connection::open(world.path("copy.db")).unwrap();
            let (verdict, rows): (String, u32) = copy.query_row(query, [], |row| row.try_into()).unwrap();
            assert_eq!(verdict, "ok");
            rows
        };
        for round in 1..4 {
            live.execute_batch(batch).unwrap();
            ana.sync();
            assert_eq!(rows_elsewhere(), round * 200 - 100);

            live.execute_batch(&format!("BEGIN; {batch}")).unwrap();
            let midway = ana.ctl(&["sync"]);
            assert!(midway.code == 0 || midway.code == 3 && midway.err.contains("database in use"), "{midway:?}");
            assert_eq!(rows_elsewhere(), round * 200 - 100);
            live.execute_batch("COMMIT").unwrap();
        }
        drop(live);
        ana.sync();
        assert_eq!(rows_elsewhere(), 600);
    }
}

#[test]
fn an_editors_save_is_one_edit() {
    let world = World::start();
    let ana = world.member("ana").attached();
    ana.write("a.md", "first");
    ana.sync();
    for script in [
        "mv a.md a.md~; sleep 1; echo aside > a.md; rm a.md~",
        "mv a.md a.md.tmp; echo moved > a.md; rm a.md.tmp",
        "echo over > .a.md.tmp123; mv .a.md.tmp123 a.md",
        "rm a.md; echo anew > a.md",
    ] {
        let before = world.log().len();
        ana.shell(script);
        ana.wait_for_state("synced");
        let log = world.log();
        assert_eq!((log.len(), &log[0]["paths"]), (before + 1, &serde_json::json!([{"path": "a.md", "op": "modify"}])));
    }
}

#[test]
fn a_log_that_is_opened_for_each_line_delays_only_itself() {
    for without in ["leases", "events"] {
        let world = World::start();
        let ana = world.member("ana").with("WS_CHECKPOINT", "1h").with("WS_WITHOUT", without).attached();
        let (ben, mut lines) = (world.join("ben"), String::new());
        ana.write("note.md", "text");
        wait_until("the note has crossed", || {
            ana.append("run.log", "line\n");
            lines += "line\n";
            ben.has("note.md")
        });
        ben.wait_for("run.log", lines);
    }
}

#[test]
fn a_file_that_is_replaced_again_and_again_delays_only_itself() {
    let world = World::start();
    let (ana, ben) = (world.member("ana").with("WS_CHECKPOINT", "1h").attached(), world.join("ben"));
    ana.write("note.md", "text");
    wait_until("the note has crossed", || {
        ana.write("progress.tmp", "text");
        ana.status();
        std::fs::rename(ana.path("progress.tmp"), ana.path("progress")).unwrap();
        ben.has("note.md")
    });
}

#[test]
fn a_log_that_is_never_quiet_is_saved_at_each_checkpoint() {
    let world = World::start();
    let (ana, ben) = (world.member("ana").with("WS_CHECKPOINT", "2s").attached(), world.join("ben"));
    wait_until("it has been saved twice", || {
        ana.append("run.log", "line\n");
        ben.has("run.log") && ben.status()["change"].as_u64() >= Some(2)
    });
}
