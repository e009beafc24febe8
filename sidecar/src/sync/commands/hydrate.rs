//! Choosing the files to turn into content or into pointers, which is no edit.

use std::collections::BTreeSet;

use anyhow::Result;
use ws_shared::content::SNIFF_BYTES;
use ws_shared::lfs::pointer::{MAX_POINTER_BYTES, Pointer};
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;

use super::{FileCommand, select};
use crate::state::Form;
use crate::sync::context::Context;
use crate::sync::decide::OnDisk;
use crate::sync::incoming::plan::not_saved;
use crate::sync::path_state::Paths;
use crate::sync::status::PathProblem;

fn is_pointer(cx: &Context, path: &WsPath) -> bool {
    cx.folder().read_start(path, MAX_POINTER_BYTES as u64).is_ok_and(|start| Pointer::is_claimed_by(&start))
}

fn looks_large(cx: &Context, path: &WsPath) -> bool {
    let size = cx.stat(path).map_or(0, |stat| stat.size);
    cx.folder().read_start(path, SNIFF_BYTES as u64).is_ok_and(|start| cx.settings.wants_lfs(path, size, &start))
}

/// The named pointers that were just moved or copied, which the index does not know yet.
pub fn uncaptured_pointers(cx: &Context, paths: Paths, patterns: &[String]) -> Vec<WsPath> {
    let uncaptured = paths.uncaptured();
    let named = patterns.iter().flat_map(|pattern| select(cx, &uncaptured, false, pattern).unwrap_or_default());
    named.filter(|path| paths.state(path).on_disk == OnDisk::Changed && is_pointer(cx, path)).collect()
}

pub fn choose(cx: &Context, paths: Paths, patterns: &[String], form: Form, is_paused: bool) -> Result<FileCommand> {
    let (uncaptured, mut named, mut command) = (paths.uncaptured(), BTreeSet::new(), FileCommand::default());
    for pattern in patterns {
        match select(cx, &uncaptured, true, pattern) {
            Ok(selected) => named.extend(selected),
            Err(problem) => return Ok(FileCommand::refused(problem)),
        }
    }
    for path in named {
        let (entry, hold) = (cx.entry(&path), paths.detector.holds().get(path.as_str()));
        let pointer = cx.pointer(entry.map(|entry| entry.version))?;
        let refusal = match (form, hold) {
            (Form::Pointer, _) if paths.state(&path).is_unsaved() && (pointer.is_some() || looks_large(cx, &path)) => {
                not_saved()
            }
            (Form::Content, Some(hold)) if is_pointer(cx, &path) => hold.problem(),
            _ if entry.is_none_or(|entry| entry.form == form) || form == Form::Pointer && pointer.is_none() => continue,
            (Form::Content, _) if pointer.is_none() && is_paused => {
                Problem::failed("text was appended to its pointer", "hydrate it after this `wsctl run`")
            }
            _ => {
                command.files.insert(path, pointer.map_or(0, |pointer| pointer.size));
                continue;
            }
        };
        command.report.failed.push(PathProblem::new(&path, refusal));
    }
    Ok(command)
}
