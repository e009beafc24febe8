//! `wsctl`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, Parser, Subcommand};
use ws_shared::problem::Problem;
use ws_shared::proto::MAX_MESSAGE_BYTES;

use super::connection::resolve;
use super::folder::Context;
use super::output::Output;
use super::preload::{self, OnOpen};
use super::project::{self, ProjectCommand};
use super::sidecar::Selection;
use super::source::Scope;
use super::token::{self, TokenCommand};
use super::webhook::{self, WebhookCommand};
use super::{Outcome, attach, block_on, claims, export, find, finish, history, inspect, login, mcp, tags, team, undo};
use crate::remote::Server;
use crate::remote::credentials::Credentials;
use crate::runner::protocol::Command as Ask;
use crate::sync::SyncRequest;

pub const ENVIRONMENT: &str = "\
The server is WS_SERVER, else that of `wsctl login`, else http://127.0.0.1:7420.
The token is WS_TOKEN, else in WS_TOKEN_FILE, else that of `wsctl login`, else a local server's admin.token.
WS_CA_FILE names a private CA. HTTPS_PROXY, HTTP_PROXY and NO_PROXY apply.
Exit codes: 0 done, 1 failed, 2 wrong usage, 3 work is not saved, 4 someone else got there first.";

/// Shared folders for people and agents. Inside an attached folder it needs no token.
#[derive(Parser)]
#[command(name = "wsctl", version, after_help = ENVIRONMENT)]
struct Cli {
    /// Run as if in this folder
    #[arg(short = 'C', global = true, value_name = "DIR", help_heading = "Global options")]
    folder: Option<PathBuf>,
    /// Print one JSON value
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    /// The server's URL
    #[arg(long, global = true, value_name = "URL", help_heading = "Global options")]
    server: Option<String>,
    #[command(subcommand)]
    command: Command,
}

