//! The gRPC protocol, generated from `proto/workspaces.proto`.

use crate::git::{self, ObjectId};
use crate::path::WsPath;

pub use generated::*;

#[allow(clippy::large_enum_variant)]
mod generated {
    tonic::include_proto!("workspaces.v1");
}

/// The protocol's version. It rises only when a program of the version before would get something wrong.
pub const VERSION: u32 = 1;
pub const VERSION_HEADER: &str = "ws-protocol";
/// How much of a pack goes in one message.
pub const PACK_PIECE: usize = 256 * 1024;
pub const MAX_MESSAGE_BYTES: usize = 16 * 1024;
pub const MAX_LABEL_BYTES: usize = 200;
pub const MAX_NOTES: usize = 50;
pub const MAX_EDIT_RANGES: usize = 1000;

pub mod role {
    pub const READ: &str = "read";
    pub const WRITE: &str = "write";
}

pub mod op {
    pub const ADD: &str = "add";
    pub const MODIFY: &str = "modify";
    pub const DELETE: &str = "delete";
    pub const MOVE: &str = "move";
}

pub mod note {
    pub const CONFLICT: &str = "conflict";
    pub const STALE_WRITE: &str = "stale-write";
    pub const OVERWROTE: &str = "overwrote";
    /// The author deleted a file that another had edited, or had moved to `copy`.
    pub const KEPT: &str = "kept";
    /// The author edited a file that another had deleted, or moved it here from `copy`.
    pub const RESTORED: &str = "restored";
    /// The author moved a file here that another had moved to `copy`.
    pub const MOVED_FIRST: &str = "moved-first";
    /// The author's write went to `copy`, where the file or its folder had been moved.
    pub const FOLLOWED: &str = "followed";
    /// Another's new file went to `copy`, with a folder that the author moved.
    pub const CARRIED: &str = "carried";
    /// To `copy`. It is for programs, and tells nobody anything.
    pub const FOLDER_MOVED: &str = "folder-moved";

    /// Those that say that an edit did not go as its author meant it, because another came first.
    pub const CLASHES: [&str; 4] = [CONFLICT, KEPT, RESTORED, MOVED_FIRST];
}

/// Reads a tree's id as the protocol writes it: empty before the first change.
pub fn tree_id(hex: &str) -> git::Result<ObjectId> {
    if hex.is_empty() { Ok(ObjectId::EMPTY_TREE) } else { hex.parse() }
}

impl Head {
    pub fn tree_id(&self) -> git::Result<ObjectId> {
        tree_id(&self.tree)
    }

    pub fn commit_id(&self) -> git::Result<Option<ObjectId>> {
        (!self.commit.is_empty()).then(|| self.commit.parse()).transpose()
    }

    pub fn position(&self, project_id: &str) -> Position {
        Position { project_id: project_id.to_owned(), change: self.change, tree: self.tree.clone() }
    }
}

impl std::fmt::Display for Actor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.agent.is_empty() { f.write_str(&self.user) } else { write!(f, "{} ({})", self.user, self.agent) }
    }
}

impl Change {
    pub fn actor(&self) -> Actor {
        Actor { user: self.user.clone(), agent: self.agent.clone() }
    }

    pub fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }
}

impl Note {
    pub fn about(kind: &str, path: &WsPath, copy: Option<&WsPath>) -> Self {
        let copy = copy.map(WsPath::to_string).unwrap_or_default();
        Self { kind: kind.into(), path: path.to_string(), copy, ..Self::default() }
    }
}

impl Token {
    /// What the names that it is an admin of start with; none if it is no admin.
    pub fn admin_scope(&self) -> Option<&str> {
        (self.admin || !self.admin_prefix.is_empty()).then_some(&self.admin_prefix)
    }

    pub fn administers(&self, name: &str) -> bool {
        self.admin_scope().is_some_and(|prefix| name.starts_with(prefix))
    }
}

impl Violation {
    pub fn new(path: impl ToString, rule: &str, reason: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { path: path.to_string(), rule: rule.to_owned(), reason: reason.into(), hint: hint.into() }
    }
}
