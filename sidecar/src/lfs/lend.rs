//! Taking a download's chunks from files that are here already.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use ws_shared::chunks::Chunk;
use ws_shared::chunks::cut::{Cutter, average_for};
use ws_shared::chunks::draft::Span;

use crate::folder::Folder;
use crate::state::Source;

const SAMPLES: u64 = 8;
/// Cuts fall in the same places again after a few chunks.
const CHUNKS_PER_SAMPLE: usize = 8;
/// No further file is read for less than this share of what was lacking.
const SMALLEST_SHARE_SOUGHT: usize = 32;

/// The chunks that a download's file does not have yet.
pub struct Lack<'a> {
    target: &'a File,
    size: u64,
    /// Where each belongs.
    offsets: HashMap<Chunk, Vec<u64>>,
}

impl<'a> Lack<'a> {
    /// What an earlier try left in the file counts, chunk by chunk.
    pub fn of(target: &'a File, spans: &[Span]) -> io::Result<Self> {
        let (length, mut bytes, mut offsets) = (target.metadata()?.len(), Vec::new(), HashMap::<_, Vec<_>>::new());
        for span in spans {
            bytes.clear();
            if span.offset >= length || span.read_into(target, &mut bytes).is_err() {
                offsets.entry(span.chunk).or_default().push(span.offset);
            }
        }
        Ok(Self { target, size: spans.iter().map(|span| u64::from(span.chunk.size)).sum(), offsets })
    }

    pub fn includes(&self, span: &Span) -> bool {
        self.offsets.get(&span.chunk).is_some_and(|offsets| offsets.binary_search(&span.offset).is_ok())
    }

    /// Copies what the lenders have of it to its place. They may change meanwhile: a chunk is known by its bytes.
    pub fn borrow(&mut self, folder: &Folder, lenders: &[Source]) -> io::Result<()> {
        let enough = self.offsets.len() / SMALLEST_SHARE_SOUGHT;
        for place in lenders.iter().map(Source::place) {
            if self.offsets.len() <= enough {
                break;
            }
            folder.unnoticed(place, || {
                let Some(lender) = folder.open_regular(place) else { return Ok(()) };
                let copied = if self.is_like(&lender).unwrap_or(false) { self.copy_from(&lender) } else { Ok(()) };
                folder.close_between_snapshots(lender);
                copied
            })?;
        }
        Ok(())
    }

    /// A few samples spare reading a large file that has nothing to give. It leaves the file at its start.
    fn is_like(&self, mut lender: &File) -> io::Result<bool> {
        let (length, average) = (lender.metadata()?.len(), average_for(self.size));
        let sample_bytes = (CHUNKS_PER_SAMPLE * average) as u64;
        if length <= 2 * SAMPLES * sample_bytes {
            return Ok(true);
        }
        for sample in 0..SAMPLES {
            lender.seek(SeekFrom::Start(sample * ((length - sample_bytes) / (SAMPLES - 1))))?;
            let mut chunks = Cutter::new(lender.take(sample_bytes), average).map_while(Result::ok);
            if chunks.any(|chunk| self.offsets.contains_key(&chunk)) {
                return lender.rewind().map(|()| true);
            }
        }
        Ok(false)
    }

    fn copy_from(&mut self, lender: &File) -> io::Result<()> {
        let mut cutter = Cutter::new(lender.take(lender.metadata()?.len()), average_for(self.size));
        while let Ok(Some((chunk, bytes))) = cutter.next_with_bytes() {
            for offset in self.offsets.remove(&chunk).unwrap_or_default() {
                self.target.write_all_at(bytes, offset)?;
            }
        }
        Ok(())
    }
}
