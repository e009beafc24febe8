//! What the engine tells of itself. These shapes are also the JSON that `wsctl` prints.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use ws_shared::conflict;
use ws_shared::git::Objects;
use ws_shared::path::{WsPath, inside, is_within};
use ws_shared::problem::{Code, Problem};

use super::Engine;
use super::land::{Wait, database_in_use};
use super::unsaved::Mark;
use crate::folder::{FileKind, Place};
use crate::state::{Form, Notice, Source};
use crate::texts::TextProgress;

const MAX_IGNORED: usize = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Condition {
    Synced,
    Pending,
    Offline,
    #[default]
    Halted,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub project: String,
    pub state: Condition,
    pub change: u64,
    pub pending: Vec<String>,
    /// The age of the oldest pending edit.
    pub oldest_unsaved_seconds: Option<f64>,
    pub held: Vec<PathProblem>,
    pub conflicts: Vec<Conflict>,
    /// Why it is offline or halted, or why pending work is not moving.
    pub problem: Option<Problem>,
    /// Paths with a newer version that has not landed.
    pub behind: Vec<PathReason>,
    pub ignored: Vec<PathReason>,
    /// What this file system or sandbox lacks, and what is done instead.
    pub fallbacks: Vec<String>,
    /// When the server last did not know the folder's history, so that its files joined anew.
    pub joined_anew: Option<String>,
    pub text: TextProgress,
    pub user: String,
    pub agent: String,
    pub session: String,
    pub folder: String,
    pub server: String,
    pub pid: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PathProblem {
    pub path: String,
    pub reason: String,
    pub hint: String,
}

impl PathProblem {
    pub fn new(path: impl ToString, problem: Problem) -> Self {
        Self { path: path.to_string(), reason: problem.message, hint: problem.hint }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PathReason {
    pub path: String,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conflict {
    pub path: String,
    pub copy: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SyncReport {
    #[serde(rename = "saved")]
    pub is_saved: bool,
    pub not_landed: Option<Problem>,
    #[serde(flatten)]
    pub status: Status,
}

/// How a `hydrate`, `dehydrate` or `discard` went.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FormReport {
    pub paths: Vec<String>,
    pub bytes: u64,
    pub failed: Vec<PathProblem>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PathStatus {
    pub path: String,
    /// "synced", "pending", "held", "ignored" or "behind".
    pub state: String,
    /// "file", "link", "folder", "pointer", "hydrated" or "missing".
    pub kind: String,
    /// Of the real content; for a folder, of all its files.
    pub size: u64,
    pub oid: Option<String>,
    pub reason: Option<String>,
    pub hint: Option<String>,
}

impl Engine {
    /// Whether an attach may return: the files are there, or a known folder's server is away.
    pub fn is_ready(&self) -> bool {
        let is_away = self.link.fetch_problem.is_some();
        self.has_scanned
            && (is_away
                || self.link.answered_epoch.is_some() && (!self.is_landing() || self.transfers.problem.is_some()))
    }

    /// Why the server gives nothing, if it does not.
    pub fn fetch_problem(&self) -> Option<&Problem> {
        self.link.fetch_problem.as_ref()
    }

    /// Whether the last call or transfer failed.
    pub fn is_in_trouble(&self) -> bool {
        self.link.problem().is_some() || self.transfers.problem.is_some()
    }

    /// It changes whenever holds, conflicts or notices may have.
    pub fn notices_revision(&self) -> u64 {
        self.holds.revision
    }

    pub fn notices(&self) -> impl DoubleEndedIterator<Item = &Notice> {
        self.state.notices.values()
    }

    pub fn status(&self) -> Status {
        let (held, pending) = self.held_and_pending();
        let read_only = (self.is_read_only() && !pending.is_empty()).then(|| Problem::read_only(&self.options.project));
        let problem = self
            .link
            .problem()
            .cloned()
            .or(read_only)
            .or(self.transfers.problem.clone())
            .or_else(|| self.landing_failure());
        let is_busy =
            !pending.is_empty() || !held.is_empty() || self.is_landing() || !self.has_scanned || problem.is_some();
        let actor = self.state.meta.access.as_ref().map(|access| access.actor.clone()).unwrap_or_default();
        let abilities = self.folder.abilities;
        let fallbacks = [
            (abilities.exchange, "no atomic exchange here: files land by hard link and rename"),
            (abilities.leases, "no leases here: a replaced file is kept on a timer, in case something still writes it"),
            (
                !self.folder.has_met_foreign_file(),
                "no leases on files of another user: those are kept on a timer once replaced",
            ),
        ];
        Status {
            project: self.options.project.clone(),
            state: match self.link.problem() {
                Some(_) => Condition::Offline,
                None if is_busy => Condition::Pending,
                None => Condition::Synced,
            },
            change: self.state.meta.head.as_ref().map_or(0, |head| head.change),
            oldest_unsaved_seconds: self
                .oldest_unsaved()
                .map(|since| self.host.now().saturating_sub(since) as f64 / 1000.0),
            pending,
            held,
            conflicts: self.conflicts(),
            problem,
            behind: self
                .landing
                .behind
                .iter()
                .filter_map(|(path, wait)| Some(PathReason { path: path.to_string(), reason: explain(wait)? }))
                .collect(),
            ignored: self
                .ignored
                .iter()
                .take(MAX_IGNORED)
                .map(|(path, reason)| PathReason { path: path.clone(), reason: reason.to_string() })
                .collect(),
            fallbacks: fallbacks.into_iter().filter(|(has, _)| !has).map(|(_, text)| text.to_owned()).collect(),
            joined_anew: self.state.meta.joined_anew.map(ws_shared::time::rfc3339),
            user: actor.user,
            agent: actor.agent,
            session: self.options.session.clone(),
            ..Status::default()
        }
    }

    fn held_and_pending(&self) -> (Vec<PathProblem>, Vec<String>) {
        let violations = self.holds.values().map(|hold| hold.violation.clone());
        let mut held: Vec<_> =
            violations.map(|one| PathProblem { path: one.path, reason: one.reason, hint: one.hint }).collect();
        let (others, mut pending, mut listed) = (self.sources_of_others(), BTreeSet::new(), BTreeSet::<&Source>::new());
        for edit in self.state.queue.values().flat_map(|unit| &unit.edits) {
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
        pending.extend(self.uncaptured().map(|(path, _)| path));
        (held, pending.into_iter().map(WsPath::to_string).collect())
    }

    fn uncaptured(&self) -> impl Iterator<Item = (&WsPath, &Mark)> {
        let written = self.unsaved.open.iter().filter(|(path, mark)| {
            self.state
                .index
                .get(*path)
                .is_none_or(|entry| Some(entry.stamp) != mark.stamp || mark.stamp == Some(Default::default()))
        });
        self.unsaved.dirty.iter().chain(written)
    }

    fn oldest_unsaved(&self) -> Option<u64> {
        let queued = self.state.queue.values().map(|unit| unit.since.unwrap_or(self.host.now()));
        queued.chain(self.uncaptured().map(|(_, mark)| mark.since)).min()
    }

    fn conflicts(&self) -> Vec<Conflict> {
        let is_deleted_here = |copy: &WsPath| match self.unsaved.get(copy) {
            Some(mark) => mark.stamp.is_none(),
            None => !self.state.index.contains_key(copy) && !self.landing.behind.contains_key(copy),
        };
        let describe = |copy: &WsPath| {
            // A long name was shortened, and only the notice has all of it.
            let noted =
                self.notices().find(|notice| notice.note.copy == copy.as_str()).map(|notice| notice.note.path.clone());
            Some(Conflict { path: noted.or_else(|| conflict::original_of(copy.as_str()))?, copy: copy.to_string() })
        };
        self.copies.iter().filter(|copy| !is_deleted_here(copy)).filter_map(describe).collect()
    }

    pub fn path_status(&mut self, path: &str) -> Result<Result<PathStatus, Problem>> {
        let (status, valid) = (self.status(), WsPath::new(path).ok());
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let stat = self.folder.stat_name(folder, if name.is_empty() { b"." } else { name.as_bytes() }).ok().flatten();
        let is_related = |other: &str| is_within(other, path) || is_within(path, other);
        let ignored = match (&valid, stat) {
            (Some(path), _) if self.state.index.contains_key(path) => None,
            (Some(path), Some(stat)) => self.reason_to_ignore(path, &stat)?,
            (Some(path), None) => self.rules.reason(&self.folder, path.parent().as_ref(), name.as_bytes(), false),
            (None, _) => {
                let known =
                    self.ignored.iter().find(|(ignored, _)| is_within(path, ignored)).map(|(_, reason)| reason.clone());
                known.or_else(|| {
                    self.rules.reason(&self.folder, None, path.split('/').next().unwrap_or(path).as_bytes(), false)
                })
            }
        };
        let (state, reason, hint) = if let Some(held) = status.held.into_iter().find(|held| is_related(&held.path)) {
            ("held", Some(held.reason), Some(held.hint))
        } else if let Some(reason) = ignored {
            (
                "ignored",
                Some(reason.to_string()),
                valid.as_ref().map(|_| "a line '!PATTERN' in .wsignore brings a path back".to_owned()),
            )
        } else if status.pending.iter().any(|pending| is_within(pending, path)) {
            (
                "pending",
                status.problem.as_ref().map(|problem| problem.message.clone()),
                status.problem.map(|problem| problem.hint),
            )
        } else if let Some(behind) = status.behind.into_iter().find(|behind| is_within(&behind.path, path)) {
            ("behind", Some(behind.reason), None)
        } else if stat.is_some() {
            ("synced", None, None)
        } else {
            return Ok(Err(Problem::new(
                Code::NotFound,
                format!("there is no file or folder '{path}'"),
                "check the path",
            )));
        };
        let (kind, size, oid) = self.describe_content(path, valid.as_ref(), stat)?;
        Ok(Ok(PathStatus { path: path.to_owned(), state: state.into(), kind: kind.into(), size, oid, reason, hint }))
    }

    fn describe_content(
        &self,
        path: &str,
        valid: Option<&WsPath>,
        stat: Option<crate::folder::Stat>,
    ) -> Result<(&'static str, u64, Option<String>)> {
        let objects = &self.state.objects;
        let Some(stat) = stat else { return Ok(("missing", 0, None)) };
        if stat.kind == FileKind::Folder {
            let size = |version| {
                objects.pointer(version)?.map_or_else(|| objects.blob_size(version.id), |pointer| Ok(pointer.size))
            };
            return Ok((
                "folder",
                inside(&self.state.index, path).map(|(_, entry)| size(entry.version)).sum::<Result<_, _>>()?,
                None,
            ));
        } else if stat.kind == FileKind::Link {
            return Ok(("link", stat.size, None));
        }
        let start = valid
            .filter(|path| self.folder.stat(Place::Path(path)).is_ok())
            .and_then(|path| self.folder.read_start(path, 1024).ok());
        if let Some((pointer, _)) = start.as_deref().and_then(ws_shared::lfs::pointer::Pointer::parse_start) {
            return Ok(("pointer", pointer.size, Some(pointer.oid.to_string())));
        }
        let entry = self.state.index.get(path).filter(|entry| entry.form == Form::Content);
        let pointer = entry.map(|entry| objects.pointer(entry.version)).transpose()?.flatten();
        Ok((
            if pointer.is_some() { "hydrated" } else { "file" },
            stat.size,
            pointer.map(|pointer| pointer.oid.to_string()),
        ))
    }
}

fn explain(wait: &Wait) -> Option<String> {
    match wait {
        Wait::Turn | Wait::Unsaved => None,
        Wait::Writer => Some("a program has it open for writing".into()),
        Wait::Database(companion) => {
            Some(database_in_use(companion)).map(|problem| format!("{problem}: {}", problem.hint))
        }
        Wait::Download => Some("its content is being downloaded".into()),
        Wait::Obstacle => Some("something that is not synced is in its place".into()),
        Wait::Failed(error) => Some(error.clone()),
    }
}
