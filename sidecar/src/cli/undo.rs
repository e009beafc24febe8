//! `wsctl revert`, `restore` and `project merge`: changes that the server makes.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;
use ws_shared::change_name::ChangeName;
use ws_shared::problem::Problem;
use ws_shared::proto::{self, MergeRequest, PathChange, UndoRequest, Undone};
use ws_shared::text::{count, one_line};

use super::folder::Context;
use super::history::list_paths;
use super::output::{print_content, warn};
use super::source::{Scope, Source};
use super::wsctl::parse_message;
use super::{OVERTAKEN, Outcome, render};
use crate::remote::credentials::Credentials;
use crate::remote::query::{Item, Query};
use crate::sync::status::PathProblem;

#[derive(clap::Args)]
pub struct Revert {
    #[arg(value_name = "CHANGE", required_unless_present_any = ["session", "agent"], conflicts_with_all = ["session", "agent", "since"])]
    changes: Vec<ChangeName>,
    /// Every change of this agent, whoever it acted for
    #[arg(long, conflicts_with = "session", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    agent: Option<String>,
    /// With --agent: only its changes after this one
    #[arg(long, value_name = "CHANGE", requires = "agent", conflicts_with = "session")]
    since: Option<ChangeName>,
    /// Every change of this session
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    session: Option<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub struct Restore {
    /// A file or a folder
    path: PathBuf,
    /// As it was after this change
    #[arg(long, value_name = "CHANGE")]
    at: ChangeName,
    /// Also delete the files that the folder has gained since
    #[arg(long)]
    exact: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
struct Options {
    /// Show the effect, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Undo what can be, and leave the files where later work is in the way
    #[arg(long)]
    skip_conflicts: bool,
    /// The new change's message
    #[arg(short, long, allow_hyphen_values = true, value_parser = parse_message)]
    message: Option<String>,
    #[command(flatten)]
    scope: Scope,
}

#[derive(clap::Args)]
pub struct Merge {
    fork: String,
    /// Show the patch and the conflicts, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Save what conflicts as a folder would, with conflict copies, instead of changing nothing
    #[arg(long)]
    keep_both: bool,
    /// The new change's message
    #[arg(short, long, allow_hyphen_values = true, value_parser = parse_message)]
    message: Option<String>,
}

pub fn revert(context: &Context, Revert { changes, agent, since, session, options }: Revert) -> Outcome {
    undo(context, options, None, |source, _| {
        Ok(UndoRequest {
            changes: changes.into_iter().map(|name| source.number(name)).collect::<Result<_, _>>()?,
            of_session: session.unwrap_or_default(),
            of_agent: agent.unwrap_or_default(),
            since: source.number(since.unwrap_or_default())?,
            ..UndoRequest::default()
        })
    })
}

pub fn restore(context: &Context, Restore { path, at, exact, options }: Restore) -> Outcome {
    undo(context, options, Some(path), |source, path| {
        Ok(UndoRequest {
            restore: Some(proto::Restore { path, at: source.number(at)?, exact }),
            ..UndoRequest::default()
        })
    })
}

fn undo(
    context: &Context,
    options: Options,
    path: Option<PathBuf>,
    request: impl FnOnce(&mut Source, String) -> Result<UndoRequest, Problem>,
) -> Outcome {
    let Options { dry_run, skip_conflicts, message, scope } = options;
    let (mut source, path) = Source::open(context, scope, path.as_ref())?;
    let request =
        UndoRequest { dry_run, skip_conflicts, message: message.unwrap_or_default(), ..request(&mut source, path)? };
    let undone = change_project(&mut source, Query::Undo(request), dry_run)?;
    let is_stopped = !undone.conflicts.is_empty() && !skip_conflicts;
    let conflicts = show(context, &undone, dry_run, is_stopped, "Nothing to change: the files are like that already");
    if is_stopped {
        warn(
            &(render::problems("error: nothing was changed, because of conflicts with later work", &conflicts)
                + "  hint: --skip-conflicts undoes the rest"),
        );
        return Ok(ExitCode::FAILURE);
    }
    warn(&render::problems("warning: skipped", &conflicts));
    let title = "warning: left alone, as they were deleted since, or moved and edited at once";
    warn(&render::section(title, undone.gone.iter().map(|path| one_line(path).into())));
    Ok(ExitCode::SUCCESS)
}

/// Inside a folder it has the sidecar's token, unless it is given one.
pub fn merge(context: &Context, Merge { fork, dry_run, keep_both, message }: Merge) -> Outcome {
    let credentials = Credentials::find(context.server.clone())?;
    let mut source = match context.connect(None).ok().filter(|_| !credentials.is_token_given()) {
        Some(sidecar) => Source::Folder(sidecar, context.here.clone()),
        None => Source::Project(credentials, fork.clone()),
    };
    // The work of a folder of the fork is a part of what a dry run must show.
    if dry_run {
        source.sync();
    }
    let request = MergeRequest { dry_run, keep_both, message: message.unwrap_or_default(), session: String::new() };
    let merged = change_project(&mut source, Query::Merge { fork, request }, dry_run)?;
    let is_stopped = !merged.conflicts.is_empty() && !keep_both;
    let conflicts = show(
        context,
        &merged,
        dry_run,
        is_stopped && !dry_run,
        "Nothing to merge: the fork has nothing new since its last merge. If that was reverted, revert the revert",
    );
    let title = match (is_stopped, dry_run) {
        (true, true) => "error: nothing would be merged, because of conflicts",
        (true, false) => "error: nothing was merged, because of conflicts",
        (false, _) => "warning: left as the source has them",
    };
    warn(&render::problems(title, &conflicts));
    Ok(if is_stopped { OVERTAKEN.into() } else { ExitCode::SUCCESS })
}

/// A folder saves its own work first, and has the result afterwards.
fn change_project(source: &mut Source, query: Query, is_dry_run: bool) -> Result<Undone, Problem> {
    if !is_dry_run {
        source.sync();
    }
    let outcome = source.get(query, Item::undone)?;
    if outcome.change > 0 {
        source.sync();
    }
    Ok(outcome)
}

/// Returns the conflicts.
fn show(context: &Context, outcome: &Undone, dry_run: bool, is_stopped: bool, if_none: &str) -> Vec<PathProblem> {
    let Undone { change, paths, path_count, conflicts, patch, gone } = outcome;
    let conflicts: Vec<_> = conflicts
        .iter()
        .map(|one| PathProblem { path: one.path.clone(), reason: one.reason.clone(), hint: one.hint.clone() })
        .collect();
    let shown = json!({
        "change": (*change > 0).then_some(change),
        "dry_run": dry_run,
        "paths": paths.iter().map(PathChange::to_json).collect::<Vec<_>>(),
        "path_count": path_count,
        "conflicts": conflicts,
        "gone": gone,
        "patch": dry_run.then_some(patch),
    });
    context.output.show(&shown, |_| match (list_paths(paths, *path_count, "  "), path_count) {
        _ if is_stopped => String::new(),
        (_, 0) if !gone.is_empty() => "Nothing to change in the files that are still there".into(),
        (_, 0) if !conflicts.is_empty() => "Nothing to change in the files that have no conflict".into(),
        (_, 0) => if_none.into(),
        (list, _) if dry_run => format!("This would change {}:\n{list}", count(*path_count as usize, "file")),
        (list, _) => format!("Saved as change {change}:\n{list}"),
    });
    if !context.output.is_json && !is_stopped {
        print_content(patch.as_bytes());
    }
    conflicts
}
