//! The commands that a folder's sidecar carries out.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use ws_shared::problem::{Code, Problem};
use ws_shared::proto::note;
use ws_shared::text::{count, one_line};
use ws_shared::time::millis;

use super::child::{self, ALL_SIGNALS, Signals};
use super::claims::{ForRun, unless_overtaken};
use super::connection::{Connection, resolve};
use super::output::{self, Bar, Output};
use super::preload::OnOpen;
use super::{NOT_SAVED, OVERTAKEN, Outcome, block_on, render};
use crate::runner::protocol::Command;
use crate::sync::SyncRequest;
use crate::sync::status::{CLAIM_LOST, FilesReport, PathStatus, ROLLED_BACK, ShownNotice, Status, SyncReport};
use crate::texts::TextProgress;

pub struct Context {
    pub here: PathBuf,
    pub output: Output,
    /// As given with --server.
    pub server: Option<String>,
}

impl Context {
    /// The folder that we are in, or else the one that `path` is in.
    pub fn connect(&self, path: Option<&PathBuf>) -> Result<Connection, Problem> {
        Connection::find(&self.here).or_else(|problem| match path {
            Some(path) if problem.code == Code::NotFound => Connection::find(&resolve(&self.here, path)),
            _ => Err(problem),
        })
    }

    pub fn status(&self, path: Option<PathBuf>) -> Outcome {
        let mut sidecar = self.connect(path.as_ref())?;
        match path.map(|path| sidecar.relative(&self.here, &path)).transpose()? {
            None => self.output.show(&sidecar.ask::<Status>(Command::Status { path: None }, None)?, render::status),
            path => self.output.show(&sidecar.ask::<PathStatus>(Command::Status { path }, None)?, render::path_status),
        }
        Ok(ExitCode::SUCCESS)
    }

    pub fn sync(&self, request: SyncRequest, timeout: Duration, awaits_text: bool, is_strict: bool) -> Outcome {
        let (mut sidecar, started) = (self.connect(None)?, Instant::now());
        let mut report = match save(&mut sidecar, request, timeout) {
            Ok(report) => report,
            Err(code) => return Ok(code.into()),
        };
        let mut has_text = true;
        if awaits_text && report.not_landed.is_none() {
            let wait = Command::AwaitText { timeout_ms: millis(timeout.saturating_sub(started.elapsed())) };
            (has_text, report.status.text) = sidecar.ask(wait, Some(Bar::new("Reading documents")))?;
        }
        if is_strict && report.caused.is_none() {
            return Err(Problem::invalid(
                "this folder's sidecar does not know --strict",
                "restart it with the same version as wsctl",
            ));
        }
        let code = match self.conclude(&report, Some(saved(&report))) {
            0 if is_strict && report.has_caused(note::CONFLICT) => OVERTAKEN,
            code => code,
        };
        if has_text {
            Ok(code.into())
        } else {
            output::warn(&text_problem(&report.status.text).report());
            Ok(code.max(1).into())
        }
    }

    pub fn run(
        &self,
        message: Option<String>,
        timeout: Duration,
        (is_atomic, claiming): (bool, &ForRun),
        on_open: &OnOpen,
        command: &[OsString],
    ) -> Outcome {
        let mut sidecar = self.connect(None)?;
        let variables = on_open.for_command(&sidecar.root);
        if !claiming.take(&mut sidecar)? {
            return Ok(OVERTAKEN.into());
        }
        let start = match (message.clone(), claiming.claim.clone()) {
            (message, Some(name)) => Command::RunUnderClaim { message, is_atomic, name },
            (message, None) if is_atomic => Command::RunAtomically { message },
            (message, None) => Command::Run { message },
        };
        let may_roll_back = is_atomic || claiming.claim.is_some();
        match sidecar.ask::<()>(start, None) {
            Err(problem) if may_roll_back && problem.code == Code::Unavailable => {
                output::warn(&problem.report());
                return Ok(NOT_SAVED.into());
            }
            started => {
                if unless_overtaken(started)?.is_none() {
                    return Ok(OVERTAKEN.into());
                }
            }
        }
        // If this process is killed, the run and its claim must last for as long as the command can write.
        let _shared = may_roll_back.then(|| sidecar.share_with_children()).transpose()?;
        let code = block_on(async { child::run(command, variables, &mut Signals::catch(&ALL_SIGNALS)?).await })?;
        // Standard output is the command's.
        let outcome = save(&mut sidecar, SyncRequest { message, ..SyncRequest::default() }, timeout);
        let is_pending = outcome.as_ref().map_or(true, |report| !report.is_saved && !report.status.pending.is_empty());
        let is_undone = |one: &ShownNotice| {
            is_atomic && one.kind == ROLLED_BACK
                || one.kind == CLAIM_LOST && one.copy.is_some() && Some(&one.path) == claiming.claim.as_ref()
        };
        let saved = match outcome {
            Ok(report) if report.caused.iter().flatten().any(is_undone) => {
                let report = SyncReport { is_saved: false, ..report };
                output::warn(&render::warnings(&report));
                if !report.status.behind.is_empty() {
                    output::warn(&render::reasons("warning: not up to date", &report.status.behind));
                }
                self.output.show(&report, |_| String::new());
                OVERTAKEN
            }
            Ok(report) => self.conclude(&report, self.output.is_json.then(|| saved(&report))),
            Err(code) => code,
        };
        let saved = claiming.release(&mut sidecar, saved, is_pending);
        Ok(if code == 0 { saved } else { code }.into())
    }

