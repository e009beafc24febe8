//! Cutting, packing and reading chunks, with packs in memory.

use std::collections::HashMap;
use std::io::{self, Cursor, Write};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use fastrand::Rng;
use futures_util::{FutureExt, StreamExt, stream};
use ws_shared::chunks::cut::{Cutter, average_for};
use ws_shared::chunks::draft::{Draft, is_changed};
use ws_shared::chunks::pack::{offsets, parse_index};
use ws_shared::chunks::plan::{Plan, spans_of};
use ws_shared::chunks::protocol::List;
use ws_shared::chunks::read::{Located, Packs, Pieces, Reader};
use ws_shared::chunks::{Address, Chunk, MAX_CHUNK_BYTES, MAX_CHUNKS, PackId};

const AVERAGE: usize = 512;

#[derive(Default)]
struct Store {
    packs: Vec<Bytes>,
    known: HashMap<Chunk, Address>,
    located: HashMap<Address, Located>,
    requests: AtomicUsize,
}

impl Packs for &Store {
    async fn open(&self, pack: PackId, range: Range<u64>) -> io::Result<Option<Pieces>> {
        self.requests.fetch_add(1, Ordering::Relaxed);
        let bytes = &self.packs[pack.0 as usize][range.start as usize..range.end as usize];
        Ok(Some(stream::iter(Vec::from_iter(bytes.chunks(700).map(Bytes::copy_from_slice))).map(Ok).boxed()))
    }
}

fn cut(content: &[u8]) -> io::Result<Vec<Chunk>> {
    Cutter::new(content, AVERAGE).collect()
}

fn file_of(content: &[u8]) -> io::Result<Arc<std::fs::File>> {
    let mut file = tempfile::tempfile()?;
    file.write_all(content).map(|()| file.into())
}

impl Store {
    fn add(&mut self, content: &[u8]) -> io::Result<Vec<Located>> {
        let (chunks, file) = (cut(content)?, file_of(content)?);
        let mut plan = Plan::new(&chunks, chunks.iter().map(|chunk| self.known.get(chunk).copied()));
        for group in plan.missing() {
            let (pack, mut bytes) = (PackId(self.packs.len() as u64), Vec::new());
            Draft::new(file.clone(), plan.spans_in(&group), Cursor::new(Vec::new()))?
                .pour(|piece| bytes.write_all(&piece).is_ok())?;
            let index = parse_index(&bytes, bytes.len() as u64).ok_or(io::ErrorKind::InvalidData)?;
            for ((&entry, offset), number) in index.iter().zip(offsets(&index)).zip(0..) {
                self.known.insert(entry.chunk, Address { pack, number });
                self.located.insert(Address { pack, number }, Located { entry, pack, offset });
            }
            self.packs.push(bytes.into());
            plan.note_stored(&group, pack);
        }
        let addresses = List { runs: plan.list() }.addresses().ok_or(io::ErrorKind::InvalidData)?;
        Ok(addresses.iter().map(|address| self.located[address]).collect())
    }

    fn read(&self, chunks: Vec<Located>) -> Option<Vec<u8>> {
        let (mut reader, mut content) = (Reader::new(self, chunks), Vec::new());
        while let Some(chunk) = reader.next().now_or_never()?.ok()? {
            content.extend(chunk);
        }
        Some(content)
    }
}

/// Random bytes, text or zeros.
fn stretch(rng: &mut Rng, length: usize) -> Vec<u8> {
    let kind = rng.u8(..3);
    (0..length).map(|_| [rng.u8(..), rng.u8(b'a'..b'e'), 0][usize::from(kind)]).collect()
}

#[test]
fn every_version_of_a_content_that_is_edited_at_random_reads_back() -> io::Result<()> {
    for seed in 0..20 {
        let (mut rng, mut store, mut content, mut versions) =
            (Rng::with_seed(seed), Store::default(), Vec::new(), Vec::new());
        for _ in 0..60 {
            let (start, length) = (rng.usize(..=content.len()), rng.usize(..6000));
            let end = content.len().min(start + rng.usize(..3000));
            let new = if rng.u8(..4) == 0 {
                content[..length.min(content.len())].to_vec()
            } else {
                stretch(&mut rng, length)
            };
            content.splice(start..end, new);
            versions.push((store.add(&content)?, content.clone()));
        }
        assert!(versions.into_iter().all(|(chunks, content)| store.read(chunks) == Some(content)), "seed {seed}");
    }
    Ok(())
}

#[test]
fn two_packs_whose_chunks_alternate_take_two_requests() -> io::Result<()> {
    let (mut store, mut content) = (Store::default(), vec![0; 200_000]);
    Rng::with_seed(1).fill(&mut content);
    store.add(&content)?;
    content.iter_mut().step_by(3000).for_each(|byte| *byte ^= 1);
    let chunks = store.add(&content)?;
    assert!(chunks.chunk_by(|left, right| left.pack == right.pack).count() > 100);
    assert!(store.read(chunks) == Some(content));
    assert_eq!(store.requests.into_inner(), 2);
    Ok(())
}

#[test]
fn a_pack_with_any_byte_changed_gives_an_error_or_the_right_content() -> io::Result<()> {
    let (mut store, content) = (Store::default(), [b"text ".repeat(200), (0..=255).collect()].concat());
    let (chunks, mut noticed) = (store.add(&content)?, 0);
    let whole = store.packs[0].clone();
    for position in chunks[0].offset as usize..whole.len() {
        let mut bytes = whole.to_vec();
        bytes[position] ^= 4;
        store.packs[0] = bytes.into();
        let read = store.read(chunks.clone());
        noticed += usize::from(read.is_none());
        assert!(read.is_none_or(|read| read == content));
    }
    assert!(noticed > 200 && (0..whole.len()).all(|size| parse_index(&whole[..size], size as u64).is_none()));
    Ok(())
}

#[test]
fn a_file_that_changes_after_it_was_cut_makes_no_pack() -> io::Result<()> {
    let spans: Vec<_> = spans_of(cut(&[1; 3000])?).collect();
    for now in [&[2; 3000][..], &[1; 2000]] {
        assert!(
            Draft::new(file_of(now)?, spans.clone(), Cursor::new(Vec::new())).is_err_and(|error| is_changed(&error))
        );
    }
    Ok(())
}

#[test]
fn content_of_up_to_256_gib_stays_within_the_limits_and_a_gibibyte_goes_in_few_packs() {
    for size in (0..=38).flat_map(|bits| [(1 << bits) - 1, 1 << bits]).chain([(4 << 30) + 1, 100_000_000_000]) {
        let average = average_for(size) as u64;
        assert!(size.div_ceil(average / 4) <= MAX_CHUNKS as u64 && 2 * average <= MAX_CHUNK_BYTES.into(), "{size}");
    }
    let chunks: Vec<_> = (0..1 << 14).map(|serial: u128| Chunk { hash: serial.to_be_bytes(), size: 1 << 16 }).collect();
    assert_eq!(Plan::new(&chunks, []).missing().len(), 16);
}

/// If this fails, what is stored stays readable, but every large file is sent whole once more.
#[test]
fn cuts_fall_where_they_always_have() -> io::Result<()> {
    let text: String = (0..60_000_u64).map(|line| format!("{}\n", line * line)).collect();
    let sizes: io::Result<Vec<_>> = Cutter::new(text.as_bytes(), average_for(0)).map(|chunk| Ok(chunk?.size)).collect();
    assert_eq!(sizes?, [65756, 97925, 66566, 81050, 69322, 76510, 79418, 77204]);
    Ok(())
}
