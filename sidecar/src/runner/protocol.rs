//! What `wsctl` and a folder's sidecar say to each other: one JSON value a line, over a Unix socket.

use serde::{Deserialize, Serialize};
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;

use crate::lfs::transfer::Progress;
use crate::remote::query::{Item, Query};
use crate::search::Look;
use crate::sync::SyncRequest;
use crate::sync::status::SyncReport;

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
    /// The same under a claim that this connection has taken for it.
    RunUnderClaim {
        message: Option<String>,
        is_atomic: bool,
        name: String,
    },
    Claim {
        request: Claiming,
    },
    /// Once all that was written is saved, even if the caller has given up by then.
    Release {
        name: String,
        timeout_ms: u64,
    },
    Wait {
        pattern: String,
        is_for_change: bool,
        timeout_ms: Option<u64>,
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claiming {
    pub names: Vec<String>,
    pub ttl_ms: u64,
    pub wait_ms: u64,
    /// A name that the folder has already will not do.
    pub is_for_another: bool,
    /// It is released when this connection ends.
    pub is_for_run: bool,
}

/// The answer to a release.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Released {
    /// If not, it will be once the folder's work is saved.
    pub is_released: bool,
    pub loss: Option<Problem>,
    /// A run's work was accepted while the claim was held.
    pub was_used: bool,
    pub report: SyncReport,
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
