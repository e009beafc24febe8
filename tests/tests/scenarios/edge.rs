//! What stands between a client and its project: limits, versions, revocation, draining and health.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;
use ws_tests::harness::*;

use super::fleet::{passes_promtool, send_as};

#[test]
fn a_token_over_its_rate_is_told_how_long_to_wait_and_a_sidecar_does() {
    let world = World::stopped().with("WSD_RATE_LIMIT", "5").started();
    let (ana, other) = (world.member("ana").with("WS_SETTLE", "1h"), world.token("ben", &[]));
    let ask = |token: &str| send_as(world.address, token, "GET /api/v1/projects/demo/tree");
    let exhaust =
        || std::iter::repeat_with(|| ask(&ana.variables["WS_TOKEN"])).find(|reply| !reply.contains("200 OK")).unwrap();
    let refusal = exhaust();
    assert!(
        ["429", "retry-after: 2", "retry_after_ms", "5 requests a second"].iter().all(|word| refusal.contains(word)),
        "{refusal}"
    );
    assert!(ask(&other).contains("200 OK"));
    ana.start(&[]);
    let before = world.metric("ws_rate_limited_total");
    for round in 0..30 {
        ana.save("a.md", round.to_string());
    }
    // Each wait gives ten requests back. Its own backoff would be refused several times for each change.
    assert!(world.metric("ws_rate_limited_total") - before <= 8);
    assert_eq!(world.change(), 30);
}

#[test]
fn a_protocol_that_the_server_does_not_speak_says_what_to_upgrade() {
    let world = World::start();
    let call =
        |version| http_send(world.address, "POST /workspaces.v1.Control/Locate", &[("ws-protocol", version)], "");
    let hint = |response: String| {
        let details = response
            .lines()
            .find_map(|line| line.strip_prefix("grpc-status-details-bin: "))
            .unwrap_or_default()
            .to_owned();
        String::from_utf8(base64::Engine::decode(&base64::engine::general_purpose::STANDARD_NO_PAD, details).unwrap())
            .unwrap()
    };
    assert!(hint(call("2")).contains("upgrade wsd"));
    assert!(hint(call("0")).contains("upgrade ws-sidecar"));
    assert!(!hint(call("1")).contains("upgrade"));
}

/// Sends half of a file, and returns once the server has begun to read it.
fn begin_upload(world: &World, token: &str) -> TcpStream {
    let mut stream = TcpStream::connect(world.address).unwrap();
    let headers = format!("host: {}\r\nauthorization: Bearer {token}\r\nexpect: 100-continue", world.address);
    write!(
        stream,
        "PUT /api/v1/projects/demo/files/a.md HTTP/1.1\r\n{headers}\r\ncontent-length: 8\r\nconnection: close\r\n\r\n"
    )
    .unwrap();
    stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    stream.write_all(b"half").unwrap();
    stream
}

#[test]
fn revoking_a_token_ends_its_open_upload_and_its_links() {
    let world = World::start();
    let (token, lfs) = (world.token("ana", &[]), LfsClient::new(&world, "demo"));
    let (mut upload, mut response) = (begin_upload(&world, &token), String::new());
    world.ctl(&["token", "revoke", &token]).ok();
    upload.read_to_string(&mut response).ok();
    assert!(!response.contains("200 OK") && world.change() == 0, "{response}");
    assert!(response.contains("401 Unauthorized") && response.contains("not valid"), "{response}");

    let link = lfs.batch("upload", b"content")["actions"]["upload"].clone();
    let tokens = world.ctl(&["token", "list", "--json"]).json();
    let raw = tokens.as_array().unwrap().iter().find(|token| token["user"] == "raw").unwrap();
    world.ctl(&["token", "revoke", raw["id"].as_str().unwrap()]).ok();
    assert_eq!(lfs.put(&link, b"content"), 401);
}

#[test]
fn sigterm_fails_readiness_first_and_lets_a_running_request_finish() {
    let world = World::stopped().with("WSD_DRAIN_DELAY", "3s").with("WSD_DRAIN_TIME", "1h").started();
    let (token, _watching) = (world.token("ana", &[]), world.join("ben"));
    let (mut upload, mut response) = (begin_upload(&world, &token), String::new());
    signal(world.server_id(), Signal::TERM);
    wait_until("it is not ready", || world.get("/readyz").contains("is stopping"));
    wait_until("it takes no connection", || world.get("/healthz").is_empty());
    upload.write_all(b"done").unwrap();
    upload.read_to_string(&mut response).unwrap();
    assert!(response.contains(r#""change":1"#), "{response}");
    assert_eq!(world.server_exit_code(), 0);
}

#[test]
fn a_sidecar_tells_when_it_is_ready_and_how_old_its_unsaved_work_is() {
    let (world, health) = (World::start(), free_address());
    let ana = world.member("ana").with("WS_HEALTH_LISTEN", &health.to_string()).with("WS_SETTLE", "20ms");
    signal(world.server_id(), Signal::STOP);
    let mut sidecar = Daemon::start(&mut ana.sidecar(&[]), &world.path("sidecar.log"));
    sidecar.wait_until("it lives", || http_get(health, "/healthz").contains("200 OK"));
    assert!(http_get(health, "/readyz").contains("503"));
    signal(world.server_id(), Signal::CONT);
    sidecar.wait_until("it is ready", || http_get(health, "/readyz").contains("200 OK"));
    let age = || metric_in(&http_get(health, "/metrics"), "ws_sidecar_oldest_unsaved_edit_seconds{");
    assert_eq!(age(), 0.0);

    world.kill_server();
    ana.write("a.md", "waits");
    wait_until("the edit grows old", || age() > 1.0);
    passes_promtool(&http_get(health, "/metrics"));
    drop(sidecar);
    ana.start(&[]);
    assert!(ana.status()["oldest_unsaved_seconds"].as_f64().unwrap() > 1.0, "a restart keeps its age");
    world.start_server();
    ana.sync();
    assert!(age() == 0.0 && ana.status()["oldest_unsaved_seconds"].is_null());
}
