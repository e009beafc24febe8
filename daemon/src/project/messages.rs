//! A message for work that was saved before its author could give one.

use anyhow::Result;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{AddMessageRequest, MAX_MESSAGE_BYTES};

use super::{Replica, record};
use crate::access::ticket::Ticket;

impl Replica {
    pub async fn add_message(&self, ticket: &Ticket, request: AddMessageRequest) -> Result<()> {
        ticket.require_write()?;
        let (number, message) = (request.change, request.message.trim());
        if !(1..=MAX_MESSAGE_BYTES).contains(&message.len()) {
            return Err(Problem::invalid("the message is empty, or over 16KiB", "give one that is not").into());
        } else if self.change(&ticket.project_id, number).await?.actor() != ticket.actor {
            let hint = "only the user and agent who made a change can give it a message";
            return Err(Problem::new(Code::Forbidden, format!("change {number} is someone else's"), hint).into());
        }
        self.records.amend_change(&ticket.project_id, number, |change| record::with_message(change, message)).await
    }
}
