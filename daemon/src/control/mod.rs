//! Control: projects, tokens, and where a project lives. It never touches repository data.

mod projects;
pub mod service;
mod tokens;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use ws_shared::proto::{Actor, Location, Token};
use ws_shared::time;

use crate::reserve::Reserve;
use crate::signer::Signer;
use crate::store::Records;
use crate::ticket::Ticket;

pub const DEFAULT_CELL: &str = "default";

pub struct Control {
    records: Records,
    pub signer: Signer,
    ticket_ttl: Duration,
    reserve: Reserve,
    /// When each token was last seen not to be revoked.
    live_tokens: Mutex<HashMap<String, Instant>>,
}

impl Control {
    pub fn new(records: Records, signer: Signer, ticket_ttl: Duration, reserve: Reserve) -> Self {
        Self { records, signer, ticket_ttl, reserve, live_tokens: Mutex::default() }
    }

    pub async fn locate(&self, caller: &Token, name: &str) -> Result<Location> {
        let (record, role) = self.reach(caller, name).await?;
        let (project, now) = (record.project.value, time::now());
        let ticket = Ticket {
            project_id: project.id.clone(),
            project: project.name.clone(),
            cell: project.cell.clone(),
            role,
            actor: Actor { user: caller.user.clone(), agent: caller.agent.clone() },
            is_admin: caller.admin,
            token_id: caller.id.clone(),
            expires: now.saturating_add(time::millis(self.ticket_ttl)).min(caller.expires.unwrap_or(u64::MAX)),
        };
        Ok(Location {
            ticket: self.signer.sign(&ticket)?,
            ticket_ttl_ms: ticket.expires.saturating_sub(now),
            project: Some(project),
            actor: Some(ticket.actor),
            role: ticket.role,
        })
    }
}
