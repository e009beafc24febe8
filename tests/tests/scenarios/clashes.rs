//! A conflict, an overwrite or an undone deletion must not look like success.

use serde_json::json;
use ws_tests::harness::*;

/// One user's agent, whose session has its name and a 1.
fn agent(world: &World, name: &str) -> Member {
    let member = world.member("lead").with("WS_TOKEN", &world.token("lead", &["--agent", name]));
    member.with("WS_SESSION", &format!("{name}1")).with("WS_SETTLE", "1h")
}

const WRITER: &str = "`lead` (agent `writer`, session `writer1`)";
const EDITOR: &str = "`lead` (agent `editor`, session `editor1`)";

/// Both have `a.md`.
fn two_agents(world: &World) -> (Member, Member) {
    let writer = agent(world, "writer").attached();
    writer.save("a.md", "old\n");
    (writer, agent(world, "editor").attached())
}

#[test]
fn a_conflict_is_told_once_to_the_folder_that_made_it_and_strict_exits_4() {
    let world = World::start();
    let (writer, editor) = two_agents(&world);
    editor.write("a.md", "editor\n");
    writer.save("a.md", "writer\n");
    editor.ctl(&["sync", "--strict"]).fails(4, &[EDITOR, WRITER, "`a.conflict-lead-2.md`"]);
    for folder in [&editor, &writer] {
        let again = folder.ctl(&["sync", "--strict"]);
        assert_eq!((again.code, again.err.as_str()), (0, ""));
        assert!(folder.ctl(&["status"]).ok().contains("by lead (agent editor, session editor1)"));
        assert!(folder.read("_workspace/notices.md").contains(EDITOR));
    }
    let mut notice = writer.status()["notices"][0].take();
    (notice["time"], notice["text"]) = (json!(null), json!(null));
    let other = json!({"change": 2, "user": "lead", "agent": "writer", "session": "writer1"});
    assert_eq!(
        notice,
        json!({"kind": "conflict", "path": "a.md", "copy": "a.conflict-lead-2.md", "change": 3, "time": null, "text": null,
            "user": "lead", "agent": "editor", "session": "editor1", "other": other})
    );
    let visitor = Visitor::signed_in(&world, &world.token("cat", &[]));
    visitor.get("/p/demo/changes/3").is(200, &["agent ‘editor’, session ‘editor1’", "agent ‘writer’"]);
    visitor
        .get("/p/demo/conflicts")
        .is(200, &["<strong>editor</strong>", "<code>editor1</code>", "<strong>writer</strong>"]);

    editor.write("a.md", "editor again\n");
    writer.save("a.md", "writer again\n");
    editor.ctl(&["sync"]).fails(0, &["`a.conflict-lead-4.md`"]);
}

#[test]
fn strict_answers_for_a_conflict_that_a_run_made_and_that_many_notices_followed() {
    let world = World::start();
    let (writer, editor) = two_agents(&world);
    let script = format!("echo editor > a.md; echo writer > $1/a.md; {} -C $1 sync", program("wsctl").display());
    let other = writer.root.to_str().unwrap();
    editor.ctl(&["run", "--", "sh", "-c", &script, "sh", other]).fails(0, &["that edit is in `a.conflict-lead-2.md`"]);
    editor.ctl(&["run", "--", "sh", "-c", "mkdir w; for n in $(seq 110); do echo $n > w/$n; done"]).ok();
    writer.sync();
    writer.shell("rm -r w");
    writer.ctl(&["sync", "--confirm-deletes"]).ok();
    editor.ctl(&["sync", "--strict"]).fails(4, &["`a.conflict-lead-2.md`"]);
    assert_eq!(editor.notices().len(), 101);
    editor.ctl(&["sync", "--strict"]).ok();
}

#[test]
fn a_conflict_is_told_even_if_its_change_has_more_notices_than_it_can_carry() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("d/a.md", b"text\n"), ("z.md", b"old\n")]);
    ben.shell("for n in $(seq 60); do echo $n > d/$n; done; echo ben > z.md");
    ana.shell("mv d e; echo ana > z.md");
    ana.sync();
    ben.ctl(&["sync", "--strict"]).fails(4, &["`z.conflict-ben-2.md`"]);
}

