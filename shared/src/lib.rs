//! What the server and the sidecar must agree on. Nothing here opens a connection.
//!
//! This crate is a part of the Workspaces programs. It is not offered as a library, and any release may change it.

pub mod attributes;
pub mod change_name;
pub mod chunks;
pub mod claim;
pub mod conflict;
pub mod content;
pub mod contract;
pub mod document;
pub mod git;
mod json;
pub mod lfs;
pub mod local_server;
pub mod merge;
pub mod moves;
pub mod notice;
pub mod parts;
pub mod path;
pub mod path_rules;
pub mod problem;
pub mod profile;
pub mod proto;
pub mod random;
pub mod rebase;
pub mod settings;
pub mod summary;
pub mod text;
pub mod threads;
pub mod time;
