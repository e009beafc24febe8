//! The JSON of the Git LFS batch API.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::pointer::{ContentHash, Pointer};

pub const MEDIA_TYPE: &str = "application/vnd.git-lfs+json";
pub const MAX_BATCH_OBJECTS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Upload,
    Download,
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub operation: Operation,
    pub objects: Vec<Object>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hash_algo: Option<String>,
}

/// As the client wrote it, so that one bad entry fails alone.
#[derive(Clone, Serialize, Deserialize)]
pub struct Object {
    pub oid: String,
    pub size: i64,
    /// Ours: the version of `chunks::protocol` in which the client would move it. Other servers ignore it.
    #[serde(default, rename = "ws-chunks", skip_serializing_if = "Option::is_none")]
    pub chunks: Option<u32>,
}

impl Object {
    pub fn pointer(&self) -> Option<Pointer> {
        Some(Pointer { oid: ContentHash::from_hex(self.oid.as_bytes())?, size: self.size.try_into().ok()? })
    }
}

impl From<Pointer> for Object {
    fn from(pointer: Pointer) -> Self {
        Self { oid: pointer.oid.to_string(), size: pointer.size.try_into().unwrap_or(i64::MAX), chunks: None }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Response {
    #[serde(default)]
    pub transfer: String,
    pub objects: Vec<Answer>,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    #[serde(flatten)]
    pub object: Object,
    #[serde(default)]
    pub authenticated: bool,
    /// None for an upload of content that is already stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub actions: Option<Actions>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<ObjectError>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Actions {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upload: Option<Link>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verify: Option<Link>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub download: Option<Link>,
    /// In place of the others, only for a client that asked.
    #[serde(default, rename = "ws-chunks", skip_serializing_if = "Option::is_none")]
    pub chunks: Option<Link>,
}

/// It is a credential, so it is never printed.
#[derive(Clone, PartialEq, Serialize, Deserialize, prost::Message)]
#[prost(skip_debug)]
pub struct Link {
    #[prost(string, tag = 1)]
    pub href: String,
    #[serde(default)]
    #[prost(btree_map = "string, string", tag = 2)]
    pub header: BTreeMap<String, String>,
    /// Seconds.
    #[serde(default)]
    #[prost(uint64, tag = 3)]
    pub expires_in: u64,
}

impl std::fmt::Debug for Link {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Link")
    }
}

#[derive(Serialize, Deserialize)]
pub struct ObjectError {
    pub code: u16,
    pub message: String,
}
