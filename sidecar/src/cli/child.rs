//! Running a user's command, with our signals and without our token.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;

use futures_util::future::select_all;
use rustix::process::{Pid, Signal, getpgrp, kill_process};
use tokio::signal::unix::{SignalKind, signal};
use ws_shared::problem::Problem;

use super::preload::{self, Variables};
use super::{output, system_problem};
use crate::remote::credentials::SECRET_VARIABLES;

pub const STOP_SIGNALS: [Signal; 4] = [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT];
pub const ALL_SIGNALS: [Signal; 6] = [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2];

pub struct Signals(Vec<(Signal, tokio::signal::unix::Signal)>);

impl Signals {
    pub fn catch(wanted: &[Signal]) -> Result<Self, Problem> {
        let caught = wanted.iter().map(|one| Ok((*one, signal(SignalKind::from_raw(one.as_raw()))?)));
        caught.collect::<Result<_, _>>().map(Self).map_err(system_problem)
    }

    pub async fn next(&mut self) -> Signal {
        let (_, which, _) = select_all(self.0.iter_mut().map(|(_, stream)| Box::pin(stream.recv()))).await;
        self.0[which].0
    }
}

/// Returns its exit code, as a shell would.
pub async fn run(command: &[OsString], variables: Variables, signals: &mut Signals) -> Result<u8, Problem> {
    let Some((program, arguments)) = command.split_first() else { return Ok(0) };
    if variables.iter().any(|(name, _)| *name == preload::PRELOAD) {
        let program = program.clone();
        let fetching = tokio::task::spawn_blocking(move || preload::fetch_program(&program));
        tokio::select! {
            fetched = fetching => fetched.map_err(|error| system_problem(error.into()))??,
            signal = signals.next() => return Ok(128 + signal.as_raw() as u8),
        }
    }
    let mut builder = tokio::process::Command::new(program);
    SECRET_VARIABLES.iter().fold(builder.args(arguments).envs(variables), |builder, name| builder.env_remove(name));
    let mut child = match builder.spawn() {
        Ok(child) => child,
        Err(error) => {
            output::warn(
                &Problem::failed(
                    format!("cannot run {}: {error}", program.display()),
                    "check its name, and that it may be run",
                )
                .report(),
            );
            return Ok(if error.kind() == ErrorKind::NotFound { 127 } else { 126 });
        }
    };
    let pid = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
    loop {
        tokio::select! {
            status = child.wait() => {
                let status = status.map_err(system_problem)?;
                return Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8);
            }
            signal = signals.next() => {
                // A terminal sends these to the command itself.
                let is_from_keys = [Signal::INT, Signal::QUIT].contains(&signal) && rustix::termios::tcgetpgrp(std::io::stdin()) == Ok(getpgrp());
                pid.filter(|_| !is_from_keys).map(|pid| kill_process(pid, signal));
            }
        }
    }
}
