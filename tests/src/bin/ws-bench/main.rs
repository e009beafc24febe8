//! Measures Workspaces beside its peers.

#![allow(clippy::unwrap_used, reason = "a measurement fails by panicking")]

mod abstracts;
mod filings;
mod folders;
mod gauges;
mod growth;
mod merges;
mod pages;
mod plan;
mod raw;
mod report;
mod rows;
mod sharers;
mod stage;
mod trees;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Measures Workspaces on loopback, in turns with stock Git and with Gitea and git-lfs.
///
/// Each row checks its result. The exit code is 1 if a check failed, and 0 otherwise, targets met or not.
#[derive(Parser)]
#[command(name = "ws-bench", version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(flatten)]
    plan: plan::Plan,
    /// Measure the wsd, wsctl and ws-sidecar in this folder [default: those of this build]
    #[arg(long, global = true, env = "WS_PROGRAMS", value_name = "DIR", value_parser = parse_programs)]
    programs: Option<PathBuf>,
    #[command(subcommand)]
    alone: Option<Alone>,
}

#[derive(Subcommand)]
enum Alone {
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
    /// The time to show a folder of many files, and a timeline of as many changes, on the web page
    Pages {
        #[arg(default_value_t = 50_000)]
        size: usize,
    },
    /// Parsing and search on the filings and questions of FinanceBench; with WS_MODEL_URL and WS_MODEL, also explore
    Filings(filings::Options),
    /// Search on the Cranfield collection
    Abstracts {
        /// A copy of the repository oussbenk/cranfield-trec-dataset
        #[arg(value_name = "DIR")]
        copy: PathBuf,
    },
    /// Replay each merge of a Git repository in which both sides changed one file, beside `git merge`
    Merges(merges::Options),
}

fn parse_programs(text: &str) -> Result<PathBuf, &'static str> {
    let has_all = |folder: &PathBuf| ["wsd", "wsctl", "ws-sidecar"].iter().all(|name| folder.join(name).is_file());
    std::path::absolute(text).ok().filter(has_all).ok_or("give a folder that holds wsd, wsctl and ws-sidecar")
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    cli.programs.into_iter().for_each(ws_tests::harness::use_programs_in);
    // A thousand clients need as many sockets.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
    match cli.alone {
        None => return rows::run(&cli.plan),
        Some(Alone::Edit { files }) => files.into_iter().for_each(growth::edit),
        Some(Alone::History { changes, files }) => growth::history(changes, files),
        Some(Alone::Pages { size }) => pages::run(size),
        Some(Alone::Merges(options)) => merges::run(&options),
        Some(Alone::Abstracts { copy }) => abstracts::run(&copy),
        Some(Alone::Filings(options)) => filings::run(options),
    }
    ExitCode::SUCCESS
}
