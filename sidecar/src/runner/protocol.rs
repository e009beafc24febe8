//! What `wsctl` and a folder's sidecar say to each other: one JSON value a line, over a Unix socket.

use serde::{Deserialize, Serialize};
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;

use crate::lfs::transfer::Progress;
use crate::remote::query::{Item, Query};
use crate::search::Look;
use crate::sync::SyncRequest;

pub const VERSION: u32 = 1;
pub const SOCKET: &str = "socket";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub version: u32,
    /// The name of a file that the caller made in `.ws/cookies`, after all that it wants saved.
    pub cookie: Option<String>,
    #[serde(flatten)]
    pub command: Command,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "kebab-case")]
pub enum Command {
    Status {
        path: Option<String>,
    },
    Sync {
        request: SyncRequest,
        timeout_ms: u64,
    },
    /// Pauses the folder until this connection sends a sync, or ends.
    Run {
        message: Option<String>,
    },
    /// The same, saved whole or not at all. An older sidecar must refuse it, so it is no field of `Run`.
    RunAtomically {
        message: Option<String>,
    },
    Hydrate {
        patterns: Vec<String>,
    },
    /// From the preloaded library, which has a protocol of its own.
    #[serde(skip)]
    Open {
        path: WsPath,
    },
    Dehydrate {
        patterns: Vec<String>,
    },
    Discard {
        patterns: Vec<String>,
    },
    Ask {
        query: Query,
    },
    /// Waits until no document's text is pending.
    AwaitText {
        timeout_ms: u64,
    },
    Look {
        look: Look,
    },
    /// The connection ends when the folder is free.
    Detach,
}

/// Any number of the first two, then one of the last two.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reply {
    Progress(Progress),
    Item(Item),
    Done(serde_json::Value),
    Failed(Problem),
}
