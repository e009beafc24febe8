//! `wsctl`, and `ws-sidecar` around a command.

use serde_json::json;
use ws_tests::harness::*;

#[test]
fn a_wrapped_command_sees_the_files_but_no_token_and_its_work_is_saved() {
    let world = World::start();
    let (ana, _) = world.pair(&[("in.txt", b"input")]);
    let cat = world.member("cat");
    let ran = cat.sidecar(&["--", "sh", "-c", "cat work/in.txt; env > work/out.txt; exit 7"]).run();
    assert_eq!((ran.code, ran.out.as_str()), (7, "input"));
    ana.sync();
    assert!(ana.read("out.txt").contains("WS_SERVER") && !ana.read("out.txt").contains("WS_TOKEN"));
    assert_eq!(cat.command("grep").args(["-rqF", "-f", "-", "."]).run_with_input(&cat.variables["WS_TOKEN"]).code, 1);

    cat.sidecar(&["--", "touch", "work/git~1"]).run().fails(3, &["not saved", "git~1"]);
    cat.sidecar(&["--", "no-such-program"]).run().fails(127, &["cannot run no-such-program"]);
}

#[test]
fn a_wrapped_command_gets_the_sidecars_signals() {
    let world = World::start();
    let (ana, ben) = (world.member("ana"), world.join("ben"));
    ana.start(&[
        "--",
        "sh",
        "-c",
        "trap 'echo bye > work/bye; exit 5' TERM; touch work/ready; while :; do sleep 0.05; done",
    ]);
    ana.wait_for("ready", "");
    assert_eq!(ana.terminate(), 5);
    ben.wait_for("bye", "bye\n");
}

#[test]
fn attach_returns_with_the_files_and_detach_saves() {
    let world = World::start();
    let (ana, _) = world.pair(&[("a.md", b"text")]);
    let cat = world.member("cat").with("WS_SETTLE", "1h");
    cat.command(program("wsctl")).args(["attach", "demo", "work"]).run().ok();
    let found = (cat.read("a.md"), cat.read("_workspace/README.md").contains("wsctl hydrate"));
    cat.write("b.md", "new");
    cat.ctl(&["detach"]).ok();
    assert_eq!(found, ("text".into(), true));
    cat.ctl(&["status"]).fails(1, &["no sidecar is running", "wsctl attach"]);
    ana.wait_for("b.md", "new");
}

#[test]
fn run_makes_one_change_and_nothing_lands_meanwhile() {
    let world = World::start();
    let (ana, ben) = (world.join("ana"), world.join("ben"));
    let script = format!(
        "echo 1 > a; echo x > \"$1/theirs\"; '{0}' -C \"$1\" sync; sleep 0.3; test ! -e theirs; ! '{0}' sync; echo 2 > b",
        program("wsctl").display()
    );
    ana.wsctl(&["run", "-m", "Two steps", "--", "sh", "-ec", &script, "sh"]).arg(&ben.root).run().ok();
    let last = &world.log()[0];
    assert_eq!((&last["message"], last["paths"].as_array().unwrap().len()), (&json!("Two steps"), 2));
    assert!(ana.has("theirs"));
}

#[test]
fn discard_gives_up_unsaved_edits() {
    let world = World::start();
    let (ana, _) = world.pair(&[("a.md", b"kept"), ("b.md", b"kept")]);
    ana.shell("echo x > a.md; rm b.md; echo x > c.md; echo x > d.md");
    ana.ctl(&["discard", "a.md", "b.md", "c.md"]).ok();
    assert_eq!((ana.names().join(" "), ana.read("a.md")), ("a.md b.md d.md".into(), "kept".into()));
    assert_eq!(ana.status()["pending"], json!(["d.md"]));
}

#[test]
fn log_filters() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("d/a.md", b"1")]);
    for (member, path) in [(&ben, "b.md"), (&ana, "d/a.md"), (&ben, "d/c.md")] {
        member.write(path, path);
        member.sync();
    }
    let session = ana.status()["session"].as_str().unwrap().to_owned();
    for (filter, expected) in [
        (&["-n", "2"][..], &[4, 3][..]),
        (&["--since", "3"], &[4]),
        (&["--user", "ben"], &[4, 2]),
        (&["--session", &session], &[3, 1]),
        (&["--agent", "nobody"], &[]),
        (&["d"], &[4, 3, 1]),
    ] {
        let changes = ana.ctl(&[&["log", "--json"], filter].concat()).json();
        let numbers: Vec<_> = changes.as_array().unwrap().iter().map(|change| &change["change"]).collect();
        assert_eq!(json!(numbers), json!(expected), "{filter:?}");
    }
}

#[test]
fn projects_are_made_changed_and_deleted() {
    let world = World::start();
    let made = world.ctl(&["project", "create", "notes", "--kind", "knowledge", "--set", "files=5", "--json"]).json();
    assert_eq!(json!([made["change"], made["commit"], made["settings"]["files"]]), json!([0, null, "5"]));
    world.ctl(&["project", "create", "notes"]).fails(1, &["already exists"]);
    world.ctl(&["project", "create", "../x"]).fails(1, &["cannot be a project's name"]);
    world.ctl(&["project", "set", "notes", "file=1"]).fails(1, &["no setting 'file'", "file-size"]);
    world.ctl(&["project", "set", "notes", "files"]).fails(2, &["KEY=VALUE"]);
    world.ctl(&["project", "delete", "notes"]).ok();
    assert_eq!(world.ctl(&["--json", "project", "list"]).json().as_array().unwrap().len(), 1);
}
