//! A pack together with its index, in Git's format 2.

use std::io;
use std::ops::Range;

use sha1::{Digest, Sha1};

use super::Memory;
use super::pack::{PackWriter, deflate_object};

const SIGNATURE: &[u8; 8] = b"\xfftOc\0\0\0\x02";

pub struct IndexedPack {
    pub pack: Vec<u8>,
    pub index: Vec<u8>,
    deflated: Vec<Range<usize>>,
}

impl IndexedPack {
    /// Each object's compressed bytes, in the order of their ids.
    pub fn deflated(&self) -> impl Iterator<Item = &[u8]> {
        self.deflated.iter().map(|range| &self.pack[range.clone()])
    }
}

impl Memory {
    /// It fails past 2 GiB, where offsets need a table of their own.
    pub fn indexed_pack(&self) -> io::Result<IndexedPack> {
        let mut writer = PackWriter::new(Vec::new(), self.0.len())?;
        let (mut checks, mut offsets, mut deflated) = (Vec::new(), Vec::new(), Vec::new());
        for (kind, data) in self.0.values() {
            let (start, mut check) = (writer.output().len(), flate2::Crc::new());
            let bytes = deflate_object(*kind, data)?;
            writer.add_deflated(*kind, data.len() as u64, &bytes)?;
            deflated.push(writer.output().len() - bytes.len()..writer.output().len());
            check.update(&writer.output()[start..]);
            checks.extend(check.sum().to_be_bytes());
            offsets.extend(i32::try_from(start).map_err(io::Error::other)?.to_be_bytes());
        }
        let (pack, ids, mut index) = (writer.finish()?, Vec::from_iter(self.0.keys()), SIGNATURE.to_vec());
        for first_byte in 0..=u8::MAX {
            index.extend((ids.partition_point(|id| id.0[0] <= first_byte) as u32).to_be_bytes());
        }
        index.extend(ids.iter().flat_map(|id| id.0).chain(checks).chain(offsets));
        index.extend(&pack[pack.len() - 20..]);
        index.extend(Sha1::digest(&index));
        Ok(IndexedPack { pack, index, deflated })
    }
}
