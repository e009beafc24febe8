//! SQLite databases that are only read, or were left behind.

use rusqlite::Connection;
use ws_tests::harness::*;

fn shared_database(mode: &str) -> (World, Member, Member) {
    let world = World::start();
    let (ana, ben) = world.pair(&[]);
    Connection::open(ana.path("a.db"))
        .unwrap()
        .execute_batch(&format!("PRAGMA journal_mode = {mode}; CREATE TABLE t (x); INSERT INTO t VALUES (1);"))
        .unwrap();
    [&ana, &ben].into_iter().for_each(Member::sync);
    ben.ctl(&["hydrate", "a.db"]).ok();
    (world, ana, ben)
}

fn rows(connection: &Connection) -> i64 {
    connection.query_row("SELECT count(*) FROM t", [], |row| row.get(0)).unwrap()
}

#[test]
fn reading_a_database_is_no_edit_and_a_spent_journal_stops_no_landing() {
    for mode in ["wal", "delete", "truncate", "persist"] {
        let (world, ana, ben) = shared_database(mode);
        let reader = Connection::open(ben.path("a.db")).unwrap();
        assert_eq!(rows(&reader), 1);
        ben.kill();
        ben.shell("touch a.db");
        ben.start(&[]);
        ben.sync();
        drop(reader);
        ben.sync();
        assert_eq!(world.change(), 1, "{mode}");

        Connection::open(ben.path("a.db")).unwrap().execute("INSERT INTO t VALUES (2)", []).unwrap();
        [&ben, &ana].into_iter().for_each(Member::sync);
        assert_eq!(rows(&Connection::open(ana.path("a.db")).unwrap()), 2, "{mode}");
    }
}

#[test]
fn a_log_that_a_crash_left_is_named_as_what_stops_a_landing() {
    let (_world, ana, ben) = shared_database("wal");
    let crashing = Connection::open(ben.path("a.db")).unwrap();
    crashing.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    crashing.execute("INSERT INTO t VALUES (2)", []).unwrap();
    drop(crashing);
    [&ben, &ana].into_iter().for_each(Member::sync);
    // A process that another test forks may hold the file open for a moment, which delays the landing.
    wait_until("Ana has Ben's row", || rows(&Connection::open(ana.path("a.db")).unwrap()) == 2);
    Connection::open(ana.path("a.db")).unwrap().execute("INSERT INTO t VALUES (3)", []).unwrap();
    ana.sync();
    let warning = ben.ctl(&["sync"]).err;
    assert!(
        warning.contains("not up to date")
            && warning.contains("as a.db-wal shows")
            && warning.contains("open and close it once"),
        "{warning}"
    );
    assert_eq!(rows(&Connection::open(ben.path("a.db")).unwrap()), 2);
    ben.sync();
    ben.wait_for("a.db", ana.bytes("a.db"));
}
