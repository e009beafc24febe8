//! Trying something in a fork, and keeping it.

use ws_tests::harness::*;

fn forked(world: &World) -> (Member, Member) {
    let (ana, _) = world.pair(&[("a.md", b"1\n2\n3\n4\n5\n"), ("code.rs", b"old\n")]);
    world.ctl(&["project", "fork", "demo", "try"]).ok();
    (ana, world.member_of("try", "cat").with("WS_SETTLE", "1h").attached())
}

fn merge(world: &World, options: &[&str]) -> Ran {
    world.ctl(&[&["project", "merge", "try"], options].concat())
}

#[test]
fn a_fork_comes_back_as_one_change_again_and_again_and_can_be_reverted() {
    let world = World::start();
    let (ana, cat) = forked(&world);
    assert!(merge(&world, &[]).ok().starts_with("Nothing to merge"));
    ana.save("a.md", "one\n2\n3\n4\n5\n");
    cat.save("a.md", "1\n2\n3\n4\nfive\n");
    cat.save("large.bin", noise(1, 2 << 20));
    assert!(merge(&world, &["--dry-run"]).ok().contains("-5\n+five\n"));
    assert_eq!(world.change(), 2);
    assert_eq!(merge(&world, &["--json"]).json()["change"], 3);
    let merged = &world.log()[0]["merged"];
    assert!(
        merged["fork"] == "try" && merged["authors"] == serde_json::json!([{"user": "cat", "agent": null}]),
        "{merged}"
    );
    assert!(merge(&world, &[]).ok().starts_with("Nothing to merge"));

    // What was merged once is not brought again over later work.
    ana.sync();
    ana.save("a.md", "one\n2\n3\n4\nFIVE\n");
    cat.write("new.md", "new");
    cat.save("code.rs", "new\n");
    merge(&world, &[]).ok();
    ana.sync();
    assert_eq!([ana.read("a.md"), ana.read("code.rs")], ["one\n2\n3\n4\nFIVE\n", "new\n"]);
    ana.ctl(&["revert", "5"]).ok();
    assert!(!ana.has("new.md") && ana.read("code.rs") == "old\n");

    drop(cat);
    world.ctl(&["project", "delete", "try"]).ok();
    world.operate(&["gc", "--grace", "0s"]);
    world.operate(&["check"]);
    ana.ctl(&["hydrate", "large.bin"]).ok();
    assert!(ana.bytes("large.bin") == noise(1, 2 << 20));
}

#[test]
fn a_conflict_stops_a_merge_unless_both_are_kept() {
    let world = World::start();
    let (ana, cat) = forked(&world);
    ana.save("code.rs", "ana's\n");
    cat.write("new.md", "new");
    cat.save("code.rs", "cat's\n");
    let tried = merge(&world, &["--dry-run"]);
    tried.fails(4, &["code.rs"]);
    assert!(tried.out.contains("+new"), "{tried:?}");
    merge(&world, &[]).fails(4, &["nothing was merged", "code.rs"]);
    assert_eq!(world.change(), 2);
    merge(&world, &["--keep-both"]).ok();
    ana.sync();
    let copy = ana.status()["conflicts"][0]["copy"].as_str().unwrap().to_owned();
    assert_eq!([ana.read("code.rs"), ana.read(&copy), ana.read("new.md")], ["ana's\n", "cat's\n", "new"]);
}

#[test]
fn a_merge_survives_compaction_of_both_sides() {
    let world = World::start();
    let (ana, cat) = forked(&world);
    for round in 0..2 {
        for step in 0..4 {
            ana.sync();
            ana.save("a.md", ana.read("a.md").replacen('\n', &format!(" {round}{step}\n"), 1));
            cat.append("a.md", &format!("{round}{step}\n"));
            cat.sync();
        }
        for project in ["demo", "try"] {
            world.ctl(&["project", "set", project, "compact-keep=1"]).ok();
            assert_eq!(world.ctl(&["project", "compact", project, "--json"]).json()["compacted"], true);
        }
        world.operate(&["gc", "--grace", "0s"]);
        merge(&world, &[]).ok();
    }
    ana.sync();
    assert_eq!(ana.read("a.md"), "1 00 01 02 03 10 11 12 13\n2\n3\n4\n5\n00\n01\n02\n03\n10\n11\n12\n13\n");
}

#[test]
fn a_folder_merges_with_its_sidecars_token_which_must_reach_both() {
    let world = World::start();
    let (ana, cat) = forked(&world);
    cat.save("early.md", "");
    cat.agent("wsctl project merge try").run().fails(1, &["demo"]);
    ana.agent("wsctl project merge try").run().fails(1, &["try"]);
    world.ctl(&["project", "merge", "demo"]).fails(1, &["name the fork"]);
    let dan = world
        .member_of("try", "dan")
        .with("WS_TOKEN", &world.token("dan", &["--project", "try"]))
        .with("WS_SETTLE", "1h")
        .attached();
    dan.agent("echo tested > result.md; wsctl project merge try").run().ok();
    ana.wait_for("result.md", "tested\n");
    assert_eq!(world.log()[0]["user"], "dan");
}

#[test]
fn a_file_that_both_have_moved_is_not_replaced_by_the_forks_new_one_of_its_old_name() {
    let world = World::start();
    let (ana, cat) = forked(&world);
    ana.shell("mv code.rs kept.rs");
    ana.sync();
    cat.shell("mv code.rs kept.rs");
    cat.save("code.rs", "new\n");
    merge(&world, &[]).fails(4, &["code.rs: the fork changed or moved it"]);
    merge(&world, &["--keep-both"]).ok();
    ana.sync();
    assert_eq!([ana.read("kept.rs"), ana.read("code.rs")], ["old\n", "new\n"]);
}
