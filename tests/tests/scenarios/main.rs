//! What users do, through the real programs.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod access;
mod bad_input;
mod busy_files;
mod commands;
mod compaction;
mod events;
mod faults;
mod guards;
mod hostile_packs;
mod ignoring;
mod merging;
mod operating;
mod pointers;
mod purge;
mod s3;
mod sandboxes;
mod saving;
mod simulation;
mod soak;
mod stock_git;
