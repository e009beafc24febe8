//! Short names for the values in the tables.

use ws_shared::git::{Mode, ObjectId, Version};
use ws_shared::path::WsPath;

use crate::state::{Entry, Form};

pub const fn version(number: u8) -> Version {
    Version { mode: Mode::File, id: ObjectId([number; 20]) }
}

pub const V1: Option<Version> = Some(version(1));
pub const V2: Option<Version> = Some(version(2));
pub const V3: Option<Version> = Some(version(3));

pub fn entry(number: u8, form: Form) -> Option<Entry> {
    Some(Entry::unverified(version(number), form))
}

pub fn path(text: &str) -> WsPath {
    WsPath::new(text).unwrap()
}
