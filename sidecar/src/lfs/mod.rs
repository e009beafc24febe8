//! How large content travels.

pub mod api;
pub mod transfer;
pub mod wire;
