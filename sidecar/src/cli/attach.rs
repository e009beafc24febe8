//! `wsctl attach`: starting a sidecar that outlives us.

use std::ffi::OsString;
use std::io::Read;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use ws_shared::problem::Problem;
use ws_shared::text::one_line;

use super::output::{self, Bar, Output};
use super::sidecar::Selection;
use super::{Outcome, render, system_problem};
use crate::sync::status::Status;

const PROGRAM: &str = "ws-sidecar";

pub fn attach(output: Output, server: Option<String>, project: &str, folder: &Path, selection: &Selection) -> Outcome {
    if project.contains('=') || project.starts_with('-') {
        return Err(Problem::invalid(
            format!("'{project}' cannot be a project's name"),
            "run `wsctl attach PROJECT DIR`",
        ));
    }
    let beside =
        std::env::current_exe().map(|own| own.with_file_name(PROGRAM)).ok().filter(|program| program.is_file());
    let mut pair = OsString::from(format!("{project}="));
    pair.push(folder);
    let mut command = Command::new(beside.unwrap_or_else(|| PROGRAM.into()));
    command.arg(pair).arg("--background").envs(server.map(|server| ("WS_SERVER", server)));
    command
        .args(selection.hydrate.iter().map(|glob| format!("--hydrate={glob}")))
        .args(selection.only.iter().map(|part| format!("--only={part}")))
        .args(selection.hydrate_under.map(|size| format!("--hydrate-under={size}")));
    let cannot_start =
        |error| Problem::failed(format!("cannot start {PROGRAM}: {error}"), "install it beside wsctl, or on the PATH");
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(cannot_start)?;

    // Both pipes end when the sidecar is ready, or has failed.
    let (bar, mut errors) = (Bar::new("Attaching"), child.stderr.take());
    let errors = std::thread::spawn(move || read_all(&mut errors));
    let status = serde_json::from_slice::<Status>(&read_all(&mut child.stdout));
    drop(bar);
    let Ok(status) = status else {
        output::warn(&String::from_utf8_lossy(&errors.join().unwrap_or_default()));
        return Ok(ExitCode::from(if child.wait().map_err(system_problem)?.code() == Some(2) { 2 } else { 1 }));
    };
    if status.problem.is_some() || !status.held.is_empty() {
        output::warn(&format!("warning: {}", render::unsaved(&Status { pending: Vec::new(), ..status.clone() })));
    }
    output::warn(&render::empty_parts(&status));
    output.show(&status, |status| {
        format!("Attached {} to {}, at change {}", one_line(&status.folder), status.project, status.change)
    });
    Ok(ExitCode::SUCCESS)
}

fn read_all(pipe: &mut Option<impl Read>) -> Vec<u8> {
    let mut bytes = Vec::new();
    pipe.as_mut().map(|pipe| pipe.read_to_end(&mut bytes));
    bytes
}
