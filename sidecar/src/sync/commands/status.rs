//! Telling the state of a folder, or of one path. It only reads the parts.

use std::collections::BTreeSet;

use anyhow::Result;
use ws_shared::conflict;
use ws_shared::git::Objects;
use ws_shared::lfs::pointer::{MAX_POINTER_BYTES, Pointer};
use ws_shared::path::{WsPath, inside, is_within};
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::note;

use crate::folder::ignore::Reason;
use crate::folder::{FileKind, Stamp, Stat};
use crate::state::Form;
use crate::sync::context::Context;
use crate::sync::detect::Detector;
use crate::sync::detect::marks::Mark;
use crate::sync::incoming::batch::Batch;
use crate::sync::incoming::inventory::Inventory;
use crate::sync::incoming::landing::{Blocker, Landing, Wave};
use crate::sync::incoming::notices::Notices;
use crate::sync::link::Link;
use crate::sync::path_state::Paths;
use crate::sync::status::{Condition, Conflict, PathProblem, PathReason, PathStatus, ShownNotice, Status};
use crate::sync::transfers::Transfers;

const MAX_IGNORED: usize = 1000;

pub struct View<'a> {
    pub cx: &'a Context,
    pub paths: Paths<'a>,
    pub link: &'a Link,
    pub transfers: &'a Transfers,
    pub landing: &'a Landing,
    pub batch: &'a Batch,
    pub inventory: &'a Inventory,
    pub notices: &'a Notices,
    pub has_scanned: bool,
}

