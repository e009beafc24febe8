//! The commands of `wsd`: their flags, the routers and tasks that each role is made of, and the port that it serves.

mod cell;
mod health;
mod listen;
mod measure;
pub mod operate;
pub mod roles;
pub mod serve;
