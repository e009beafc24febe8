//! Uploading only the chunks that the project lacks. An upload that was cut finds its finished packs like any others.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::Body;
use tempfile::SpooledTempFile;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;
use tokio_stream::wrappers::ReceiverStream;
use ws_shared::chunks::cut::{Cutter, average_for};
use ws_shared::chunks::draft::{Draft, Span, is_changed};
use ws_shared::chunks::plan::{Group, Plan};
use ws_shared::chunks::protocol::{Found, List, Offer, Query, Run, TRIES, Verdict, Welcome, step};
use ws_shared::chunks::{Chunk, PackId};
use ws_shared::lfs::batch::Link;
use ws_shared::lfs::pointer::{ContentHasher, Pointer};
use ws_shared::problem::Problem;

use super::gathering::disk;
use super::wire::{Wire, broken, refusal};
use crate::sync::{Transfer, Upload};

/// One is made, one is sent, and the server makes one durable.
const PACKS_AT_ONCE: usize = 3;

/// Why an upload ends early.
struct Stop(Transfer);

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self(Transfer::Failed(problem))
    }
}

async fn on_worker<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> Result<T, Stop> {
    let stop = |error| if is_changed(&error) { Stop(Transfer::Gone) } else { disk(error).into() };
    spawn_blocking(work).await.map_err(broken)?.map_err(stop)
}

/// The packs of one try.
struct Sending<'a> {
    wire: &'a Wire<'a>,
    link: &'a Link,
    file: Arc<File>,
    wants_checksums: bool,
    /// Only one pack's bytes are on their way at a time, so a cut loses no more than one.
    line: Arc<Semaphore>,
}

impl Wire<'_> {
    pub async fn upload_chunks(&self, link: &Link, upload: &Upload) -> Transfer {
        self.try_upload_chunks(link, upload).await.map_or_else(|Stop(ending)| ending, |()| Transfer::Done)
    }

    async fn try_upload_chunks(&self, link: &Link, upload: &Upload) -> Result<(), Stop> {
        let (file, size) = (Arc::new(self.open(upload).ok_or(Stop(Transfer::Gone))?), self.pointer.size);
        let source = file.clone();
        let chunks: Vec<Chunk> = on_worker(move || Cutter::new(source.take(size), average_for(size)).collect()).await?;
        let _turn = self.kin.wait_for_turn(&chunks).await;
        let mut query = Query {
            hashes: chunks.iter().flat_map(|chunk| chunk.hash).collect(),
            likes: upload.like.iter().map(|like| like.oid.0.into()).collect(),
            avoid: Vec::new(),
        };
        for tries_left in (0..TRIES).rev() {
            if tries_left == 0 {
                query.hashes.clear();
            }
            let Found { runs, wants_checksums } = self.step(link, step::FIND, query.clone()).await?;
            let mut plan = Plan::new(&chunks, Run::addresses(&runs));
            let line = Arc::new(Semaphore::new(1));
            Sending { wire: self, link, file: file.clone(), wants_checksums, line }.send_missing(&mut plan).await?;
            self.moved.store(size, Ordering::Relaxed);
            match self.step(link, step::FINISH, List { runs: plan.list() }).await? {
                Verdict { is_stored: true, .. } => return Ok(()),
                Verdict { unusable: Some(pack), .. } => query.avoid.push(pack),
                _ if !self.still_has_content(upload).await? => return Err(Stop(Transfer::Gone)),
                // Two different chunks have one hash.
                _ => query.hashes.clear(),
            }
        }
        Err(broken("the server could not keep its chunks").into())
    }
}

impl Sending<'_> {
    async fn send_missing(&self, plan: &mut Plan) -> Result<(), Stop> {
        let groups = plan.missing();
        let mut left: u64 = groups.iter().map(|group| group.bytes).sum();
        self.wire.moved.store(self.wire.pointer.size.saturating_sub(left), Ordering::Relaxed);
        let (is_all_new, mut packs) = (groups.len() > 1 && left == self.wire.pointer.size, Vec::new());
        for (place, group) in (0..).zip(groups) {
            left -= group.bytes;
            packs.push((plan.spans_in(&group), group, left, is_all_new.then_some(place)));
        }
        let send = |(spans, group, left, place): (_, Group, _, _)| async move {
            Ok::<_, Stop>((self.send_pack(spans, group.bytes, left, place).await?, group))
        };
        let sent: Vec<_> = stream::iter(packs).map(send).buffered(PACKS_AT_ONCE).try_collect().await?;
        sent.iter().for_each(|(pack, group)| plan.note_stored(group, *pack));
        Ok(())
    }

    /// It has `bytes` of the content, and `left` more will follow.
    async fn send_pack(&self, spans: Vec<Span>, bytes: u64, left: u64, place: Option<u32>) -> Result<PackId, Stop> {
        let (wire, file, wants_checksums) = (self.wire, self.file.clone(), self.wants_checksums);
        let spool = wire.cache.spool();
        let (draft, checksum) = on_worker(move || {
            let (mut draft, mut hasher) = (Draft::new(file, spans, spool)?, ContentHasher::default());
            if wants_checksums {
                draft.pour(|piece| {
                    hasher.update(&piece);
                    true
                })?;
            }
            Ok((draft, hasher.finish().oid))
        })
        .await?;
        let (size, turn) = (draft.size(), self.line.clone().acquire_owned().await.map_err(broken)?);
        let offer = Offer {
            size,
            checksum: if wants_checksums { checksum.0.into() } else { Vec::new() },
            // Halved, as the rest may compress better.
            bytes_to_come: (left as f64 * size as f64 / bytes as f64 / 2.0) as u64,
            place,
        };
        let Welcome { pack, upload, verify, refusal: reason } = wire.step(self.link, step::OFFER, offer).await?;
        let upload = upload.ok_or(Stop(Transfer::Refused(reason)))?;
        let (body, has_changed) = self.body_of(draft, turn);
        let response = wire.put(&upload, verify.as_ref(), Pointer { oid: checksum, size }, body).await;
        if has_changed.load(Ordering::Relaxed) {
            return Err(Stop(Transfer::Gone));
        }
        let response = response?;
        if !response.status().is_success() {
            return Err(refusal(response).await.into());
        }
        wire.moved.fetch_add(bytes.saturating_sub(size), Ordering::Relaxed);
        Ok(PackId(pack))
    }

    /// The body breaks off if the file has changed, so that no wrong chunk is stored. The flag tells of that.
    fn body_of(&self, mut draft: Draft<SpooledTempFile>, turn: OwnedSemaphorePermit) -> (Body, Arc<AtomicBool>) {
        let ((sender, pieces), has_changed) = (tokio::sync::mpsc::channel(2), Arc::<AtomicBool>::default());
        let (flag, moved) = (has_changed.clone(), self.wire.moved.clone());
        spawn_blocking(move || {
            let _turn = turn;
            let poured = draft.pour(|piece| {
                moved.fetch_add(piece.len() as u64, Ordering::Relaxed);
                sender.blocking_send(Ok(piece)).is_ok()
            });
            if let Err(error) = poured {
                flag.store(is_changed(&error), Ordering::Relaxed);
                sender.blocking_send(Err(error)).ok();
            }
        });
        (Body::wrap_stream(ReceiverStream::new(pieces)), has_changed)
    }
}
