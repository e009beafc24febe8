//! `wsctl log`, `changes` and `events`.

use std::path::PathBuf;
use std::process::ExitCode;

use ws_shared::change_name::ChangeName;
use ws_shared::proto::{Change, LogRequest, PathChange};
use ws_shared::text::one_line;
use ws_shared::time::rfc3339;

use super::Outcome;
use super::folder::Context;
use super::output::{JsonList, print, warn};
use super::source::{Scope, Source};
use crate::remote::query::{Item, Query};

const MAX_LISTED: usize = 10;

#[derive(clap::Args)]
pub struct Log {
    /// Only changes to this file, through its moves, or to this folder
    path: Option<PathBuf>,
    /// At most this many changes
    #[arg(short = 'n', long = "limit", value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Only changes after this one
    #[arg(long, value_name = "CHANGE")]
    since: Option<ChangeName>,
    /// Only this user's changes
    #[arg(long)]
    user: Option<String>,
    /// Only this agent's changes
    #[arg(long)]
    agent: Option<String>,
    /// Only this session's changes
    #[arg(long)]
    session: Option<String>,
    #[command(flatten)]
    scope: Scope,
}

#[derive(clap::Args)]
pub struct Events {
    /// Start after this change
    #[arg(long, value_name = "CHANGE", default_value = "0")]
    after: ChangeName,
    /// Wait for more, through outages and restarts
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    scope: Scope,
}

pub fn log(context: &Context, log: Log) -> Outcome {
    let (mut source, path) = Source::open(context, log.scope, log.path.as_ref())?;
    let [user, agent, session] = [log.user, log.agent, log.session].map(Option::unwrap_or_default);
    let filter = LogRequest {
        path,
        limit: log.limit.unwrap_or(0),
        since: source.number(log.since.unwrap_or_default())?,
        user,
        agent,
        session,
        ..LogRequest::default()
    };
    list(context, source, Query::Log(filter), "No change matches.")
}

pub fn changes(context: &Context, scope: Scope) -> Outcome {
    list(
        context,
        Source::open(context, scope, None)?.0,
        Query::Changes,
        "Nobody else has changed anything since your last visit, or this is your first.",
    )
}

fn list(context: &Context, mut source: Source, query: Query, if_none: &str) -> Outcome {
    let (mut json, mut is_empty) = (JsonList::default(), true);
    source.ask(query, &mut |item| {
        if let Item::Change(change) = item {
            is_empty = false;
            if context.output.is_json { json.push(&change.to_json()) } else { print(describe(&change)) }
        }
        Ok(())
    })?;
    if context.output.is_json {
        json.end()
    } else if is_empty {
        warn(if_none)
    }
    Ok(ExitCode::SUCCESS)
}

pub fn events(context: &Context, Events { after, follow, scope }: Events) -> Outcome {
    let mut source = Source::open(context, scope, None)?.0;
    let after = source.number(after)?;
    source.ask(Query::Events { after, follow }, &mut |item| {
        match item {
            Item::Change(change) => print(format!("{}\n", change.to_json())),
            Item::Offline(problem) => warn(&format!("warning: {}; trying again", one_line(&problem.message))),
            _ => {}
        }
        Ok(())
    })?;
    Ok(ExitCode::SUCCESS)
}

fn describe(change: &Change) -> String {
    let session =
        if change.session.is_empty() { String::new() } else { format!("  session {}", one_line(&change.session)) };
    let tags: String = change.tags.iter().map(|name| format!("  tag {}", one_line(name))).collect();
    let mut text = format!(
        "change {}  {}  {}{session}{tags}\n",
        change.number,
        rfc3339(change.time),
        one_line(&change.actor().to_string())
    );
    text.extend(change.message.lines().filter(|line| !line.is_empty()).map(|line| format!("    {}\n", one_line(line))));
    text + &list_paths(&change.paths[..change.paths.len().min(MAX_LISTED)], change.path_count, "      ") + "\n"
}

pub fn list_paths(paths: &[PathChange], total: u64, indent: &str) -> String {
    let describe = |one: &PathChange| {
        let from = if one.from.is_empty() { String::new() } else { format!("{} -> ", one_line(&one.from)) };
        format!("{indent}{:6} {from}{}\n", one_line(&one.op), one_line(&one.path))
    };
    let more =
        total.checked_sub(paths.len() as u64).filter(|more| *more > 0).map(|more| format!("{indent}and {more} more\n"));
    paths.iter().map(describe).chain(more).collect()
}
