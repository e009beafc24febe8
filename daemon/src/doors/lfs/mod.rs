//! Git LFS: the batch API, and the signed links that it hands out.

pub mod batch;
pub mod chunks;
pub mod links;

use std::sync::Arc;
use std::time::Duration;

use crate::access::signer::Signer;
use crate::project::Replica;

pub struct Lfs {
    pub replica: Arc<Replica>,
    pub signer: Signer,
    pub public_url: Option<String>,
    pub link_ttl: Duration,
}
