//! `wsd backup`, `check` and `gc`.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use ws_tests::harness::*;

use crate::compaction::{compact, save_versions, stored};

#[test]
fn a_backup_of_a_busy_server_restores() {
    let world = World::stopped().with("WSD_GRACE", "200ms").started();
    ["compact-after=8", "compact-keep=2"].into_iter().for_each(|setting| world.set(setting));
    let (ana, ben, is_over) = (world.join_manual("ana"), world.member("ben"), AtomicBool::new(false));
    save_versions(&ana, 0..3);
    std::thread::scope(|scope| {
        scope
            .spawn(|| (3..).take_while(|_| !is_over.load(SeqCst)).for_each(|seed| save_versions(&ana, seed..seed + 1)));
        let backups = scope.spawn(|| ["1", "2", "3", "backup"].map(|folder| world.operate(&["backup", folder]))).join();
        is_over.store(true, SeqCst);
        backups.unwrap();
    });
    world.wsd(&["backup", "backup"]).run().fails(1, &["not an empty folder"]);
    ana.kill();
    world.lose_server();
    world.wsd(&["check"]).run().fails(1, &["not a server's data folder"]);
    fs::rename(world.path("backup"), world.data()).unwrap();
    world.operate(&["check"]);
    world.start_server();
    ben.start(&["--hydrate", "*"]);
    let saves = world.log().iter().filter(|change| change["path_count"] != 0).count() as u64;
    assert!(saves >= 3 && ben.bytes("a.bin") == noise(saves - 1, 1 << 20));
}

#[test]
fn no_command_takes_a_missing_database_for_an_empty_one() {
    let world = World::start();
    world.kill_server();
    fs::remove_file(world.data().join("workspaces.db")).unwrap();
    for command in [&["check"][..], &["gc"], &["backup", "copy"], &["rotate-key"]] {
        world.wsd(command).run().fails(1, &["holds no database", "WSD_DATABASE"]);
    }
}

#[test]
fn check_finds_each_kind_of_damage() {
    let world = World::start();
    let (ana, _) = world.pair(&[("a.bin", &noise(1, 5000)), ("a.md", b"text")]);
    ana.write("a.md", "more");
    ana.sync();
    world.kill_server();
    copy_tree(&world.data(), &world.path("whole"));
    let flip = "xargs -I FILE dd if=/dev/zero of=FILE bs=1 seek=40 count=20 conv=notrunc";
    for (damage, words) in [
        ("find blobs -type f -delete".into(), "a.bin: its content"),
        (format!("find blobs -type f | {flip}"), "is corrupt"),
        ("rm $(ls -t repositories/*/objects/pack/*.pack | tail -n 1)".into(), "Git objects are damaged"),
        (format!("chmod -R u+w .; ls repositories/*/objects/pack/*.pack | {flip}"), "Git objects are damaged"),
        ("rm -r repositories/*".into(), "is missing"),
    ] {
        world.operate(&["check"]);
        world.command("sh").current_dir(world.data()).args(["-ec", &damage]).run().ok();
        let checked = world.wsd(&["check"]).run();
        assert!(checked.out.starts_with("demo: ") && checked.out.contains(words), "{checked:?}");
        checked.fails(1, &["damage in 1 project", "restore"]);
        fs::remove_dir_all(world.data()).unwrap();
        copy_tree(&world.path("whole"), &world.data());
    }
}

#[test]
fn a_full_disk_is_freed_by_gc_and_by_deleting_a_project() {
    if !in_own_namespace() {
        return;
    }
    let world = World::stopped();
    mount_tmpfs(&world.data(), "48m");
    let world = world.started();
    let ana = world.join_manual("ana");
    // More than the reserve, so that there is no room for a second copy.
    for seed in 0..8 {
        ana.write(
            &format!("{seed}.txt"),
            noise(100 + seed, 900_000).iter().map(|byte| b'!' + byte % 90).collect::<Vec<_>>(),
        );
    }
    for round in 0..2 {
        for seed in 0..6 {
            if round == 0 {
                ana.write("a.txt", noise(seed, 500_000).iter().map(|byte| b'!' + byte % 90).collect::<Vec<_>>());
            } else {
                ana.write("a.bin", noise(seed, 1 << 20));
            }
            ana.sync();
        }
        world.set("compact-keep=0");
        compact(&world);
        let before = stored(&world)[round];
        wait_until("there is a reserve", || world.data().join("reserve").exists());
        if round == 1 {
            world.kill_server();
        }
        fill_disk(&world.data().join("filler"), 0);
        world.operate(&["gc"]);
        assert!(stored(&world)[round] + (1 << 20) < before);
        if round == 1 {
            world.start_server();
        }
        ana.write("after.md", round.to_string());
        ana.sync();
        world.operate(&["check"]);
        fs::remove_file(world.data().join("filler")).unwrap();
    }
    wait_until("the reserve is back", || world.data().join("reserve").exists());
    world.operate(&["gc"]);
    fill_disk(&world.data().join("filler"), 0);
    world.ctl(&["project", "delete", "demo"]).ok();
    wait_until("its storage is free", || stored(&world) == [0, 0]);
}
