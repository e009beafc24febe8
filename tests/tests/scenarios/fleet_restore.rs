//! A fleet's backup and restore, step by step as the manual gives them.

use std::fs;

use ws_tests::harness::fleet::REPLICAS;
use ws_tests::harness::*;

const CELLS: [&str; 2] = ["a", "b"];

#[test]
fn a_fleet_is_restored_from_a_dump_and_copies_of_its_folders() {
    let Some(fleet) = Fleet::start(World::stopped()) else { return };
    let (world, postgres) = (&fleet.world, &fleet.postgres);
    let [ana, ben] = [("demo", "ana"), ("other", "ben")]
        .map(|(project, user)| world.member_of(project, user).with("WS_SETTLE", "1h").attached());
    for (seed, member) in (0..).zip([&ana, &ben]) {
        member.write("large.bin", noise(seed, 2 << 20));
        member.save("a.md", "in the backup\n");
    }
    let (log, newcomers) = (world.log(), [world.member_of("demo", "cat"), world.member_of("other", "dan")]);

    postgres.command("pg_dump").args(["--file", "dump.sql"]).run().ok();
    // The folders are copied later, so they hold work that the dump does not know.
    ana.save("later.md", "between the two copies\n");
    let folders = CELLS.map(|cell| [format!("cell-{cell}"), format!("copy-{cell}")].map(|name| world.path(&name)));
    for [folder, copy] in &folders {
        wait_until("no file vanishes during a copy", || {
            world.command("cp").arg("-aT").args([folder, copy]).run().code == 0
        });
        fs::remove_dir_all(copy.join("tmp")).unwrap();
    }
    ben.save("a.md", "after the backup\n");
    let late_token = world.token("eve", &[]);
    world.ctl(&["project", "create", "late"]).ok();

    let roles = || REPLICAS.into_iter().chain(["control", "proxy"]);
    roles().for_each(|name| drop(fleet.take(name)));
    [&ana, &ben].into_iter().for_each(Member::kill);
    for [folder, copy] in &folders {
        remove_server_folder(folder);
        fs::rename(copy, folder).unwrap();
    }
    postgres.command("dropdb").args(["--force", "--maintenance-db=template1", "postgres"]).run().ok();
    postgres.command("createdb").args(["--maintenance-db=template1", "postgres"]).run().ok();
    postgres.command("psql").args(["-v", "ON_ERROR_STOP=1", "-f", "dump.sql"]).run().ok();
    for cell in CELLS {
        assert!(fleet.in_cell(cell, &["check"]).run().ok().contains("1 project"));
    }
    roles().for_each(|name| fleet.start_one(name));

    assert_eq!(world.log(), log);
    world.ctl(&["project", "show", "late"]).fails(1, &["does not exist"]);
    world
        .command(program("wsctl"))
        .env("WS_TOKEN", late_token)
        .args(["project", "list"])
        .run()
        .fails(1, &["not valid"]);
    for (seed, newcomer) in (0..).zip(&newcomers) {
        newcomer.start(&["--hydrate", "*"]);
        assert_eq!(newcomer.names(), ["a.md", "large.bin"]);
        assert!(newcomer.read("a.md") == "in the backup\n" && newcomer.bytes("large.bin") == noise(seed, 2 << 20));
    }

    // Folders that were attached bring back what is newer than the backup.
    let [cat, dan] = &newcomers;
    for (member, newcomer) in [(&ana, cat), (&ben, dan)] {
        member.start(&[]);
        converge(&[member, newcomer]);
    }
    assert_eq!(cat.read("later.md"), "between the two copies\n");
    let copy = dan.names().into_iter().find(|name| name.contains("conflict")).unwrap();
    assert_eq!([dan.read("a.md"), dan.read(&copy)], ["in the backup\n", "after the backup\n"]);
    for cell in CELLS {
        fleet.in_cell(cell, &["gc"]).run().ok();
        fleet.in_cell(cell, &["check"]).run().ok();
    }
}
