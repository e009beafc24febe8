//! The engine's rules. Each is a function of its arguments alone, with a table of its cases below it.

pub mod allowance;
pub mod arrival;
pub mod capture;
pub mod deletions;
#[cfg(test)]
mod examples;
pub mod identity;
pub mod landing;
pub mod sending;

/// How long, in milliseconds, later work waits behind slow work to keep their order, before it passes.
pub const PATIENCE: u64 = 2000;

/// How a file compares with its entry in the index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnDisk {
    #[default]
    AsIndexed,
    /// It may differ, and has not been captured yet.
    Changed,
    /// A writer keeps it open.
    Open,
    /// It differs, and cannot be saved.
    Held,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PathState {
    pub on_disk: OnDisk,
    /// Edits that were captured from it are not accepted yet.
    pub is_queued: bool,
}

impl PathState {
    pub fn is_unsaved(self) -> bool {
        self.on_disk != OnDisk::AsIndexed || self.is_queued
    }
}
