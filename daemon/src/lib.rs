//! The Workspaces server: it decides which commit is the head, and records who changed what.

pub mod blobs;
pub mod control;
pub mod data_folder;
mod durable;
mod failure;
pub mod git;
mod health;
mod http_client;
pub mod lfs;
pub mod operate;
pub mod parser;
mod proxy;
mod reply_stream;
mod request_body;
pub mod reserve;
pub mod scratch;
pub mod serve;
pub mod signer;
pub mod storage;
pub mod store;
mod texts;
pub mod ticket;
mod web;
mod webhooks;
