//! Waiting for others' work, and seeing who they are.

use std::thread::scope;

use ws_tests::harness::*;

use crate::fleet::send_as;

pub fn who(world: &World) -> Vec<String> {
    let all = world.ctl(&["who", "--project", "demo", "--json"]).json();
    let mut users: Vec<_> = items(&all).iter().map(|one| one["user"].as_str().unwrap().to_owned()).collect();
    users.sort();
    users
}

#[test]
fn wait_ends_when_a_match_is_in_the_folder() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("results/old.md", b"old"), ("odd [1].md", b"")]);
    assert_eq!(ben.ctl(&["wait", "results"]).ok(), "results/old.md\n");
    assert_eq!(ben.ctl(&["wait", "odd [1].md"]).ok(), "odd [1].md\n");
    for glob in ["results/*.json", "old.*", "results/OLD.*"] {
        ben.ctl(&["wait", glob, "--timeout", "50ms"]).fails(1, &[glob]);
    }
    ben.ctl(&["wait", "results/*[", "--timeout", "5s"]).fails(1, &["glob"]);
    scope(|scope| {
        let waiting = scope.spawn(|| ben.agent("cd results; wsctl wait '*.json' >&2; cat 1.json").run());
        ana.save("elsewhere.json", "{}");
        ana.save("results/1.json", "[1]");
        assert_eq!(waiting.join().unwrap().ok(), "[1]");
    });
}

#[test]
fn wait_for_a_change_ignores_what_is_there_and_the_folders_own_work() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("plan.md", b"0")]);
    scope(|scope| {
        let waiting = scope.spawn(|| ben.ctl(&["wait", "plan.md", "--changed", "--timeout", "1s"]));
        ben.save("plan.md", "own");
        waiting.join().unwrap().fails(1, &["plan.md"]);
        let waiting = scope.spawn(|| ben.ctl(&["wait", "plan.md", "--changed"]));
        wait_until("the wait has seen a change", || {
            ana.sync();
            ana.save("plan.md", world.change().to_string());
            waiting.is_finished()
        });
        assert_eq!(waiting.join().unwrap().ok(), "plan.md\n");
    });
}

#[test]
fn a_long_poll_is_answered_by_the_next_change_or_at_its_time() {
    let world = World::start();
    let (ana, token) = (world.join_manual("ana"), world.token("ben", &["--role", "read"]));
    let poll =
        |wait: &str| send_as(world.address, &token, &format!("GET /api/v1/projects/demo/events?after=0&wait={wait}"));
    assert!(poll("0.1").contains(r#""items":[]"#));
    for bad in ["-1", "301", "NaN", "soon"] {
        assert!(poll(bad).contains("422"), "{bad}");
    }
    scope(|scope| {
        let waiting = scope.spawn(|| poll("300"));
        ana.save("a.md", "text");
        assert!(waiting.join().unwrap().contains("Add a.md"));
    });
}

#[test]
fn who_lists_live_folders_and_tokens_show_their_last_use() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("a.md", b"")]);
    world.token("unused", &[]);
    wait_until("both are listed", || who(&world) == ["ana", "ben"]);
    assert!(
        items(&ana.ctl(&["who", "--json"]).json()).iter().all(|one| one["change"] == 1 && one["session"].is_string())
    );
    ben.kill();
    wait_until("one is gone", || who(&world) == ["ana"]);
    let tokens = world.ctl(&["token", "list", "--json"]).json();
    let is_used = |user: &str| items(&tokens).iter().find(|one| one["user"] == user).unwrap()["last_used"].is_string();
    assert!(is_used("ana") && !is_used("unused"));
}
