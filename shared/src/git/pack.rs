//! Git's pack format, streamed in both directions.

use std::cell::RefCell;
use std::io::{self, BufRead, Read, Write};

use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};
use sha1::{Digest, Sha1};

use super::{Error, Kind, ObjectId, Result, malformed};

const SIGNATURE: &[u8; 8] = b"PACK\0\0\0\x02";
const OFFSET_DELTA: u8 = 6;
const ID_DELTA: u8 = 7;
/// Room for the two sizes that a delta opens with.
const DELTA_HEADER_BYTES: u64 = 20;

/// Of a tree that is left uncompressed.
const SMALL_TREE_BYTES: usize = 2048;

// Setting a compressor up costs more than compressing a small file.
thread_local! {
    static COMPRESSOR: RefCell<Compress> = RefCell::new(Compress::new(Compression::new(2), true));
    static WRAPPER: RefCell<Compress> = RefCell::new(Compress::new(Compression::none(), true));
}

pub fn deflate(data: &[u8]) -> io::Result<Vec<u8>> {
    COMPRESSOR.with_borrow_mut(|compressor| compress(compressor, data))
}

/// Every save writes and reads several small trees, which are mostly hashes and hardly shrink.
pub fn deflate_object(kind: Kind, data: &[u8]) -> io::Result<Vec<u8>> {
    if kind == Kind::Tree && data.len() <= SMALL_TREE_BYTES {
        WRAPPER.with_borrow_mut(|wrapper| compress(wrapper, data))
    } else {
        deflate(data)
    }
}

fn compress(compressor: &mut Compress, data: &[u8]) -> io::Result<Vec<u8>> {
    compressor.reset();
    let mut output = Vec::with_capacity(data.len().min(SMALL_TREE_BYTES).max(data.len() / 2) + 64);
    loop {
        let rest = &data[compressor.total_in() as usize..];
        if compressor.compress_vec(rest, &mut output, FlushCompress::Finish)? == Status::StreamEnd {
            return Ok(output);
        }
        output.reserve(output.len());
    }
}

/// Reads one zlib stream that must hold exactly `size` bytes.
pub fn inflate(input: &mut impl BufRead, size: usize) -> Result<Vec<u8>> {
    inflate_keeping(input, size, &mut |_| {})
}

fn inflate_keeping(input: &mut impl BufRead, size: usize, keep: &mut dyn FnMut(&[u8])) -> Result<Vec<u8>> {
    thread_local!(static DECOMPRESSOR: RefCell<Decompress> = RefCell::new(Decompress::new(true)));
    DECOMPRESSOR.with_borrow_mut(|decompressor| {
        decompressor.reset(true);
        // One spare byte shows a stream that holds more than it said.
        let mut data = vec![0; size + 1];
        loop {
            let available = input.fill_buf()?;
            let (read_before, written) = (decompressor.total_in(), decompressor.total_out() as usize);
            let status = decompressor
                .decompress(available, &mut data[written..], FlushDecompress::None)
                .map_err(|_| malformed("an object's compressed data is corrupt"))?;
            let read = (decompressor.total_in() - read_before) as usize;
            keep(&available[..read]);
            input.consume(read);
            match (status, decompressor.total_out() as usize) {
                (Status::StreamEnd, total) if total == size => {
                    data.truncate(size);
                    return Ok(data);
                }
                (status, total) if status == Status::StreamEnd || total > size => {
                    return Err(malformed("an object's size is not what its header says"));
                }
                (_, total) if read == 0 && total == written => return Err(truncated()),
                _ => {}
            }
        }
    })
}

fn truncated() -> Error {
    malformed("the pack ends too early")
}

pub struct PackWriter<W> {
    output: W,
    checksum: Sha1,
}

impl<W: Write> PackWriter<W> {
    pub fn new(output: W, objects: usize) -> io::Result<Self> {
        let mut writer = Self { output, checksum: Sha1::new() };
        writer.write(SIGNATURE)?;
        writer.write(&u32::try_from(objects).map_err(io::Error::other)?.to_be_bytes())?;
        Ok(writer)
    }

    pub fn add(&mut self, kind: Kind, data: &[u8]) -> io::Result<()> {
        self.add_deflated(kind, data.len() as u64, &deflate_object(kind, data)?)
    }

    pub fn add_deflated(&mut self, kind: Kind, size: u64, deflated: &[u8]) -> io::Result<()> {
        let mut header = Vec::with_capacity(10);
        let (mut byte, mut rest) = ((kind as u8) << 4 | (size & 0x0f) as u8, size >> 4);
        while rest > 0 {
            header.push(byte | 0x80);
            (byte, rest) = ((rest & 0x7f) as u8, rest >> 7);
        }
        header.push(byte);
        self.write(&header)?;
        self.write(deflated)
    }

