//! Near copies that were uploaded at once would each send all their chunks, so they take turns.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use ws_shared::chunks::{Chunk, ChunkHash};

/// By a content's smallest hash: two contents have the same one as often as they share a chunk.
#[derive(Default)]
pub struct Kin(Mutex<HashMap<Option<ChunkHash>, Weak<tokio::sync::Mutex<()>>>>);

impl Kin {
    pub async fn wait_for_turn(&self, chunks: &[Chunk]) -> OwnedMutexGuard<()> {
        let (smallest, new) = (chunks.iter().map(|chunk| chunk.hash).min(), Arc::default());
        let line = {
            let mut lines = self.0.lock();
            lines.retain(|_, line| line.strong_count() > 0);
            lines.entry(smallest).or_insert_with(|| Arc::downgrade(&new)).upgrade().unwrap_or(new)
        };
        line.lock_owned().await
    }
}
