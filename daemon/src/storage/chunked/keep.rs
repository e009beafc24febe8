//! Storing a file that the server has as chunks, as a sidecar would.

use std::collections::HashSet;
use std::fs::File;
use std::io::Seek;
use std::sync::Arc;

use anyhow::{Result, ensure};
use futures_util::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use ws_shared::chunks::cut::Cutter;
use ws_shared::chunks::draft::{Draft, Span};
use ws_shared::chunks::plan::Plan;
use ws_shared::chunks::protocol::{List, TRIES};
use ws_shared::chunks::{Chunk, PackId};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::problem::{Code, Problem};
use ws_shared::random;

use crate::storage::Storage;
use crate::storage::blobs::{Expected, new_pack_key};
use crate::support::blocking;

impl Storage {
    pub async fn keep_in_chunks(
        &self,
        project_id: &str,
        pointer: Pointer,
        mut file: File,
        average: usize,
    ) -> Result<()> {
        file.rewind()?;
        let (file, mut avoid) = (Arc::new(file), HashSet::new());
        let source = file.clone();
        let chunks: Vec<Chunk> =
            blocking(move || Ok(Cutter::new(&*source, average).collect::<Result<_, _>>()?)).await?;
        let hashes: Vec<_> = chunks.iter().map(|chunk| chunk.hash).collect();
        for tries_left in (0..TRIES).rev() {
            let stored = match tries_left {
                0 => Vec::new(),
                _ => self.find_chunks(project_id, &hashes, &[], avoid.clone()).await?,
            };
            let mut plan = Plan::new(&chunks, stored);
            for group in plan.missing() {
                let pack = self.keep_pack(project_id, pointer, file.clone(), plan.spans_in(&group)).await?;
                plan.note_stored(&group, pack);
            }
            let addresses = List { runs: plan.list() }.addresses().unwrap_or_default();
            let verdict = self.finish_chunks(project_id, pointer, addresses).await?;
            if verdict.is_stored {
                return Ok(());
            }
            avoid.extend(verdict.unusable.map(PackId));
        }
        Err(Problem::new(Code::Unavailable, "the content was collected before it was stored", "send it again").into())
    }

    async fn keep_pack(&self, project_id: &str, pointer: Pointer, file: Arc<File>, spans: Vec<Span>) -> Result<PackId> {
        let (id, scratch) = (PackId(random::number()?), self.scratch.clone());
        let mut draft = blocking(move || Ok(Draft::new(file, spans, scratch.file()?)?)).await?;
        let (key, size, (sender, pieces)) =
            (new_pack_key(project_id, id)?, draft.size(), tokio::sync::mpsc::channel(2));
        let pouring = blocking(move || Ok(draft.pour(|piece| sender.blocking_send(piece).is_ok())?));
        let writing = self.blobs.write(&key, Expected::size(size), ReceiverStream::new(pieces).map(Ok).boxed());
        ensure!(tokio::try_join!(pouring, writing)?.1, "a pack has a wrong size");
        self.add_pack(project_id, id, key, size, pointer.oid).await.map(|()| id)
    }
}
