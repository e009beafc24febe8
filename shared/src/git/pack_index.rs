//! A pack together with its index, in Git's format 2.

use std::io;

use sha1::{Digest, Sha1};

use super::Memory;
use super::pack::PackWriter;

const SIGNATURE: &[u8; 8] = b"\xfftOc\0\0\0\x02";

impl Memory {
    /// The pack, and its index. It fails past 2 GiB, where offsets need a table of their own.
    pub fn indexed_pack(&self) -> io::Result<(Vec<u8>, Vec<u8>)> {
        let (mut writer, mut checks, mut offsets) =
            (PackWriter::new(Vec::new(), self.0.len())?, Vec::new(), Vec::new());
        for (kind, data) in self.0.values() {
            let (start, mut check) = (writer.output().len(), flate2::Crc::new());
            writer.add(*kind, data)?;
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
        Ok((pack, index))
    }
}
