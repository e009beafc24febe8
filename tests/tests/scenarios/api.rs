use ws_tests::harness::fleet::ADMIN_TOKEN;
use ws_tests::harness::*;

#[test]
fn an_orchestrator_uses_every_operation_and_each_answer_fits_the_description() {
    let Some(fleet) = Fleet::start(World::stopped()).filter(|_| has_tool("python-with-mcp")) else { return };
    let mut client = fleet.world.command("python-with-mcp");
    client.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/clients/api_client.py")).env("WS_TOKEN", ADMIN_TOKEN).run().ok();
}

#[test]
fn an_admin_of_a_prefix_reaches_nothing_else() {
    let world = World::start();
    let token = world.ctl(&["token", "create", "--user", "robot", "--admin", "--prefix", "team-"]).ok();
    let ctl = |line: &str| world.command(program("wsctl")).env("WS_TOKEN", token.trim()).args(line.split(' ')).run();
    let outside = world.ctl(&["token", "create", "--user", "ana", "--project", "demo", "--json"]).json();
    for allowed in [
        "project create team-a",
        "project fork team-a team-b",
        "token create --user ben --project team-a",
        "project delete team-b",
    ] {
        ctl(allowed).ok();
    }
    for refused in [
        "project create teams",
        "project fork team-a elsewhere",
        "project set demo files=1",
        "project delete demo",
        "webhook list demo",
        "token create --user ben --admin",
        "token create --user ben --admin --prefix team",
    ] {
        ctl(refused).fails(1, &["only of the names that start with 'team-'"]);
    }
    for refused in ["log --project demo", "project purge demo a.md", "token create --user ben --project demo"] {
        ctl(refused).fails(1, &["no access"]);
    }
    ctl(&format!("token revoke {}", outside["id"].as_str().unwrap())).fails(1, &["no such token"]);
    let all = |line, field| {
        let mut all: Vec<_> =
            ctl(line).json().as_array().unwrap().iter().map(|one| one[field].as_str().unwrap().to_owned()).collect();
        all.sort();
        all
    };
    assert_eq!(all("project list --json", "name"), ["team-a"]);
    assert_eq!(all("token list --json", "user"), ["ben", "robot"]);
}
