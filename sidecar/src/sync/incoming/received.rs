//! An update from the server, gathered from its messages. Its changes and its pack may be of any size, so both spill
//! to disk.

use std::io::{self, BufRead, BufReader, Read, Seek, Write};

use anyhow::Result;
use prost::Message;
use tempfile::SpooledTempFile;
use ws_shared::proto::{Change, Update};

use crate::state::{EachBlob, ObjectStore};

const BUFFER_BYTES: usize = 1 << 16;

pub struct Received {
    closing: Update,
    /// Each after its length.
    changes: SpooledTempFile,
    pack: SpooledTempFile,
    has_pack: bool,
}

impl Received {
    pub fn new(spool: impl Fn() -> SpooledTempFile) -> Self {
        Self { closing: Update::default(), changes: spool(), pack: spool(), has_pack: false }
    }

    pub fn add(&mut self, mut part: Update) -> io::Result<()> {
        self.has_pack |= !part.pack.is_empty();
        self.pack.write_all(&std::mem::take(&mut part.pack))?;
        let mut bytes = Vec::new();
        for change in std::mem::take(&mut part.changes) {
            bytes.extend((change.encoded_len() as u64).to_le_bytes());
            change.encode(&mut bytes)?;
        }
        self.closing = part;
        self.changes.write_all(&bytes)
    }

    /// The newest message, without changes or pack. Only the last has the head.
    pub fn closing(&self) -> &Update {
        &self.closing
    }

    pub(crate) fn has_pack(&self) -> bool {
        self.has_pack
    }

    pub(crate) fn store_pack(&mut self, objects: &ObjectStore, each_blob: EachBlob) -> Result<()> {
        self.pack.rewind()?;
        Ok(objects.take_pack(BufReader::with_capacity(BUFFER_BYTES, &mut self.pack), each_blob)?)
    }

    /// The last message, and the changes, oldest first and one at a time.
    pub(crate) fn open(mut self) -> io::Result<(Update, impl Iterator<Item = Result<Change>>)> {
        self.changes.rewind()?;
        let mut changes = BufReader::with_capacity(BUFFER_BYTES, self.changes);
        Ok((self.closing, std::iter::from_fn(move || next_change(&mut changes).transpose())))
    }
}

fn next_change(changes: &mut impl BufRead) -> Result<Option<Change>> {
    if changes.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let (mut length, mut bytes) = ([0; 8], Vec::new());
    changes.read_exact(&mut length)?;
    changes.take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
    Ok(Some(Change::decode(bytes.as_slice())?))
}
