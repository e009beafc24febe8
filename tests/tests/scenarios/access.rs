//! Tokens, tickets and signed links.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use ws_tests::harness::*;

#[test]
fn a_wrong_or_expired_token_and_an_unknown_project_each_say_what_to_do() {
    let world = World::start();
    let attach = |token: &str, project: &str| {
        let member = world.member("ana").with("WS_TOKEN", token);
        let ran = member.command(program("wsctl")).args(["attach", project, "new"]).run();
        assert!(!member.has("../new") && !ran.err.contains(token) && ran.err.matches("error:").count() == 1, "{ran:?}");
        ran
    };
    attach("ws_wrong", "demo").fails(1, &["token is not valid", "wsctl token create"]);
    attach(&world.token("ana", &["--ttl", "1ms"]), "demo").fails(1, &["token expired", "wsctl token create"]);
    attach(&world.token("ana", &[]), "other").fails(1, &["'other' does not exist", "wsctl project list"]);
    world.ctl(&["attach", "other", "new"]).fails(1, &["wsctl project create other"]);
}

#[test]
fn a_token_reaches_only_its_projects_and_is_stored_only_as_a_hash() {
    let world = World::start();
    world.ctl(&["project", "create", "secret"]).ok();
    let ana = world.member("ana");
    let ctl = |arguments: &[&str]| ana.command(program("wsctl")).args(arguments).run();
    ctl(&["log", "--project", "secret"]).fails(1, &["no access"]);
    ctl(&["token", "create", "--user", "ana", "--project", "secret"]).fails(1, &["only an admin"]);
    ctl(&["project", "set", "demo", "files=1"]).fails(1, &["only an admin"]);
    assert!(!ctl(&["project", "list"]).ok().contains("secret"));
    assert_eq!(world.command("grep").args(["-rqF", "-f", "-", "."]).run_with_input(&ana.variables["WS_TOKEN"]).code, 1);
    assert_eq!(world.data().join("admin.token").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_reader_gets_changes_and_keeps_its_own_edits_until_it_may_write() {
    let world = World::start();
    let (ana, file) = (world.join("ana"), world.path("token"));
    fs::write(&file, world.token("ben", &["--role", "read"])).unwrap();
    let ben = world.member("ben").with("WS_TOKEN", "").with("WS_TOKEN_FILE", file.to_str().unwrap()).attached();
    ben.write("ben.md", "mine");
    ben.ctl(&["sync"]).fails(3, &["read-only", "ben.md", "wsctl token create"]);
    ana.write("ana.md", "news");
    ben.wait_for("ana.md", "news");

    fs::write(&file, format!("\u{feff}{}\r\n", world.token("ben", &[]))).unwrap();
    ana.wait_for("ben.md", "mine");
}

#[test]
fn a_revoked_token_stops_and_a_rotated_file_resumes() {
    let world = World::start();
    let (token, file) = (world.token("ana", &[]), world.path("token"));
    fs::write(&file, &token).unwrap();
    let ana = world.member("ana").with("WS_TOKEN", "").with("WS_TOKEN_FILE", file.to_str().unwrap()).attached();
    world.ctl(&["token", "revoke", &token]).ok();
    ana.write("a.md", "text");
    ana.ctl(&["sync"]).fails(3, &["token is not valid", "a.md"]);
    assert_eq!(ana.status()["state"], "offline");

    fs::write(&file, world.token("ana", &[])).unwrap();
    ana.wait_for_state("synced");
    assert_eq!(world.log().len(), 1);
}

#[test]
fn login_stores_the_server_and_the_token() {
    let world = World::start();
    let ana = world.member("ana").with("WS_TOKEN", "").with("WS_SERVER", "");
    let ctl = |arguments: &[&str], input: &str| ana.command(program("wsctl")).args(arguments).run_with_input(input);
    ctl(&["login", &world.url()], "ws_wrong\n").fails(1, &["not valid"]);
    ctl(&["login", &world.url()], &world.token("ana", &[])).ok();
    assert_eq!(ctl(&["project", "list", "--json"], "").json()[0]["name"], "demo");
}

#[test]
fn tickets_are_renewed() {
    let world = World::stopped().with("WSD_TICKET_TTL", "1s").started();
    let (ana, ben) = (world.join("ana"), world.join("ben"));
    let started = std::time::Instant::now();
    for round in (0..).take_while(|_| started.elapsed().as_secs() < 4) {
        ana.write("a.md", round.to_string());
        ben.wait_for("a.md", round.to_string());
    }
    ana.sync();
}

#[test]
fn links_are_bound_to_their_content_their_project_and_their_time() {
    let world = World::stopped().with("WSD_LINK_TTL", "3s").started();
    world.ctl(&["project", "create", "other"]).ok();
    let (lfs, content) = (LfsClient::new(&world, "demo"), b"the real content");
    let upload = lfs.batch("upload", content)["actions"]["upload"].clone();
    assert_eq!(lfs.put(&upload, b"the fake content"), 422);
    assert_eq!(lfs.batch("download", content)["error"]["code"], 404);
    assert_eq!(lfs.put(&upload, content), 200);
    assert!(lfs.batch("upload", content)["actions"].is_null());

    let download = lfs.batch("download", content)["actions"]["download"].clone();
    assert_eq!(lfs.get(&download), (200, content.to_vec()));
    assert_eq!(lfs.put(&download, content), 403);
    assert_eq!(LfsClient::new(&world, "other").batch("download", content)["error"]["code"], 404);
    wait_until("the link expires", || lfs.get(&download).0 == 403);
}
