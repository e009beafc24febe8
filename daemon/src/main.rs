use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Parser, Subcommand, ValueEnum};
use tracing_subscriber::EnvFilter;
use ws_daemon::app::operate::{backup, check, copy_database, gc, rotate_key};
use ws_daemon::app::{roles, serve};
use ws_daemon::storage::git::repository::limit_mapped_packs;
use ws_daemon::workers::parser;
use ws_shared::problem::Problem;

/// The Workspaces server.
#[derive(Parser)]
#[command(name = "wsd", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// With json, each request is logged too
    #[arg(long, global = true, env = "WSD_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
enum Command {
    /// Run the whole server in one process, with everything stored in one folder
    ///
    /// The first start writes admin.token into the data folder. wsctl finds it there by itself.
    Serve(serve::Options),
    /// In a fleet: keep projects and tokens, and assign each new project to a cell
    Control(roles::control::Options),
    /// In a fleet: be the one address that clients use, check each request, and pass it to control or a replica
    Proxy(roles::proxy::Options),
    /// In a fleet: be a replica, which serves any project of one cell from that cell's shared folder
    Git(roles::git::Options),
    /// Turn one cell's documents into text, in a fleet or beside a server that was started with --parsers 0
    Parser(roles::parser::Options),
    /// For the parser: read the document in the working folder.
    #[command(hide = true)]
    Extract(parser::extract::Task),
    /// Free space now: deleted projects, compacted history, and large files that nothing refers to
    ///
    /// It is safe beside a running server, and works on a full disk.
    Gc(gc::Options),
    /// Verify that every head, tree and pointer resolves
    Check(check::Options),
    /// Copy a server, running or not, into a folder that `wsd serve --data` can start from
    Backup(backup::Options),
    /// Copy a stopped server's records from SQLite into an empty Postgres or DynamoDB
    CopyDatabase(copy_database::Options),
    /// Sign tickets, links and sign-ins with a new key. Running servers take it up by themselves
    RotateKey(rotate_key::Options),
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    if !matches!(cli.command, Command::Extract(_)) {
        start_logging(cli.log_format);
    }
    let result = match cli.command {
        Command::Serve(options) => block_on(serve::run(options)),
        Command::Control(options) => block_on(roles::control::run(options)),
        Command::Proxy(options) => block_on(roles::proxy::run(options)),
        Command::Git(options) => block_on(roles::git::run(options)),
        Command::Parser(options) => block_on(roles::parser::run(options)),
        Command::Extract(task) => parser::extract::run(&task),
        Command::Gc(options) => block_on(gc::run(options)),
        Command::Check(options) => block_on(check::run(options)),
        Command::Backup(options) => block_on(backup::run(options)),
        Command::CopyDatabase(options) => block_on(copy_database::run(options)),
        Command::RotateKey(options) => block_on(rotate_key::run(options)),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    let other = |error| Problem::failed(format!("{error:#}"), "check that the data folder is writable and has space");
    eprintln!("{}", error.downcast().unwrap_or_else(other).report());
    ExitCode::FAILURE
}

fn start_logging(format: LogFormat) {
    let requests = if format == LogFormat::Json { "info" } else { "warn" };
    let usual = |_| EnvFilter::new(format!("info,sqlx=error,object_store=warn,requests={requests}"));
    let logs = tracing_subscriber::fmt().with_env_filter(EnvFilter::try_from_env("WSD_LOG").unwrap_or_else(usual));
    let logs = logs.with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    match format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).with_span_list(false).init(),
    }
}

fn block_on(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    #[allow(unsafe_code, reason = "the runtime starts the first threads")]
    unsafe {
        limit_mapped_packs()?
    };
    tokio::runtime::Runtime::new()?.block_on(work)
}
