//! The engine, which keeps one folder and its project in step. It never waits: all that is slow, on the network or on
//! the disk, is a job that it hands out and whose report it takes later.
//!
//! From the top down, each importing only what is below it:
//!
//! - `engine/` is the only code that changes more than one part. Start at `Engine::step`.
//! - `commands/`, `incoming/`, `outgoing/`, `detect/`, `link`, `transfers` and `tidy` are the parts, with private state.
//! - `decide/` has the rules, as pure functions.

mod commands;
mod context;
mod decide;
mod detect;
mod engine;
mod host;
mod incoming;
mod link;
mod outgoing;
mod path_state;
pub mod status;
mod tidy;
mod timer;
mod transfers;

pub use commands::FileCommand;
pub use commands::barriers::{BarrierId, SyncRequest};
pub use commands::waits::WaitId;
pub use engine::{Answer, Engine, Finished, Job, OpenProgress, Opening, Panicked, Report, Task};
pub use host::{Host, Options, Point};
pub use incoming::received::Received;
pub use link::is_final;
pub use outgoing::queue::Terms;
pub use transfers::{Download, Transfer, Upload};
