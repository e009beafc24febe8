//! The Workspaces server: it decides which commit is the head, and records who changed what.

pub mod blobs;
pub mod control;
pub mod data_folder;
mod durable;
mod failure;
pub mod git;
mod health;
pub mod lfs;
mod proxy;
mod reply_stream;
pub mod serve;
pub mod signer;
pub mod store;
pub mod ticket;
