use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;
use ws_daemon::operate::{backup, check, gc};
use ws_daemon::serve;
use ws_shared::problem::Problem;

/// The Workspaces server.
#[derive(Parser)]
#[command(name = "wsd", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the whole server in one process, with everything stored in one folder
    ///
    /// The first start writes admin.token into the data folder. wsctl finds it there by itself.
    Serve(serve::Options),
    /// Free space now: deleted projects, compacted history, and large files that nothing refers to
    ///
    /// It is safe beside a running server, and works on a full disk.
    Gc(gc::Options),
    /// Verify that every head, tree and pointer resolves
    Check(check::Options),
    /// Copy a server, running or not, into a folder that `wsd serve --data` can start from
    Backup(backup::Options),
}

#[tokio::main]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    let filter =
        EnvFilter::try_from_env("WSD_LOG").unwrap_or_else(|_| EnvFilter::new("info,sqlx=error,object_store=warn"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    logs.with_ansi(std::io::stderr().is_terminal()).log_internal_errors(false).init();
    let result = match cli.command {
        Command::Serve(options) => serve::run(options).await,
        Command::Gc(options) => gc::run(options).await,
        Command::Check(options) => check::run(options).await,
        Command::Backup(options) => backup::run(options).await,
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    let other = |error| Problem::failed(format!("{error:#}"), "check that the data folder is writable and has space");
    eprintln!("{}", error.downcast().unwrap_or_else(other).report());
    ExitCode::FAILURE
}
