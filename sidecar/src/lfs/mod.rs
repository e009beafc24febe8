//! How large content travels.

pub mod api;
mod chunks_down;
mod chunks_up;
mod gathering;
mod kin;
mod lend;
pub mod transfer;
pub mod wire;
