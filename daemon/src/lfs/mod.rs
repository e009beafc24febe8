//! Git LFS: the batch API, and the signed links that it hands out.

pub mod batch;
pub mod links;

use std::time::Duration;

use crate::signer::Signer;
use crate::storage::Storage;

pub struct Lfs {
    pub storage: Storage,
    pub signer: Signer,
    pub public_url: Option<String>,
    pub link_ttl: Duration,
    pub grace: Duration,
}
