//! Erasing a leaked file.

use ws_tests::harness::*;

fn purge(world: &World, path: &str) -> Ran {
    world.ctl(&["project", "purge", "demo", path])
}

#[test]
fn a_purged_path_is_gone_from_history_and_storage_and_all_else_goes_on() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("d/kept.md", b"0")]);
    for round in 1..4 {
        ana.write("d/leak", if round == 2 { b"SECRET\0".to_vec() } else { format!("SECRET {round}").into() });
        ana.write("dump/rows.bin", format!("SECRET\0{round}"));
        ana.write("d/kept.md", round.to_string());
        ana.sync();
    }
    let (asleep, old_clone) = (world.join_manual("cat"), world.git_user("dan").cloned(&[]));
    asleep.kill();
    asleep.write("late.md", "text");
    ben.write("unsaved.md", "text");
    ben.command(program("wsctl")).args(["project", "purge", "demo", "d/leak"]).run().fails(1, &["only an admin"]);
    purge(&world, "d/lek").fails(1, &["nowhere in the history", "wsctl log"]);
    assert!(
        purge(&world, "d/leak").ok().contains("3 versions") && purge(&world, "./dump/").ok().contains("3 versions")
    );

    assert!(!world.stored_objects().contains("SECRET"));
    world.command("grep").arg("-r").arg("SECRET").arg(world.data()).run().fails(1, &[]);
    asleep.start(&[]);
    converge(&[&ana, &ben, &asleep]);
    assert_eq!(ana.tree().into_keys().collect::<Vec<_>>(), ["d/kept.md", "late.md", "unsaved.md"]);
    let clone = world.git_user("eve").cloned(&[]);
    assert_eq!(
        clone
            .shell("git fsck --strict; git log --format=%s -- d/leak dump; git rev-list --count HEAD -- d/kept.md")
            .ok(),
        "4\n"
    );
    world.operate(&["check"]);

    old_clone
        .shell("git pull --no-rebase --no-edit -s ours; git push")
        .fails(1, &["remote: error: d/leak: an admin purged"]);
    ana.write("d/leak", "no longer secret");
    ana.sync();
}

#[test]
fn a_purge_names_other_paths_that_keep_the_content() {
    let world = World::start();
    let (ana, _) = world.pair(&[("first.txt", b"SECRET")]);
    ana.shell("mv first.txt second.txt");
    ana.sync();
    assert!(purge(&world, "second.txt").err.contains("warning: first.txt has or had the same content"));
    assert_eq!(purge(&world, "first.txt").err, "");
    assert!(!world.stored_objects().contains("SECRET"));
    world.git_user("cat").cloned(&[]).git(&["fsck", "--strict"]).ok();
}
