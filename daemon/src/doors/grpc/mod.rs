//! The protocol of sidecars and `wsctl`.

pub mod control;
pub mod repository;
