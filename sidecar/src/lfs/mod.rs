//! Large content: where it waits on disk, and how it travels.

pub mod cache;
pub mod transfer;
mod wire;
