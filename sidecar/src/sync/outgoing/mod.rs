//! The way out: marked files are `read` in a capture, wait as a unit in the `queue`, and are rebased and sent.

pub mod captures;
pub mod prepare;
pub mod queue;
pub mod read;
pub mod rollback;
pub mod sender;
pub mod snapshots;
pub mod withdrawn;
