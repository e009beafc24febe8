//! The two programs' command lines.

mod attach;
mod background;
mod child;
mod claims;
mod connection;
mod export;
mod find;
mod folder;
mod health;
mod history;
mod inspect;
mod login;
mod mcp;
mod output;
mod preload;
mod project;
mod render;
pub mod sidecar;
mod source;
mod tags;
mod team;
mod token;
mod undo;
mod webhook;
pub mod wsctl;

use std::process::ExitCode;

use ws_shared::problem::Problem;

const NOT_SAVED: u8 = 3;
/// Someone else got there first.
const OVERTAKEN: u8 = 4;

type Outcome = Result<ExitCode, Problem>;

fn finish(outcome: Outcome) -> ExitCode {
    outcome.unwrap_or_else(|problem| {
        output::warn(&problem.report());
        ExitCode::FAILURE
    })
}

fn block_on<T>(work: impl Future<Output = Result<T, Problem>>) -> Result<T, Problem> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(system_problem)?.block_on(work)
}

fn system_problem(error: std::io::Error) -> Problem {
    Problem::failed(error.to_string(), "check this machine's limits on files, memory and processes")
}
