//! Large content: where it waits on disk, and how it travels.

pub mod api;
pub mod cache;
pub mod transfer;
pub mod wire;
