//! Downloading only the chunks that no file here has.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::RANGE;
use reqwest::{Method, StatusCode};
use tokio::task::spawn_blocking;
use ws_shared::chunks::PackId;
use ws_shared::chunks::cut::average_for;
use ws_shared::chunks::draft::Span;
use ws_shared::chunks::plan::spans_of;
use ws_shared::chunks::protocol::{Layout, step};
use ws_shared::chunks::read::{Fault, Located, Packs, Pieces, Reader};
use ws_shared::lfs::batch::Link;
use ws_shared::problem::{Code, Problem};

use super::gathering::{Gathering, outcome};
use super::lend::Lack;
use super::wire::{Wire, broken, lost, refusal};
use crate::state::Source;
use crate::sync::Transfer;

/// What may have arrived and not be written yet.
const BYTES_AHEAD: usize = 2 << 20;

struct Links<'a> {
    wire: &'a Wire<'a>,
    by_pack: BTreeMap<u64, Link>,
}

impl Packs for Links<'_> {
    async fn open(&self, pack: PackId, range: Range<u64>) -> io::Result<Option<Pieces>> {
        let Some(link) = self.by_pack.get(&pack.0) else { return Ok(None) };
        let request =
            self.wire.request(Method::GET, link).header(RANGE, format!("bytes={}-{}", range.start, range.end - 1));
        let lost = |error| io::Error::other(lost(error));
        let response = request.send().await.map_err(lost)?;
        match response.status() {
            StatusCode::PARTIAL_CONTENT => Ok(Some(response.bytes_stream().map_err(lost).boxed())),
            StatusCode::NOT_FOUND => Ok(None),
            _ => Err(io::Error::other(refusal(response).await)),
        }
    }
}

/// A collection may just have moved the pack, so any fault is worth another try.
fn problem_of(fault: Fault) -> Problem {
    match fault {
        Fault::Unreadable(_, error) => error.downcast().unwrap_or_else(broken),
        damaged => Problem::new(
            Code::Unavailable,
            format!("its stored content is damaged: {damaged}"),
            "have an admin run `wsd check`; saving the same content again mends it",
        ),
    }
}

/// Pack by pack, each from its start, so that the requests are few however the chunks are ordered in the file.
fn fetching_order(chunks: &[Located], is_lacking: &[bool]) -> Vec<usize> {
    let mut order = Vec::from_iter((0..chunks.len()).filter(|at| is_lacking[*at]));
    let first_uses: HashMap<_, _> = order.iter().rev().map(|at| (chunks[*at].pack, *at)).collect();
    order.sort_by_key(|at| (first_uses[&chunks[*at].pack], chunks[*at].offset));
    order
}

/// Writes each chunk to its place, and hashes as far as the file has no hole. Returns whether it is whole and right.
fn put_together(
    mut gathering: Gathering,
    spans: &[Span],
    mut is_lacking: Vec<bool>,
    mut arrivals: impl Iterator<Item = (usize, Bytes)>,
    moved: &AtomicU64,
) -> io::Result<bool> {
    let borrowed = spans.iter().zip(&is_lacking).filter(|(_, is_lacking)| !**is_lacking);
    // A chunk that is not hashed as it is written counts half for each.
    moved.store(borrowed.map(|(span, _)| u64::from(span.chunk.size) / 2).sum(), Ordering::Relaxed);
    for (next, span) in spans.iter().enumerate() {
        loop {
            if !is_lacking[next] {
                gathering.pass(span.chunk.size.into())?;
                moved.fetch_add(u64::from(span.chunk.size) / 2, Ordering::Relaxed);
                break;
            }
            let Some((at, bytes)) = arrivals.next() else { return gathering.end() };
            if at == next {
                gathering.add(&bytes)?;
                moved.fetch_add(bytes.len() as u64, Ordering::Relaxed);
                break;
            }
            gathering.file.write_all_at(&bytes, spans[at].offset)?;
            moved.fetch_add(bytes.len() as u64 / 2, Ordering::Relaxed);
            is_lacking[at] = false;
        }
    }
    gathering.end()
}

impl Wire<'_> {
    pub async fn download_chunks(&self, link: &Link, lenders: Vec<Source>) -> Result<Transfer, Problem> {
        let (pointer, layout) = (self.pointer, self.step::<Layout>(link, step::LAYOUT, ()).await?);
        let chunks =
            layout.chunks(pointer.size).ok_or_else(|| broken("the server's chunks do not add up to the file"))?;
        let spans: Vec<_> = spans_of(chunks.iter().map(|chunk| chunk.entry.chunk)).collect();
        let (folder, cache) = (self.folder.clone(), self.cache.clone());
        let prepared = spawn_blocking(move || {
            let gathering = Gathering::open(&cache, pointer)?;
            let mut lack = Lack::of(&gathering.file, &spans)?;
            lack.borrow(&folder, &lenders)?;
            let is_lacking: Vec<_> = spans.iter().map(|span| lack.includes(span)).collect();
            Ok((gathering, spans, is_lacking))
        });
        let (gathering, spans, is_lacking) = match prepared.await.map_err(broken)? {
            Ok(prepared) => prepared,
            Err(error) => return outcome(self.cache, pointer, Err(error), Ok(())),
        };
        let order = fetching_order(&chunks, &is_lacking);
        let mut reader =
            Reader::new(Links { wire: self, by_pack: layout.links }, order.iter().map(|at| chunks[*at]).collect());

        let (sender, mut arrivals) =
            tokio::sync::mpsc::channel::<Bytes>(BYTES_AHEAD.div_ceil(average_for(pointer.size)));
        let moved = self.moved.clone();
        let writer = spawn_blocking(move || {
            let arrivals = order.into_iter().map_while(|at| Some((at, arrivals.blocking_recv()?)));
            put_together(gathering, &spans, is_lacking, arrivals, &moved)
        });
        let receive = async move {
            while let Some(chunk) = reader.next().await.map_err(problem_of)? {
                if sender.send(chunk).await.is_err() {
                    break;
                }
            }
            Ok(())
        };
        let received = self.unless_stalled(receive).await;
        outcome(self.cache, pointer, writer.await.map_err(broken)?, received)
    }
}
