//! Small binary files arrive whole by default, within a budget.

use ws_tests::harness::*;

fn new_project() -> World {
    let world = World::stopped();
    world.start_server();
    world.ctl(&["project", "create", "demo"]).ok();
    world
}

fn whole(member: &Member) -> String {
    member.names().into_iter().filter(|name| !member.is_pointer(name)).collect::<Vec<_>>().join(" ")
}

#[test]
fn in_a_new_project_they_are_there_when_the_command_starts_and_when_they_land_later() {
    let world = new_project();
    assert_eq!(world.show()["settings"]["hydrate-under"], "256KiB");
    let (ana, ben) = world.pair(&[("chart.png", &noise(1, 9000)), ("large.bin", &noise(2, 256 << 10))]);
    let mut unaided = world.member("cat").sidecar(&["--on-open=off", "--", "stat", "-c%s", "work/chart.png"]);
    assert_eq!(unaided.run().ok(), "9000\n");
    ana.save("later.db", noise(3, (256 << 10) - 1));
    ben.sync();
    assert_eq!(whole(&ben), "chart.png later.db");
    assert!(ben.read("_workspace/README.md").contains("under 256KiB are here whole"));

    ben.ctl(&["dehydrate", "chart.png"]).ok();
    ana.save("other.md", "text");
    ben.sync();
    assert_eq!(whole(&ben), "later.db other.md");
}

#[test]
fn the_budget_goes_to_the_smallest_and_holds_across_restarts() {
    let world = new_project();
    let (ana, _) = world.pair(&[("a", &noise(1, 5000)), ("b", &noise(2, 2000)), ("c", &noise(3, 3000))]);
    let cat = world.member("cat").with("WS_HYDRATE_BUDGET", "6KB").attached();
    assert_eq!(whole(&cat), "b c");
    cat.terminate();
    cat.start(&[]);
    ana.write("d", noise(4, 1500));
    ana.save("e", noise(5, 1000));
    cat.sync();
    assert_eq!(whole(&cat), "b c e");
    ana.shell("rm c");
    ana.save("f", noise(6, 2500));
    cat.sync();
    assert_eq!(whole(&cat), "b e f");

    world.set("hydrate-under=4KB");
    let dan = world.member("dan").with("WS_HYDRATE_BUDGET", "1KB").attached();
    dan.sync();
    assert_eq!(whole(&dan), "b d e f", "a size that someone chose has no budget");
}

#[test]
fn the_project_or_the_folder_can_turn_that_off() {
    let world = new_project();
    world.pair(&[("chart.png", &noise(1, 9000))]);
    for options in [["--hydrate-budget=0"], ["--hydrate-budget=none"], ["--hydrate-under=none"]] {
        let cat = world.member("cat");
        cat.start(&options);
        cat.sync();
        assert!(whole(&cat).is_empty() && !cat.read("_workspace/README.md").contains("here whole"), "{options:?}");
    }
    world.set("hydrate-under=none");
    let dan = world.join("dan");
    dan.sync();
    assert_eq!(whole(&dan), "");
}

#[test]
fn one_whose_content_is_damaged_arrives_as_a_pointer_and_stops_nothing() {
    let world = new_project();
    world.pair(&[("a.bin", b"\0good"), ("notes.md", b"text")]);
    let script = "printf '\\0evil' > \"$(find blobs -type f)\"";
    world.command("sh").current_dir(world.data()).args(["-c", script]).run().ok();
    let cat = world.join("cat");
    cat.sync();
    assert_eq!((cat.names().join(" "), whole(&cat)), ("a.bin notes.md".into(), "notes.md".into()));
}
