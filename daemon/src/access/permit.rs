//! A permit: the signed part of a link, good for one content, one way, for a while.

use serde::{Deserialize, Serialize};
use ws_shared::lfs::pointer::{ContentHash, Pointer};
use ws_shared::problem::{Code, Problem};

use super::signer::{Claims, Signer};
use super::ticket::{Ticket, require_cell};
use crate::storage::DEFAULT_CELL;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Right {
    Download,
    Upload,
    Verify,
    /// To take the steps of an upload in chunks.
    UploadChunks,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct PackUpload {
    pub id: u64,
    pub made_for: ContentHash,
    /// As in its offer.
    pub place: Option<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Permit {
    pub project_id: String,
    #[serde(default = "default_cell")]
    pub cell: String,
    /// The link ends with this token.
    #[serde(default)]
    pub token_id: Option<String>,
    pub right: Right,
    pub pointer: Pointer,
    /// Empty for an upload, which gets a new one each time.
    pub key: String,
    /// If what is uploaded is a chunk pack.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pack: Option<PackUpload>,
    pub expires: u64,
}

fn default_cell() -> String {
    DEFAULT_CELL.into()
}

fn invalid_link() -> Problem {
    Problem::new(Code::Forbidden, "the link is not valid or has expired", "ask the batch API for a new one")
}

impl Permit {
    /// It has expired until it is given a time.
    pub fn new(ticket: &Ticket, right: Right, pointer: Pointer, key: String) -> Self {
        let (project_id, cell, token_id) =
            (ticket.project_id.clone(), ticket.cell.clone(), Some(ticket.token_id.clone()));
        Self { project_id, cell, token_id, right, pointer, key, pack: None, expires: 0 }
    }

    pub fn of(signer: &Signer, signed: &str) -> Result<Self, Problem> {
        signer.verify(signed).ok_or_else(invalid_link)
    }

    pub fn require(self, cell: &str, right: Right) -> Result<Self, Problem> {
        require_cell(&self.cell, cell)?;
        if self.right == right { Ok(self) } else { Err(invalid_link()) }
    }
}

impl Claims for Permit {
    const PURPOSE: &'static str = "link1";

    fn expires(&self) -> u64 {
        self.expires
    }
}
