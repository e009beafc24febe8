//! The Workspaces server: it decides which commit is the head, and records who changed what.
//!
//! Its folders are layers. Each imports only from those below it in this list, and a test holds it to that.
//!
//! 1. `app`: the commands of `wsd`, which put the rest together and listen.
//! 2. `doors`: what a request meets. They translate between a protocol and the layers below.
//! 3. `workers`: what follows the outbox.
//! 4. `project`: what can be done to one project.
//! 5. `access`: which projects there are, and who may use them.
//! 6. `storage`: the database, large content, repositories and the data folder.
//! 7. `support`: small tools that know nothing of projects.
//!
//! This crate is a part of `wsd`, and is public only for the tests. It is not offered as a library, and any release
//! may change it.

pub mod access;
pub mod app;
mod doors;
pub mod project;
pub mod storage;
pub mod support;
pub mod workers;
