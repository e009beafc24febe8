//! `wsctl export` and `usage`.

use std::fs::{File, Permissions};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::json;
use ws_shared::change_name::ChangeName;
use ws_shared::problem::Problem;
use ws_shared::proto::{ArchiveRequest, ArchiveSummary, Space, SpaceRequest};
use ws_shared::settings::rounded_size;
use ws_shared::text::{count, one_line};

use super::Outcome;
use super::folder::Context;
use super::output::{Bar, heading, table, warn};
use super::source::{Scope, Source, broke_off};
use crate::remote::query::{Item, Query};

#[derive(clap::Args)]
pub struct Export {
    /// Only this folder or file. Names in the archive are relative to it [default: the whole project]
    path: Option<PathBuf>,
    /// As it was after this change [default: the head; a folder saves its work first]
    #[arg(long, value_name = "CHANGE")]
    at: Option<ChangeName>,
    /// The archive, ending in .zip, .tar.gz or .tgz; or - for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// For a FILE with another ending
    #[arg(long, value_parser = ["zip", "tar.gz"])]
    format: Option<String>,
    #[command(flatten)]
    scope: Scope,
}

#[derive(clap::Args)]
pub struct Usage {
    /// What is directly inside this folder [default: the project's root]
    path: Option<PathBuf>,
    #[command(flatten)]
    scope: Scope,
}

fn format_of(file: &Path) -> Result<String, Problem> {
    let name = file.to_string_lossy().to_lowercase();
    let known = [(".zip", "zip"), (".tar.gz", "tar.gz"), (".tgz", "tar.gz")]
        .into_iter()
        .find(|(ending, _)| name.ends_with(ending));
    let unknown = || {
        Problem::invalid(
            format!("'{}' does not say which kind of archive it is", file.display()),
            "end it in .zip or .tar.gz, or give --format",
        )
    };
    known.map(|(_, format)| format.to_owned()).ok_or_else(unknown)
}

fn cannot_write(file: &Path, error: io::Error) -> Problem {
    Problem::failed(
        format!("cannot write {}: {error}", file.display()),
        "check that its folder exists, has room, and may be written",
    )
}

fn receive(
    source: &mut Source,
    request: ArchiveRequest,
    mut output: impl Write,
    file: &Path,
) -> Result<ArchiveSummary, Problem> {
    let (_bar, mut summary) = (Bar::new("Exporting"), None);
    source.ask(Query::Archive(request), &mut |item| {
        match item {
            Item::Bytes(piece) => output.write_all(&piece).map_err(|error| cannot_write(file, error))?,
            Item::Archived(last) => summary = Some(last),
            _ => {}
        }
        Ok(())
    })?;
    output.flush().map_err(|error| cannot_write(file, error))?;
    summary.ok_or_else(broke_off)
}

/// A file is there whole or not at all. A pipe or a device is written as it is.
fn receive_as(source: &mut Source, request: ArchiveRequest, file: &Path) -> Result<ArchiveSummary, Problem> {
    let failed = |error| cannot_write(file, error);
    if file.metadata().is_ok_and(|there| !there.is_file()) {
        return receive(source, request, File::create(file).map_err(failed)?, file);
    }
    let mut draft = tempfile::Builder::new();
    let draft =
        draft.permissions(Permissions::from_mode(0o666)).tempfile_in(file.with_file_name("")).map_err(failed)?;
    let summary = receive(source, request, draft.as_file(), file)?;
    draft.persist(file).map(|_| summary).map_err(|error| failed(error.error))
}

pub fn export(context: &Context, Export { path, at, output, format, scope }: Export) -> Outcome {
    let (format, is_piped) = (format.map_or_else(|| format_of(&output), Ok)?, output == Path::new("-"));
    if is_piped && (context.output.is_json || io::stdout().is_terminal()) {
        return Err(Problem::invalid(
            "an archive is no text for a terminal or for --json",
            "send it to a pipe, or name a file",
        ));
    }
    let (mut source, path) = Source::open(context, scope, path.as_ref())?;
    let request = match source.change_meant(at)? {
        Ok(at) => ArchiveRequest { path, at, format, names: Vec::new() },
        Err(code) => return Ok(code.into()),
    };
    let ArchiveSummary { change, files, altered } = match is_piped {
        true => receive(&mut source, request, io::stdout(), &output)?,
        false => receive_as(&mut source, request, &context.here.join(&output))?,
    };
    if altered > 0 {
        let what = count(altered as usize, "file");
        warn(&format!(
            "warning: changed so as not to lead outside the archive's folder: {what}; _workspace/altered.txt in it lists them"
        ));
    }
    if !is_piped {
        let name = output.to_string_lossy();
        context.output.show(&json!({"file": name, "change": change, "files": files, "altered": altered}), |_| {
            format!("Exported {} as of change {change} to {}", count(files as usize, "file"), one_line(&name))
        });
    }
    Ok(ExitCode::SUCCESS)
}

pub fn usage(context: &Context, Usage { path, scope }: Usage) -> Outcome {
    let (mut source, path) = Source::open(context, scope, path.as_ref())?;
    let report = source.get(Query::Space(SpaceRequest { path }), |item| {
        if let Item::Space(report) = item { Some(report) } else { None }
    })?;
    let row = |one: &Space, name: String| {
        vec![
            rounded_size(one.bytes),
            rounded_size(one.stored_bytes),
            rounded_size(one.history_bytes),
            one.files.to_string(),
            name,
        ]
    };
    let entries = report
        .entries
        .iter()
        .map(|one| row(one, format!("{}{}", one_line(&one.path), if one.is_folder { "/" } else { "" })));
    let total = report.total.iter().map(|total| row(total, format!("in all, at change {}", report.change)));
    context
        .output
        .show(&report.to_json(), |_| table(heading("HEAD STORED HISTORY FILES PATH").chain(entries).chain(total)));
    if report.entry_count > report.entries.len() as u64 {
        warn(&format!("These are the {} largest of {}.", report.entries.len(), report.entry_count));
    }
    Ok(ExitCode::SUCCESS)
}
