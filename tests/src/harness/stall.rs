//! A system call that does not return until the test says so, which stands for work of any length.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Daemon, Member, has_tool, needs, wait_until};

/// Dropping it lets the calls go on.
pub struct Stall {
    _strace: Daemon,
    calls: PathBuf,
}

pub fn can_stall() -> bool {
    let is_restricted = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").is_ok_and(|scope| scope.trim() != "0");
    has_tool("strace") && needs(!is_restricted || rustix::process::geteuid().is_root(), "the right to trace a process")
}

impl Stall {
    /// Stops each thread of a running sidecar that makes this call, on `path` if there is one.
    pub fn of(member: &Member, call: &str, path: Option<&Path>) -> Self {
        let (calls, log, id) = (member.path("../stalled-calls"), member.path("../strace.log"), member.sidecar_id());
        let mut strace = member.command("strace");
        strace
            .args(["-f", "-e", "signal=none", "-e", &format!("trace={call}"), "-p", &id.to_string(), "-o"])
            .arg(&calls);
        strace.args(["-e", &format!("inject={call}:delay_enter=1000s")]);
        path.into_iter().for_each(|path| _ = strace.arg("-P").arg(path));
        let mut strace = Daemon::start(&mut strace, &log);
        strace
            .wait_until("the sidecar is traced", || fs::read_to_string(&log).is_ok_and(|log| log.contains("attached")));
        // Its threads are traced once they have each stopped and gone on.
        member.status();
        Self { _strace: strace, calls }
    }

    #[track_caller]
    pub fn wait_until_reached(&self) {
        wait_until("the call is made", || fs::read_to_string(&self.calls).is_ok_and(|calls| calls.contains('(')));
    }
}