    fn conclude(&self, report: &SyncReport, done: Option<String>) -> u8 {
        output::warn(&render::warnings(report));
        let code = match &report.not_landed {
            _ if !report.is_saved => {
                output::warn(&format!("error: work is not saved\n{}", render::unsaved(&report.status)));
                NOT_SAVED
            }
            Some(problem) => {
                output::warn(&format!(
                    "error: nothing here is unsaved, but the folder is not up to date: {}",
                    render::problem(problem)
                ));
                1
            }
            None => 0,
        };
        if code == 0 && !report.status.behind.is_empty() {
            output::warn(&render::reasons("warning: not up to date", &report.status.behind));
        }
        done.into_iter().for_each(|done| self.output.show(report, |_| if code == 0 { done } else { String::new() }));
        code
    }

    pub fn detach(&self, folder: Option<PathBuf>) -> Outcome {
        let mut sidecar = Connection::find(&folder.map_or(self.here.clone(), |folder| resolve(&self.here, &folder)))?;
        let report: SyncReport = sidecar.ask(Command::Detach, Some(Bar::new("Saving")))?;
        let done = format!(
            "Detached {}: everything is saved, at change {}",
            one_line(&report.status.folder),
            report.status.change
        );
        Ok(self.conclude(&report, Some(done)).into())
    }

    /// `words` are what it does, and what it did.
    pub fn change_files(
        &self,
        paths: &[PathBuf],
        words: [&'static str; 2],
        command: fn(Vec<String>) -> Command,
    ) -> Outcome {
        let mut sidecar = self.connect(paths.first())?;
        let patterns = paths.iter().map(|path| self.pattern(&sidecar, path)).collect::<Result<_, _>>()?;
        let report: FilesReport = sidecar.ask(command(patterns), Some(Bar::new(words[0])))?;
        let says_nothing = report.paths.is_empty() && !report.failed.is_empty();
        self.output.show(&report, |report| {
            if says_nothing {
                String::new()
            } else {
                format!("{} {}", words[1], render::files(report.paths.len(), report.bytes))
            }
        });
        if report.failed.is_empty() {
            return Ok(ExitCode::SUCCESS);
        }
        output::warn(&render::problems(&format!("error: not {}", words[1].to_lowercase()), &report.failed));
        Ok(ExitCode::FAILURE)
    }

    /// A glob without a slash matches at any depth below where we are.
    pub fn pattern(&self, sidecar: &Connection, path: &Path) -> Result<String, Problem> {
        self.pattern_below("**/", sidecar, path)
    }

    /// `depth` goes between where we are and a glob without a slash.
    pub fn pattern_below(&self, depth: &str, sidecar: &Connection, path: &Path) -> Result<String, Problem> {
        let text = path.to_string_lossy();
        let is_glob = text.contains(['*', '?', '[', '{']) && self.here.join(path).symlink_metadata().is_err();
        match sidecar.relative(&self.here, Path::new(".")) {
            Ok(folder) if is_glob && !folder.is_empty() && !text.contains('/') => {
                Ok(format!("{}/{depth}{text}", globset::escape(&folder)))
            }
            _ => sidecar.relative(&self.here, path),
        }
    }
}

/// The error is an exit code, and has been reported.
fn save(sidecar: &mut Connection, request: SyncRequest, timeout: Duration) -> Result<SyncReport, u8> {
    sidecar.ask(Command::Sync { request, timeout_ms: millis(timeout) }, Some(Bar::new("Saving"))).map_err(|problem| {
        output::warn(&problem.report());
        if problem.code == Code::Unavailable { NOT_SAVED } else { 1 }
    })
}

fn saved(SyncReport { status, .. }: &SyncReport) -> String {
    format!("{}: saved, at change {}\n{}", status.project, status.change, render::conflicts(status))
}

fn text_problem(progress: &TextProgress) -> Problem {
    let message = format!("the text of {} is not here yet", count(progress.pending, "document"));
    match &progress.problem {
        Some(cause) => Problem::failed(format!("{message}: {cause}"), &cause.hint),
        None => Problem::failed(
            message,
            "run it again, with a longer --timeout; if that is no use, check that the server runs a parser",
        ),
    }
}
