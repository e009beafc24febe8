//! Where large content is kept.

mod disk;

pub use disk::DiskBlobs;
