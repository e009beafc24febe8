use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use rustix::fs::FileType;
use serde::{Deserialize, Serialize};
use ws_shared::git::Mode;

const SECOND: i64 = 1_000_000_000;
/// File times move in ticks, so a write just after a look may change none of them.
const TICK: Duration = Duration::from_millis(20);
const COARSE_TICK: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    File,
    Link,
    Folder,
    /// A socket, pipe or device.
    Special,
}

/// A digest of a file's stat that changes when the file does. The default matches no file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp(u64);

impl From<Stamp> for u64 {
    fn from(stamp: Stamp) -> Self {
        stamp.0
    }
}

impl Stamp {
    /// For something that is made from two files.
    pub fn and(self, other: Option<Self>) -> Self {
        other.map_or(self, |other| self.with(&[other.0]))
    }

    fn with(self, fields: &[u64]) -> Self {
        Self(fields.iter().fold(self.0, |digest, field| {
            let mixed = (digest ^ field).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            mixed ^ mixed >> 29
        }))
    }
}

/// What a file or folder keeps through writes and renames. The time tells apart two that had one inode in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub inode: u64,
    created: Option<SystemTime>,
}

impl Identity {
    pub(super) fn of(file: &File) -> io::Result<Self> {
        file.metadata().map(|metadata| Self { inode: metadata.ino(), created: metadata.created().ok() })
    }
}

/// Times are nanoseconds since 1970.
#[derive(Clone, Copy, Debug)]
pub struct Stat {
    pub kind: FileKind,
    pub inode: u64,
    pub size: u64,
    pub permissions: u32,
    pub owner: (u32, u32),
    pub links: u64,
    pub accessed: i64,
    pub modified: i64,
    changed: i64,
}

impl From<rustix::fs::Stat> for Stat {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between platforms")]
    fn from(raw: rustix::fs::Stat) -> Self {
        let time = |seconds: i64, nanoseconds: i64| seconds.wrapping_mul(SECOND).wrapping_add(nanoseconds);
        Self {
            kind: match FileType::from_raw_mode(raw.st_mode) {
                FileType::RegularFile => FileKind::File,
                FileType::Symlink => FileKind::Link,
                FileType::Directory => FileKind::Folder,
                _ => FileKind::Special,
            },
            inode: raw.st_ino as u64,
            size: raw.st_size as u64,
            permissions: raw.st_mode as u32 & 0o7777,
            owner: (raw.st_uid, raw.st_gid),
            links: raw.st_nlink as u64,
            accessed: time(raw.st_atime as i64, raw.st_atime_nsec as i64),
            modified: time(raw.st_mtime as i64, raw.st_mtime_nsec as i64),
            changed: time(raw.st_ctime as i64, raw.st_ctime_nsec as i64),
        }
    }
}

impl Stat {
    pub fn of(file: &File) -> io::Result<Self> {
        Ok(rustix::fs::fstat(file)?.into())
    }

    /// None for what a project cannot hold as a file.
    pub fn mode(&self) -> Option<Mode> {
        match self.kind {
            FileKind::File if self.permissions & 0o100 != 0 => Some(Mode::Executable),
            FileKind::File => Some(Mode::File),
            FileKind::Link => Some(Mode::Link),
            FileKind::Folder | FileKind::Special => None,
        }
    }

    pub fn stamp(&self) -> Stamp {
        self.stamp_across_rename().with(&[self.changed as u64])
    }

    pub fn stamp_across_rename(&self) -> Stamp {
        Stamp::default().with(&[self.inode, self.size, self.modified as u64, self.permissions.into()])
    }

    /// Only a write changes it: no `chmod`, and no link that comes or goes.
    pub fn stamp_of_content(&self) -> Stamp {
        Stamp::default().with(&[self.inode, self.size, self.modified as u64])
    }

    /// For a database, whose newest content is in its write-ahead log.
    pub fn stamp_with_log(&self, log: Option<&Stat>) -> Stamp {
        log.map_or(self.stamp(), |log| self.stamp().with(&[log.size, log.modified as u64]))
    }

    /// How long until any further write is sure to change the stamp.
    pub fn time_to_trust(&self) -> Duration {
        let tick = if self.changed % SECOND == 0 { COARSE_TICK } else { TICK };
        tick.saturating_sub(self.age())
    }

    /// Since it was last written or renamed.
    pub fn age(&self) -> Duration {
        let changed = UNIX_EPOCH + Duration::from_nanos(self.changed.unsigned_abs());
        SystemTime::now().duration_since(changed).unwrap_or_default()
    }

    /// It errs towards yes by a tick.
    pub fn has_changed_since(&self, moment: Instant) -> bool {
        self.age() <= moment.elapsed() + TICK
    }

    /// Whether the file system keeps times finely enough that no write can repeat one that we set.
    pub fn has_fine_times(&self) -> bool {
        self.modified % SECOND != 0
    }
}
