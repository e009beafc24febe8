//! Getting results out, and finding what takes the space.

use ws_tests::harness::*;

/// Unpacked by the tools that users have.
fn unpacked(world: &World, member: &Member, arguments: &str, name: &str) -> Tree {
    let (file, folder) = (world.path(name), world.path(&format!("{name}.d/inside")));
    std::fs::create_dir_all(&folder).unwrap();
    let unpack = if name.ends_with("zip") { "unzip -q" } else { "tar -xf" };
    member
        .agent(&format!("wsctl export {arguments} -o {0}; cd {1}; {unpack} {0}", file.display(), folder.display()))
        .run()
        .ok();
    assert_eq!(std::fs::read_dir(folder.parent().unwrap()).unwrap().count(), 1);
    tree(&folder)
}

#[test]
fn an_archive_has_the_real_content_of_a_folder_at_a_change() {
    if !has_tool("unzip") {
        return;
    }
    let world = World::start();
    let long = format!("out/{}/ü ?.txt", "long ".repeat(40).trim());
    let (ana, ben) = world.pair(&[
        ("out/large.bin", &noise(1, 3 << 20)),
        (&long, b"\xff\r\n"),
        ("out/empty", b""),
        ("rest.md", b""),
    ]);
    ana.shell("echo true > out/run; chmod +x out/run; ln -s run out/link");
    ana.ctl(&["tag", "good"]).ok();
    let good = tree(&ana.path("out"));
    ben.sync();
    ben.write("out/unsaved.md", "is saved first");
    for name in ["good.zip", "good.TGZ"] {
        assert!(unpacked(&world, &ben, "out --at good", name) == good, "{name}");
    }
    let all = unpacked(&world, &ben, "", "all.tar.gz");
    assert!(all.contains_key("out/unsaved.md") && all.contains_key("rest.md") && ben.is_pointer("out/large.bin"));
    assert_eq!(ben.agent("wsctl export rest.md -o - --format tar.gz | tar -tz").run().ok(), "rest.md\n");

    ben.ctl(&["export", "-o", "a.rar"]).fails(1, &[".zip or .tar.gz"]);
    ben.ctl(&["export", "absent", "-o", "a.zip"]).fails(1, &["absent"]);
    ben.ctl(&["export", "-o", "absent/a.zip"]).fails(1, &["cannot write"]);
    assert!(!ben.has("a.zip"));
}

#[test]
fn no_name_or_link_in_an_archive_leads_outside_its_folder() {
    let world = World::start();
    let (ana, _) = world.pair(&[("out/..\\..\\up.txt", b"1"), ("out/C:drive.txt", b"2"), ("rest.md", b"")]);
    ana.shell("ln -s ../rest.md out/link");
    let listing = ana.agent("wsctl export out -o - --format tar.gz | tar -tvz").run();
    assert!(listing.err.contains("3 files") && listing.out.contains("_workspace/altered.txt"), "{listing:?}");
    assert!(["\\", "C:", "->"].iter().all(|danger| !listing.out.contains(danger)), "{listing:?}");
}

#[test]
fn usage_tells_the_head_from_history_by_folder() {
    let world = World::start();
    let ana = world.join_manual("ana");
    ana.write("notes/a.md", "12345");
    (0..3).for_each(|seed| ana.save("data/model.bin", noise(seed, 2 << 20)));
    ana.save("gone/old.bin", noise(9, 3 << 20));
    ana.shell("rm -r gone");
    ana.sync();
    let report = ana.ctl(&["usage", "--json"]).json();
    let sizes = |path: &str| {
        let entry = items(&report["entries"]).iter().find(|entry| entry["path"] == path).unwrap();
        ["files", "bytes", "history_bytes"].map(|field| entry[field].as_u64().unwrap())
    };
    assert_eq!(report["entries"][0]["path"], "data");
    assert_eq!([sizes("data"), sizes("gone"), sizes("notes")], [[1, 2 << 20, 4 << 20], [0, 0, 3 << 20], [1, 5, 0]]);
    assert!(ana.ctl(&["usage", "data"]).ok().contains("data/model.bin"));
    ana.ctl(&["usage", "absent"]).fails(1, &["absent"]);
}
