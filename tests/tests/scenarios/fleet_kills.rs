//! A fleet under kills. `WS_FLEET_ROUNDS=10` sets how often each process is killed.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::scope;

use ws_tests::harness::fleet::REPLICAS;
use ws_tests::harness::*;

const PROJECTS: [&str; 4] = ["demo", "other", "third", "fourth"];

#[derive(Default)]
struct Progress {
    written: AtomicU64,
    /// How many of its lines were saved when `sync` last exited with 0.
    acknowledged: AtomicU64,
}

fn content(writer: u64, line: u64) -> Vec<u8> {
    noise(writer << 32 | line, 20_000)
}

/// Each round appends a line to a file that three others append to, and every fifth adds a binary file.
fn write_until_over(member: &Member, writer: u64, progress: &Progress, is_over: &AtomicBool) {
    let mut seconds = 2;
    for line in (0..).take_while(|_| !is_over.load(SeqCst)) {
        member.append("all.log", &format!("{writer} {line}\n"));
        if line % 5 == 0 {
            member.write(&format!("{writer}/{line}.bin"), content(writer, line));
        }
        progress.written.store(line + 1, SeqCst);
        let is_saved = member.ctl(&["sync", "--timeout", &format!("{seconds}s")]).code == 0;
        if is_saved {
            progress.acknowledged.store(line + 1, SeqCst);
        }
        // At a fixed pace, a busy machine would fall ever further behind, and no sync would end in time.
        seconds = if is_saved { 2 } else { (2 * seconds).min(32) };
    }
}

/// As a new folder gets it, so from the server alone.
fn assert_holds(world: &World, project: usize, counts: &[u64], may_have_more: bool) {
    let reader = world.member_of(PROJECTS[project], "reader");
    reader.start(&["--hydrate", "**"]);
    let text = reader.read("all.log");
    let found: BTreeSet<_> = text.lines().collect();
    assert_eq!(text.lines().count(), found.len(), "some line is there twice");
    let own = (0u64..).zip(counts).skip(project).step_by(PROJECTS.len());
    let expected: Vec<_> = own.flat_map(|(writer, count)| (0..*count).map(move |line| (writer, line))).collect();
    for &(writer, line) in &expected {
        assert!(found.contains(&*format!("{writer} {line}")), "line {line} of writer {writer} is lost");
        assert!(line % 5 != 0 || reader.bytes(&format!("{writer}/{line}.bin")) == content(writer, line));
    }
    assert!(may_have_more || found.len() == expected.len());
    assert_eq!(reader.status()["conflicts"], serde_json::json!([]));
}

#[test]
fn killing_each_part_of_a_fleet_in_turn_loses_and_doubles_nothing() {
    let rounds = std::env::var("WS_FLEET_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let Some(s3) = S3::start(S3Kind::Minio) else { return };
    let Some(fleet) = Fleet::start(s3.world().with("WSD_TICKET_TTL", "10s")) else { return };
    let world = &fleet.world;
    world.ctl(&["project", "create", "third", "--cell", "a"]).ok();
    world.ctl(&["project", "create", "fourth", "--cell", "b"]).ok();
    for project in PROJECTS {
        world.member_of(project, "first").attached().save("all.log", "");
    }
    let member =
        |writer: usize| world.member_of(PROJECTS[writer % PROJECTS.len()], &format!("writer{writer}")).attached();
    let members: Vec<_> = (0..16).map(member).collect();
    let (progress, is_over) = (<[Progress; 16]>::default(), AtomicBool::new(false));
    let counts = |of: fn(&Progress) -> &AtomicU64| progress.each_ref().map(|one| of(one).load(SeqCst));
    let everyone_goes_on = |what: &str, of| {
        let before = counts(of);
        wait_until(what, || counts(of).iter().zip(before).all(|(now, before)| *now > before));
    };
    let kill_in_turn = || {
        for name in (0..rounds).flat_map(|_| REPLICAS.into_iter().chain(["proxy", "control", "database"])) {
            if name == "database" {
                fleet.postgres.kill()
            } else {
                drop(fleet.take(name))
            }
            match REPLICAS.contains(&name) {
                true => everyone_goes_on(&format!("all save without {name}"), |one| &one.acknowledged),
                false => everyone_goes_on(&format!("all write without {name}"), |one| &one.written),
            }
            if name == "database" {
                fleet.postgres.restart()
            } else {
                fleet.start_one(name)
            }
            everyone_goes_on(&format!("all save after {name} is back"), |one| &one.acknowledged);
        }
    };
    scope(|scope| {
        for (writer, (member, progress)) in (0..).zip(members.iter().zip(&progress)) {
            let is_over = &is_over;
            scope.spawn(move || write_until_over(member, writer, progress, is_over));
        }
        let outcome = scope.spawn(kill_in_turn).join();
        is_over.store(true, SeqCst);
        outcome.unwrap();
    });
    for member in &members {
        // A folder joins anew when the server has forgotten a change that it was told of.
        assert!(member.status()["joined_anew"].is_null());
        member.kill();
    }
    (0..PROJECTS.len()).for_each(|project| assert_holds(world, project, &counts(|one| &one.acknowledged), true));
    for member in &members {
        member.start(&[]);
        member.sync();
    }
    (0..PROJECTS.len()).for_each(|project| assert_holds(world, project, &counts(|one| &one.written), false));
    for cell in ["a", "b"] {
        assert!(fleet.in_cell(cell, &["check"]).run().ok().contains("Checked 2 projects"));
    }
    println!("{} kills, {} lines", 7 * rounds, counts(|one| &one.written).iter().sum::<u64>());
}
