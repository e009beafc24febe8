//! Rewriting a project's commits, and finding a change's content afterwards.

mod compact;
mod fork;
mod purge;
mod replay;
mod rewrite;
mod tags;
mod timeline;

pub use compact::{Thinning, is_compaction_due};
pub use tags::TagsByChange;
