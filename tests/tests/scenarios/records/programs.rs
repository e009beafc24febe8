//! The real programs on each database, and moving from one to another.

use std::fmt::Write;

use ws_tests::harness::*;

use super::refusal;
use crate::compaction::compact;

const PATHS: u64 = 100_000;

#[test]
fn a_server_works_on_sqlite() {
    works(&World::start());
}

#[test]
fn a_server_moves_to_postgres_and_works_there() {
    let Some(postgres) = Postgres::start() else { return };
    let world = moved(World::stopped(), &postgres.url());
    works(&world);
    world.wsd(&["backup", "copy"]).run().fails(1, &["only its embedded database", "pg_dump"]);
    assert!(!world.path("copy").exists());
}

#[test]
fn a_server_moves_to_dynamodb_and_works_there() {
    let Some(dynamodb) = DynamoDb::start() else { return };
    let mut world = World::stopped();
    world.variables.extend(dynamodb.variables());
    let world = moved(world, &dynamodb.url());
    let busy = [DynamoFault::Throttle, DynamoFault::Cancel("TransactionConflict"), DynamoFault::LostReply];
    dynamodb.inject(&busy.repeat(3));
    works(&world);
    assert_eq!(dynamodb.inject(&[]), []);
}

/// With an empty project `demo` again.
fn moved(world: World, url: &str) -> World {
    let world = world.started();
    let ana = world.join_manual("ana");
    ana.save("a.md", "before");
    ana.save("a.bin", noise(1, 2 << 20));
    let (log, copy) = (world.log(), ["copy-database", "--to", url]);
    world.wsd(&copy).run().fails(1, &["is in use", "stop"]);
    world.kill_server();
    assert!(world.operate(&copy).starts_with("Copied "));
    world.wsd(&copy).run().fails(1, &["already holds projects"]);
    std::fs::remove_file(world.data().join("workspaces.db")).unwrap();
    world.wsd(&copy).run().fails(1, &["there is no database"]);
    let world = world.with("WSD_DATABASE", url);
    world.wsd(&copy).run().fails(1, &["only from SQLite"]);
    world.start_server();
    assert_eq!(world.log(), log);
    ana.save("a.md", "after");
    assert_eq!(numbers(ana.ctl(&["log", "--json"])), [3, 2, 1]);
    world.operate(&["check"]);
    world.ctl(&["project", "delete", "demo"]).ok();
    world.ctl(&["project", "create", "demo"]).ok();
    world
}

#[test]
fn claims_tags_and_who_work_on_each_database() {
    let (postgres, dynamodb) = (Postgres::start(), DynamoDb::start());
    let on_postgres = postgres.as_ref().map(|postgres| World::stopped().with("WSD_DATABASE", &postgres.url()));
    for world in [Some(World::stopped()), on_postgres, dynamodb.as_ref().map(DynamoDb::world)].into_iter().flatten() {
        let world = world.started();
        let members = ["ana", "ben", "cat", "dan", "eve"].map(|user| world.join_manual(user));
        crate::claims::have_one_holder(&world, &members);
        wait_until("all are listed once", || crate::waiting::who(&world) == ["ana", "ben", "cat", "dan", "eve"]);
        members[0].ctl(&["tag", "counted"]).ok();
        assert_eq!(members[1].ctl(&["show", "count", "--at", "counted"]).ok(), "15\n");
    }
}

fn works(world: &World) {
    let (ana, ben) = world.pair(&[("a.md", b"one"), ("a.bin", &noise(1, 2 << 20))]);
    ben.save("a.md", "two");
    ben.ctl(&["hydrate", "a.bin"]).ok();
    converge(&[&ana, &ben]);
    assert_eq!((ana.read("a.md"), numbers(ana.ctl(&["log", "--json"]))), ("two".into(), vec![2, 1]));
    world.ctl(&["project", "fork", "demo", "copy"]).ok();
    assert_eq!(numbers(world.ctl(&["log", "--project", "copy", "--json"])), [3, 2, 1]);
    world.set("compact-keep=0");
    assert_eq!(compact(world)["compacted"], true);
    world.ctl(&["project", "delete", "copy"]).ok();
    world.operate(&["gc"]);
    world.operate(&["check"]);
    drop((ana, ben));

    // One folder under many names. JSON makes six bytes of each control character.
    let cat = world.git_user("cat").cloned(&["--bare"]);
    let make = |arguments: &[&str], input: &str| cat.command("git").args(arguments).run_with_input(input).ok();
    let tree = |count, entry: String| {
        let mut entries = String::new();
        (0..count).for_each(|number| write!(entries, "{entry}{number}\0").unwrap());
        make(&["mktree", "-z"], &entries)
    };
    let folder = tree(1000, format!("100644 blob {}\t", make(&["hash-object", "-w", "--stdin"], "text").trim()));
    let top = tree(PATHS / 1000, format!("040000 tree {}\t{}", folder.trim(), "\u{1}".repeat(60)));
    let commit = make(&["commit-tree", "-p", "HEAD", top.trim()], "Many files");
    cat.git(&["push", "origin", &format!("{}:main", commit.trim())]).ok();
    // It also deletes the two files and .gitattributes.
    let newest = &world.log()[0];
    assert_eq!((&newest["change"], &newest["path_count"]), (&4.into(), &(PATHS + 3).into()));
    assert!(newest["paths"].as_array().unwrap().len() > 500);
}

#[test]
fn an_unfinished_copy_is_not_served_and_only_the_same_copy_goes_on() {
    let Some(postgres) = Postgres::start() else { return };
    let (world, other, url) = (World::start(), World::start(), postgres.url());
    let copy = |world: &World| world.wsd(&["copy-database"]).env("WSD_TO", &url).run();
    world.kill_server();
    other.kill_server();
    world.wsd(&["rotate-key", "--database", &url]).run().fails(1, &["no server has used"]);
    postgres.sql("ALTER TABLE ws_items ADD CONSTRAINT breaks CHECK (partition <> 'tokens')").ok();
    copy(&world).fails(1, &["violates check constraint", "run it again"]);
    postgres.sql("ALTER TABLE ws_items DROP CONSTRAINT breaks").ok();
    refusal(&mut world.wsd(&["serve", "--database", &url])).fails(1, &["was not finished"]);
    copy(&other).fails(1, &["unfinished copy of other records"]);
    copy(&world).ok();
    world.start_server_as(world.wsd(&["serve"]).env("WSD_DATABASE", &url));
    assert_eq!(world.change(), 0);
}
