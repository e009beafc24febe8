//! The real programs under random kills. `WS_SOAK=10m` sets how long.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;
use ws_tests::harness::*;

/// Returns how many lines it appended. With every hundredth it also writes a binary file.
fn write_until_over(member: &Member, name: u64, is_over: &AtomicBool) -> u64 {
    let (mut rng, mut count) = (Rng::with_seed(name), 0);
    while !is_over.load(SeqCst) {
        member.append(&format!("{}.log", rng.u8(..3)), &format!("{name} {count}\n"));
        if count % 100 == 0 {
            member.write(&format!("files/{name}-{count}.bin"), noise(name << 32 | count, 50_000));
        }
        count += 1;
        sleep(Duration::from_millis(rng.u64(1..60)));
    }
    count
}

#[test]
fn random_kills_lose_nothing_and_apply_nothing_twice() {
    let length = humantime::parse_duration(&std::env::var("WS_SOAK").unwrap_or("15s".into())).unwrap();
    let world = World::stopped().with("WSD_GRACE", "20s").started();
    ["compact-after=200", "compact-keep=50"].into_iter().for_each(|setting| world.set(setting));
    world.pair(&[("0.log", b""), ("1.log", b""), ("2.log", b"")]);
    let members = ["ana", "ben", "cat"].map(|user| world.member(user).with("WS_SETTLE", "20ms").attached());
    let (is_over, started, mut rng, mut kills) = (AtomicBool::new(false), Instant::now(), Rng::with_seed(1), 0);
    let counts = scope(|scope| {
        let is_over = &is_over;
        let writers: Vec<_> = (0..)
            .zip(&members)
            .map(|(name, member)| scope.spawn(move || write_until_over(member, name, is_over)))
            .collect();
        let killer = scope.spawn(|| {
            while started.elapsed() < length {
                sleep(Duration::from_millis(rng.u64(..600)));
                if let Some(member) = members.get(rng.usize(..=members.len())) {
                    member.kill();
                    member.start(&[]);
                } else {
                    world.kill_server();
                    world.start_server();
                }
                kills += 1;
            }
        });
        let outcome = killer.join();
        is_over.store(true, SeqCst);
        outcome.unwrap();
        writers.into_iter().map(|writer| writer.join().unwrap()).collect::<Vec<_>>()
    });
    members.iter().chain(&members).for_each(|member| drop(member.ctl(&["sync", "--timeout", "10m"]).ok()));
    members.iter().for_each(|member| drop(member.ctl(&["hydrate", "."]).ok()));
    converge(&members.each_ref());

    let text = ["0.log", "1.log", "2.log"].map(|log| members[0].read(log)).concat();
    let written = || (0u64..).zip(&counts).flat_map(|(name, count)| (0..*count).map(move |number| (name, number)));
    let expected: BTreeSet<_> = written().map(|(name, number)| format!("{name} {number}")).collect();
    let found: BTreeSet<_> = text.lines().map(str::to_owned).collect();
    assert_eq!(expected.symmetric_difference(&found).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(text.lines().count(), expected.len(), "some line is there twice");
    for (name, number) in written().filter(|(_, number)| number % 100 == 0) {
        assert!(members[0].bytes(&format!("files/{name}-{number}.bin")) == noise(name << 32 | number, 50_000));
    }
    assert_eq!(members[0].status()["conflicts"], serde_json::json!([]));
    world.operate(&["check"]);
    println!("{kills} kills, {} lines, {} changes", expected.len(), members[0].status()["change"]);
}
