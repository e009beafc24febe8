//! `.ws/on-open`, by which the preloaded library knows that a folder hydrates on open, and which files may be unread.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::fs::{AtFlags, Mode, OFlags};
use ws_preload::protocol::{MARKER, MARKER_BYTES, VERSION, unread_bit};
use ws_shared::path::WsPath;

use super::{Folder, or_absent};

pub struct Marker {
    file: File,
    /// For each bit that is set, how many paths and names share it.
    counts: HashMap<usize, usize>,
}

impl Marker {
    /// A write that fails only lets a search count as a read.
    pub fn note(&mut self, path: &WsPath, is_unread: bool) {
        for bit in [path.as_str(), path.name()].map(|key| unread_bit(key.as_bytes())) {
            let count = self.counts.remove(&bit).unwrap_or(0).saturating_add_signed(if is_unread { 1 } else { -1 });
            self.counts.extend((count > 0).then_some((bit, count)));
            let byte = (0..8).filter(|one| self.counts.contains_key(&(bit / 8 * 8 + one))).map(|one| 1 << one).sum();
            self.file.write_at(&[byte], (bit / 8) as u64).ok();
        }
    }
}

impl Folder {
    /// `socket` is the abstract name to use in place of the socket in `.ws`, or empty.
    pub fn write_marker(&self, socket: &str) -> io::Result<()> {
        let (flags, mode) = (OFlags::CREATE | OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC, 0o644);
        let file = File::from(rustix::fs::openat(&self.state, MARKER, flags, Mode::from_raw_mode(mode))?);
        rustix::fs::fchmod(&file, Mode::from_raw_mode(mode)).ok();
        // In place, as running searches have it mapped.
        let mut bytes = [&[VERSION], socket.as_bytes()].concat();
        bytes.resize(MARKER_BYTES, 0);
        file.write_all_at(&bytes, 0)?;
        self.unread.lock().publish(Marker { file, counts: HashMap::new() });
        Ok(())
    }

    pub fn remove_marker(&self) -> io::Result<()> {
        or_absent(rustix::fs::unlinkat(&self.state, MARKER, AtFlags::empty()).map_err(Into::into)).map(drop)
    }
}
