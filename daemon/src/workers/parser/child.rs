//! Running `wsd extract` on one document, and telling from its end what the document did.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, bail};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Command;
use ws_shared::document::{Markup, status};
use ws_shared::proto::Description;

use super::extract::{FINDING_FILE, Finding, Limits};

/// The limit counts processor time, so that a busy machine fails no document. This bounds the wait.
const WALL_TIMES: u32 = 30;
const PANIC: i32 = 101;

/// Ends the child and the OCR programs that it started.
struct ProcessGroup(Option<Pid>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.0.map(|group| kill_process_group(group, Signal::KILL));
    }
}

pub async fn run(limits: &Limits, folder: &Path, markup: Option<Markup>, has_only_ends: bool) -> Result<Finding> {
    let errors = tokio::fs::File::create(folder.join("errors")).await?.into_std().await;
    let kept = ["PATH", "TESSDATA_PREFIX"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    // This is our own program even after an upgrade has replaced the file. It gets none of our secrets.
    let mut child = Command::new("/proc/self/exe")
        .arg0("wsd")
        .arg("extract")
        .args(limits.arguments())
        .args(markup.map(|markup| format!("--markup={}", markup.name())))
        .args(has_only_ends.then_some("--only-ends"))
        .env_clear()
        .envs(kept)
        .current_dir(folder)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(errors)
        .process_group(0)
        .spawn()?;
    let mut group = ProcessGroup(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));

    let patience = Duration::from_secs(limits.seconds()).saturating_mul(WALL_TIMES);
    let Ok(end) = tokio::time::timeout(patience, child.wait()).await else { return Ok(limits.out_of_time()) };
    group.0 = None;
    let (end, errors) = (end?, tokio::fs::read(folder.join("errors")).await?);
    let errors = String::from_utf8_lossy(&errors);
    match (end.code(), end.signal().and_then(Signal::from_named_raw)) {
        (Some(0), _) => {
            let finding: Finding = serde_json::from_slice(&tokio::fs::read(folder.join(FINDING_FILE)).await?)?;
            Ok(Finding { met_limit: finding.met_limit || has_only_ends, ..finding })
        }
        (_, Some(Signal::XCPU)) => Ok(limits.out_of_time()),
        // The kernel kills a process that exhausts a container's memory.
        (_, signal) if errors.contains("memory allocation") || signal == Some(Signal::KILL) => {
            Ok(limits.out_of_memory())
        }
        (Some(PANIC), _) | (_, Some(Signal::ABORT | Signal::SEGV | Signal::BUS | Signal::ILL)) => {
            Ok(Description::new(status::FAILED, "it is damaged in a way that the parser cannot get past").into())
        }
        _ => bail!("`wsd extract` ended with {end}: {}", errors.lines().last().unwrap_or_default()),
    }
}
