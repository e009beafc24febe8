//! Measures the programs of its own build.

#![allow(clippy::unwrap_used, reason = "a measurement fails by panicking")]

use std::time::{Duration, Instant};

use clap::Parser;
use ws_tests::harness::{Member, World};

/// Measures Workspaces on loopback.
#[derive(Parser)]
enum Cli {
    /// The time to save a one-line edit, and for an edit to cross, by the number of files
    Edit {
        #[arg(default_values_t = [10_000, 100_000])]
        files: Vec<usize>,
    },
}

fn main() {
    match Cli::parse() {
        Cli::Edit { files } => files.into_iter().for_each(edit),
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
