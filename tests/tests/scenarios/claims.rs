//! Taking a task exactly once.

use std::thread::scope;

use rustix::process::Signal;
use ws_tests::harness::*;

const ADD_ONE: &str = "echo $(($(cat count) + 1)) > count";

/// Each as its name and its holder.
pub fn claims(world: &World) -> Vec<String> {
    let all = world.ctl(&["claims", "--project", "demo", "--json"]).json();
    items(&all)
        .iter()
        .map(|one| format!("{} {}", one["name"].as_str().unwrap(), one["user"].as_str().unwrap()))
        .collect()
}

fn at_once<T: Send>(members: &[Member], act: impl Fn(&Member) -> T + Sync) -> Vec<T> {
    scope(|scope| {
        let threads: Vec<_> = members.iter().map(|member| scope.spawn(|| act(member))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn team(world: &World, size: usize) -> Vec<Member> {
    (0..size).map(|number| world.join_manual(&format!("worker{number}"))).collect()
}

/// Leaves the file `count`, and no claim.
fn count_together(members: &[Member], rounds: usize) {
    members[0].save("count", "0\n");
    at_once(members, |member| {
        (0..rounds).for_each(|_| _ = member.ctl(&["run", "--claim", "count", "--", "sh", "-ec", ADD_ONE]).ok())
    });
    members[0].sync();
    assert_eq!(members[0].read("count"), format!("{}\n", members.len() * rounds));
    assert!(members[0].names().iter().all(|name| !name.contains("conflict")));
}

/// What must hold on every database, and whichever replicas `members` use.
pub fn have_one_holder(world: &World, members: &[Member]) {
    let tried = at_once(members, |member| member.ctl(&["claim", "t1"]));
    let winner = &members[tried.iter().position(|ran| ran.code == 0).unwrap()];
    let holder = claims(world)[0].replace("t1 ", "");
    tried.iter().filter(|ran| ran.code != 0).for_each(|ran| ran.fails(4, &["'t1' is claimed by", &holder]));
    assert_eq!(tried.iter().filter(|ran| ran.code == 0).count(), 1);

    world.kill_server();
    world.start_server();
    members.iter().for_each(Member::sync);
    let again = at_once(members, |member| member.ctl(&["claim", "t1"]).code);
    assert_eq!(again, tried.iter().map(|ran| ran.code).collect::<Vec<_>>());
    winner.ctl(&["release", "t1"]).ok();
    count_together(members, 3);
    assert_eq!(claims(world), [""; 0]);
}

#[test]
fn each_task_is_taken_once_and_its_next_holder_has_the_work_of_the_last() {
    let world = World::start();
    let workers = team(&world, 5);
    let tried = at_once(&workers, |worker| worker.ctl(&["claim", "--any", "t1", "t2", "tâche 3", "tasks/4.md"]));
    let mut taken: Vec<_> = tried.iter().map(|ran| (ran.code, ran.out.trim())).collect();
    taken.sort();
    assert_eq!(taken, [(0, "t1"), (0, "t2"), (0, "tasks/4.md"), (0, "tâche 3"), (4, "")]);

    let [first, idle] = ["t1\n", ""].map(|out| &workers[tried.iter().position(|ran| ran.out == out).unwrap()]);
    idle.ctl(&["claim", "t1", "--wait", "100ms"]).fails(4, &["is claimed by"]);
    idle.ctl(&["run", "--claim", "t1", "--wait", "100ms", "--", "touch", "ran"]).fails(4, &["is claimed by"]);
    idle.ctl(&["release", "t1"]).fails(1, &["t1"]);
    scope(|scope| {
        let waiting = scope.spawn(|| idle.ctl(&["claim", "t1", "--wait", "1h"]));
        first.write("result.md", "done");
        first.ctl(&["release", "t1"]).ok();
        waiting.join().unwrap().ok();
    });
    assert_eq!((idle.names(), idle.read("result.md")), (vec!["result.md".into()], "done".into()));
}

#[test]
fn thirty_two_folders_add_one_twenty_times() {
    let world = World::start();
    count_together(&team(&world, 32), 20);
    // Those who wait are served in order, so nobody is still to begin when another has finished.
    let users: Vec<_> = world
        .ctl(&["log", "--project", "demo", "--limit", "1000", "--json"])
        .json()
        .as_array()
        .unwrap()
        .iter()
        .rev()
        .map(|change| change["user"].to_string())
        .collect();
    assert_eq!(users.len(), 641);
    assert_eq!(users[..320].iter().collect::<std::collections::HashSet<_>>().len(), 32);
}

#[test]
fn a_claim_lasts_while_its_sidecar_lives_goes_when_it_ends_and_lapses_when_it_is_killed() {
    let world = World::start();
    let [stays, killed, exits, detaches] = ["ana", "ben", "cat", "dan"].map(|user| world.join_manual(user));
    stays.ctl(&["claim", "stays", "--ttl", "3s"]).ok();
    killed.ctl(&["claim", "killed", "--ttl", "6s"]).ok();
    exits.ctl(&["claim", "exits", "--ttl", "1h"]).ok();
    detaches.ctl(&["claim", "detaches", "--ttl", "1h"]).ok();
    killed.kill();
    assert_eq!(claims(&world), ["detaches dan", "exits cat", "killed ben", "stays ana"]);
    exits.write("last.md", "words");
    assert_eq!(exits.terminate(), 0);
    detaches.ctl(&["detach"]).ok();
    stays.ctl(&["claim", "exits"]).ok();
    assert_eq!(stays.read("last.md"), "words");
    stays.ctl(&["claim", "killed", "--wait", "1h"]).ok();
    assert_eq!(claims(&world), ["exits ana", "killed ana", "stays ana"]);
    stays.ctl(&["release", "stays"]).ok();
}

#[test]
fn a_holder_that_was_paused_is_told_and_its_run_saves_nothing() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("count", b"0\n")]);
    let go_on = world.path("go-on");
    let script = format!("echo 100 > count; touch half; until [ -e {} ]; do sleep 0.05; done", go_on.display());
    ana.ctl(&["claim", "plain", "--ttl", "1s"]).ok();
    scope(|scope| {
        let run = scope.spawn(|| ana.ctl(&["run", "--claim", "count", "--ttl", "1s", "--", "sh", "-ec", &script]));
        wait_until("the command has written", || ana.has("half"));
        signal(ana.sidecar_id(), Signal::STOP);
        ben.ctl(&["run", "--claim", "count", "--", "sh", "-ec", ADD_ONE]).ok();
        ben.ctl(&["claim", "plain", "--wait", "1h"]).ok();
        std::fs::write(&go_on, "").unwrap();
        signal(ana.sidecar_id(), Signal::CONT);
        run.join().unwrap().fails(4, &["the claim on 'count' was lost"]);
    });
    ana.ctl(&["release", "plain"]).fails(4, &["the claim on 'plain' was lost", "ben"]);
    converge(&[&ana, &ben]);
    assert_eq!((ana.names(), ana.read("count"), world.change()), (vec!["count".into()], "1\n".into(), 2));
    assert!(ana.notices().contains(&"claim-lost plain".into()), "{:?}", ana.notices());
}

#[test]
fn work_of_a_run_that_was_cut_off_is_not_saved_over_the_next_holders_even_after_a_kill() {
    for is_killed in [false, true] {
        let world = World::start();
        let ((ana, relay), ben) = (world.join_by_relay("ana"), world.join_manual("ben"));
        ben.save("count", "0\n");
        let go_on = world.path("go-on");
        let script = format!("echo 100 > count; touch half; until [ -e {} ]; do sleep 0.05; done", go_on.display());
        scope(|scope| {
            let run = scope.spawn(|| ana.ctl(&["run", "--claim", "count", "--ttl", "1s", "--", "sh", "-ec", &script]));
            wait_until("the command has written", || ana.has("half"));
            relay.set_down(true);
            ben.ctl(&["run", "--claim", "count", "--", "sh", "-ec", ADD_ONE]).ok();
            if is_killed {
                ana.kill();
            }
            std::fs::write(&go_on, "").unwrap();
            relay.set_down(false);
            assert_ne!(run.join().unwrap().code, 0);
        });
        if is_killed {
            ana.start(&[]);
        }
        wait_until("the folder is in step", || ana.ctl(&["sync"]).code == 0);
        converge(&[&ana, &ben]);
        assert_eq!((ben.names(), ben.read("count")), (vec!["count".into()], "1\n".into()), "killed: {is_killed}");
    }
}

#[test]
fn bad_names_and_times_readers_and_too_many_claims_are_refused() {
    let world = World::start();
    let ana = world.join_manual("ana");
    for name in ["", " a", "a\nb", "\u{1b}[2J", &"a".repeat(201)] {
        ana.ctl(&["claim", name]).fails(2, &["one line of 1 to 200 bytes"]);
    }
    for ttl in ["0s", "25h"] {
        ana.ctl(&["claim", "t", "--ttl", ttl]).fails(2, &["from 1s to 24h"]);
    }
    ana.ctl(&["claim", "t", "--wait", "soon"]).fails(2, &["--wait"]);
    let many: Vec<_> = (0..1001).map(|number| number.to_string()).collect();
    ana.wsctl(&["claim", "--any"]).args(many).run().fails(1, &["1000"]);
    let reader = world.member("ben").with("WS_TOKEN", &world.token("ben", &["--role", "read"])).attached();
    reader.ctl(&["claim", "t"]).fails(1, &["read-only"]);
    assert_eq!(claims(&world), [""; 0]);
}

#[test]
fn a_run_keeps_its_claim_until_its_command_ends_although_wsctl_is_killed() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("count", b"0\n")]);
    let go_on = world.path("go-on");
    let script = format!("touch begun; until [ -e {} ]; do sleep 0.05; done; {ADD_ONE}", go_on.display());
    let mut run = ana.wsctl(&["run", "--claim", "count", "--", "sh", "-ec", &script]).spawn().unwrap();
    wait_until("the command runs", || ana.has("begun"));
    run.kill().unwrap();
    run.wait().unwrap();
    let early = ben.ctl(&["claim", "count", "--wait", "500ms"]);
    std::fs::write(&go_on, "").unwrap();
    early.fails(4, &["is claimed by"]);
    ben.ctl(&["run", "--claim", "count", "--", "sh", "-ec", ADD_ONE]).ok();
    assert_eq!(ben.read("count"), "2\n");
}

#[test]
fn a_run_leaves_a_claim_that_its_folder_had_before() {
    let world = World::start();
    let ana = world.join_manual("ana");
    ana.ctl(&["claim", "task"]).ok();
    ana.ctl(&["run", "--claim", "task", "--", "touch", "step"]).ok();
    ana.sync();
    assert_eq!((claims(&world), world.change()), (vec!["task ana".into()], 1));
    ana.ctl(&["release", "task"]).ok();
}

#[test]
fn a_run_does_not_start_on_unsaved_work_and_gives_its_claim_back() {
    let world = World::start();
    world.set("file-size=1KB");
    let (ana, ben) = world.pair(&[("count", b"0\n")]);
    let add_one = ["run", "--claim", "count", "--", "sh", "-ec", ADD_ONE];
    ana.shell("seq 1000 > long.txt");
    ana.ctl(&add_one).fails(3, &["was not run", "earlier work"]);
    ben.ctl(&add_one).ok();
    ana.shell("rm long.txt");
    ana.ctl(&add_one).ok();
    assert_eq!(ana.read("count"), "2\n");
}
