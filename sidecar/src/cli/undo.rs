//! `wsctl revert` and `restore`.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;
use ws_shared::proto::{self, PathChange, UndoRequest, Undone};
use ws_shared::text::{count, one_line};

use super::folder::Context;
use super::history::list_paths;
use super::output::{print_content, warn};
use super::source::{Scope, Source};
use super::wsctl::parse_message;
use super::{Outcome, render};
use crate::remote::query::{Item, Query};
use crate::sync::status::PathProblem;

#[derive(clap::Args)]
pub struct Revert {
    #[arg(value_name = "CHANGE", required_unless_present = "session", conflicts_with = "session")]
    changes: Vec<u64>,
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
    at: u64,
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

pub fn revert(context: &Context, Revert { changes, session, options }: Revert) -> Outcome {
    undo(context, options, None, |_| UndoRequest {
        changes,
        of_session: session.unwrap_or_default(),
        ..UndoRequest::default()
    })
}

pub fn restore(context: &Context, Restore { path, at, exact, options }: Restore) -> Outcome {
    undo(context, options, Some(path), |path| UndoRequest {
        restore: Some(proto::Restore { path, at, exact }),
        ..UndoRequest::default()
    })
}

fn undo(
    context: &Context,
    options: Options,
    path: Option<PathBuf>,
    request: impl FnOnce(String) -> UndoRequest,
) -> Outcome {
    let Options { dry_run, skip_conflicts, message, scope } = options;
    let ((mut source, path), mut undone) = (Source::open(context, scope, path.as_ref())?, Undone::default());
    if !dry_run {
        source.sync();
    }
    let request = UndoRequest { dry_run, skip_conflicts, message: message.unwrap_or_default(), ..request(path) };
    source.ask(Query::Undo(request), &mut |item| {
        if let Item::Undone(answer) = item {
            undone = answer;
        }
        Ok(())
    })?;
    if undone.change > 0 {
        source.sync();
    }
    let Undone { change, paths, path_count, conflicts, patch, gone } = undone;
    let conflicts: Vec<_> =
        conflicts.into_iter().map(|one| PathProblem { path: one.path, reason: one.reason, hint: one.hint }).collect();
    let is_stopped = !conflicts.is_empty() && !skip_conflicts;
    let shown = json!({"change": (change > 0).then_some(change), "dry_run": dry_run, "paths": paths.iter().map(PathChange::to_json).collect::<Vec<_>>(),
  "path_count": path_count, "conflicts": conflicts, "gone": gone, "patch": dry_run.then_some(&patch)});
    context.output.show(&shown, |_| match (list_paths(&paths, path_count, "  "), path_count) {
        _ if is_stopped => String::new(),
        (_, 0) if !gone.is_empty() => "Nothing to change in the files that are still there".into(),
        (_, 0) => "Nothing to change: the files are like that already".into(),
        (list, _) if dry_run => format!("This would change {}:\n{list}", count(path_count as usize, "file")),
        (list, _) => format!("Saved as change {change}:\n{list}"),
    });
    if !context.output.is_json && !is_stopped {
        print_content(patch.as_bytes());
    }
    if is_stopped {
        warn(
            &(render::problems("error: nothing was changed, because of conflicts with later work", &conflicts)
                + "  hint: --skip-conflicts undoes the rest"),
        );
        return Ok(ExitCode::FAILURE);
    } else if !conflicts.is_empty() {
        warn(&render::problems("warning: skipped", &conflicts));
    }
    if !gone.is_empty() {
        warn(&render::section(
            "warning: left alone, as they were deleted since, or moved and edited at once",
            gone.iter().map(|path| one_line(path).into()),
        ));
    }
    Ok(ExitCode::SUCCESS)
}