    pub(super) fn output(&self) -> &W {
        &self.output
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.output.write_all(&self.checksum.finalize())?;
        self.output.flush()?;
        Ok(self.output)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum.update(bytes);
        self.output.write_all(bytes)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Whole(Kind),
    DeltaOn(ObjectId),
    /// A delta on an earlier entry of the pack, which only Git's own indexer resolves.
    DeltaAtOffset,
}

pub struct PackEntry {
    pub encoding: Encoding,
    pub data: Vec<u8>,
    pub deflated: Vec<u8>,
}

/// Yields a pack's entries. It checks no checksum: readers name objects by hashing them.
pub struct PackReader<R> {
    input: R,
    entries_left: u32,
    max_object_bytes: u64,
}

impl<R: BufRead> PackReader<R> {
    pub fn new(mut input: R, max_object_bytes: u64) -> Result<Self> {
        if read_array(&mut input)? != *SIGNATURE {
            return Err(malformed("it is not a version 2 Git pack"));
        }
        let entries_left = u32::from_be_bytes(read_array(&mut input)?);
        Ok(Self { input, entries_left, max_object_bytes })
    }

    pub fn entries_left(&self) -> u32 {
        self.entries_left
    }

    /// The next entry's encoding, and the size that it inflates to. Its body must be read or skipped next.
    pub fn next_header(&mut self) -> Result<Option<(Encoding, u64)>> {
        let Some(left) = self.entries_left.checked_sub(1) else { return Ok(None) };
        self.entries_left = left;
        let [first] = read_array(&mut self.input)?;
        let high_bits = if first & 0x80 == 0 { 0 } else { read_size(&mut self.input)? };
        let size = high_bits.saturating_mul(16) | u64::from(first & 0x0f);
        let encoding = match first >> 4 & 0x07 {
            ID_DELTA => Encoding::DeltaOn(ObjectId(read_array(&mut self.input)?)),
            OFFSET_DELTA => read_size(&mut self.input).map(|_| Encoding::DeltaAtOffset)?,
            number => Encoding::Whole(
                Kind::from_number(number).ok_or_else(|| malformed("it holds a tag or an object of no known kind"))?,
            ),
        };
        Ok(Some((encoding, size)))
    }

    /// Passes over a body in constant memory. Returns the size of its object, once a delta is applied.
    pub fn skip_body(&mut self, encoding: Encoding, size: u64) -> Result<u64> {
        let mut body = flate2::bufread::ZlibDecoder::new(&mut self.input).take(size.saturating_add(1));
        let mut start = Vec::new();
        let read = body
            .by_ref()
            .take(DELTA_HEADER_BYTES)
            .read_to_end(&mut start)
            .and_then(|_| io::copy(&mut body, &mut io::sink()));
        match read {
            Ok(rest) if start.len() as u64 + rest == size => object_size(encoding, size, &start),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(truncated()),
            _ if self.input.fill_buf()?.is_empty() => Err(truncated()),
            _ => Err(malformed("an object's compressed data is corrupt, or not of the size that its header says")),
        }
    }

    pub fn next_entry(&mut self) -> Result<Option<PackEntry>> {
        let Some((encoding, size)) = self.next_header()? else { return Ok(None) };
        let (mut deflated, size) = (Vec::new(), self.within_limit(size)?);
        let data = inflate_keeping(&mut self.input, size, &mut |piece| deflated.extend_from_slice(piece))?;
        self.within_limit(object_size(encoding, size as u64, &data)?)?;
        Ok(Some(PackEntry { encoding, data, deflated }))
    }

    fn within_limit(&self, size: u64) -> Result<usize> {
        usize::try_from(size).ok().filter(|_| size <= self.max_object_bytes).ok_or_else(|| {
            Error::TooLarge(format!("it holds an object of {size} bytes, and the limit is {}", self.max_object_bytes))
        })
    }
}

fn object_size(encoding: Encoding, entry_size: u64, mut start: &[u8]) -> Result<u64> {
    match encoding {
        Encoding::Whole(_) => Ok(entry_size),
        _ => read_size(&mut start).and_then(|_base_size| read_size(&mut start)),
    }
}

pub fn apply_delta(base: &[u8], mut delta: &[u8]) -> Result<Vec<u8>> {
    let corrupt = || malformed("a delta does not fit its base");
    let (base_size, size) = (read_size(&mut delta)?, read_size(&mut delta)?);
    let mut result = Vec::new();
    while let Some(&instruction) = delta.split_off_first() {
        let piece = if instruction & 0x80 == 0 {
            delta.split_off(..usize::from(instruction))
        } else {
            // Seven flags say which bytes of a four-byte offset and a three-byte length follow.
            let mut fields = [0; 8];
            for bit in (0..7).filter(|bit| instruction & 1 << bit != 0) {
                fields[bit] = *delta.split_off_first().ok_or_else(corrupt)?;
            }
            let fields = u64::from_le_bytes(fields);
            let (offset, length) = ((fields & 0xffff_ffff) as usize, (fields >> 32) as usize);
            base.get(offset..offset + if length == 0 { 0x10000 } else { length })
        };
        result
            .extend_from_slice(piece.filter(|piece| (result.len() + piece.len()) as u64 <= size).ok_or_else(corrupt)?);
    }
    (base_size == base.len() as u64 && size == result.len() as u64).then_some(result).ok_or_else(corrupt)
}

fn read_array<const N: usize>(input: &mut impl Read) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    match input.read_exact(&mut bytes) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(truncated()),
        result => Ok(result.map(|()| bytes)?),
    }
}

/// Seven bits a byte, lowest first.
fn read_size(input: &mut impl Read) -> Result<u64> {
    let mut size = 0;
    for shift in (0..63).step_by(7) {
        let [byte] = read_array(input)?;
        size |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Ok(size);
        }
    }
    Err(malformed("a size in the pack never ends"))
}
