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
}

impl Object {
    pub fn pointer(&self) -> Option<Pointer> {
        Some(Pointer { oid: ContentHash::from_hex(self.oid.as_bytes())?, size: self.size.try_into().ok()? })
    }
}

impl From<Pointer> for Object {
    fn from(pointer: Pointer) -> Self {
        Self { oid: pointer.oid.to_string(), size: pointer.size.try_into().unwrap_or(i64::MAX) }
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
}

#[derive(Serialize, Deserialize)]
pub struct Link {
    pub href: String,
    #[serde(default)]
    pub header: BTreeMap<String, String>,
    /// Seconds.
    #[serde(default)]
    pub expires_in: u64,
}

#[derive(Serialize, Deserialize)]
pub struct ObjectError {
    pub code: u16,
    pub message: String,
}
