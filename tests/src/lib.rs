//! What the scenarios, the simulation and the benchmark are built from.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

pub mod harness;
pub mod simulation;
