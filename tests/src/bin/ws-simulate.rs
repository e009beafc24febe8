use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use ws_tests::simulation::{Failure, replay, run};

/// Runs the simulation.
#[derive(Parser)]
struct Cli {
    /// How many seeds
    #[arg(default_value_t = 100_000)]
    seeds: u64,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Stop after this long
    #[arg(long, value_parser = humantime::parse_duration)]
    time: Option<Duration>,
    /// Replay one seed, and print all that happens
    #[arg(long)]
    replay: Option<u64>,
}

fn main() -> ExitCode {
    let (cli, started) = (Cli::parse(), Instant::now());
    let outcome = match cli.replay {
        Some(seed) => replay(seed).map(|trace| trace.join("\n")),
        None => {
            let go_on = |_| cli.time.is_none_or(|time| started.elapsed() < time);
            run(cli.from..cli.from + cli.seeds, go_on)
                .map(|passed| format!("{passed} seeds passed in {:.0?}", started.elapsed()))
        }
    };
    match outcome {
        Ok(text) => println!("{text}"),
        Err(Failure { seed, cause, trace }) => {
            let trace = if cli.replay.is_some() {
                trace.join("\n")
            } else {
                format!("replay it: scripts/simulate --replay {seed}")
            };
            println!("{trace}\nseed {seed} failed after {:.1?}: {cause}", started.elapsed());
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
