use ws_tests::harness::*;

use crate::compaction::compact;

fn attach(world: &World, project: &str) -> Member {
    let member = world.member("bot").with("WS_TOKEN", &world.token("bot", &["--project", project]));
    member.start_as(member.command(program("ws-sidecar")).args([&format!("{project}=work"), "--hydrate", "*"]));
    member
}

#[test]
fn a_fork_has_the_files_and_history_and_outlives_its_source() {
    let world = World::start();
    world.set("compact-keep=0");
    let (ana, _) = world.pair(&[("a.bin", &noise(1, 2 << 20)), ("a.md", b"one")]);
    let at_first = ana.tree();
    ana.save("a.bin", noise(2, 2 << 20));
    ana.save("a.md", "two");
    let relay = Relay::to(world.address);
    let admin = std::fs::read_to_string(world.data().join("admin.token")).unwrap();
    world
        .command(program("wsctl"))
        .env("WS_SERVER", &relay.url)
        .env("WS_TOKEN", admin)
        .args(["project", "fork", "demo", "copy"])
        .run()
        .ok();
    assert!(relay.bytes().0 + relay.bytes().1 < 20_000);
    world.ctl(&["project", "fork", "demo", "early", "--at", "1"]).ok();
    world.ctl(&["project", "fork", "demo", "early"]).fails(1, &["already exists"]);
    world.ctl(&["project", "fork", "demo", "late", "--at", "9"]).fails(1, &["no change 9"]);
    ana.command(program("wsctl")).args(["project", "fork", "demo", "mine"]).run().fails(1, &["only an admin"]);

    let (copy, early) = (attach(&world, "copy"), attach(&world, "early"));
    assert!(copy.tree() == ana.tree() && early.tree() == at_first);
    assert_eq!(
        world.ctl(&["project", "show", "copy", "--json"]).json()["usage"]["lfs-total"],
        world.show()["usage"]["lfs-total"]
    );
    copy.save("a.md", "an experiment");
    world.ctl(&["project", "compact", "early"]).ok();
    world.ctl(&["project", "delete", "early"]).ok();
    world.operate(&["gc"]);
    ana.sync();
    assert_eq!((ana.read("a.md"), ana.ctl(&["show", "a.bin", "--at", "1"]).code), ("two".into(), 0));

    compact(&world);
    world.operate(&["gc"]);
    world.ctl(&["project", "delete", "demo"]).ok();
    world.operate(&["gc"]);
    world.operate(&["check"]);
    assert_eq!(numbers(copy.ctl(&["log", "--json"])), [5, 4, 3, 2, 1]);
    copy.ctl(&["revert", "2"]).ok();
    copy.wait_for("a.bin", noise(1, 2 << 20));
}
