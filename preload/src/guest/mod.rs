//! The library at work in a program. From the top down, each importing only what is below it:
//!
//! - `hooks` has the C functions that stand in for the C library's, and `adopt` puts them into a running shell.
//! - `open`, `stat`, `leave` and `spawn` decide what a call needs, with `search`, `identity` and `peek`.
//! - `ask` talks to the sidecar of the `folder` that a file is in.
//! - `next`, `process`, `facts` and `sys` are what the kernel and the loader tell.
//!
//! Only `hooks`, `adopt`, `next`, `process` and `sys` have `unsafe` code.

mod adopt;
mod ask;
mod facts;
mod folder;
mod hooks;
mod identity;
mod leave;
mod next;
mod open;
mod peek;
mod process;
mod search;
mod spawn;
mod stat;
mod sys;
