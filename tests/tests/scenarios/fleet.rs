//! Roles and cells.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde_json::Value;
use ws_sidecar::remote::credentials::Credentials;
use ws_sidecar::remote::{Server, Session};
use ws_tests::harness::fleet::{ADMIN_TOKEN, REPLICAS};
use ws_tests::harness::*;

use super::outbox::{numbers_in, receiver};

pub fn ticket(world: &World, project: &str, token: &str) -> String {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let server = Server::new(Credentials::find(Some(world.url())).unwrap().with_token(token.into())).unwrap();
        Session::new(server, project, drop).ticket().await.unwrap().secret
    })
}

pub fn send_as(address: std::net::SocketAddr, secret: &str, method_and_route: &str) -> String {
    http_send(address, method_and_route, &[("authorization", &format!("Bearer {secret}"))], "")
}

pub fn passes_promtool(response: &str) {
    if has_tool("promtool") {
        let metrics = response.split_once("\r\n\r\n").unwrap().1;
        std::process::Command::new("promtool").args(["check", "metrics"]).run_with_input(metrics).ok();
    }
}

#[test]
fn everything_works_through_the_proxy_and_is_logged_and_measured() {
    let Some(fleet) = Fleet::start(World::stopped()).filter(|_| has_git_lfs()) else { return };
    let (world, runtime) = (&fleet.world, tokio::runtime::Runtime::new().unwrap());
    let (url, received) = receiver(&runtime, Arc::new(AtomicBool::new(true)));
    world.ctl(&["webhook", "add", "demo", &url]).ok();
    let (ana, ben) =
        world.pair(&[("big.bin", &noise(1, 3 << 20)), ("report.pdf", &documents::pdf(&["Otters hold hands"]))]);
    ben.ctl(&["hydrate", "big.bin"]).ok();
    assert!(ben.bytes("big.bin") == noise(1, 3 << 20));
    let lag =
        |name| metric_in(&http_get(fleet.addresses[name], "/metrics"), r#"ws_outbox_lag_seconds{reader="parser"}"#);
    assert!(lag("git-a-1") > 0.0 && lag("git-b-1") == 0.0);
    fleet.start_one("parser-a");
    assert!(ana.text("report.pdf").contains("Otters hold hands"));
    wait_until("the lag is gone", || lag("parser-a") == 0.0);

    let git = world.git_user("gil").with_lfs().cloned(&[]);
    git.commit("big.bin", noise(2, 2 << 20));
    git.git(&["push"]).ok();
    let visitor = Visitor::signed_in(world, &world.token("wen", &[]));
    visitor.post("/p/demo/new", &[("at", "2"), ("name", "page.md"), ("text", "from a browser")]).is(303, &[]);
    visitor.get("/p/other").is(403, &["no access"]);
    Visitor::new(world).get("/p/demo").is(401, &["Sign in"]);
    ben.wait_for("page.md", "from a browser\n");
    world.ctl(&["project", "fork", "demo", "copy"]).ok();
    ana.ctl(&["revert", "3"]).ok();

    let delivered = || numbers_in(&received.lock().iter().map(|one| one.1.clone() + "\n").collect::<String>());
    wait_until("the webhook has all", || delivered().last() == Some(&4));
    assert_eq!(delivered(), [1, 2, 3, 4], "one replica delivers");
    let accepted = REPLICAS.map(|name| fleet.accepted_by(name));
    assert!(matches!(accepted, [4, 0, 0, 0] | [0, 4, 0, 0]), "the proxy prefers one replica: {accepted:?}");
    assert_eq!(std::fs::read_dir(world.data()).unwrap().count(), 2, "control and the proxy store nothing");

    let headers = [("x-request-id", "from-the-ingress"), ("authorization", &format!("Bearer {ADMIN_TOKEN}"))];
    assert!(
        http_send(world.address, "GET /api/v1/projects/demo/tree", &headers, "")
            .contains("x-request-id: from-the-ingress")
    );
    let busy = REPLICAS[usize::from(accepted[0] == 0)];
    for name in ["proxy", busy] {
        let lines: Vec<Value> = fleet.log(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(
            lines.iter().any(|line| line["span"]["request_id"] == "from-the-ingress" && line["status"] == 200),
            "{name}"
        );
    }
    for (name, address) in &fleet.addresses {
        passes_promtool(&http_get(*address, "/metrics"));
        let secrets = [ADMIN_TOKEN, &ana.variables["WS_TOKEN"], Postgres::PASSWORD, "ticket1.", "link1.", "session1."];
        assert!(!secrets.iter().any(|secret| fleet.log(name).contains(secret)), "{name}");
    }
    let metrics = http_get(fleet.addresses[busy], "/metrics");
    assert_eq!(metric_in(&metrics, r#"ws_submit_seconds_count{outcome="accepted"}"#), 4.0);
    assert!(metric_in(&metrics, r#"ws_stored_bytes_total{kind="lfs"}"#) > f64::from(5 << 20));
    assert!(metric_in(&metrics, "ws_storage_free_bytes") < metric_in(&metrics, "ws_storage_size_bytes"));
}

#[test]
fn a_dead_cell_or_control_stops_nothing_else() {
    let Some(fleet) = Fleet::start(World::stopped()) else { return };
    let world = &fleet.world;
    let cells_of_new = |prefix: &str| {
        let create = |number| world.ctl(&["project", "create", &format!("{prefix}{number}"), "--json"]).json();
        (0..25)
            .map(|number| create(number)["cell"].as_str().unwrap().to_owned())
            .collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(Vec::from_iter(cells_of_new("any")), ["a", "b"]);
    world.ctl(&["project", "create", "lost", "--cell", "c"]).fails(1, &["no cell 'c'", "a, b"]);
    let (ana, ben) = (world.join("ana"), world.member_of("other", "ben").attached());
    ["git-a-1", "git-a-2"].into_iter().for_each(|name| drop(fleet.take(name)));
    ana.write("a.md", "waits");
    ana.ctl(&["sync", "--timeout", "1s"]).fails(3, &["cell, 'a', cannot be reached"]);
    ben.save("b.md", "goes on");
    let ready = |name| metric_in(&http_get(fleet.addresses[name], "/metrics"), r#"ws_replicas_ready{cell="a"}"#);
    wait_until("control has noticed", || ready("control") == 0.0);
    assert_eq!(Vec::from_iter(cells_of_new("later")), ["b"]);

    drop(fleet.take("control"));
    fleet.start_one("git-a-2");
    ana.sync();
    ben.save("b.md", "still");
    world.ctl(&["project", "list"]).fails(1, &["control cannot be reached"]);
    let closed = Daemon::start(
        world.wsd(&["control", "--closed-cells", "b"]).env("WSD_LISTEN", fleet.addresses["control"].to_string()),
        &world.path("closed.log"),
    );
    wait_until("control is back", || world.ctl(&["project", "list"]).code == 0);
    assert_eq!(Vec::from_iter(cells_of_new("last")), ["a"]);
    assert_eq!(closed.terminate(), 0);
}

#[test]
fn a_replica_that_hangs_is_left_for_the_next() {
    let Some(fleet) = Fleet::start(World::stopped()) else { return };
    let ana = fleet.world.join_manual("ana");
    ana.save("a.md", "first");
    let (preferred, next) =
        if fleet.accepted_by("git-a-1") == 1 { ("git-a-1", "git-a-2") } else { ("git-a-2", "git-a-1") };
    let hung = fleet.take(preferred);
    signal(hung.id(), rustix::process::Signal::STOP);
    ana.save("a.md", "second");
    assert_eq!(fleet.accepted_by(next), 1);
    signal(hung.id(), rustix::process::Signal::CONT);
    assert_eq!(hung.terminate(), 0);
    assert_eq!(fleet.world.change(), 2);
}

#[test]
fn a_ticket_opens_one_project_in_one_role_and_cell_and_its_key_can_be_replaced() {
    let Some(fleet) = Fleet::start(World::stopped()) else { return };
    let (world, token) = (&fleet.world, fleet.world.token("ana", &["--role", "read"]));
    let (ana, reading) = (world.join_manual("ana"), ticket(world, "demo", &token));
    let ask = |name, secret: &str, request| send_as(fleet.addresses[name], secret, request);
    let (own, other) = ("GET /api/v1/projects/demo/tree", "GET /api/v1/projects/other/tree");
    for (name, secret, request, words) in [
        ("proxy", &reading, own, "200 OK"),
        ("git-a-1", &reading, own, "200 OK"),
        ("proxy", &reading, other, "for another project"),
        ("git-a-1", &reading, other, "for another project"),
        ("git-b-1", &reading, own, "this server is of cell 'b'"),
        ("git-b-1", &reading, "GET /git/demo.git/info/refs?service=git-upload-pack", "this server is of cell 'b'"),
        ("proxy", &reading, "PUT /api/v1/projects/demo/files/a.md", "read-only"),
        ("proxy", &reading, "GET /api/v1/projects", "token is not valid"),
        ("git-a-1", &token, own, "ticket is not valid"),
        ("git-a-1", &format!("{reading}A"), own, "ticket is not valid"),
        ("control", &token, own, "no such route"),
    ] {
        let response = ask(name, secret, request);
        assert!(response.contains(words), "{name} {request}: {response}");
    }

    world.operate(&["rotate-key"]);
    ana.save("a.md", "one");
    assert!(ask("proxy", &reading, own).contains("200 OK"));
    world.operate(&["rotate-key", "--revoke-old"]);
    for name in ["proxy", "git-a-1", "git-a-2"] {
        wait_until("the old key is refused", || ask(name, &reading, own).contains("ticket is not valid"));
    }
    ana.save("a.md", "two");
}
