//! Which projects there are, where they live, and who may use them. It never touches repository data.

pub mod invitations;
pub mod permit;
mod placement;
pub mod projects;
mod revocations;
pub mod sign_in;
pub mod signer;
pub mod ticket;
mod token_requests;
mod tokens;
mod webhooks;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use ws_shared::proto::{Actor, Location, Origin, Token, role};
use ws_shared::time;

use crate::storage::DEFAULT_CELL;
use crate::storage::database::{ProjectRecord, Records, Visitor};
use crate::storage::reserve::Reserve;
use crate::support::addresses::Allowed;
pub use placement::{Placement, Readiness};
use signer::Signer;
use ticket::Ticket;
pub use tokens::token_id;

pub struct Control {
    records: Records,
    pub signer: Signer,
    ticket_ttl: Duration,
    reserve: Reserve,
    placement: Placement,
    /// Where the webhooks of a prefix's admin may go.
    webhook_addresses: Allowed,
    /// When each token was last seen not to be revoked.
    live_tokens: Mutex<HashMap<String, Instant>>,
    revocations: revocations::Revocations,
}

impl Control {
    pub fn new(records: Records, signer: Signer, ticket_ttl: Duration, reserve: Reserve) -> Self {
        let placement = Placement::Only(DEFAULT_CELL.into());
        Self {
            records,
            signer,
            ticket_ttl,
            reserve,
            placement,
            webhook_addresses: Allowed::default(),
            live_tokens: Mutex::default(),
            revocations: Default::default(),
        }
    }

    pub fn with_placement(self, placement: Placement) -> Self {
        Self { placement, ..self }
    }

    pub fn with_webhook_addresses(self, webhook_addresses: Allowed) -> Self {
        Self { webhook_addresses, ..self }
    }

    pub async fn ticket(&self, caller: &Token, name: &str) -> Result<(Ticket, ProjectRecord)> {
        let (record, role) = self.reach(caller, name).await?;
        let (project, now) = (&record.project, time::now());
        let ticket = Ticket {
            project_id: project.id.clone(),
            project: project.name.clone(),
            cell: project.cell.clone(),
            role,
            actor: Actor { user: caller.user.clone(), agent: caller.agent.clone() },
            is_admin: caller.administers(name),
            admin_prefix: caller.admin_prefix.clone(),
            token_id: caller.id.clone(),
            paths: caller.paths.clone(),
            in_source: project.forked_from.as_ref().and_then(|origin| rights_in(caller, origin)),
            expires: now.saturating_add(time::millis(self.ticket_ttl)).min(caller.expires.unwrap_or(u64::MAX)),
        };
        Ok((ticket, record))
    }

    pub async fn locate(&self, caller: &Token, name: &str) -> Result<Location> {
        let (ticket, record) = self.ticket(caller, name).await?;
        Ok(Location {
            last_visit: self.records.last_visit(&ticket.project_id, &Visitor::Folder(ticket.actor.clone())).await?,
            ticket: self.signer.sign(&ticket)?,
            ticket_ttl_ms: ticket.expires.saturating_sub(time::now()),
            change: Some(record.head.change),
            project: Some(record.project.value),
            actor: Some(ticket.actor),
            role: ticket.role,
            paths: ticket.paths,
            is_admin: ticket.is_admin,
        })
    }
}

fn rights_in(caller: &Token, origin: &Origin) -> Option<ticket::Rights> {
    if caller.administers(&origin.project) {
        return Some(ticket::Rights { role: role::WRITE.into(), is_admin: true });
    }
    let grant = caller.grants.iter().find(|grant| grant.project_id == origin.project_id)?;
    Some(ticket::Rights { role: grant.role.clone(), is_admin: false })
}
