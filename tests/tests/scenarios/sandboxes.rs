//! Sandboxes that are copied, reused, or shared between users.

use ws_tests::harness::*;

/// A stopped folder with one unit in its queue.
fn with_a_queued_unit(world: &World) -> Member {
    let (ana, _) = world.pair(&[("a.log", b"")]);
    world.kill_server();
    ana.append("a.log", "queued\n");
    ana.ctl(&["sync", "--timeout", "100ms"]).fails(3, &["a.log"]);
    ana.kill();
    world.start_server();
    ana
}

#[test]
fn a_snapshot_resumed_twice_applies_its_queue_once_and_new_units_each() {
    let world = World::start();
    let (ana, twin) = (with_a_queued_unit(&world), world.member("ana"));
    copy_tree(&ana.root, &twin.root);
    for copy in [&ana, &twin] {
        copy.append("a.log", "resumed\n");
        copy.start(&[]);
        copy.sync();
    }
    converge(&[&ana, &twin]);
    assert_eq!(ana.read("a.log"), "queued\nresumed\nresumed\n");
}

#[test]
fn a_queued_unit_is_never_saved_under_another_users_name() {
    let world = World::start();
    let ana = with_a_queued_unit(&world);
    ana.start_as(ana.sidecar(&[]).env("WS_TOKEN", world.token("cat", &[])));
    ana.write("cats.md", "text");
    ana.ctl(&["sync"]).fails(3, &["a.log", "token of ana"]);
    ana.kill();
    ana.start(&[]);
    ana.sync();
    let authors: Vec<_> =
        world.log().iter().map(|change| format!("{} {}", change["user"], change["message"])).collect();
    assert_eq!(authors[..2], [r#""ana" "Edit a.log""#, r#""cat" "Add cats.md""#]);
}

#[test]
fn the_sidecar_and_the_agent_may_be_different_users() {
    if !needs(rustix::process::geteuid().is_root(), "root, to act as two users") {
        return;
    }
    let world = World::start();
    let (ben, _) = world.pair(&[("d/a.log", b"one\n")]);
    let ana = world.member("ana").with("WS_SETTLE", "1h");
    let as_user = |user: u32, arguments: &[&str]| {
        let mut command = ana.command("setpriv");
        command
            .args([&format!("--reuid={user}"), "--regid=60000", "--clear-groups", "--inh-caps=-all"])
            .args(arguments);
        command
    };
    let agent = |script: &str| as_user(60002, &["sh", "-ec", &format!("cd work; {script}")]).run();
    // The build folder may be closed to other users.
    ana.command("cp").args([program("ws-sidecar"), program("wsctl")]).arg(".").run().ok();
    ana.shell("chown 60002:60000 .; chmod 2775 .");
    ana.start_as(&mut as_user(60001, &["./ws-sidecar", "demo=work"]));

    agent("echo two >> d/a.log; echo mine > d/new.md; echo secret > closed.md; chmod 600 closed.md").ok();
    agent("../wsctl sync").fails(3, &["closed.md", "cannot be read", "make it readable"]);
    agent("chmod 644 closed.md; ../wsctl sync").ok();
    ben.sync();
    ben.shell("echo three >> d/a.log; echo theirs > d/new.md");
    ben.sync();
    agent("../wsctl sync; echo more >> d/new.md; ../wsctl sync").ok();
    converge(&[&ana, &ben]);
    assert_eq!([ben.read("d/a.log"), ben.read("d/new.md")], ["one\ntwo\nthree\n", "theirs\nmore\n"]);
    assert!(ana.ctl(&["status"]).ok().contains("another user"));
}

#[test]
fn a_folder_with_a_read_token_says_so_and_names_what_is_not_saved() {
    let world = World::start();
    let (ana, _) = world.pair(&[("a.md", b"text")]);
    let reader = world.member("cat").with("WS_TOKEN", &world.token("cat", &["--role", "read"])).attached();
    let guide = reader.read("_workspace/README.md");
    assert!(guide.contains("read-only") && !guide.contains("Your work is saved"), "{guide}");
    assert!(ana.read("_workspace/README.md").contains("Your work is saved") && reader.status()["read_only"] == true);
    reader.write("result.md", "text");
    wait_until("the notices name it", || reader.read("_workspace/notices.md").contains("`result.md` is not saved"));
    assert!(reader.read("_workspace/notices.md").contains("Read-only"));
    reader.ctl(&["discard", "result.md"]).ok();
    assert!(!reader.read("_workspace/notices.md").contains("result.md"));
}
