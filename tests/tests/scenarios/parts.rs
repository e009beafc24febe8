//! Folders that have only some parts of a project.

use ws_tests::harness::documents::docx;
use ws_tests::harness::*;

fn join(world: &World, user: &str, parts: &[&str]) -> Member {
    let member = world.member(user).with("WS_SETTLE", "1h");
    member.start(&parts.iter().flat_map(|part| ["--only", part]).collect::<Vec<_>>());
    member
}

#[test]
fn a_part_is_all_that_is_fetched_and_the_rest_is_never_deleted() {
    let world = World::start();
    let ana = world.join_manual("ana");
    (0..20).for_each(|seed| {
        ana.write(
            &format!("rest/{seed}.txt"),
            noise(seed, 200_000).iter().map(|byte| b'!' + byte % 90).collect::<Vec<_>>(),
        )
    });
    ana.write("rest/large.bin", noise(1, 2 << 20));
    ana.write("plan.md", "plan");
    ana.save("src/api/a.rs", "a");
    let relay = Relay::to(world.address);
    let ben = world.member("ben").with("WS_SERVER", &relay.url).with("WS_SETTLE", "1h");
    ben.start(&["--only", "src/api", "--only", "plan.md"]);
    assert_eq!(ben.names(), ["plan.md", "src/api/a.rs"]);
    ana.save("rest/more.txt", ana.read("rest/0.txt").to_uppercase());
    ana.save("src/api/b.rs", "b");
    ben.wait_for("src/api/b.rs", "b");
    assert!(relay.bytes().0 + relay.bytes().1 < 100_000, "{:?}", relay.bytes());
    assert_eq!(ben.status()["only"], serde_json::json!(["plan.md", "src/api"]));

    let before = ana.names().len();
    ben.shell("rm -r src plan.md; mkdir -p src/api");
    ben.save("src/api/large.bin", noise(2, 2 << 20));
    ana.sync();
    assert!(ana.names().len() == before - 2 && ana.is_pointer("src/api/large.bin"));
    assert!(["rest/large.bin", "src/api/large.bin"].iter().all(|path| ana.read(".gitattributes").contains(path)));
    world.operate(&["check"]);
}

#[test]
fn a_write_outside_the_parts_is_held_until_a_later_attach_has_that_part() {
    let world = World::start();
    let (ana, _) = world.pair(&[("a/1.md", b"1"), ("b/2.md", b"2"), ("c/3.md", b"3")]);
    let ben = join(&world, "ben", &["a"]);
    ben.write("b/new.md", "new");
    ben.write("a/1.md", "one");
    ben.ctl(&["sync"]).fails(3, &["b/new.md", "outside the parts", "--only"]);
    ana.wait_for("a/1.md", "one");
    ben.ctl(&["wait", "c/3.md"]).fails(1, &["outside the parts"]);
    assert_eq!(ben.terminate(), 3);

    ben.start(&["--only", "b", "--only", "c"]);
    ben.sync();
    assert_eq!(ben.names(), ["b/2.md", "b/new.md", "c/3.md"]);
    assert_eq!(ben.terminate(), 0);
    ben.start(&["--only", "."]);
    converge(&[&ana, &ben]);
    assert_eq!(ana.names(), ["a/1.md", "b/2.md", "b/new.md", "c/3.md"]);
}

#[test]
fn moves_cross_the_edge_and_lose_nothing() {
    let world = World::start();
    let (ana, _) = world.pair(&[
        ("a/leaves.md", b"leaves"),
        ("a/edited.md", b"old"),
        ("a/own.md", b"own"),
        ("b/comes.md", b"comes"),
    ]);
    let ben = join(&world, "ben", &["a"]);
    ben.write("a/edited.md", "new");
    ana.shell("mv a/leaves.md a/edited.md b; mv b/comes.md a");
    ana.sync();
    ben.sync();
    assert_eq!(ben.names(), ["a/comes.md", "a/edited.md", "a/own.md"]);
    ben.shell("mv a/own.md own.md");
    ben.ctl(&["sync"]).fails(3, &["outside the parts"]);
    ana.sync();
    assert_eq!([ana.read("a/own.md"), ana.read("a/edited.md")], ["own", "new"]);
}

#[test]
fn texts_search_and_history_work_in_a_part() {
    let world = World::start();
    let _ = world.pair(&[("a/in.docx", &docx("walrus inside")), ("b/out.docx", &docx("walrus outside"))]);
    let ben = join(&world, "ben", &["a"]);
    assert!(ben.text("a/in.docx").contains("walrus inside"));
    assert!(!ben.manifest().contains_key("b/out.docx"));
    assert!(ben.ctl(&["search", "walrus"]).ok().contains("a/in.docx"));
    ben.save("a/note.md", "regretted");
    assert_eq!(numbers(ben.ctl(&["log", "--json"])), [2, 1]);
    ben.ctl(&["revert", "2"]).ok();
    assert_eq!(ben.names(), ["a/in.docx"]);
}

#[test]
fn a_bad_part_and_a_server_that_cannot_send_parts_are_refused() {
    let world = World::start();
    for part in ["../a", "a/*", ".ws"] {
        let ran = world.member("ana").sidecar(&["--only", part, "--", "true"]).run();
        assert!(ran.code != 0 && ran.err.contains(part) && ran.err.contains("from the project's root"), "{ran:?}");
    }
    let Some(&first) = releases().first() else { return };
    let mut old = World::stopped();
    old.build = first;
    let old = old.started();
    old.member("ana").sidecar(&["--only", "a", "--", "true"]).run().fails(1, &["upgrade"]);
}
