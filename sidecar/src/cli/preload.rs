//! Giving commands the library that hydrates on open. Both programs carry it.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::ValueEnum;
use rustix::fs::StatVfsMountFlags;
use ws_preload::protocol::OPT_OUT;
use ws_shared::lfs::pointer::{MAX_POINTER_BYTES, Pointer};
use ws_shared::path::STATE_FOLDER;
use ws_shared::problem::Problem;

use super::connection::Connection;
use super::output::{self, Bar, Output};
use super::{Outcome, render};
use crate::runner::protocol::Command;
use crate::sync::status::FilesReport;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/ws-on-open.so"));
const NAME: &str = "ws-on-open";
pub const PRELOAD: &str = "LD_PRELOAD";
const MODE: &str = "WS_ON_OPEN";
/// Of the entries of `LD_PRELOAD`. It has no way to quote them.
const SEPARATORS: &[u8] = b": ";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Mode {
    /// A program that opens a pointer gets its content; searches leave pointers out
    #[value(alias = "")]
    On,
    /// Searches get content too
    All,
    /// Programs see pointers as they are
    Off,
}

#[derive(clap::Args)]
pub struct OnOpen {
    /// Whether opening a large file downloads it
    #[arg(long = "on-open", env = MODE, value_name = "MODE", default_value = "on", ignore_case = true)]
    mode: Mode,
}

pub type Variables = Vec<(&'static str, OsString)>;

impl OnOpen {
    pub fn is_on(&self) -> bool {
        self.mode != Mode::Off && ws_preload::IS_SUPPORTED
    }

    /// Also returns the library, unless it is off. `root` is an attached folder.
    fn variables(&self, root: Option<&Path>) -> Result<(Variables, Option<PathBuf>), Problem> {
        let mode = self.mode.to_possible_value().map(|value| OsString::from(value.get_name()));
        let is_new = |_: &_| self.mode != Mode::On || std::env::var_os(MODE).is_some();
        let mut variables = Variables::from_iter(mode.filter(is_new).map(|mode| (MODE, mode)));
        if !self.is_on() {
            return Ok((variables, None));
        }
        let inherited = std::env::var_os(PRELOAD).unwrap_or_default();
        let entries = inherited.as_bytes().split(|byte| SEPARATORS.contains(byte)).filter(|entry| !entry.is_empty());
        let (ours, mut all): (Vec<_>, Vec<_>) = entries.map(OsStr::from_bytes).partition(|entry| is_ours(entry));
        let library =
            ours.into_iter().map(PathBuf::from).find(|one| one.is_file()).map_or_else(|| install(root), Ok)?;
        // Last, so that it sees paths as the others have rewritten them.
        all.push(library.as_os_str());
        variables.push((PRELOAD, all.join(OsStr::new(":"))));
        Ok((variables, Some(library)))
    }

    /// A command that ran before there was a library must still run.
    pub fn for_command(&self, root: &Path) -> Variables {
        self.variables(Some(root)).map(|(variables, _)| variables).unwrap_or_else(|problem| {
            output::warn(&format!(
                "warning: the command will see large files as pointers: {}",
                render::problem(&problem)
            ));
            Variables::new()
        })
    }

    /// `wsctl env`.
    pub fn print(&self, output: Output, root: Option<&Path>) -> Outcome {
        let (variables, library) = self.variables(root)?;
        let texts = variables.iter().map(|(name, value)| ((*name).to_owned(), value.to_string_lossy().into()));
        output.show(&serde_json::Map::from_iter(texts), |_| {
            let exports = variables.iter().map(|(name, value)| format!("export {name}={}\n", quote(value)));
            // bash loads it, finds no builtin and says so. By then the library has taken over bash's own redirections.
            let load =
                |library: PathBuf| format!("enable -f {} ws_on_open 2>/dev/null || true", quote(library.as_ref()));
            exports.chain(library.map(load)).collect()
        });
        Ok(ExitCode::SUCCESS)
    }
}

fn quote(text: &OsStr) -> String {
    ws_shared::text::shell_word(&text.to_string_lossy())
}

fn is_ours(entry: &OsStr) -> bool {
    Path::new(entry).file_name().is_some_and(|name| name.to_string_lossy().contains(NAME))
}

/// For a command that is itself a pointer. The library cannot help before it runs.
pub fn fetch_program(program: &OsStr) -> Result<(), Problem> {
    let folders = std::env::var_os("PATH").filter(|_| !program.as_bytes().contains(&b'/')).unwrap_or_default();
    let file = std::env::split_paths(&folders).map(|folder| folder.join(program)).find(|file| file.is_file());
    let is_pointer = |file: &PathBuf| {
        let is_small = file.metadata().is_ok_and(|metadata| metadata.len() <= MAX_POINTER_BYTES as u64);
        is_small && fs::read(file).is_ok_and(|bytes| Pointer::parse(&bytes).is_some())
    };
    let Some(file) = file.and_then(|file| file.canonicalize().ok()).filter(is_pointer) else { return Ok(()) };
    let mut sidecar = Connection::find(&file)?;
    let patterns = vec![sidecar.relative(&file, &file)?];
    match sidecar.ask::<FilesReport>(Command::Hydrate { patterns }, Some(Bar::new("Hydrating")))?.failed.pop() {
        Some(failed) => {
            Err(Problem::failed(format!("cannot fetch {}: {}", file.display(), failed.reason), failed.hint))
        }
        None => Ok(()),
    }
}

/// For our own programs, under whatever name they run.
pub fn see_the_disk() {
    if std::env::var_os(PRELOAD).is_some() {
        fs::metadata(OPT_OUT).ok();
    }
}

/// Outside the folder if it can: whoever writes there could replace it, and `git clean` would remove it.
fn install(root: Option<&Path>) -> Result<PathBuf, Problem> {
    let name = format!("{NAME}-{:.16}.so", Pointer::of_bytes(LIBRARY).oid.to_string());
    let place = |folder: PathBuf| write_library(&folder.join(&name)).map(|()| folder.join(&name));
    let in_folder = |error| root.map_or(Err(error), |root| place(root.join(STATE_FOLDER)));
    own_folder().and_then(place).or_else(in_folder).map_err(|error| {
        let hint = "make /tmp writable and not noexec, or use a folder with no space or colon in its path";
        Problem::failed(format!("cannot write the library that hydrates on open: {error}"), hint)
    })
}

/// Not below TMPDIR, which may be closed to the user that a command turns into.
fn own_folder() -> io::Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let folder = PathBuf::from(format!("/tmp/workspaces-{user}"));
    if DirBuilder::new().mode(0o755).create(&folder).is_ok() {
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
    }
    let found = folder.symlink_metadata()?;
    let is_own = found.is_dir() && found.uid() == user && found.mode() & 0o022 == 0;
    if is_own { Ok(folder) } else { Err(io::Error::other(format!("others may write in {}", folder.display()))) }
}

pub fn write_library(file: &Path) -> io::Result<()> {
    let folder = std::path::absolute(file)?.with_file_name("");
    if file.as_os_str().as_bytes().iter().any(|byte| SEPARATORS.contains(byte)) {
        return Err(io::Error::other(format!("{PRELOAD} cannot name {}", file.display())));
    } else if rustix::fs::statvfs(&folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::Error::other(format!("{} is mounted noexec", folder.display())));
    } else if fs::read(file).is_ok_and(|there| there == LIBRARY) {
        return Ok(());
    }
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(LIBRARY)?;
    draft.as_file().set_permissions(Permissions::from_mode(0o644))?;
    Ok(draft.persist(file).map(drop)?)
}