impl View<'_> {
    pub fn status(&self) -> Status {
        let (cx, (held, pending)) = (self.cx, self.held_and_pending());
        let read_only = (cx.is_read_only() && !pending.is_empty()).then(|| Problem::read_only(&cx.options.project));
        let problem = (self.link.problem().cloned().or(read_only))
            .or(self.transfers.problem().cloned())
            .or_else(|| self.landing.failure());
        let is_landing = self.landing.is_landing(Wave::MAX, true);
        let is_busy = !pending.is_empty() || !held.is_empty() || is_landing || !self.has_scanned || problem.is_some();
        let actor = cx.state.meta.access.as_ref().map(|access| access.actor.clone()).unwrap_or_default();
        let behind = self.landing.blockers();
        let ignored = self.paths.detector.ignored().iter().take(MAX_IGNORED);
        Status {
            project: cx.options.project.clone(),
            state: match self.link.problem() {
                Some(_) => Condition::Offline,
                None if is_busy => Condition::Pending,
                None => Condition::Synced,
            },
            change: cx.change(),
            oldest_unsaved_seconds: self.oldest_unsaved().map(|since| cx.now().saturating_sub(since) as f64 / 1000.0),
            pending,
            held,
            conflicts: self.conflicts(),
            notices: self.notices.all().values().rev().filter_map(ShownNotice::of).collect(),
            problem,
            behind: behind
                .filter_map(|(path, why)| {
                    Some(PathReason { path: path.to_string(), reason: explain(why, self.batch.is_waiting())? })
                })
                .collect(),
            ignored: ignored
                .map(|(path, reason)| PathReason { path: path.clone(), reason: reason.to_string() })
                .collect(),
            fallbacks: self.fallbacks(),
            joined_anew: cx.state.meta.joined_anew.map(ws_shared::time::rfc3339),
            state_put_back: cx.state.meta.put_back.map(ws_shared::time::rfc3339),
            read_only: cx.is_read_only(),
            paths: cx.state.meta.access.iter().flat_map(|access| access.paths.clone()).collect(),
            protected: cx.protected().to_vec(),
            only: cx.parts.named().to_vec(),
            user: actor.user,
            agent: actor.agent,
            session: cx.options.session.clone(),
            ..Status::default()
        }
    }

    fn fallbacks(&self) -> Vec<String> {
        let folder = self.cx.folder();
        let all = [
            (folder.abilities.exchange, "no atomic exchange here: files land by hard link and rename"),
            (
                folder.abilities.leases,
                "no leases here: a replaced file is kept on a timer, in case something still writes it",
            ),
            (
                !folder.has_met_foreign_file(),
                "no leases on files of another user: those are kept on a timer once replaced",
            ),
        ];
        all.into_iter().filter(|(has, _)| !has).map(|(_, text)| text.to_owned()).collect()
    }

    fn held_and_pending(&self) -> (Vec<PathProblem>, Vec<String>) {
        let holds = self.paths.detector.holds().iter();
        let mut held: Vec<_> = holds.map(|(path, hold)| PathProblem::new(path, hold.problem())).collect();
        let (others, mut pending, mut listed) =
            (self.paths.queue.sources_of_others(self.cx.user()), BTreeSet::new(), BTreeSet::new());
        for edit in self.paths.queue.edits() {
            match others.get(&edit.source) {
                Some(user) if listed.insert(&edit.source) => held.push(PathProblem {
                    path: edit.shown_path().to_string(),
                    reason: format!("it has an edit that {user} made here, which another user's token cannot save"),
                    hint: format!(
                        "attach with a token of {user}; or copy the file, run `wsctl discard` on it, and write it back"
                    ),
                }),
                Some(_) => {}
                None => pending.extend([edit.shown_path()]),
            }
        }
        pending.extend(self.written().map(|(path, _)| path));
        (held, pending.into_iter().map(WsPath::to_string).collect())
    }

    /// The marked paths, but for those that are merely kept open.
    fn written(&self) -> impl Iterator<Item = (&WsPath, &Mark)> {
        let is_captured = |path, mark: &Mark| {
            self.cx.entry(path).is_some_and(|entry| Some(entry.stamp) == mark.stamp && entry.stamp != Stamp::default())
        };
        self.paths.detector.marks().iter().filter(move |(path, mark)| !mark.is_open() || !is_captured(path, mark))
    }

    fn oldest_unsaved(&self) -> Option<u64> {
        let queued = self.paths.queue.units().values().map(|unit| unit.since.unwrap_or(self.cx.now()));
        queued.chain(self.written().map(|(_, mark)| mark.since)).min()
    }

    fn conflicts(&self) -> Vec<Conflict> {
        let is_deleted_here = |copy: &WsPath| match self.paths.detector.marks().get(copy) {
            Some(mark) => mark.stamp.is_none(),
            None => self.cx.entry(copy).is_none() && self.landing.blocker(copy).is_none(),
        };
        let describe = |copy: &WsPath| {
            // A long name was shortened, and only the notice has all of it.
            let noted = self
                .notices
                .all()
                .values()
                .find(|notice| notice.note.kind == note::CONFLICT && notice.note.copy == copy.as_str());
            let path = noted.map(|notice| notice.note.path.clone()).or_else(|| conflict::original_of(copy.as_str()))?;
            Some(Conflict { path, copy: copy.to_string() })
        };
        self.inventory.copies().iter().filter(|copy| !is_deleted_here(copy)).filter_map(describe).collect()
    }

    /// Saved or not, but none that is ignored; in order. Where there is no stamp, the disk must be asked.
    pub fn files(&self) -> Vec<(WsPath, Option<Stamp>)> {
        let unsure = self.paths.uncaptured();
        let known = self.cx.state.index.iter().filter(|(path, _)| !unsure.contains(*path));
        let mut files: Vec<_> = known
            .map(|(path, entry)| {
                (path.clone(), Some(entry.stamp).filter(|stamp| !entry.racy && *stamp != Stamp::default()))
            })
            .collect();
        files.extend(unsure.into_iter().map(|path| (path, None)));
        files.sort_by(|left, right| left.0.cmp(&right.0));
        files
    }
}

fn explain(blocker: &Blocker, is_batch_waiting: bool) -> Option<String> {
    match blocker {
        Blocker::Unplanned if is_batch_waiting => {
            Some("its change, or an earlier one, has content that is being downloaded".into())
        }
        Blocker::Content(_) => Some("its content is being downloaded".into()),
        Blocker::Database(_) => blocker.problem().map(|problem| format!("{problem}: {}", problem.hint)),
        Blocker::Obstacle => Some("something that is not synced is in its place".into()),
        _ => blocker.problem().map(|problem| problem.message),
    }
}

