use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::wait_until;

static PROGRAMS: OnceLock<PathBuf> = OnceLock::new();

pub fn use_programs_in(folder: PathBuf) {
    PROGRAMS.set(folder).unwrap();
}

/// One of ours, from the same build as the caller unless another was chosen.
pub fn program(name: &str) -> PathBuf {
    if let Some(folder) = PROGRAMS.get() {
        return folder.join(name);
    }
    let own = std::env::current_exe().unwrap();
    let found = own.ancestors().skip(1).take(2).map(|folder| folder.join(name)).find(|program| program.is_file());
    found.unwrap_or_else(|| panic!("{name} is not built: run scripts/test"))
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

pub trait Run {
    fn run(&mut self) -> Ran {
        self.run_with_input("")
    }

    fn run_with_input(&mut self, input: &str) -> Ran;
}

impl Run for Command {
    fn run_with_input(&mut self, input: &str) -> Ran {
        let mut child = self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).ok();
        let output = child.wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran { code: output.status.code().unwrap_or(-1), out: text(&output.stdout), err: text(&output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.out, self.err);
        self.out
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    pub fn fails(&self, code: i32, words: &[&str]) {
        assert!(
            self.code == code && words.iter().all(|word| self.err.contains(word)),
            "expected {code} and {words:?}, got {self:?}"
        );
    }
}

/// A process that is killed when this is dropped.
pub struct Daemon {
    child: Child,
    log: PathBuf,
}

impl Daemon {
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let file = File::options().create(true).append(true).open(log).unwrap();
        Self {
            child: command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap(),
            log: log.to_owned(),
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut holds: impl FnMut() -> bool) {
        wait_until(what, || {
            assert!(self.is_running(), "it ended before {what}:\n{}", self.log());
            holds()
        });
    }

    pub fn exit_code(mut self) -> i32 {
        wait_until("the process ends", || !self.is_running());
        self.child.wait().unwrap().code().unwrap_or(-1)
    }

    pub fn terminate(self) -> i32 {
        signal(self.id(), Signal::TERM);
        self.exit_code()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            let log = self.log();
            eprintln!("--- {}\n{}", self.log.display(), &log[log.ceil_char_boundary(log.len().saturating_sub(2000))..]);
        }
    }
}

/// The most memory that a running process has had, in bytes.
pub fn peak_memory(process: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
}

/// Deletes a killed server's folder. A Git that it had started runs to its end first, and writes there.
pub fn remove_server_folder(folder: &Path) {
    let folder = folder.canonicalize().unwrap();
    wait_until("the killed server's Git has ended", || !has_process_in(&folder));
    fs::remove_dir_all(folder).unwrap();
}

/// Whether some process has its working directory in `folder`, or below it.
fn has_process_in(folder: &Path) -> bool {
    let mut processes = fs::read_dir("/proc").unwrap().flatten();
    processes.any(|process| fs::read_link(process.path().join("cwd")).is_ok_and(|cwd| cwd.starts_with(folder)))
}

pub fn signal(process: u32, signal: Signal) {
    kill_process(Pid::from_raw(process.cast_signed()).unwrap(), signal).unwrap();
}
