//! Files that have, or come to have, a name that changes how they are treated.

use ws_tests::harness::*;

#[test]
fn an_ignored_secret_is_not_published_when_the_project_gains_its_name() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("a.md", b"text")]);
    ben.write(".env", "SECRET");
    let cat = world.git_user("cat").cloned(&[]);
    cat.commit(".env", "template");
    cat.git(&["push"]).ok();
    wait_until("it is held", || ben.ctl(&["sync"]).code == 3);
    ben.ctl(&["sync"]).fails(3, &[".env: it is ignored", "wsctl discard"]);
    assert!(ben.read(".env") == "SECRET" && !world.stored_objects().contains("SECRET"));
    ben.ctl(&["discard", ".env"]).ok();
    converge(&[&ana, &ben]);
}

#[test]
fn renaming_a_folder_carries_its_synced_files_that_are_ignored_by_now() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("runs/a.log", b"a"), ("runs/out/b.txt", b"b"), ("runs/c.txt", b"c")]);
    ana.write(".gitignore", "*.log\nout/\n");
    ana.sync();
    ana.shell("echo private > runs/new.log; mv runs done");
    ana.sync();
    ana.write("done/out/b.txt", "edited");
    [&ana, &ben].into_iter().for_each(Member::sync);
    assert_eq!(ben.names(), [".gitignore", "done/a.log", "done/c.txt", "done/out/b.txt"]);
    assert_eq!(ben.read("done/out/b.txt"), "edited");
}

#[test]
fn sync_sees_a_write_through_either_hard_link() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("a", b"1\n")]);
    for script in ["ln a b; echo 2 >> b", "echo 3 >> a", "echo 4 >> b"] {
        ana.shell(script);
        converge(&[&ana, &ben]);
    }
    assert_eq!([ben.read("a"), ben.read("b")], ["1\n2\n3\n4\n"; 2]);
}

#[test]
fn a_keynote_deck_is_no_private_key() {
    let world = World::start();
    let (_, ben) = world.pair(&[("talk.KEY", b"PK\x03\x04\0deck"), ("server.key", b"secret")]);
    assert_eq!(ben.names(), ["talk.KEY"]);
}

#[test]
fn a_folder_inside_an_attached_one_must_be_ignored_there() {
    let world = World::start();
    let ana = world.join("ana");
    let attach = || ana.command(program("ws-sidecar")).args(["demo=work/inner", "--", "true"]).run();
    attach().fails(1, &["inside the attached folder", ".wsignore"]);
    ana.write(".wsignore", "inner/\n");
    attach().ok();
}

#[test]
fn after_a_restore_the_same_newer_file_makes_one_conflict_copy() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("a.md", b"old")]);
    world.operate(&["backup", "backup"]);
    ana.write("a.md", "new");
    converge(&[&ana, &ben]);
    world.lose_server();
    std::fs::rename(world.path("backup"), world.data()).unwrap();
    world.start_server();
    converge(&[&ana, &ben]);
    assert_eq!(ana.names().len(), 2);
}

#[test]
fn a_server_remembers_where_its_large_files_are() {
    let world = World::stopped();
    world.start_server_as(&mut world.wsd(&["serve", "--blobs", "elsewhere"]));
    world.ctl(&["project", "create", "demo"]).ok();
    let (_, ben) = world.pair(&[("a.bin", b"\0")]);
    world.kill_server();
    world.start_server();
    ben.ctl(&["hydrate", "a.bin"]).ok();
    world.operate(&["check"]);
}
