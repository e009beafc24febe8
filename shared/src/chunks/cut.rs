//! Cutting content into chunks.

use std::io::{self, Read};

use fastcdc::v2020::{FastCDC, Normalization};

use super::Chunk;

const USUAL_AVERAGE: usize = 64 << 10;
const LARGEST_AVERAGE: usize = 4 << 20;
/// The largest content that is cut to the usual average.
const USUAL_UP_TO: u64 = 4 << 30;

/// The average size of chunks. It grows with very large content, so that their number has a bound.
pub fn average_for(size: u64) -> usize {
    let mut steps = (0..3).map(|step| 1 << (2 * step));
    steps.find(|factor| size <= USUAL_UP_TO * *factor as u64).map_or(LARGEST_AVERAGE, |factor| USUAL_AVERAGE * factor)
}

/// The chunks of a stream, in order. Changing where it cuts loses nothing, but has every file sent whole once more.
pub struct Cutter<R> {
    content: R,
    average: usize,
    buffer: Vec<u8>,
    /// How much of the buffer has been cut off.
    taken: usize,
    has_ended: bool,
}

impl<R: Read> Cutter<R> {
    pub fn new(content: R, average: usize) -> Self {
        Self { content, average, buffer: Vec::new(), taken: 0, has_ended: false }
    }

    fn largest(&self) -> usize {
        (2 * self.average).max(fastcdc::v2020::MAXIMUM_MIN)
    }

    fn refill(&mut self) -> io::Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.taken));
        let wanted = 4 * self.largest() - self.buffer.len();
        self.buffer.reserve_exact(wanted);
        self.has_ended = self.content.by_ref().take(wanted as u64).read_to_end(&mut self.buffer)? < wanted;
        Ok(())
    }

    pub fn next_with_bytes(&mut self) -> io::Result<Option<(Chunk, &[u8])>> {
        if !self.has_ended && self.buffer.len() - self.taken < self.largest() {
            self.refill()?;
        }
        let (rest, average) = (&self.buffer[self.taken..], self.average);
        let cut = FastCDC::with_level(rest, average / 4, average, self.largest(), Normalization::Level2).next();
        let Some(bytes) = cut.map(|cut| &rest[..cut.length]) else { return Ok(None) };
        self.taken += bytes.len();
        Ok(Some((Chunk::of(bytes), bytes)))
    }
}

impl<R: Read> Iterator for Cutter<R> {
    type Item = io::Result<Chunk>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_with_bytes().map(|next| next.map(|(chunk, _)| chunk)).transpose()
    }
}