/// `status` is the whole folder's.
pub fn of_path(
    cx: &Context,
    detector: &mut Detector,
    status: Status,
    path: &str,
) -> Result<Result<PathStatus, Problem>> {
    let (valid, (folder, name)) = (WsPath::new(path).ok(), path.rsplit_once('/').unwrap_or(("", path)));
    let stat = cx.folder().stat_name(folder, if name.is_empty() { b"." } else { name.as_bytes() }).ok().flatten();
    let is_related = |other: &str| is_within(other, path) || is_within(path, other);
    let (state, reason, hint) = if let Some(held) = status.held.into_iter().find(|held| is_related(&held.path)) {
        ("held", Some(held.reason), Some(held.hint))
    } else if let Some(reason) = why_ignored(cx, detector, path, stat)? {
        let hint = valid.as_ref().map(|_| "a line '!PATTERN' in .wsignore brings a path back".to_owned());
        ("ignored", Some(reason.to_string()), hint)
    } else if status.pending.iter().any(|pending| is_within(pending, path)) {
        let (reason, hint) = status.problem.map(|problem| (problem.message, problem.hint)).unzip();
        ("pending", reason, hint)
    } else if let Some(behind) = status.behind.into_iter().find(|behind| is_within(&behind.path, path)) {
        ("behind", Some(behind.reason), None)
    } else if stat.is_some() {
        ("synced", None, None)
    } else {
        let hint = if cx.parts.touch(path) {
            "check the path"
        } else {
            "it is outside the parts that this folder has; see `wsctl status`"
        };
        return Ok(Err(Problem::new(Code::NotFound, format!("there is no file or folder '{path}'"), hint)));
    };
    let (kind, size, pointer) = content(cx, path, stat)?;
    let oid = pointer.map(|pointer| pointer.oid.to_string());
    Ok(Ok(PathStatus { path: path.to_owned(), state: state.into(), kind: kind.into(), size, oid, reason, hint }))
}

fn why_ignored(cx: &Context, detector: &mut Detector, path: &str, stat: Option<Stat>) -> Result<Option<Reason>> {
    Ok(match (WsPath::new(path), stat) {
        (Ok(path), _) if cx.entry(&path).is_some() => None,
        (Ok(path), Some(stat)) => detector.reason_to_ignore(cx, &path, &stat)?,
        (Ok(path), None) => detector.rule_for(cx, path.parent().as_ref(), path.name()),
        (Err(_), _) => {
            let known = detector.ignored().iter().find(|(ignored, _)| is_within(path, ignored));
            let known = known.map(|(_, reason)| reason.clone());
            known.or_else(|| detector.rule_for(cx, None, path.split('/').next().unwrap_or(path)))
        }
    })
}

/// The kind, the real size, and the pointer of a large file.
fn content(cx: &Context, path: &str, stat: Option<Stat>) -> Result<(&'static str, u64, Option<Pointer>)> {
    let objects = &cx.state.objects;
    let Some(stat) = stat else { return Ok(("missing", 0, None)) };
    if stat.kind == FileKind::Folder {
        let size = |version| {
            objects.pointer(version)?.map_or_else(|| objects.blob_size(version.id), |pointer| Ok(pointer.size))
        };
        let total = inside(&cx.state.index, path).map(|(_, entry)| size(entry.version)).sum::<Result<_, _>>()?;
        return Ok(("folder", total, None));
    } else if stat.kind == FileKind::Link {
        return Ok(("link", stat.size, None));
    }
    let start = WsPath::new(path).ok().and_then(|path| cx.folder().read_start(&path, MAX_POINTER_BYTES as u64).ok());
    if let Some((pointer, _)) = start.as_deref().and_then(Pointer::parse_start) {
        return Ok(("pointer", pointer.size, Some(pointer)));
    }
    let pointer =
        cx.pointer(cx.state.index.get(path).filter(|entry| entry.form == Form::Content).map(|entry| entry.version))?;
    Ok((if pointer.is_some() { "hydrated" } else { "file" }, stat.size, pointer))
}
