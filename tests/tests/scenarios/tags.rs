//! Names for good states.

use ws_tests::harness::*;

use crate::compaction::compact;

#[test]
fn a_tag_stands_for_its_change_and_shows_in_the_log_the_page_and_git() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("a.md", b"one\n")]);
    ana.write("a.md", "two\n");
    assert_eq!(ana.ctl(&["tag", "v1.0"]).ok(), "Tagged change 2 as v1.0\n");
    ana.ctl(&["tag", "first", "--at", "1"]).ok();
    ana.save("a.md", "three\n");
    ana.ctl(&["tag", "v1.0", "--at", "2"]).ok();
    ana.ctl(&["tag", "v1.0"]).fails(1, &["already names change 2"]);
    assert!(ben.ctl(&["diff", "first..v1.0"]).ok().contains("-one\n+two\n"));
    assert!(world.log()[1]["tags"][0] == "v1.0" && ben.ctl(&["log"]).ok().contains("v1.0"));
    Visitor::signed_in(&world, &world.token("cat", &[])).get("/p/demo/changes/2").is(200, &["v1.0"]);
    let cat = world.git_user("cat").cloned(&["--no-tags"]);
    assert_eq!(cat.shell("git fetch -q --tags; git show v1.0:a.md first:a.md").ok(), "two\none\n");
    ben.ctl(&["restore", "a.md", "--at", "first"]).ok();
    assert_eq!(ben.read("a.md"), "one\n");

    ben.ctl(&["tag", "--delete", "first"]).fails(1, &["only that user or an admin"]);
    ana.ctl(&["tag", "--delete", "first"]).ok();
    ben.ctl(&["diff", "first"]).fails(1, &["there is no tag 'first'"]);
    assert_eq!(items(&ben.ctl(&["tag", "--list", "--json"]).json()).len(), 1);
    assert!(!cat.git(&["ls-remote", "--tags"]).ok().contains("first"));
    for bad in ["12", "a b", "a..b", "HEAD"] {
        ana.ctl(&["tag", bad]).fails(2, &["letters, digits"]);
    }
    ana.ctl(&["tag", "later", "--at", "99"]).fails(1, &["99"]);
}

#[test]
fn compaction_keeps_what_is_tagged_and_purge_erases_from_it() {
    let world = World::start();
    let ana = world.join_manual("ana");
    ana.write("secret.txt", "hunter2");
    for round in 1..=6 {
        ana.write("large.bin", noise(round, 2 << 20));
        ana.save("a.md", round.to_string());
    }
    ana.ctl(&["tag", "good", "--at", "2"]).ok();
    world.set("compact-keep=1");
    assert_eq!(compact(&world)["thinned_through"], 5);
    ana.ctl(&["restore", "a.md", "--at", "3"]).fails(1, &["compact"]);
    world.ctl(&["project", "purge", "demo", "secret.txt"]).ok();
    world.operate(&["gc", "--grace", "0s"]);
    world.operate(&["check"]);
    let cat = world.git_user("cat").cloned(&[]);
    assert_eq!(cat.shell("git show good:a.md; git log --all -p | grep -c hunter2 || true").ok(), "20\n");
    ana.ctl(&["restore", "large.bin", "--at", "good"]).ok();
    ana.ctl(&["hydrate", "large.bin"]).ok();
    assert!(ana.bytes("large.bin") == noise(2, 2 << 20));
}
