//! What the engine tells of itself. These shapes are also the JSON that `wsctl` prints.

use serde::{Deserialize, Serialize};
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;
use ws_shared::proto::note;

mod notice;

pub use notice::{CLAIM_LOST, DELETED, ROLLED_BACK, ShownNotice, code};

use crate::folder::ignore::Reason;
use crate::texts::TextProgress;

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
    /// Newest first.
    pub notices: Vec<ShownNotice>,
    /// Why it is offline or halted, or why pending work is not moving.
    pub problem: Option<Problem>,
    /// Paths with a newer version that has not landed.
    pub behind: Vec<PathReason>,
    pub ignored: Vec<PathReason>,
    /// What this file system or sandbox lacks, and what is done instead.
    pub fallbacks: Vec<String>,
    /// When the server last did not know the folder's history, so that its files joined anew.
    pub joined_anew: Option<String>,
    /// When `.ws` was last removed under the sidecar, which put it back with the files that were missing then.
    pub state_put_back: Option<String>,
    /// The token may not write, so nothing here is saved.
    pub read_only: bool,
    /// If there are any, the token may change only what these globs cover.
    pub paths: Vec<String>,
    /// The globs of what only an admin may change, unless the token is one.
    pub protected: Vec<String>,
    /// The parts of the project that the folder has; none for all of it.
    pub only: Vec<String>,
    pub text: TextProgress,
    pub user: String,
    pub agent: String,
    pub session: String,
    pub folder: String,
    pub server: String,
    pub pid: u32,
}

impl Status {
    /// The notice of the change that made the copy, while the folder has it.
    pub fn origin_of(&self, conflict: &Conflict) -> Option<&ShownNotice> {
        self.notices.iter().find(|one| one.kind == note::CONFLICT && one.copy.as_ref() == Some(&conflict.copy))
    }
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SyncReport {
    #[serde(rename = "saved")]
    pub is_saved: bool,
    pub not_landed: Option<Problem>,
    /// Files that were written from an outdated copy since the last report, and so were merged.
    #[serde(default)]
    pub stale_writes: Vec<PathReason>,
    /// The notices that this folder's work has led to since the last report. None from a sidecar that does not tell.
    #[serde(default)]
    pub caused: Option<Vec<ShownNotice>>,
    /// Why the message is on no change.
    #[serde(default)]
    pub message_not_kept: Option<Problem>,
    /// At the end of a command or of the sidecar: the files that were written since its start, and that a rule ignores.
    #[serde(default)]
    pub ignored_writes: Vec<PathReason>,
    #[serde(flatten)]
    pub status: Status,
}

impl SyncReport {
    pub fn has_caused(&self, kind: &str) -> bool {
        self.caused.iter().flatten().any(|notice| notice.kind == kind)
    }

    pub fn note_ignored_writes(&mut self, found: Vec<(WsPath, Reason)>) {
        let describe =
            |(path, reason): (WsPath, Reason)| PathReason { path: path.to_string(), reason: reason.to_string() };
        self.ignored_writes = found.into_iter().map(describe).collect();
    }
}

/// How a `hydrate`, `dehydrate` or `discard` went.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FilesReport {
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WaitReport {
    /// The files that came or changed; at most 1,000.
    pub paths: Vec<String>,
    pub change: u64,
}
