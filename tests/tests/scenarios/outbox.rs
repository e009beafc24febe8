//! Events and webhooks.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use axum::http::{HeaderMap, StatusCode};
use hmac::{Hmac, KeyInit, Mac};
use parking_lot::Mutex;
use serde_json::Value;
use ws_tests::harness::*;

pub fn numbers_in(lines: &str) -> Vec<u64> {
    lines.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()?["change"].as_u64()).collect()
}

#[test]
fn events_have_no_gaps_across_restarts_and_new_tickets() {
    let world = World::stopped().with("WSD_TICKET_TTL", "1s").started();
    let ana = world.join_manual("ana");
    (0..3).for_each(|round| ana.save("a.md", round.to_string()));
    assert_eq!(numbers_in(&ana.ctl(&["events", "--after", "1"]).ok()), [2, 3]);
    ana.ctl(&["events", "--after", "4"]).fails(1, &["no change 4"]);
    let token = world.token("cat", &["--role", "read"]);
    let mut outside = world.command(program("wsctl"));
    let followers = [
        Daemon::start(
            outside.env("WS_TOKEN", &token).args(["events", "--follow", "--after", "1", "--project", "demo"]),
            &world.path("outside.log"),
        ),
        Daemon::start(&mut ana.wsctl(&["events", "--follow", "--after", "1"]), &world.path("inside.log")),
    ];
    wait_until("they have begun", || followers.iter().all(|follower| numbers_in(&follower.log()) == [2, 3]));
    for round in 3..30 {
        if round % 9 == 0 {
            world.kill_server();
            world.start_server();
        }
        ana.save("a.md", round.to_string());
    }
    wait_until("they have all", || followers.iter().all(|follower| numbers_in(&follower.log()).last() == Some(&30)));
    assert!(followers.iter().all(|follower| numbers_in(&follower.log()) == Vec::from_iter(2..=30)));
    world.ctl(&["token", "revoke", &token]).ok();
    let [outside, _] = followers;
    assert_eq!(outside.exit_code(), 1);
}

/// Each request's signature and body, and whether it was acknowledged.
pub type Received = Arc<Mutex<Vec<(String, String, bool)>>>;

pub fn receiver(runtime: &tokio::runtime::Runtime, is_up: Arc<AtomicBool>) -> (String, Received) {
    let (received, listener) =
        (Received::default(), runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap());
    let (url, log) = (format!("http://{}/hook?key=private", listener.local_addr().unwrap()), received.clone());
    let take = async move |headers: HeaderMap, body: String| {
        let is_up = is_up.load(SeqCst);
        log.lock().push((headers["x-workspaces-signature"].to_str().unwrap().to_owned(), body, is_up));
        if is_up { StatusCode::NO_CONTENT } else { StatusCode::SERVICE_UNAVAILABLE }
    };
    runtime.spawn(axum::serve(listener, axum::Router::new().route("/hook", axum::routing::post(take))).into_future());
    (url, received)
}

#[test]
fn webhooks_are_signed_ordered_and_retried_and_a_dead_one_delays_nothing() {
    let (world, runtime, is_up) =
        (World::start(), tokio::runtime::Runtime::new().unwrap(), Arc::new(AtomicBool::new(false)));
    let (ana, (url, received), silent) =
        (world.join_manual("ana"), receiver(&runtime, is_up.clone()), TcpListener::bind("127.0.0.1:0").unwrap());
    ana.save("a.md", "before");
    ana.command(program("wsctl")).args(["webhook", "add", "demo", &url]).run().fails(1, &["only an admin"]);
    world.ctl(&["webhook", "add", "demo", "file:///etc/passwd"]).fails(1, &["not a webhook's URL"]);
    world.ctl(&["webhook", "add", "demo", &format!("http://{}", silent.local_addr().unwrap())]).ok();
    let added = world.ctl(&["webhook", "add", "demo", &url, "--json"]).json();
    (0..4).for_each(|round| ana.save("a.md", round.to_string()));
    wait_until("it is tried again", || received.lock().len() >= 2);
    let list = world.ctl(&["webhook", "list", "demo"]).ok();
    assert!(list.contains("answered 503") && !list.contains(added["secret"].as_str().unwrap()), "{list}");

    world.kill_server();
    is_up.store(true, SeqCst);
    world.start_server();
    let delivered = |is_taken| {
        numbers_in(
            &received.lock().iter().filter(|one| one.2 == is_taken).map(|one| one.1.clone() + "\n").collect::<String>(),
        )
    };
    wait_until("all have come", || delivered(true).last() == Some(&5));
    assert!(delivered(true) == [2, 3, 4, 5] && delivered(false).iter().all(|number| *number == 2));
    for (signature, body, _) in received.lock().iter() {
        let mac = Hmac::<sha2::Sha256>::new_from_slice(added["secret"].as_str().unwrap().as_bytes())
            .unwrap()
            .chain_update(body);
        assert!(
            *signature == format!("sha256={}", hex::encode(mac.finalize().into_bytes()))
                && body.contains(r#""project":"demo""#)
        );
    }
    assert!(!std::fs::read_to_string(world.path("wsd.log")).unwrap().contains("private"));
    world.ctl(&["webhook", "remove", "demo", added["id"].as_str().unwrap()]).ok();
    assert_eq!(world.ctl(&["webhook", "list", "demo", "--json"]).json().as_array().unwrap().len(), 1);
}
