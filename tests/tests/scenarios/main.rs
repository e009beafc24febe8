//! What users do, through the real programs.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod access;
mod bad_input;
mod busy_files;
mod commands;
mod events;
mod faults;
mod guards;
mod ignoring;
mod merging;
mod pointers;
mod sandboxes;
mod saving;
mod simulation;
mod soak;
