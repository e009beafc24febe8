//! The Workspaces sidecar, which keeps a folder and a project in step, and its command line.
//!
//! This crate is a part of `ws-sidecar` and `wsctl`, and is public only for the tests. It is not offered as a library,
//! and any release may change it.

pub mod cli;
pub mod explore;
pub mod folder;
pub mod lfs;
pub mod remote;
mod reserved;
pub mod runner;
pub mod search;
pub mod state;
pub mod sync;
pub mod texts;