#[test]
fn a_run_and_a_wrapped_command_tell_of_their_conflicts_and_overwrites() {
    let world = World::start();
    let (writer, editor) = two_agents(&world);
    writer.save("a.md", "new\n");
    editor.sync();
    editor.ctl(&["run", "--", "sed", "-i", "s/new/old/", "a.md"]).fails(0, &["overwrote", EDITOR, WRITER]);
    writer.sync();
    assert_eq!(writer.notices(), ["overwrote a.md"]);
    assert!(
        writer
            .read("_workspace/notices.md")
            .contains(&format!("{EDITOR} changed `a.md` and overwrote work from change 2 by {WRITER}"))
    );

    editor.terminate();
    writer.write("b.md", "writer\n");
    let wsctl = program("wsctl");
    let script =
        format!("echo editor > work/b.md; {0} -C $1 sync; {0} -C work sync 2>/dev/null; exit 7", wsctl.display());
    editor.sidecar(&["--", "sh", "-c", &script, "sh"]).arg(&writer.root).run().fails(7, &["`b.conflict-lead-4.md`"]);
}

#[test]
fn when_one_deletes_and_the_other_edits_both_are_told() {
    for (first, second, told) in [
        ("rm a.md", "echo more >> a.md", "restored a.md"),
        ("echo more >> a.md", "rm a.md", "kept a.md"),
        ("rm a.md", "mv a.md b.md", "restored b.md"),
        ("mv a.md b.md", "rm a.md", "kept a.md"),
    ] {
        let world = World::start();
        let (ana, ben) = world.pair(&[("a.md", b"text\n")]);
        ben.shell(second);
        ana.shell(first);
        ana.sync();
        ben.ctl(&["sync"]).fails(0, &["a.md", "change 2 by `ana`"]);
        converge(&[&ana, &ben]);
        assert_eq!(ana.names().len(), 1);
        for side in [&ana, &ben] {
            assert_eq!(side.notices(), [told]);
            assert!(side.read("_workspace/notices.md").contains("delete"));
        }
    }
}

#[test]
fn the_writer_of_a_fresh_file_is_told_how_to_bring_it_back() {
    let (world, name) = (World::start(), "-my 'notes'.md");
    let (writer, editor) = two_agents(&world);
    editor.shell("git init -q; git add a.md; git -c user.name=x -c user.email=x@example.com commit -qm x");
    writer.save(name, "precious\n");
    writer.terminate();
    editor.sync();
    editor.shell("git -c user.name=x -c user.email=x@example.com stash -qu");
    editor.sync();
    writer.start(&[]);
    writer.sync();
    assert_eq!((writer.notices(), editor.notices()), (vec![format!("deleted {name}")], Vec::new()));
    let notices = writer.read("_workspace/notices.md");
    assert!(notices.contains(EDITOR), "{notices}");
    writer.agent(notices.split('`').find(|part| part.starts_with("wsctl restore")).unwrap()).run().ok();
    editor.wait_for(name, "precious\n");
}

#[test]
fn a_message_for_work_that_is_saved_already_stays_with_that_work() {
    let world = World::start();
    let (ana, ben) = (world.join("ana"), world.join("ben"));
    ana.ctl(&["sync", "-m", "Too early"]).fails(0, &["message was not kept"]);
    ana.write("a.md", "text\n");
    ben.wait_for("a.md", "text\n");
    ben.save("b.md", "later\n");
    let messages =
        || world.log().iter().map(|change| change["message"].as_str().unwrap().to_owned()).collect::<Vec<_>>();
    for _ in 0..2 {
        assert_eq!(ana.ctl(&["sync", "-m", "Why\n\nAt length"]).err, "");
        assert_eq!(messages(), ["Add b.md", "Why\n\nAt length"]);
    }
    assert!(ben.ctl(&["log", "a.md"]).ok().contains("Why"));
    ana.ctl(&["run", "-m", "Wrote nothing", "--", "true"]).ok();
    ana.ctl(&["sync", "-m", "Second thought"]).ok();
    assert_eq!(messages()[1], "Second thought\n\nWhy\n\nAt length");

    world.kill_server();
    ana.write("a.md", "queued\n");
    ana.ctl(&["sync", "--timeout", "100ms"]).fails(3, &["a.md"]);
    ana.ctl(&["sync", "--timeout", "100ms", "-m", "Offline"]).fails(3, &["a.md"]);
    world.start_server();
    ana.sync();
    assert_eq!(messages()[0], "Offline");
}