// Building every command's flags took a fifth of the start.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Make, list and change projects
    #[command(subcommand)]
    Project(ProjectCommand),
    /// Make, list and revoke tokens
    #[command(subcommand)]
    Token(TokenCommand),
    /// Have a project's changes posted to other services
    #[command(subcommand)]
    Webhook(WebhookCommand),
    /// Print a link that opens the web page, signed in as your token
    Web {
        project: Option<String>,
        /// How long the link works, for anyone who has it
        #[arg(long, value_name = "TIME", default_value = "15m", value_parser = humantime::parse_duration)]
        ttl: Duration,
    },
    /// Store a server and its token, taken from WS_TOKEN or else from standard input
    Login {
        /// The server's URL
        url: Option<String>,
    },
    /// Be Git's credential helper, so that no token is in a URL
    ///
    /// Set it up with: git config --global credential.SERVER_URL.helper '!wsctl git-credential'
    GitCredential {
        /// What Git asks for: get, store or erase
        operation: String,
    },
    /// Start a sidecar for a folder in the background, and return once the files are there
    ///
    /// Files that are already in the folder join the project, and none is overwritten. The variables of
    /// `ws-sidecar --help` apply.
    Attach {
        project: String,
        /// It is made if needed
        dir: PathBuf,
        #[command(flatten)]
        selection: Selection,
    },
    /// Save, and stop the folder's sidecar. The files stay
    Detach { dir: Option<PathBuf> },
    /// Show the folder's state, or one path's: pointer or hydrated, its real size, why it is ignored or held
    Status { path: Option<PathBuf> },
    /// Save everything written so far, and bring in others' work
    ///
    /// Exit code 0 means that the folder can be destroyed. With 3 it lists what is pending or held.
    Sync {
        #[command(flatten)]
        saving: Saving,
        /// Let a held deletion of most of the project go through
        #[arg(long)]
        confirm_deletes: bool,
        /// Also wait until the text of every document is in _workspace/text
        #[arg(long)]
        text: bool,
        /// Exit with 4 if the work since the last sync made a conflict copy
        #[arg(long)]
        strict: bool,
    },
    /// Run a command and save what it writes as one change. Nothing lands meanwhile
    Run {
        #[command(flatten)]
        saving: Saving,
        /// Save all of its edits or none: if one cannot be, put the files back, keep the edits aside, and exit with 4
        #[arg(long)]
        atomic: bool,
        #[command(flatten)]
        claiming: claims::ForRun,
        #[command(flatten)]
        on_open: OnOpen,
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Take a name that one folder has at a time, as for a task, and bring in the newest work
    ///
    /// It prints the name. If another has it, the exit code is 4. A claim locks no file, and lasts while the sidecar lives.
    Claim(claims::Claim),
    /// Save, and give up a claim. If it was lost meanwhile, the exit code is 4
    Release(claims::Release),
    /// List the claims, and who has them
    Claims(Scope),
    /// Wait until a file is here, with all that was saved together with it
    Wait(team::Wait),
    /// List the folders that are attached now
    Who(Scope),
    /// Make large files open like any other in this shell, as in: eval "$(wsctl env)"
    Env(OnOpen),
    /// Replace pointers with their real content
    Hydrate(Paths),
    /// Replace saved large files with pointers, to free space
    Dehydrate(Paths),
    /// Give up unsaved or held edits for the project's version. This cannot be undone
    Discard(Paths),
    /// Show who changed what, newest first
    Log(history::Log),
    /// Show what others changed since this user and agent were last in sync, before this attach
    Changes(Scope),
    /// Show what changes did to the files, as a unified diff
    Diff(inspect::Diff),
    /// Print a file as it was, with its real content if it is large
    Show(inspect::Show),
    /// Undo changes, a session or an agent's work, as one new change that keeps all later work
    ///
    /// If later work is in the way, nothing is changed and the exit code is 1.
    Revert(undo::Revert),
    /// Bring a file or folder back as it was, as one new change. Other paths, and files added since, stay
    Restore(undo::Restore),
    /// Name a change. The name is good wherever a number is, and its files outlive compaction
    Tag(tags::Tag),
    /// Write the project's files, or a folder's, to a zip or tar.gz archive
    Export(export::Export),
    /// Show what takes the space, at the head and in history
    Usage(export::Usage),
    /// Print the changes as JSON lines, oldest first and without gaps
    Events(history::Events),
    /// Rank the project's documents and text files for a question in plain words
    ///
    /// In a folder it needs no model and no server, and the first search builds an index in .ws.
    Search(find::Search),
    /// Have a small model look through the project, and print the passages that answer a question
    ///
    /// The model is at WS_MODEL_URL, any OpenAI-compatible endpoint such as http://127.0.0.1:11434/v1; WS_MODEL names it
    /// and WS_MODEL_KEY is its key. It can only read, and every passage is checked against its file.
    Explore(find::Explore),
    /// Offer this folder's commands to a coding agent, as an MCP server on standard input and output
    Mcp,
    /// Print a shell's completions, as in: source <(wsctl completions bash)
    Completions { shell: clap_complete::Shell },
}

#[derive(clap::Args)]
struct Saving {
    /// The change's message [default: made from what changed]
    #[arg(short, long, allow_hyphen_values = true, value_parser = parse_message)]
    message: Option<String>,
    /// How long to wait for the server
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

#[derive(clap::Args)]
struct Paths {
    /// Files, folders, or quoted globs such as '*.pdf'
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
}

pub fn parse_message(message: &str) -> Result<String, &'static str> {
    match message.trim().len() {
        1..=MAX_MESSAGE_BYTES => Ok(message.trim().to_owned()),
        _ => Err("give a message of at most 16KiB, or leave it out"),
    }
}

pub fn main() -> ExitCode {
    preload::see_the_disk();
    finish(run(Cli::parse()))
}

