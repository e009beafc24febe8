//! `wsctl wait` and `who`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use ws_shared::proto::Attached;
use ws_shared::text::one_line;
use ws_shared::time::{millis, rfc3339};

use super::Outcome;
use super::folder::Context;
use super::output::{heading, table};
use super::source::{Scope, Source};
use crate::remote::query::{Item, Query};
use crate::runner::protocol::Command;
use crate::sync::status::WaitReport;

#[derive(clap::Args)]
pub struct Wait {
    /// A file, a folder, or a quoted glob such as 'results/*.json', which matches as in a shell
    #[arg(value_name = "PATH_OR_GLOB")]
    path: PathBuf,
    /// Wait until someone else changes, adds or deletes it, whatever is here now
    #[arg(long)]
    changed: bool,
    /// Give up after this long, and exit with 1 [default: never]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
}

pub fn wait(context: &Context, Wait { path, changed, timeout }: Wait) -> Outcome {
    let mut sidecar = context.connect(Some(&path))?;
    let command = Command::Wait {
        pattern: context.pattern_below("", &sidecar, &path)?,
        is_for_change: changed,
        timeout_ms: timeout.map(millis),
    };
    let report: WaitReport = sidecar.ask(command, None)?;
    context.output.show(&report, |report| report.paths.iter().map(|path| format!("{}\n", one_line(path))).collect());
    Ok(ExitCode::SUCCESS)
}

pub fn who(context: &Context, scope: Scope) -> Outcome {
    let pick = |item| if let Item::Attached(folder) = item { Some(folder) } else { None };
    let all = Source::open(context, scope, None)?.0.gather(Query::Who, pick)?;
    let row = |one: &Attached| {
        let texts =
            [&one.user, &one.agent, &one.session, &rfc3339(one.since), &one.change.to_string(), &one.only.join(",")];
        texts.map(|text| one_line(text).into_owned()).into()
    };
    context.output.show(&Vec::from_iter(all.iter().map(Attached::to_json)), |_| {
        table(heading("USER AGENT SESSION SINCE CHANGE ONLY").chain(all.iter().map(row)))
    });
    Ok(ExitCode::SUCCESS)
}
