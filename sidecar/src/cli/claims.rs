//! `wsctl claim`, `release` and `claims`.

use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;
use ws_shared::claim;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto;
use ws_shared::text::one_line;
use ws_shared::time::{millis, rfc3339};

use super::connection::Connection;
use super::folder::Context;
use super::output::{Bar, heading, table, warn};
use super::source::{Scope, Source};
use super::{NOT_SAVED, OVERTAKEN, Outcome, render};
use crate::remote::query::{Item, Query};
use crate::runner::protocol::{Claiming, Command, Released};
use crate::sync::status::SyncReport;

#[derive(clap::Args)]
pub struct Claim {
    /// Any text that those who share out the work agree on, such as a task's path
    #[arg(required_unless_present = "any", conflicts_with = "any", value_parser = parse_name)]
    name: Option<String>,
    /// Take the first of these that nobody has, this folder included
    #[arg(long, value_name = "NAME", num_args = 1.., value_parser = parse_name)]
    any: Vec<String>,
    /// How long it outlives this folder's sidecar
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_ttl)]
    ttl: Duration,
    /// How long to wait for it
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = humantime::parse_duration)]
    wait: Duration,
}

#[derive(clap::Args)]
pub struct Release {
    #[arg(value_parser = parse_name)]
    name: String,
    /// How long to wait for the save. The claim is released once that is done, however late. A held file does not keep it
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

// The options of `wsctl run`.
#[derive(clap::Args)]
pub struct ForRun {
    /// Wait for this claim, run on the newest files, save even if the command fails, and release it unless the folder had it before. If it is lost meanwhile, save nothing and exit with 4
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    pub claim: Option<String>,
    /// How long the claim outlives this folder's sidecar [default: 30s]
    #[arg(long, value_name = "TIME", requires = "claim", value_parser = parse_ttl)]
    ttl: Option<Duration>,
    /// How long to wait for the claim, before exiting with 4 [default: for good]
    #[arg(long, value_name = "TIME", requires = "claim", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
}

fn parse_name(name: &str) -> Result<String, String> {
    claim::check_name(name).map(|()| name.to_owned()).map_err(|problem| problem.hint)
}

fn parse_ttl(text: &str) -> Result<Duration, String> {
    let ttl = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    claim::check_ttl(millis(ttl)).map(|()| ttl).map_err(|problem| problem.message)
}

/// None if someone else came first, which has been reported.
pub fn unless_overtaken<T>(outcome: Result<T, Problem>) -> Result<Option<T>, Problem> {
    match outcome {
        Err(problem) if problem.code == Code::Exists => {
            warn(&problem.report());
            Ok(None)
        }
        other => other.map(Some),
    }
}

fn take(sidecar: &mut Connection, request: Claiming) -> Result<Option<proto::Claim>, Problem> {
    unless_overtaken(sidecar.ask(Command::Claim { request }, Some(Bar::new("Claiming"))))
}

pub fn claim(context: &Context, Claim { name, any, ttl, wait }: Claim) -> Outcome {
    let (is_for_another, names) = (name.is_none(), name.into_iter().chain(any).collect());
    let request = Claiming { names, ttl_ms: millis(ttl), wait_ms: millis(wait), is_for_another, is_for_run: false };
    let Some(taken) = take(&mut context.connect(None)?, request)? else { return Ok(OVERTAKEN.into()) };
    context.output.show(&taken.to_json(), |_| taken.name.clone());
    Ok(ExitCode::SUCCESS)
}

impl ForRun {
    /// Returns whether the command may run.
    pub fn take(&self, sidecar: &mut Connection) -> Result<bool, Problem> {
        let Some(name) = self.claim.clone() else { return Ok(true) };
        let (ttl_ms, wait_ms) = (millis(self.ttl.unwrap_or(claim::DEFAULT_TTL)), self.wait.map_or(u64::MAX, millis));
        Ok(take(sidecar, Claiming { names: vec![name], ttl_ms, wait_ms, is_for_another: false, is_for_run: true })?
            .is_some())
    }

    /// After the run's save, which gave `code`. Returns the exit code.
    pub fn release(&self, sidecar: &mut Connection, code: u8, is_pending: bool) -> u8 {
        // The sidecar releases it when this connection has ended and the work is saved.
        let Some(name) = self.claim.clone().filter(|_| !is_pending) else { return code };
        match sidecar.ask(Command::Release { name, timeout_ms: millis(claim::DEFAULT_TTL) }, None) {
            // Work that was accepted was accepted in time, and to do it again would do it twice.
            Ok(Released { loss: Some(loss), was_used: false, .. }) if code != OVERTAKEN => {
                warn(&loss.report());
                OVERTAKEN
            }
            Ok(_) => code,
            Err(problem) => {
                warn(&format!("warning: {}", render::problem(&problem)));
                code
            }
        }
    }
}

pub fn release(context: &Context, Release { name, timeout }: Release) -> Outcome {
    let command = Command::Release { name: name.clone(), timeout_ms: millis(timeout) };
    let Released { is_released, loss, report, .. } = context.connect(None)?.ask(command, Some(Bar::new("Saving")))?;
    let caused =
        report.caused.map(|all| all.into_iter().filter(|notice| loss.is_none() || notice.path != name).collect());
    let report = SyncReport { caused, ..report };
    warn(&render::warnings(&report));
    let shown = json!({"name": name, "released": is_released, "lost": loss.is_some(), "saved": report.is_saved, "change": report.status.change});
    let code = match (&loss, report.is_saved) {
        (Some(_), _) => OVERTAKEN,
        (None, false) => NOT_SAVED,
        (None, true) => 0,
    };
    loss.iter().for_each(|loss| warn(&loss.report()));
    if !report.is_saved {
        let claim = if is_released { "the claim is released all the same" } else { "the claim is released once it is" };
        warn(&format!("error: work is not saved; {claim}\n{}", render::unsaved(&report.status)));
    }
    context.output.show(&shown, |_| {
        if code == 0 { format!("Released {name}, at change {}", report.status.change) } else { String::new() }
    });
    Ok(code.into())
}

pub fn list(context: &Context, scope: Scope) -> Outcome {
    let pick = |item| if let Item::Claim(claim) = item { Some(claim) } else { None };
    let all = Source::open(context, scope, None)?.0.gather(Query::Claims, pick)?;
    let row = |one: &proto::Claim| {
        let names = [&one.name, &one.user, &one.agent, &one.session].map(|name| one_line(name).into_owned());
        names.into_iter().chain([rfc3339(one.since)]).collect()
    };
    context.output.show(&Vec::from_iter(all.iter().map(proto::Claim::to_json)), |_| {
        table(heading("NAME USER AGENT SESSION SINCE").chain(all.iter().map(row)))
    });
    Ok(ExitCode::SUCCESS)
}