fn run(Cli { folder, json, server, command }: Cli) -> Outcome {
    // A folder that was removed can still be named, to ask its sidecar what happened.
    let start = std::env::current_dir().ok().or_else(|| std::env::var_os("PWD").map(PathBuf::from)).unwrap_or_default();
    let here = folder.as_ref().map_or(start.clone(), |folder| resolve(&start, &folder.join(".")));
    if let (Some(Err(error)), Command::Run { .. } | Command::Attach { .. }) =
        (folder.map(std::env::set_current_dir), &command)
    {
        return Err(Problem::failed(
            format!("cannot enter {}: {error}", here.display()),
            "give -C a folder that exists",
        ));
    }
    let output = Output { is_json: json };
    let context = Context { here: here.canonicalize().unwrap_or(here), output, server: server.clone() };
    let connect = || Server::new(Credentials::find(server.clone())?);
    let done = |()| ExitCode::SUCCESS;
    match command {
        Command::Project(command) => project::project(&context, command),
        Command::Token(command) => block_on(async { token::token(output, connect()?, command).await }).map(done),
        Command::Login { url } => block_on(login::login(output, Credentials::find(url.or(server))?)).map(done),
        Command::GitCredential { operation } => login::git_credential(&operation, Credentials::find(server)?).map(done),
        Command::Attach { project, dir, selection } => {
            let code = attach::attach(output, server.clone(), &project, &dir, &selection)?;
            if code == ExitCode::SUCCESS {
                // For its warnings of empty variables: what the sidecar prints is shown only if it fails.
                Credentials::find(server)?.token().ok();
            }
            Ok(code)
        }
        Command::Detach { dir } => context.detach(dir),
        Command::Status { path } => context.status(path),
        Command::Sync { saving, confirm_deletes, text, strict } => context.sync(
            SyncRequest { message: saving.message, confirms_deletes: confirm_deletes, only_saves: false },
            saving.timeout,
            text,
            strict,
        ),
        Command::Run { saving, atomic, claiming, on_open, command } => {
            context.run(saving.message, saving.timeout, (atomic, &claiming), &on_open, &command)
        }
        Command::Claim(claim) => claims::claim(&context, claim),
        Command::Release(release) => claims::release(&context, release),
        Command::Claims(scope) => claims::list(&context, scope),
        Command::Wait(wait) => team::wait(&context, wait),
        Command::Who(scope) => team::who(&context, scope),
        Command::Tag(tag) => tags::tag(&context, tag),
        Command::Export(wanted) => export::export(&context, wanted),
        Command::Usage(usage) => export::usage(&context, usage),
        Command::Env(on_open) => {
            on_open.print(output, context.connect(None).ok().map(|sidecar| sidecar.root).as_deref())
        }
        Command::Hydrate(Paths { paths }) => {
            context.change_files(&paths, ["Hydrating", "Hydrated"], |patterns| Ask::Hydrate { patterns })
        }
        Command::Dehydrate(Paths { paths }) => {
            context.change_files(&paths, ["Dehydrating", "Dehydrated"], |patterns| Ask::Dehydrate { patterns })
        }
        Command::Discard(Paths { paths }) => {
            context.change_files(&paths, ["Discarding", "Discarded"], |patterns| Ask::Discard { patterns })
        }
        Command::Log(log) => history::log(&context, log),
        Command::Changes(scope) => history::changes(&context, scope),
        Command::Events(events) => history::events(&context, events),
        Command::Search(search) => find::search(&context, search),
        Command::Explore(explore) => find::explore(&context, explore),
        Command::Mcp => block_on(mcp::serve(context.here)).map(done),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "wsctl", &mut script);
            super::output::print(script);
            Ok(ExitCode::SUCCESS)
        }
        Command::Diff(diff) => inspect::diff(&context, diff),
        Command::Show(show) => inspect::show(&context, show),
        Command::Revert(revert) => undo::revert(&context, revert),
        Command::Restore(restore) => undo::restore(&context, restore),
        Command::Webhook(command) => block_on(async { webhook::webhook(output, connect()?, command).await }).map(done),
        Command::Web { project, ttl } => {
            block_on(async { login::web(output, connect()?, project, ttl).await }).map(done)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A deferred command takes the doc comment of any struct that is flattened into it.
    #[test]
    fn a_command_has_the_same_summary_in_its_help_as_in_the_list() {
        let (listed, mut built) = (Cli::command(), Cli::command());
        built.build();
        for command in listed.get_subcommands() {
            assert_eq!(built.find_subcommand(command.get_name()).unwrap().get_about(), command.get_about());
        }
    }
}
