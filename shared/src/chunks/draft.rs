//! Making a chunk pack from a file, without holding it in memory.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;

use super::Chunk;
use super::pack::{Entry, encode_index, size_of_pack};

const LEVEL: i32 = 1;
const PIECE: usize = 512 * 1024;
/// After so many chunks in a row that do not shrink, only one in `RETRY_EVERY` is tried, unless the pack is small.
const MISSES: usize = 4;
const RETRY_EVERY: usize = 32;

/// A chunk, and where a file has it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub chunk: Chunk,
    pub offset: u64,
}

impl Span {
    /// Appends the chunk to `buffer`. An error that `is_changed` knows if the file no longer has it there.
    pub fn read_into(&self, file: &File, buffer: &mut Vec<u8>) -> io::Result<()> {
        let start = buffer.len();
        buffer.resize(start + self.chunk.size as usize, 0);
        file.read_exact_at(&mut buffer[start..], self.offset)?;
        let changed = || io::Error::new(io::ErrorKind::InvalidData, "the file changed while it was read");
        if Chunk::of(&buffer[start..]) == self.chunk { Ok(()) } else { Err(changed()) }
    }
}

pub fn is_changed(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof)
}

/// What compresses waits in `spool`. The rest is read from the file as it is sent.
pub struct Draft<S> {
    file: Arc<File>,
    spans: Vec<Span>,
    index: Vec<Entry>,
    spool: S,
}

impl<S: Read + Write + Seek> Draft<S> {
    pub fn new(file: Arc<File>, spans: Vec<Span>, mut spool: S) -> io::Result<Self> {
        let (mut compressor, mut bytes, mut misses) = (zstd::bulk::Compressor::new(LEVEL)?, Vec::new(), 0);
        let mut index = Vec::new();
        for span in &spans {
            let mut entry = Entry { chunk: span.chunk, stored: span.chunk.size };
            if spans.len() <= RETRY_EVERY || misses < MISSES || misses % RETRY_EVERY == 0 {
                bytes.clear();
                span.read_into(&file, &mut bytes)?;
                let frame = compressor.compress(&bytes)?;
                if frame.len() < bytes.len() - bytes.len() / 32 {
                    spool.write_all(&frame)?;
                    entry.stored = frame.len() as u32;
                }
            }
            misses = if entry.is_compressed() { 0 } else { misses + 1 };
            index.push(entry);
        }
        Ok(Self { file, spans, index, spool })
    }

    pub fn size(&self) -> u64 {
        size_of_pack(&self.index)
    }

    /// Hands the pack to `take` piece by piece, for as long as that returns true.
    pub fn pour(&mut self, mut take: impl FnMut(Bytes) -> bool) -> io::Result<()> {
        self.spool.rewind()?;
        let mut piece = encode_index(&self.index);
        for (span, entry) in self.spans.iter().zip(&self.index) {
            if piece.len() + entry.stored as usize > PIECE
                && !take(std::mem::replace(&mut piece, Vec::with_capacity(PIECE)).into())
            {
                return Ok(());
            }
            match entry.is_compressed() {
                true => Read::by_ref(&mut self.spool).take(entry.stored.into()).read_to_end(&mut piece).map(drop)?,
                false => span.read_into(&self.file, &mut piece)?,
            }
        }
        take(piece.into());
        Ok(())
    }
}
