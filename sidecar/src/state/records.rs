//! The stored records. They are JSON: a field may be added with a default, but never renamed.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use ws_shared::git::Version;
use ws_shared::moves::Folders;
use ws_shared::notice::Party;
use ws_shared::path::WsPath;
use ws_shared::proto::{Actor, ClaimProof, Head, Note, Project, Violation};
use ws_shared::rebase::{Edit, Landed};

use crate::folder::{Identity, Place, Slot, Stamp};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Meta {
    pub project: Project,
    /// None until the first fetch.
    pub head: Option<Head>,
    pub access: Option<Access>,
    /// Numbers units, slots and notices.
    pub last_number: u64,
    /// The newest unit that may have reached the server. Nothing joins it, or an older one.
    pub last_offered: u64,
    pub deletions: Deletions,
    /// When the server last did not know this folder's history.
    pub joined_anew: Option<u64>,
    /// When `.ws` was last removed under a running sidecar, and put back.
    pub put_back: Option<u64>,
    /// What was mounted inside the folder when the index's files were read. None until the first look.
    pub volumes: Option<BTreeMap<WsPath, Identity>>,
    /// The newest change that this folder made, and the first line of its message.
    pub last_saved: Option<(u64, String)>,
    /// The parts of the head that the folder has; none for all of it.
    pub only: Vec<String>,
    /// Of a `wsctl run --claim` whose work is not all captured. It binds what a restart finds, too.
    pub claim_of_run: Option<ClaimProof>,
    pub bytes_after_collection: u64,
    pub bytes_since_collection: u64,
}

/// What the server last said of a token.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    /// Tells one token from another, and nothing more.
    pub fingerprint: String,
    pub actor: Actor,
    pub may_write: bool,
    /// If there are any, it may change only what these globs cover.
    #[serde(default)]
    pub paths: Vec<String>,
    #[serde(default)]
    pub is_admin: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Deletions {
    /// Pairs of time and count.
    pub recent: Vec<(u64, usize)>,
    pub are_held: bool,
}

/// Whether a file on disk is the real thing or stands for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    #[default]
    Content,
    Pointer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub version: Version,
    #[serde(default, skip_serializing_if = "is_default")]
    pub form: Form,
    pub stamp: Stamp,
    /// The file was read so soon after a write that another could have left the stamp as it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub racy: bool,
}

impl Entry {
    /// For a file whose content must be read before anything is concluded.
    pub fn unverified(version: Version, form: Form) -> Self {
        Self { version, form, stamp: Stamp::default(), racy: false }
    }
}

/// Edits that are saved together, as one change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Unit {
    pub id: String,
    /// None is generated from what the change turns out to do.
    pub message: Option<String>,
    /// None until the server has said whose token it was made under.
    pub author: Option<Actor>,
    pub session: String,
    pub edits: Vec<QueuedEdit>,
    /// When the first of its edits was noticed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<u64>,
    #[serde(default, skip_serializing_if = "Folders::is_empty")]
    pub folders: Folders,
    /// Set if it is saved whole or not at all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub atomic: Option<Atomic>,
    /// Set if it may be saved only while this claim is held.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<ClaimProof>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Atomic {
    /// Once there is one, the unit is rolled back.
    pub objections: Vec<Violation>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueuedEdit {
    /// Its place in the unit as captured. A change names the edits that it covers by these.
    pub number: u32,
    #[serde(flatten)]
    pub edit: Edit,
    /// The file that it was read from. Edits of one source form a chain: each starts where the last ended.
    pub source: Source,
    #[serde(default, skip_serializing_if = "is_default")]
    pub from_form: Form,
    #[serde(default, skip_serializing_if = "is_default")]
    pub to_form: Form,
    /// For a deletion: where the head has moved the file meanwhile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<WsPath>,
}

/// An edit that was withdrawn from the queue, with the key and the id of its unit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WithdrawnEdit {
    pub key: u64,
    pub unit: String,
    pub queued: QueuedEdit,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Source {
    Path(WsPath),
    Displaced(Slot),
}

impl Source {
    pub fn path(&self) -> Option<&WsPath> {
        if let Self::Path(path) = self { Some(path) } else { None }
    }

    pub fn place(&self) -> Place<'_> {
        match self {
            Self::Path(path) => Place::Path(path),
            Self::Displaced(slot) => Place::Slot(*slot),
        }
    }
}

impl QueuedEdit {
    /// The path that the user knows it by.
    pub fn shown_path(&self) -> &WsPath {
        self.source.path().unwrap_or(&self.edit.path)
    }

    /// Makes this edit start where `earlier`, which is given up, started.
    pub fn absorb(&mut self, earlier: Self) {
        (self.edit.from, self.from_form, self.edit.landed) =
            (earlier.edit.from, earlier.from_form, earlier.edit.landed);
    }

    /// Makes this edit start where `earlier`, which is saved, ended.
    pub fn start_after(&mut self, earlier: &Self) {
        (self.edit.from, self.from_form, self.edit.landed) = (earlier.edit.to, earlier.to_form, None);
    }
}

/// A swap that is about to happen or is not flushed yet, so that a restart can tell what became of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SwapRecord {
    pub path: WsPath,
    /// What is expected to leave the folder, with a stamp that survives the rename.
    pub old: Option<Entry>,
    pub new: Option<Entry>,
    /// The old file is given up, whatever it holds.
    pub discards: bool,
    /// The folder had not been scanned, so nobody in it knew another version.
    #[serde(default)]
    pub is_first: bool,
    #[serde(default)]
    pub author: Author,
    /// Set once the swap is made and the index says so. A power cut may still undo the swap.
    #[serde(default)]
    pub undo: Option<Undo>,
}

/// The change that brought a version, and its user.
pub type Author = (u64, Arc<str>);

/// What the index had before a swap.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Undo {
    pub entry: Option<Entry>,
}

/// A file that a landing took out of the folder, and that a writer may still have open.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Displaced {
    pub path: WsPath,
    /// Where its edits go.
    pub target: WsPath,
    pub entry: Entry,
    pub landed: Option<Box<Landed>>,
    /// When it was displaced or last saved.
    pub since: u64,
}

/// A file or folder that stays ignored, although someone else's change lifted the rule that ignored it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Private {
    /// Why it was ignored.
    pub rule: String,
    pub identity: Identity,
}

/// Someone else's version that landed here, and that a writer may not have seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    pub landed: Landed,
    pub time: u64,
    /// When `landed.before` stopped being the file.
    pub before_time: u64,
    /// The inode and its access time, to notice a read while no sidecar ran.
    pub untouched: (u64, i64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notice {
    pub time: u64,
    pub change: u64,
    pub author: Party,
    pub note: Note,
    /// It comes of work in this very folder.
    #[serde(default)]
    pub is_own: bool,
    /// For a rollback: why.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cause: String,
}
