//! Work that follows the outbox, each from a cursor of its own. No save waits for it.

pub mod parser;
pub mod webhooks;
