//! Bare repositories, and the Git that works on them.

pub mod command;
pub mod packs;
mod recent;
pub mod repository;
