//! `wsctl log`.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::{Value, json};
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{Change, LogRequest, op};
use ws_shared::text::one_line;
use ws_shared::time::rfc3339;

use super::folder::Context;
use super::output::print;
use super::{Outcome, block_on};
use crate::remote::credentials::Credentials;
use crate::remote::{Server, Session};
use crate::runner::protocol::Command;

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
    since: Option<u64>,
    /// Only this user's changes
    #[arg(long)]
    user: Option<String>,
    /// Only this agent's changes
    #[arg(long)]
    agent: Option<String>,
    /// Only this session's changes
    #[arg(long)]
    session: Option<String>,
    /// Ask the server about this project, outside a folder
    #[arg(long)]
    project: Option<String>,
}

pub fn log(context: &Context, server: Option<String>, log: Log) -> Outcome {
    let mut filter = LogRequest {
        path: log
            .path
            .as_ref()
            .map(|path| path.to_string_lossy().trim_start_matches("./").trim_matches('/').to_owned())
            .filter(|path| path != ".")
            .unwrap_or_default(),
        limit: log.limit.unwrap_or(0),
        since: log.since.unwrap_or(0),
        user: log.user.unwrap_or_default(),
        agent: log.agent.unwrap_or_default(),
        session: log.session.unwrap_or_default(),
    };
    let (is_json, mut count) = (context.output.is_json, 0);
    let mut show = |change: Change| {
        print(&if is_json {
            format!("{}{}", if count == 0 { '[' } else { ',' }, change_json(&change))
        } else {
            describe(&change)
        });
        count += 1;
    };
    if let Some(project) = log.project {
        let each = |change| {
            show(change);
            Ok(())
        };
        block_on(async {
            Session::new(Server::new(Credentials::find(server)?)?, &project, drop).log(filter, each).await
        })?;
    } else {
        let outside = |problem: Problem| {
            if problem.code == Code::NotFound {
                Problem { hint: "name a project with --project, or go to a folder".into(), ..problem }
            } else {
                problem
            }
        };
        let mut sidecar = context.connect(log.path.as_ref()).map_err(outside)?;
        filter.path = log.path.map(|path| sidecar.relative(&context.here, &path)).transpose()?.unwrap_or_default();
        sidecar
            .ask_for_items::<()>(Command::Log { filter }, None, |item| serde_json::from_value(item).map(&mut show))?;
    }
    if is_json {
        print(if count == 0 { "[]\n" } else { "]\n" });
    }
    Ok(ExitCode::SUCCESS)
}

fn change_json(change: &Change) -> Value {
    let path = |one: &ws_shared::proto::PathChange| match one.op.as_str() {
        op::MOVE => json!({"path": one.path, "op": one.op, "from": one.from}),
        _ => json!({"path": one.path, "op": one.op}),
    };
    json!({
        "change": change.number,
        "commit": change.commit,
        "time": rfc3339(change.time),
        "user": change.user,
        "agent": Some(&change.agent).filter(|agent| !agent.is_empty()),
        "session": change.session,
        "message": change.message,
        "paths": change.paths.iter().map(path).collect::<Vec<_>>(),
        "path_count": change.path_count,
    })
}

fn describe(change: &Change) -> String {
    let session =
        if change.session.is_empty() { String::new() } else { format!("  session {}", one_line(&change.session)) };
    let mut text = format!(
        "change {}  {}  {}{session}\n",
        change.number,
        rfc3339(change.time),
        one_line(&change.actor().to_string())
    );
    text.extend(change.message.lines().filter(|line| !line.is_empty()).map(|line| format!("    {}\n", one_line(line))));
    for one in change.paths.iter().take(MAX_LISTED) {
        let from = if one.from.is_empty() { String::new() } else { format!("{} -> ", one_line(&one.from)) };
        text += &format!("      {:6} {from}{}\n", one_line(&one.op), one_line(&one.path));
    }
    if let Some(more @ 1..) = change.path_count.checked_sub(MAX_LISTED as u64) {
        text += &format!("      and {more} more\n");
    }
    text + "\n"
}
