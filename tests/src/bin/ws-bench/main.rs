//! Measures the programs of its own build.

#![allow(clippy::unwrap_used, reason = "a measurement fails by panicking")]

mod filings;

use std::time::{Duration, Instant};

use clap::Parser;
use ws_shared::settings::rounded_size;
use ws_tests::harness::{Member, World, disk_use};

/// Measures Workspaces on loopback.
#[derive(Parser)]
enum Cli {
    /// The time to save a one-line edit, and for an edit to cross, by the number of files
    Edit {
        #[arg(default_values_t = [10_000, 100_000])]
        files: Vec<usize>,
    },
    /// The time to save, to clone and to list a path's log, and the server's disk use, after 100 changes and after many
    History {
        #[arg(default_value_t = 50_000)]
        changes: u64,
        /// Of the project
        #[arg(long, default_value_t = 10_000)]
        files: usize,
    },
    /// Parsing and search on the filings and questions of FinanceBench; with WS_MODEL_URL and WS_MODEL, also explore
    Filings(filings::Options),
}

fn main() {
    match Cli::parse() {
        Cli::Edit { files } => files.into_iter().for_each(edit),
        Cli::History { changes, files } => history(changes, files),
        Cli::Filings(options) => filings::run(options),
    }
}

fn timed(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

fn median(rounds: usize, round: impl FnMut(usize) -> Duration) -> Duration {
    let mut times: Vec<_> = (0..rounds).map(round).collect();
    times.sort();
    times[rounds / 2]
}

fn path_of(number: usize) -> String {
    format!("{}/{}/{}.txt", number / 2000, number / 50 % 40, number % 50)
}

/// About 2 KB each, fifty to a folder.
fn write_tree(member: &Member, files: usize) {
    let mut rng = fastrand::Rng::with_seed(1);
    for number in 0..files {
        let line = |_| format!("{:016x} {:016x} {:016x}\n", rng.u64(..), rng.u64(..), rng.u64(..));
        member.write(&path_of(number), (0..40).map(line).collect::<String>());
    }
}

fn edit(files: usize) {
    let world = World::start();
    let (ana, ben) = (world.member("ana"), world.member("ben"));
    write_tree(&ana, files);
    let import = timed(|| {
        ana.start(&[]);
        ana.ctl(&["sync", "--timeout", "10m"]).ok();
    });
    let sync = median(101, |round| {
        ana.append(&path_of(round * 97 % files), "one more line\n");
        timed(|| ana.sync())
    });
    let attach = timed(|| ben.start(&[]));
    let crossing = median(11, |round| {
        ana.write("note.md", round.to_string());
        timed(|| ben.wait_for("note.md", round.to_string()))
    });
    println!(
        "{files} files: sync {sync:.1?}, crossing with no command {crossing:.0?}, import {import:.1?}, first attach {attach:.1?}"
    );
}

/// Two servers, a young and an old one, are measured in turns, so that the machine's moods hit both alike.
fn history(changes: u64, files: usize) {
    let edit = |member: &Member, round: usize| member.append(&path_of(round * 97 % files), "one more line\n");
    let servers = [100, changes].map(|changes| {
        let world = World::start();
        let ana = world.join_manual("ana");
        write_tree(&ana, files);
        for round in 0..changes as usize {
            edit(&ana, round);
            ana.sync();
        }
        (world, ana)
    });
    let mut times = [(); 2].map(|()| (Vec::new(), Vec::new()));
    for round in 0..11 {
        for ((world, ana), (saves, clones)) in servers.iter().zip(&mut times) {
            saves.extend((0..9).map(|step| {
                edit(ana, round * 9 + step);
                timed(|| ana.sync())
            }));
            let cat = world.git_user("cat");
            clones.push(timed(|| drop(cat.git(&["clone", "--depth=1", "--bare", &cat.url, "."]).ok())));
        }
    }
    for ((world, ana), (saves, clones)) in servers.iter().zip(times) {
        let [save, clone] = [saves, clones].map(|times| median(times.len(), |at| times[at]));
        let log = median(11, |round| timed(|| drop(ana.ctl(&["log", &path_of(round * 97 % files)]).ok())));
        let disk = || {
            format!(
                "{} ({} in Git)",
                rounded_size(disk_use(&world.data())),
                rounded_size(disk_use(&world.repository()))
            )
        };
        let before = disk();
        world.operate(&["gc"]);
        println!(
            "at change {}: sync {save:.1?}, clone --depth 1 {clone:.2?}, a path's log {log:.0?}, disk {before}, after gc {}",
            world.change(),
            disk()
        );
    }
}
