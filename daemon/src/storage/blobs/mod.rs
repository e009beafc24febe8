//! Where large content is kept. A blob counts only once the database names its key.

mod disk;
mod s3;

use std::io;
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use ws_shared::lfs::batch::Link;
use ws_shared::lfs::pointer::{ContentHash, ContentHasher, Pointer};

pub use disk::DiskBlobs;
pub use s3::{S3Blobs, require_credentials};

/// How long an upload straight to the blob store may take.
pub const UPLOAD_TIME: Duration = Duration::from_secs(24 * 3600);

pub type Pieces = BoxStream<'static, io::Result<Bytes>>;

#[derive(Clone, Debug)]
pub struct Blob {
    pub key: String,
    pub size: u64,
    /// Milliseconds since 1970.
    pub written: u64,
}

#[async_trait]
pub trait Blobs: Send + Sync {
    /// Keeps the content durably if it is what `expected` says, and tells whether it was.
    async fn write(&self, key: &str, expected: Pointer, content: Pieces) -> Result<bool>;

    async fn read(&self, key: &str, range: Range<u64>) -> Result<Option<Pieces>>;

    async fn copy(&self, from: &str, to: &str) -> Result<()>;

    async fn list(&self, project_id: &str) -> Result<Vec<Blob>>;

    /// A key that is already gone is no error.
    async fn delete(&self, keys: Vec<String>) -> Result<()>;

    async fn delete_project(&self, project_id: &str) -> Result<()> {
        self.delete(self.list(project_id).await?.into_iter().map(|blob| blob.key).collect()).await
    }

    /// None if content must pass through `wsd`.
    fn direct(&self) -> Option<&dyn Direct> {
        None
    }
}

/// A store that clients reach themselves.
#[async_trait]
pub trait Direct: Send + Sync {
    /// The most that one link can carry.
    fn largest_upload(&self) -> u64;

    /// Also returns the key that the link writes.
    async fn upload_link(&self, project_id: &str, pointer: Pointer, ttl: Duration) -> Result<(String, Link)>;

    /// If the upload is the right content, returns a key where it is, and where no link can put other bytes.
    async fn confirm(&self, project_id: &str, uploaded: &str, pointer: Pointer) -> Result<Option<String>>;

    async fn download_link(&self, key: &str, ttl: Duration) -> Result<Link>;
}

/// No key is used twice, so neither a wrong upload nor a late deletion can touch content that counts.
pub fn new_key(project_id: &str, oid: ContentHash) -> io::Result<String> {
    Ok(format!("{project_id}/lfs/{:02x}/{oid}-{}", oid.0[0], ws_shared::random::hex::<6>()?))
}

pub fn new_text_key(project_id: &str, source: ContentHash) -> io::Result<String> {
    Ok(format!("{project_id}/text/{:02x}/{source}-{}", source.0[0], ws_shared::random::hex::<6>()?))
}

pub fn is_text_key(key: &str) -> bool {
    key.split('/').nth(1) == Some("text")
}

/// For a text, the hash of its source.
pub fn hash_in(key: &str) -> Option<ContentHash> {
    ContentHash::from_hex(key.rsplit('/').next()?.split('-').next()?.as_bytes())
}

/// Whether the blob's bytes are what the pointer names.
pub async fn holds(blobs: &dyn Blobs, key: &str, pointer: Pointer) -> Result<bool> {
    let Some(mut pieces) = blobs.read(key, 0..pointer.size).await? else { return Ok(false) };
    let mut hasher = ContentHasher::default();
    while let Some(piece) = pieces.try_next().await? {
        hasher.update(&piece);
    }
    Ok(hasher.finish() == pointer)
}

pub fn pieces_of(content: impl tokio::io::AsyncRead + Send + 'static) -> Pieces {
    Box::pin(tokio_util::io::ReaderStream::with_capacity(content, 512 * 1024))
}
