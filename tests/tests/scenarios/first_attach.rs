//! A first attach of many files, which land a whole folder at a time.

use std::os::unix::fs::symlink;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ws_tests::harness::*;

/// With every kind of entry, at the top and below it.
fn project(world: &World) -> Member {
    let ana = world.join_manual("ana");
    (0..300).for_each(|number| ana.write(&format!("d{}/e{}/{number}.md", number % 5, number % 3), number.to_string()));
    for folder in ["", "d1/"] {
        ana.write(&format!("{folder}run.sh"), "true\n");
        ana.shell(&format!("chmod +x {folder}run.sh"));
        ana.write(&format!("{folder}empty"), "");
        ana.write(&format!("{folder}naïve `name`.txt"), "\u{feff}text\r\n");
        symlink("run.sh", ana.path(&format!("{folder}link"))).unwrap();
    }
    ana.sync();
    ana
}

#[test]
fn it_brings_every_kind_of_file_and_keeps_what_was_there() {
    let world = World::start();
    let (ana, ben) = (project(&world), world.member("ben").with("WS_SETTLE", "1h"));
    ana.write("d2/wanted.bin", noise(1, 5000));
    ana.save("d2/other.bin", noise(2, 5000));
    ben.write("d0/e0/0.md", "mine");
    ben.write("d0/own.md", "own");
    ben.start(&["--hydrate", "wanted.bin"]);
    assert!(ben.bytes("d2/wanted.bin") == noise(1, 5000) && ben.is_pointer("d2/other.bin"));
    ben.ctl(&["hydrate", "d2"]).ok();
    ben.append("d3/e0/3.md", " and more");
    ben.append("empty", "no longer");
    converge(&[&ben, &ana]);

    let copy = ana.status()["conflicts"][0]["copy"].as_str().unwrap().to_owned();
    let read = ["d0/e0/0.md", &copy, "d0/own.md", "d3/e0/3.md", "empty"].map(|path| ana.read(path));
    assert_eq!(read, ["0", "mine", "own", "3 and more", "no longer"]);
    let paths: u64 =
        world.log().iter().filter(|one| one["user"] == "ben").map(|one| one["path_count"].as_u64().unwrap()).sum();
    assert_eq!(paths, 4);
}

#[test]
fn an_empty_folder_gets_files_that_are_the_same_or_nearly_and_saves_nothing() {
    let world = World::start();
    let (ana, ben) = (project(&world), world.member("ben"));
    let report: String = (0..2000).map(|number| format!("line {number}\n")).collect();
    for number in 0..4 {
        ana.write(&format!("d{number}/same.md"), &report);
        ana.write(&format!("d{number}/near.md"), format!("{report}and {number}\n"));
    }
    ana.shell("chmod +x d3/same.md");
    // A link's blob is its target.
    ana.write("target.txt", "run.sh");
    ana.write("d2/wanted.bin", noise(1, 5000));
    ana.save("d4/unwanted.bin", noise(1, 5000));
    ben.start(&["--hydrate", "wanted.bin"]);
    assert!(ben.bytes("d2/wanted.bin") == noise(1, 5000) && ben.is_pointer("d4/unwanted.bin"));
    let kinds = ben.shell("stat -c '%A %h' d2/same.md d3/same.md link target.txt | cut -c 1,4,12");
    assert_eq!(kinds, "--1\n-x1\nlx1\n--1\n");
    ben.ctl(&["hydrate", "d4"]).ok();
    converge(&[&ben, &ana]);
    assert!(world.change() == 2 && !ben.has(".ws/nursery"));
}

#[test]
fn it_needs_little_more_room_than_the_folder_then_takes() {
    if !in_own_namespace() {
        return;
    }
    let world = World::start();
    let (ana, ben) = (world.join_manual("ana"), world.member("ben"));
    // 19 MB, which `.ws/` holds in 15 MB.
    (0..400).for_each(|number| ana.write(&format!("{number}.txt"), STANDARD.encode(noise(number, 36_000))));
    ana.sync();
    mount_tmpfs(&ben.path(""), "42m");
    ben.start(&[]);
    converge(&[&ben, &ana]);
}

#[test]
fn one_that_is_killed_at_any_step_is_finished_by_the_next_and_changes_nothing() {
    if !has_tool("strace") {
        return;
    }
    let world = World::start();
    let ana = project(&world);
    // While files are written, before they are flushed, and between two folders.
    for step in ["utimensat:when=40", "syncfs:when=1", "renameat2:when=4"] {
        let (ben, (call, _)) = (world.member("ben"), step.split_once(':').unwrap());
        let mut killing = ben.command("strace");
        killing.args([
            "-f",
            "-o",
            "/dev/null",
            "-e",
            &format!("trace={call}"),
            "-e",
            &format!("inject={step}:signal=KILL"),
        ]);
        killing.arg(program("ws-sidecar")).args(["demo=work", "--", "true"]);
        assert_ne!(killing.run().code, 0, "{step}");
        assert!(ben.names().len() < ana.names().len(), "{step}");
        ben.start(&[]);
        converge(&[&ben, &ana]);
        assert!(world.change() == 1 && !ben.has(".ws/nursery"), "{step}");
    }
}
