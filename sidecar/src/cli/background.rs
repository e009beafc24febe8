//! A sidecar's log: standard error, or a bounded file once `wsctl attach` has left it alone.

use std::fs::{File, OpenOptions};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::OnceLock;

use tracing_subscriber::EnvFilter;
use ws_shared::path::STATE_FOLDER;

const MAX_LOG_BYTES: u64 = 1 << 20;

static FILE: OnceLock<File> = OnceLock::new();

struct Log;

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if let Some(file) =
            FILE.get().filter(|file| file.metadata().is_ok_and(|metadata| metadata.len() > MAX_LOG_BYTES))
        {
            file.set_len(0)?;
        }
        io::stderr().write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn start_logging(default_level: &str) {
    let filter = EnvFilter::try_from_env("WS_LOG").unwrap_or_else(|_| EnvFilter::new(default_level));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(|| Log).with_target(false);
    logs.with_ansi(io::stderr().is_terminal()).log_internal_errors(false).init();
}

/// Lets go of the pipes and the working directory of whoever started us.
pub fn leave_caller(root: &Path) -> io::Result<()> {
    let null = File::create("/dev/null")?;
    let log = OpenOptions::new()
        .create(true)
        .append(true)
        .custom_flags(libc::O_NOFOLLOW)
        .open(root.join(STATE_FOLDER).join("sidecar.log"));
    rustix::stdio::dup2_stderr(log.map_or(&null, |log| FILE.get_or_init(|| log)))?;
    rustix::stdio::dup2_stdout(&null)?;
    std::env::set_current_dir("/")
}
