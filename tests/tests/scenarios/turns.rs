//! A stale submit reserves the next turn. Nobody may wait for a caller that will not use it.

use std::sync::atomic::Ordering::SeqCst;

use futures_util::TryStreamExt;
use ws_shared::proto::submit_reply::Outcome;
use ws_shared::proto::{GiveBackTurnRequest, SubmitHeader, SubmitPart};
use ws_sidecar::remote::credentials::Credentials;
use ws_sidecar::remote::{Server, Session};
use ws_tests::harness::*;

fn turns(metrics: &str, event: &str) -> f64 {
    metric_in(metrics, &format!(r#"ws_turns_total{{event="{event}"}}"#))
}

/// A client of the protocol, with a token of its own.
struct Caller(tokio::runtime::Runtime, Session);

impl Caller {
    fn new(world: &World, user: &str) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let credentials = Credentials::find(Some(world.url())).unwrap().with_token(world.token(user, &[]));
        let server = runtime.block_on(async { Server::new(credentials).unwrap() });
        Self(runtime, Session::new(server, "demo", drop))
    }

    /// It says that it is slow to rebase, so that its turn is the longest there is.
    fn go_stale(&self, unit: &str) {
        let header = Some(SubmitHeader { unit: unit.into(), prepare_ms: 60_000, ..SubmitHeader::default() });
        let replies: Vec<_> = self.0.block_on(async {
            let parts = tokio_stream::once(SubmitPart { header, pack: Default::default() });
            let request = self.1.ticket().await.unwrap().on(parts).unwrap();
            self.1.repository().submit(request).await.unwrap().into_inner().try_collect().await.unwrap()
        });
        assert!(matches!(replies[0].outcome, Some(Outcome::Stale(_))));
    }

    fn give_back(&self, unit: &str) {
        self.0.block_on(async {
            let request = self.1.ticket().await.unwrap().on(GiveBackTurnRequest { unit: unit.into() }).unwrap();
            self.1.repository().give_back_turn(request).await.unwrap();
        });
    }
}

#[test]
fn a_slow_push_that_goes_stale_holds_up_no_save() {
    let world = World::start();
    let ana = world.join_manual("ana");
    ana.save("a.md", "first");
    let (ben, relay) = (world.git_user("ben").cloned(&[]), Relay::to(world.address));
    ben.commit("b.txt", noise(1, 450_000).iter().map(|byte| format!("{byte:02x}")).collect::<String>());
    let url = format!("http://ben:{}@{}/git/demo.git", ben.folder.variables["WS_TOKEN"], relay.address);
    relay.faults.stalls_after.store(100_000, SeqCst);
    std::thread::scope(|scope| {
        let push = scope.spawn(|| ben.git(&["push", &url, "HEAD:main"]));
        wait_until("the pack is on its way", || relay.bytes().0 > 100_000);
        ana.save("a.md", "second");
        relay.faults.stalls_after.store(0, SeqCst);
        assert_ne!(push.join().unwrap().code, 0);
    });
    ana.save("a.md", "third");
    assert_eq!((world.submits("stale"), turns(&world.get("/metrics"), "reserved")), (1, 0.0));
}

fn only_its_holder_gives_a_turn_back(world: &World, count: impl Fn(&str) -> f64) {
    let (ana, slow, other) = (world.join_manual("ana"), Caller::new(world, "slow"), Caller::new(world, "other"));
    slow.go_stale("unit");
    slow.give_back("another unit");
    other.give_back("unit");
    assert_eq!(["reserved", "given_back"].map(&count), [1.0, 0.0]);
    slow.give_back("unit");
    slow.give_back("unit");
    ana.save("a.md", "text");
    assert_eq!(["reserved", "given_back", "expired"].map(&count), [1.0, 1.0, 0.0]);
}

#[test]
fn a_turn_is_given_back_by_its_token_and_unit_alone() {
    let world = World::start();
    only_its_holder_gives_a_turn_back(&world, |event| turns(&world.get("/metrics"), event));
}

#[test]
fn in_a_fleet_a_turn_is_given_back_to_the_replica_that_holds_it() {
    let Some(fleet) = Fleet::start(World::stopped()) else { return };
    let of = |replica, event: &str| turns(&http_get(fleet.addresses[replica], "/metrics"), event);
    only_its_holder_gives_a_turn_back(&fleet.world, |event| of("git-a-1", event) + of("git-a-2", event));
}

#[test]
fn a_write_through_the_api_that_comes_out_empty_gives_its_turn_back() {
    let world = World::start();
    let bearer = format!("Bearer {}", world.token("ana", &[]));
    let mut round = 0;
    // Of equal writes that meet, one is accepted. The others are stale, and then have nothing left to do.
    wait_until("a write has given its turn back", || {
        round += 1;
        let route = format!("PUT /api/v1/projects/demo/files/{round}.md");
        let write = || assert!(http_send(world.address, &route, &[("authorization", &bearer)], "a").contains("200 OK"));
        std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(write))));
        turns(&world.get("/metrics"), "given_back") > 0.0
    });
    assert_eq!(world.change(), round);
}
