//! The one place that starts Git.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use ws_shared::problem::Problem;

use crate::support::scratch::Scratch;

/// Found once: with a full path the standard library can start a program without copying this process.
static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&folders)
        .map(|folder| folder.join("git"))
        .find(|git| git.is_file())
        .unwrap_or_else(|| "git".into())
});

/// Git in `repository`, deaf to this machine's configuration and this process's secrets.
pub fn git(repository: &Path) -> Command {
    let mut command = Command::new(&*PROGRAM);
    command.current_dir(repository).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.envs([("GIT_DIR", "."), ("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_CONFIG_GLOBAL", "/dev/null"), ("LC_ALL", "C")]);
    // A shared volume may give every file an owner of its own choice, and all these repositories are ours.
    command.envs([("GIT_CONFIG_COUNT", "1"), ("GIT_CONFIG_KEY_0", "safe.directory"), ("GIT_CONFIG_VALUE_0", "*")]);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub fn succeeded(name: &str, output: Output) -> Result<Vec<u8>> {
    ensure!(
        output.status.success(),
        "git {name} failed ({}): {}",
        output.status,
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(output.stdout)
}

/// Input for a command, without the risk that both sides of a pipe wait.
pub fn lines(scratch: &Scratch, lines: impl IntoIterator<Item = impl Display>) -> io::Result<File> {
    let mut file = BufWriter::new(scratch.file()?);
    lines.into_iter().try_for_each(|line| writeln!(file, "{line}"))?;
    file.rewind()?;
    Ok(file.into_inner()?)
}

/// For a command that prints much, and complains little.
pub fn each_line(mut git: Command, mut visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
    let name = git.get_args().next().unwrap_or_default().to_string_lossy().into_owned();
    let mut child = git.spawn()?;
    let mut lines = child.stdout.take().into_iter().flat_map(|output| BufReader::new(output).split(b'\n'));
    let visited = lines.try_for_each(|line| visit(&String::from_utf8_lossy(&line?)));
    drop(lines);
    let output = child.wait_with_output()?;
    visited.and_then(|()| succeeded(&name, output).map(drop))
}

pub fn check_installed() -> Result<(), Problem> {
    let printed = git(Path::new("/")).arg("version").output().map(|output| output.stdout).unwrap_or_default();
    let printed = String::from_utf8_lossy(&printed);
    let version: Vec<u32> = printed.split([' ', '.']).filter_map(|part| part.trim().parse().ok()).collect();
    if version >= vec![2, 36] {
        return Ok(());
    }
    Err(Problem::failed(
        "wsd needs Git 2.36 or later, and found none on the PATH",
        "install it, as with `apt install git`",
    ))
}
