//! Where a tenant's webhooks may go. Only loopback is called here; the whole rule has a table in `addresses.rs`.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::runtime::Runtime;
use ws_tests::harness::*;

use crate::outbox::{Received, receiver};

fn listening(runtime: &Runtime) -> (String, Received) {
    receiver(runtime, Arc::new(AtomicBool::new(true)))
}

fn add_as_tenant(world: &World, url: &str) -> Ran {
    let token = world.ctl(&["token", "create", "--user", "robot", "--admin", "--prefix", "de"]).ok();
    world.command(program("wsctl")).env("WS_TOKEN", token.trim()).args(["webhook", "add", "demo", url]).run()
}

#[track_caller]
fn wait_for_failure(world: &World, words: &str) {
    wait_until(words, || world.ctl(&["webhook", "list", "demo"]).ok().contains(words));
}

#[test]
fn a_tenants_webhook_reaches_a_private_address_only_while_the_operator_allows_it() {
    let (mut world, runtime) = (World::start(), Runtime::new().unwrap());
    let [(by_address, at_address), (by_name, at_name), (operators, at_operators)] =
        [(); 3].map(|()| listening(&runtime));
    let ana = world.join_manual("ana");
    add_as_tenant(&world, &by_address).fails(1, &["127.0.0.1 is not a public address", "--webhook-allow"]);
    add_as_tenant(&world, &by_name.replace("127.0.0.1", "localhost")).ok();
    world.ctl(&["webhook", "add", "demo", &operators]).ok();
    ana.save("a.md", "1");
    wait_for_failure(&world, "no public address for localhost");
    wait_until("the operator's own has the change", || at_operators.lock().len() == 1);
    assert!(at_name.lock().is_empty());

    world.kill_server();
    world.wsd(&["serve", "--webhook-allow", "127.0.0.0/33"]).run().fails(2, &["neither an address nor a range"]);
    world = world.with("WSD_WEBHOOK_ALLOW", "127.0.0.0/8");
    world.start_server();
    add_as_tenant(&world, &by_address).ok();
    ana.save("a.md", "2");
    wait_until("both have their changes", || at_address.lock().len() == 1 && at_name.lock().len() == 2);
    wait_until("that is on record", || {
        let all = world.ctl(&["webhook", "list", "demo", "--json"]).json();
        all.as_array().unwrap().iter().all(|webhook| webhook["delivered"] == 2)
    });

    // A proxy would resolve the name itself, and this one would take the delivery.
    let (proxy, at_proxy) = listening(&runtime);
    world.kill_server();
    world = world.with("WSD_WEBHOOK_ALLOW", "127.0.0.2").with("HTTP_PROXY", proxy.split("/hook").next().unwrap());
    world.start_server();
    ana.save("a.md", "3");
    wait_for_failure(&world, "127.0.0.1 is not a public address");
    wait_for_failure(&world, "no public address for localhost");
    wait_until("the operator's own goes through the proxy", || !at_proxy.lock().is_empty());
    assert_eq!([&at_address, &at_name, &at_proxy].map(|received| received.lock().len()), [1, 2, 1]);
}

#[test]
fn a_tenants_webhook_from_before_the_rule_keeps_delivering() {
    // Later releases have the rule.
    for first in releases().into_iter().take(1) {
        let (mut world, runtime) = (World::stopped(), Runtime::new().unwrap());
        world.build = first;
        let (mut world, (url, received)) = (world.started(), listening(&runtime));
        add_as_tenant(&world, &url).ok();
        world.kill_server();
        world.build = Build::Current;
        world.start_server();
        world.join_manual("ana").save("a.md", "after the upgrade");
        wait_until("it is delivered", || received.lock().len() == 1);
    }
}
