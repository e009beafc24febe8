//! Git LFS: the batch API, and the signed links that it hands out.

pub mod batch;
pub mod links;

use std::time::Duration;

use crate::blobs::DiskBlobs;
use crate::signer::Signer;
use crate::store::Records;

pub struct Lfs {
    pub records: Records,
    pub signer: Signer,
    pub blobs: DiskBlobs,
    pub public_url: Option<String>,
    pub link_ttl: Duration,
}
