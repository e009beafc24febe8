//! A submit whose base is no longer the head is accepted all the same, unless something since bears on its paths.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;

use ws_shared::git::commit::NewCommit;
use ws_shared::git::{Kind, Memory, Mode, Overlay, Version, update};
use ws_shared::proto::submit_reply::Outcome;
use ws_shared::proto::{Actor, SubmitHeader};
use ws_tests::harness::*;

const TRANSPLANTS: &str = "ws_transplants_total";

/// Ana's save stands still on its way to the server, while `meanwhile` runs. Returns the bytes that she sent and got.
fn overtaken(world: &World, ana: &Member, (relay, files): (&Relay, u64), meanwhile: impl FnOnce()) -> (u64, u64) {
    for number in 0..files {
        ana.write(
            &format!("bulk/{number}.txt"),
            Vec::from_iter(noise(world.change() * 4 + number, 500_000).iter().map(|byte| b'0' + byte % 64)),
        );
    }
    let before = relay.bytes();
    relay.stop_after(before.0.max(before.1) + 100_000);
    std::thread::scope(|scope| {
        scope.spawn(|| ana.sync());
        wait_until("the pack is on its way", || relay.has_stopped());
        meanwhile();
        relay.go_on();
    });
    (relay.bytes().0 - before.0, relay.bytes().1 - before.1)
}

fn ana_far_and_ben_near(world: &World) -> (Member, Relay, Member) {
    let (relay, ben) = (Relay::to(world.address), world.join_manual("ben"));
    ben.save("docs/plan.md", "a\nb\nc\n");
    (world.member("ana").with("WS_SERVER", &relay.url).with("WS_SETTLE", "1h").attached(), relay, ben)
}

#[test]
fn a_slow_unit_is_sent_once_while_others_go_on_and_its_answer_brings_their_work() {
    let world = World::start();
    let (ana, relay, ben) = ana_far_and_ben_near(&world);
    ana.write("chart.png", noise(1, 2000));
    let (sent, received) = overtaken(&world, &ana, (&relay, 4), || {
        ben.save("docs/plan.md", "A\nb\nc\n");
        ben.save("report.pdf", noise(2, 2000));
    });
    assert!(sent < 2_000_000 && received < 100_000, "{sent} up, {received} down");
    assert_eq!((world.submits("stale"), world.metric(TRANSPLANTS), world.change()), (0, 1, 4));
    assert_eq!((ana.read("docs/plan.md"), &world.log()[0]["user"]), ("A\nb\nc\n".into(), &"ana".into()));
    ben.wait_for("bulk/3.txt", ana.bytes("bulk/3.txt"));
    let clone = world.git_user("cat").cloned(&[]);
    clone.git(&["fsck", "--strict"]).ok();
    assert_eq!(clone.git(&["log", "--format=%an"]).ok(), "ana\nben\nben\nben\n");
    let filters = clone.git(&["check-attr", "filter", "chart.png", "report.pdf", "docs/plan.md"]).ok();
    assert!(filters.lines().map(|line| line.ends_with("lfs")).eq([true, true, false]), "{filters}");
}

#[test]
fn what_needs_a_merge_or_follows_a_move_goes_back_to_the_sidecar() {
    let world = World::start();
    let (ana, relay, ben) = ana_far_and_ben_near(&world);
    ana.write("docs/plan.md", "a\nb\nC\n");
    overtaken(&world, &ana, (&relay, 1), || ben.save("docs/plan.md", "A\nb\nc\n"));
    ben.sync();
    ana.write("docs/new.md", "new");
    overtaken(&world, &ana, (&relay, 1), || {
        ben.shell("mv docs manual");
        ben.sync();
    });
    converge(&[&ana, &ben]);
    assert_eq!([ben.read("manual/plan.md"), ben.read("manual/new.md")], ["A\nb\nC\n", "new"]);
    assert_eq!((world.submits("stale"), world.metric(TRANSPLANTS)), (2, 0));
}

#[test]
fn a_transplant_whose_answer_is_lost_is_not_repeated() {
    let world = World::start();
    let (ana, relay, ben) = ana_far_and_ben_near(&world);
    ana.write("events.jsonl", "{}\n");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            wait_until("it is accepted", || world.metric(TRANSPLANTS) == 1);
            relay.cut();
            relay.faults.drops_answers.store(false, SeqCst);
        });
        overtaken(&world, &ana, (&relay, 1), || {
            relay.faults.drops_answers.store(true, SeqCst);
            ben.save("other.md", "text");
        });
    });
    converge(&[&ana, &ben]);
    assert_eq!((ben.read("events.jsonl"), world.change()), ("{}\n".into(), 3));
}

#[test]
fn only_a_caller_that_asks_is_transplanted_and_a_unit_only_once() {
    let world = World::start();
    let (mut client, ben) = (Client::new(&world), world.join_manual("ben"));
    let mut submit = |path: &str, unit: &str, may_transplant| {
        let nothing = Memory::default();
        let mut objects = Overlay::on(&nothing);
        let file = Some(Version { mode: Mode::File, id: objects.new.write(Kind::Blob, b"text".into()).unwrap() });
        let tree = update::apply(
            &mut objects,
            client.head.tree_id().unwrap(),
            &BTreeMap::from([(path.parse().unwrap(), file)]),
        )
        .unwrap();
        let actor = &Actor { user: "raw".into(), ..Actor::default() };
        let commit = NewCommit { tree, parent: None, actor, session: "", time: 0, message: "Add", notes: &[] };
        let commit = objects.new.write(Kind::Commit, commit.encode()).unwrap();
        let header = SubmitHeader { unit: unit.into(), may_transplant, ..SubmitHeader::default() };
        matches!(client.submit_with(header, commit, &objects.new.write_pack(Vec::new()).unwrap()), Outcome::Missed(_))
    };
    ben.save("ben.md", "text");
    let cases = [("a", "one", false), ("a", "", true), ("a", "one", true), ("b", "one", true), ("b", "two", true)];
    assert_eq!(cases.map(|(path, unit, asks)| submit(path, unit, asks)), [false, false, true, false, true]);
    // A rule is broken, but the caller must first hear of the head.
    world.set("protect=c");
    assert!(!submit("c", "three", true));
    assert_eq!((world.submits("stale"), world.submits("refused"), world.change()), (4, 0, 3));
}
