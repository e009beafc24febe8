use ws_tests::harness::*;

fn with_notes() -> World {
    let world = World::start();
    world.ctl(&["project", "create", "notes", "--kind", "knowledge"]).ok();
    world
}

#[test]
fn one_sidecar_holds_a_project_and_a_knowledge_project_each_with_its_own_role_and_contract() {
    let world = with_notes();
    world.pair(&[("a.md", b"text")]);
    let bot =
        world.member("bot").with("WS_TOKEN", &world.token("bot", &["--role", "read", "--project", "notes:write"]));
    let script = "cp work/a.md notes/copy.md; printf '\\0' > notes/a.bin; echo x > work/b.md";
    let ran = bot.command(program("ws-sidecar")).args(["demo=work", "notes=notes", "--", "sh", "-ec", script]).run();
    ran.fails(3, &["a.bin: a knowledge project holds only small text", "read-only for project 'demo'"]);
    assert_eq!((world.change(), world.ctl(&["show", "copy.md", "--project", "notes"]).ok()), (1, "text".into()));
}

#[test]
fn the_example_agent_keeps_pages_while_a_person_edits_them() {
    let Some(variables) = with_client() else { return };
    let (world, page) = (with_notes(), "folders/data.md");
    let (ana, person) = (
        world.join_manual("ana"),
        world.member("ben").with("WS_TOKEN", &world.token("ben", &["--project", "notes"])).with("WS_SETTLE", "1h"),
    );
    person.start_as(person.command(program("ws-sidecar")).arg("notes=work"));
    let token = world.token("ana", &["--agent", "scribe", "--role", "read", "--project", "notes:write"]);
    let start_agent = || {
        let sandbox = world.member("ana").with("WS_TOKEN", &token).with("WS_SETTLE", "50ms");
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/knowledge-agent/keep_pages.py");
        Daemon::start(
            sandbox.command(script).envs(variables.clone()).args(["demo", "notes", "notes"]),
            &world.path("agent.log"),
        )
    };
    let noted = |change: u64| {
        wait_until("the page has the change", || {
            world.ctl(&["show", "cursor.txt", "--project", "notes"]).out == format!("{change}\n")
        })
    };
    let agent = start_agent();
    ana.save("data/1.csv", "1");
    noted(1);
    person.sync();
    person.write(page, person.read(page).replace("## Activity", "Where the measurements go.\n\n## Activity"));
    ana.save("data/2.csv", "2");
    noted(2);
    agent.terminate();
    ana.save("data/3.csv", "3");
    let agent = start_agent();
    noted(3);
    person.sync();
    let activity: String =
        (1..=3).map(|number| format!("- Change {number}, by `ana`: `Add data/{number}.csv`\n")).collect();
    assert_eq!(person.read(page), format!("# `data`\n\nWhere the measurements go.\n\n## Activity\n\n{activity}"));
    assert_eq!((person.names().len(), world.change()), (2, 3));
    agent.terminate();
}
