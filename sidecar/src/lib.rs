//! The Workspaces sidecar, which keeps a folder and a project in step, and its command line.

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
