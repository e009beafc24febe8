//! Hashing a wholly new content while its later packs still arrive. It only saves time: a list that does not begin with
//! what was hashed, or that reaches another replica, is read from its start.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use ws_shared::chunks::{Address, MAX_CHUNKS, PackId};
use ws_shared::lfs::pointer::{ContentHash, ContentHasher};

use super::assembly::Assembly;
use crate::storage::Storage;

const MOST_UPLOADS: usize = 64;
const MOST_WAITING_PACKS: usize = 16;
const KEPT_IDLE: Duration = Duration::from_secs(600);

#[derive(Default)]
struct HeadStart {
    /// The chunks that the hasher has taken in, which are those of so many packs.
    addresses: Vec<Address>,
    packs: u32,
    hasher: ContentHasher,
    /// Packs that came before their turn, by their places.
    waiting: BTreeMap<u32, PackId>,
}

struct Upload {
    last_pack_at: Instant,
    /// Locked while it is being advanced.
    head_start: Arc<tokio::sync::Mutex<HeadStart>>,
}

/// By project and content.
#[derive(Clone, Default)]
pub struct HeadStarts(Arc<Mutex<HashMap<(String, ContentHash), Upload>>>);

impl HeadStart {
    async fn advance(mut self, storage: &Storage, project_id: &str) -> Result<Self> {
        while let Some(pack) = self.waiting.remove(&self.packs) {
            let indexes = storage.indexes(project_id, [pack]).await?;
            let addresses =
                Vec::from_iter((0..indexes.pack(pack)?.record.chunks).map(|number| Address { pack, number }));
            self.addresses.extend(&addresses);
            self.hasher = Assembly::with(storage, project_id, &indexes, addresses)?.feed(self.hasher).await?;
            self.packs += 1;
        }
        Ok(self)
    }
}

impl Storage {
    /// For a stored pack that is said to be the one at `place` of those that make up the content, in order.
    pub fn hash_ahead(&self, project_id: &str, oid: ContentHash, place: u32, pack: PackId) {
        let (mut uploads, key) = (self.head_starts.0.lock(), (project_id.to_owned(), oid));
        uploads.retain(|_, upload| upload.last_pack_at.elapsed() < KEPT_IDLE);
        if uploads.len() >= MOST_UPLOADS && !uploads.contains_key(&key) {
            return;
        }
        let head_start = uploads.remove(&key).map(|upload| upload.head_start).unwrap_or_default();
        uploads.insert(key, Upload { last_pack_at: Instant::now(), head_start: head_start.clone() });
        let (storage, project_id) = (self.clone(), project_id.to_owned());
        tokio::spawn(async move {
            let mut head_start = head_start.lock().await;
            if head_start.waiting.len() < MOST_WAITING_PACKS && head_start.addresses.len() < MAX_CHUNKS {
                head_start.waiting.insert(place, pack);
                *head_start = std::mem::take(&mut *head_start).advance(&storage, &project_id).await.unwrap_or_default();
            }
        });
    }

    /// A hasher, and how many of these chunks it has taken in.
    pub(super) async fn take_head_start(
        &self,
        project_id: &str,
        oid: ContentHash,
        addresses: &[Address],
    ) -> (ContentHasher, usize) {
        let Some(upload) = self.head_starts.0.lock().remove(&(project_id.to_owned(), oid)) else {
            return Default::default();
        };
        let taken = std::mem::take(&mut *upload.head_start.lock().await);
        if addresses.starts_with(&taken.addresses) { (taken.hasher, taken.addresses.len()) } else { Default::default() }
    }
}
