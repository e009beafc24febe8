use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;
use ws_daemon::operate::{backup, check, gc};
use ws_daemon::{parser, serve};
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
    /// Turn documents into text, beside a server that shares its storage and was started with --parsers 0
    Parser(parser::AloneOptions),
    /// For the parser: read the document in the working folder.
    #[command(hide = true)]
    Extract(parser::extract::Limits),
    /// Free space now: deleted projects, compacted history, and large files that nothing refers to
    ///
    /// It is safe beside a running server, and works on a full disk.
    Gc(gc::Options),
    /// Verify that every head, tree and pointer resolves
    Check(check::Options),
    /// Copy a server, running or not, into a folder that `wsd serve --data` can start from
    Backup(backup::Options),
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let result = match cli.command {
        Command::Serve(options) => block_on(serve::run(options)),
        Command::Parser(options) => block_on(parser::run_alone(options)),
        Command::Extract(limits) => parser::extract::run(&limits),
        Command::Gc(options) => block_on(gc::run(options)),
        Command::Check(options) => block_on(check::run(options)),
        Command::Backup(options) => block_on(backup::run(options)),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    let other = |error| Problem::failed(format!("{error:#}"), "check that the data folder is writable and has space");
    eprintln!("{}", error.downcast().unwrap_or_else(other).report());
    ExitCode::FAILURE
}

fn block_on(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let filter =
        EnvFilter::try_from_env("WSD_LOG").unwrap_or_else(|_| EnvFilter::new("info,sqlx=error,object_store=warn"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    logs.with_ansi(std::io::stderr().is_terminal()).log_internal_errors(false).init();
    tokio::runtime::Runtime::new()?.block_on(work)
}
