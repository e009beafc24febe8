//! Where large content is kept. A blob counts only once the database names its key.

mod disk;
mod keys;
mod s3;

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use futures_util::TryStreamExt;
use ws_shared::lfs::batch::Link;
use ws_shared::lfs::pointer::{ContentHash, ContentHasher, Pointer};

pub use disk::DiskBlobs;
pub use keys::{hash_in, is_text_key, list_size, new_key, new_list_key, new_pack_key, new_text_key, pack_in};
pub use s3::{S3Blobs, require_credentials};
pub use ws_shared::chunks::read::Pieces;

/// How long an upload straight to the blob store may take.
pub const UPLOAD_TIME: Duration = Duration::from_secs(24 * 3600);

/// What a blob must be. Without a hash its content has checks of its own.
#[derive(Clone, Copy)]
pub struct Expected {
    size: u64,
    hash: Option<ContentHash>,
}

impl Expected {
    pub fn size(size: u64) -> Self {
        Self { size, hash: None }
    }
}

impl From<Pointer> for Expected {
    fn from(pointer: Pointer) -> Self {
        Self { size: pointer.size, hash: Some(pointer.oid) }
    }
}

/// Follows the pieces of a blob, to tell whether it is what was expected.
struct Tally {
    expected: Expected,
    size: u64,
    hasher: ContentHasher,
}

impl Tally {
    fn new(expected: Expected) -> Self {
        Self { expected, size: 0, hasher: ContentHasher::default() }
    }

    fn add(&mut self, piece: &[u8]) {
        self.size += piece.len() as u64;
        if self.expected.hash.is_some() {
            self.hasher.update(piece);
        }
    }

    /// Returns whether it was.
    fn end(self) -> bool {
        self.size == self.expected.size && self.expected.hash.is_none_or(|hash| hash == self.hasher.finish().oid)
    }
}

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
    async fn write(&self, key: &str, expected: Expected, content: Pieces) -> Result<bool>;

    async fn read(&self, key: &str, range: Range<u64>) -> Result<Option<Pieces>>;

    async fn size(&self, key: &str) -> Result<Option<u64>>;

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

    /// For a new key. Also returns the key that the link writes.
    async fn upload_link(&self, key: String, pointer: Pointer, ttl: Duration) -> Result<(String, Link)>;

    /// If the upload is the right content, returns a key where it is, and where no link can put other bytes.
    /// That may be the new key `spare`.
    async fn confirm(&self, uploaded: &str, spare: String, pointer: Pointer) -> Result<Option<String>>;

    async fn download_link(&self, key: &str, ttl: Duration) -> Result<Link>;
}

/// The first `length` bytes of a blob, or as many as it has.
pub async fn read_start(blobs: &dyn Blobs, key: &str, length: u64) -> Result<Option<Vec<u8>>> {
    let pieces = match blobs.read(key, 0..length).await {
        // S3 has no range of an empty object.
        Err(_) if blobs.size(key).await? == Some(0) => return Ok(Some(Vec::new())),
        pieces => pieces?,
    };
    let Some(pieces) = pieces else { return Ok(None) };
    Ok(Some(pieces.map_ok(Vec::from).try_concat().await?))
}

/// Copies a blob to another store, under the same key. False if it is missing, or is not what was expected.
pub async fn copy_across(from: &dyn Blobs, to: &dyn Blobs, key: &str, expected: Expected) -> Result<bool> {
    let Some(pieces) = from.read(key, 0..expected.size).await? else { return Ok(false) };
    to.write(key, expected, pieces).await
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
