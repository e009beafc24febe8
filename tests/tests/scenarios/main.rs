//! What users do, through the real programs.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod access;
mod api;
mod bad_input;
mod benchmark;
mod browser;
mod busy_files;
mod commands;
mod compaction;
mod databases;
mod documents;
mod edge;
mod events;
mod explore;
mod faults;
mod fleet;
mod fleet_kills;
mod fork;
mod guards;
mod helm;
mod history;
mod hostile_packs;
mod ignoring;
mod images;
mod knowledge;
mod mcp;
mod merging;
mod operating;
mod other_names;
mod outbox;
mod parser;
mod pointers;
mod purge;
mod records;
mod replicas;
mod s3;
mod sandboxes;
mod saving;
mod search;
mod simulation;
mod soak;
mod stock_git;
mod tls;
mod undo;
mod web;
