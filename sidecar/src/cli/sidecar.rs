//! `ws-sidecar`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Parser, ValueEnum};
use futures_util::future::{join_all, try_join_all};
use ws_shared::parts::Parts;
use ws_shared::path::STATE_FOLDER;
use ws_shared::problem::Problem;
use ws_shared::proto::MAX_LABEL_BYTES;
use ws_shared::settings::{Globs, parse_size, parse_size_or_none};
use ws_shared::{random, text};

use super::child::{self, ALL_SIGNALS, STOP_SIGNALS, Signals};
use super::connection::{Connection, resolve};
use super::{NOT_SAVED, Outcome, background, finish, health, output, preload, render, system_problem};
use crate::folder::{Abilities, STATE_FILE};
use crate::remote::credentials::Credentials;
use crate::remote::{Server, Session};
use crate::runner::protocol::Command;
use crate::runner::{self, Attachment, Config, Message, OnOpen};
use crate::sync::Options;
use crate::sync::status::PathStatus;

/// Keeps folders in step with their projects: saves what is written in them, and brings in others' work.
///
/// It runs in the foreground until SIGTERM or Ctrl-C, and saves before it exits. Files that are already in a folder
/// join the project, and none is overwritten.
#[derive(Parser)]
#[command(name = "ws-sidecar", version, after_help = super::wsctl::ENVIRONMENT)]
struct Cli {
    /// A project and its folder, which is made if needed
    #[arg(value_name = "PROJECT=DIR", required = true, value_parser = OsStringValueParser::new().try_map(parse_pair))]
    folders: Vec<(String, PathBuf)>,
    #[command(flatten)]
    selection: Selection,
    /// Disk space for the small files that a project fetches by default, smallest first; 0 or none fetches none
    #[arg(long, env = "WS_HYDRATE_BUDGET", value_name = "SIZE", default_value = "32MiB", value_parser = parse_size_or_none)]
    hydrate_budget: u64,
    #[command(flatten)]
    on_open: preload::OnOpen,
    /// Write the library that hydrates on open here, for the LD_PRELOAD of a program in another container
    #[arg(long, env = "WS_ON_OPEN_LIBRARY", value_name = "FILE")]
    on_open_library: Option<PathBuf>,
    /// The server's URL [default: WS_SERVER, else that of `wsctl login`, else http://127.0.0.1:7420]
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// A label recorded on each change [default: random]
    #[arg(long, env = "WS_SESSION", value_name = "LABEL", value_parser = parse_label)]
    session: Option<String>,
    /// The quiet time that ends a unit of work
    #[arg(long, env = "WS_SETTLE", value_name = "TIME", default_value = "500ms", value_parser = humantime::parse_duration)]
    settle: Duration,
    /// How often a file that stays open or busy is saved
    #[arg(long, env = "WS_CHECKPOINT", value_name = "TIME", default_value = "1m", value_parser = humantime::parse_duration)]
    checkpoint: Duration,
    /// How long the last save waits while it makes no progress
    #[arg(long, env = "WS_EXIT_PATIENCE", value_name = "TIME", default_value = "10s", value_parser = humantime::parse_duration)]
    exit_patience: Duration,
    /// Disk space for documents' text; the largest are left out
    #[arg(long, env = "WS_TEXT_BUDGET", value_name = "SIZE", default_value = "1GiB", value_parser = parse_size)]
    text_budget: u64,
    /// Do without these abilities of the kernel, where they misbehave
    #[arg(long, env = "WS_WITHOUT", value_name = "ABILITY", value_delimiter = ',')]
    without: Vec<Ability>,
    /// Serve /healthz, /readyz and /metrics here
    #[arg(long, env = "WS_HEALTH_LISTEN", value_name = "ADDRESS")]
    health_listen: Option<String>,
    /// /healthz fails once a folder's engine has answered nothing for this long
    #[arg(long, env = "WS_STUCK_AFTER", value_name = "TIME", default_value = "2m", value_parser = humantime::parse_duration)]
    stuck_after: Duration,
    /// For `wsctl attach`: print the status once the files are there, then leave the caller.
    #[arg(long, hide = true)]
    background: bool,
    /// Run this once the files are there, save, and exit with its code (3 if that was 0 and work is not saved)
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct Selection {
    /// Fetch large files that match, now and when they arrive, such as '*.csv' or 'data/**'
    #[arg(long, value_name = "GLOB", value_parser = parse_glob)]
    pub hydrate: Vec<String>,
    /// Fetch large files that are smaller than this, such as 10MiB; 0 or none also turns a project's default off
    #[arg(long, value_name = "SIZE", value_parser = parse_size_or_none)]
    pub hydrate_under: Option<u64>,
    /// Have only these files and folders of the project, given from its root. What is written outside them is held
    #[arg(long, value_name = "PATH", num_args = 1.., value_parser = parse_part)]
    pub only: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Ability {
    Exchange,
    Leases,
    Events,
}

fn parse_pair(pair: OsString) -> Result<(String, PathBuf), &'static str> {
    let mut parts = pair.as_bytes().splitn(2, |&byte| byte == b'=').filter(|part| !part.is_empty());
    let (project, folder) = parts.next().zip(parts.next()).ok_or("give a project and a folder, as in demo=./work")?;
    Ok((String::from_utf8_lossy(project).into(), OsStr::from_bytes(folder).into()))
}

fn parse_label(label: &str) -> Result<String, String> {
    if label.len() <= MAX_LABEL_BYTES {
        Ok(label.to_owned())
    } else {
        Err(format!("give at most {MAX_LABEL_BYTES} bytes"))
    }
}

fn parse_part(part: &str) -> Result<String, String> {
    Parts::new(&[part.to_owned()]).map(|_| part.to_owned()).map_err(|problem| format!("{problem}; {}", problem.hint))
}

fn parse_glob(glob: &str) -> Result<String, Problem> {
    Globs::new(&[glob.to_owned()]).map(|_| glob.to_owned())
}

pub fn main() -> ExitCode {
    preload::see_the_disk();
    let cli = Cli::parse();
    if cli.background {
        rustix::process::setsid().ok();
    }
    background::start_logging(if cli.command.is_empty() { "info" } else { "warn" });
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    finish(runtime.map_err(system_problem).and_then(|runtime| {
        let outcome = runtime.block_on(run(cli));
        // It ends with the process. Shut down earlier, it would panic in a worker that still waits on a timer.
        std::mem::forget(runtime);
        outcome
    }))
}

async fn run(cli: Cli) -> Outcome {
    let mut signals = Signals::catch(if cli.command.is_empty() { &STOP_SIGNALS } else { &ALL_SIGNALS })?;
    let (mut attachments, ready) = (Vec::new(), health::Folders::default());
    let pulses: health::Pulses = cli.folders.iter().map(|(_, root)| (root.clone(), Default::default())).collect();
    if let Some(address) = &cli.health_listen {
        health::serve(address, ready.clone(), pulses.clone(), cli.stuck_after).await?;
    }
    let was_interrupted = tokio::select! {
        attached = attach_all(&cli, pulses, &mut attachments) => attached.map(|()| None)?,
        signal = signals.next() => Some(128 + signal.as_raw() as u8).filter(|_| !cli.command.is_empty()).or(Some(0)),
    };
    if was_interrupted.is_none() {
        ready.get_or_init(|| cli.folders.iter().map(|(_, root)| root.clone()).collect());
    }
    let (inboxes, ends): (Vec<_>, Vec<_>) = attachments.into_iter().map(|one| (one.inbox, one.ended)).unzip();
    let mut all_ended = std::pin::pin!(join_all(ends));
    let (code, detached) = match was_interrupted {
        Some(code) => (code, None),
        None if cli.command.is_empty() => {
            tokio::select! { reports = &mut all_ended => (0, Some(reports)), _ = signals.next() => (0, None) }
        }
        None => {
            let root = cli.folders.first().and_then(|(_, root)| root.canonicalize().ok()).unwrap_or_default();
            (child::run(&cli.command, cli.on_open.for_command(&root), &mut signals).await?, None)
        }
    };
    inboxes.iter().for_each(|inbox| drop(inbox.send(Message::Stop)));
    // Supervisors repeat SIGTERM, and mean the same by it. A second Ctrl-C means now.
    let impatience = async { while signals.next().await != rustix::process::Signal::INT {} };
    let reports = match detached {
        Some(reports) => reports,
        None => {
            tokio::select! { reports = all_ended => reports, () = impatience => return Ok(ExitCode::from(if code == 0 { NOT_SAVED } else { code })) }
        }
    };
    reports.iter().flatten().for_each(|report| output::warn(&render::warnings(report)));
    let unsaved: Vec<_> =
        reports.iter().filter(|report| !report.as_ref().is_ok_and(|report| report.is_saved)).collect();
    for report in unsaved.iter().copied().flatten() {
        output::warn(&format!(
            "error: work in {} is not saved\n{}",
            text::one_line(&report.status.folder),
            render::unsaved(&report.status)
        ));
    }
    Ok(ExitCode::from(if code == 0 && !unsaved.is_empty() { NOT_SAVED } else { code }))
}

/// The outer sidecar would save the inner project's files as its own.
fn refuse_nesting(folders: &[(String, PathBuf)]) -> Result<(), Problem> {
    let here = std::env::current_dir().unwrap_or_default();
    let roots: Vec<_> = folders.iter().map(|(_, root)| resolve(&here, &root.join("."))).collect();
    for root in &roots {
        let running = root.parent().and_then(|parent| Connection::find(parent).ok()).and_then(|mut outer| {
            let path = outer.relative(&here, &root.join("any")).ok();
            let is_ignored =
                outer.ask::<PathStatus>(Command::Status { path }, None).is_ok_and(|status| status.state == "ignored");
            (!is_ignored).then_some(outer.root)
        });
        if let Some(outer) = running.as_ref().or(roots.iter().find(|other| *other != root && root.starts_with(other))) {
            let message = format!("{} is inside the attached folder {}", root.display(), outer.display());
            return Err(Problem::invalid(
                message,
                "choose a folder beside it; or list this one in its .wsignore, and attach it afterwards",
            ));
        }
    }
    Ok(())
}

async fn attach_all(cli: &Cli, pulses: health::Pulses, attachments: &mut Vec<Attachment>) -> Result<(), Problem> {
    let server = Server::new(Credentials::find(cli.server.clone())?)?;
    let session = cli
        .session
        .clone()
        .filter(|label| !label.is_empty())
        .map_or_else(random::hex::<6>, Ok)
        .map_err(system_problem)?;
    let has = |ability| !cli.without.contains(&ability);
    let only = Parts::new(&cli.selection.only)?;
    refuse_nesting(&cli.folders)?;
    // A mistake must leave no folder behind.
    let locate = async |(project, root): &(String, PathBuf)| match root.join(STATE_FOLDER).join(STATE_FILE).exists() {
        true => Ok(None),
        false => Session::new(server.clone(), project, drop).ticket().await.map(Some),
    };
    let tickets = try_join_all(cli.folders.iter().map(locate)).await?;
    if let Some(file) = &cli.on_open_library {
        let hint =
            "give WS_ON_OPEN_LIBRARY a file on a volume that both containers have, with no space or colon in its path";
        preload::write_library(file)
            .map_err(|error| Problem::failed(format!("cannot write {}: {error}", file.display()), hint))?;
    }
    let on_open = match cli.on_open.is_on() {
        false => OnOpen::Off,
        true if cli.command.is_empty() && cli.on_open_library.is_none() => OnOpen::Offered,
        true => OnOpen::Given,
    };
    for (((project, root), (_, pulse)), ticket) in cli.folders.iter().zip(pulses).zip(tickets) {
        let options = Options {
            project: project.clone(),
            session: session.clone(),
            settle: cli.settle,
            checkpoint: cli.checkpoint.max(Duration::from_millis(100)),
            hydrate: Globs::new(&cli.selection.hydrate)?,
            hydrate_under: cli.selection.hydrate_under.unwrap_or(0),
            hydrate_budget: if cli.selection.hydrate_under == Some(0) { 0 } else { cli.hydrate_budget },
            only: only.clone(),
            abilities: Abilities {
                exchange: has(Ability::Exchange),
                leases: has(Ability::Leases),
                events: has(Ability::Events),
                times: true,
            },
        };
        attachments.push(runner::attach(Config {
            root: root.clone(),
            options,
            server: server.clone(),
            ticket,
            patience: cli.exit_patience,
            text_budget: cli.text_budget,
            pulse,
            on_open,
            at_point: |_| {},
        })?);
    }
    let stopped = || Problem::failed("the folder was detached before its files were there", "attach it again");
    for status in
        try_join_all(attachments.iter_mut().map(async |one| (&mut one.ready).await.map_err(|_| stopped())?)).await?
    {
        if cli.background {
            output::Output { is_json: true }.show(&status, |_| String::new());
            background::leave_caller(status.folder.as_ref()).map_err(system_problem)?;
        }
        tracing::info!(
            "attached {} to project {}, at change {}",
            text::one_line(&status.folder),
            status.project,
            status.change
        );
        output::warn(&render::empty_parts(&status));
        status.problem.iter().for_each(|problem| tracing::warn!("{problem}; {}", problem.hint));
    }
    Ok(())
}
