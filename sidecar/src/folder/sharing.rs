//! Owners and permissions of what the sidecar writes, so that an agent under another user can edit it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::{AtFlags, Gid, Mode, Uid};
use rustix::io::Errno;

use super::{FOLDER, FileKind, Stat};

#[derive(Clone, Copy)]
pub struct Sharing {
    owner: (u32, u32),
    /// For folders and runnable files.
    permissions: u32,
    /// The classes of user that may write the folder, with every bit set.
    writers: u32,
    /// What a new file gets by itself is right.
    pub(super) is_plain: bool,
}

impl Sharing {
    /// Whoever may write the folder can replace any file in it, so they may as well write the files.
    pub(super) fn new(root: &Stat, default_permissions: u32) -> Self {
        let writers = [0o070, 0o007].into_iter().filter(|class| root.permissions & class & 0o222 != 0).sum::<u32>();
        let permissions = default_permissions | writers;
        let is_plain = permissions == default_permissions && root.owner == own_ids();
        Self { owner: root.owner, permissions, writers, is_plain }
    }

    /// A file keeps the owner and permissions of the one it replaces, as far as we may give them.
    pub fn apply(&self, file: impl AsFd, runs: bool, replaced: Option<&Stat>) -> io::Result<()> {
        let replaced = replaced.filter(|stat| stat.kind == FileKind::File);
        let keeps_owner = give(&file, replaced.map_or(self.owner, |stat| stat.owner));
        let permissions = match replaced {
            Some(stat) if keeps_owner => stat.permissions & 0o777,
            Some(stat) => stat.permissions & 0o777 | self.writers,
            None => self.permissions,
        };
        let permissions = if runs { permissions | 0o100 | (permissions & 0o044) >> 2 } else { permissions & 0o666 };
        Ok(rustix::fs::fchmod(file, Mode::from_raw_mode(permissions))?)
    }

    /// Opens something in `.ws` to the folder's writers alone.
    pub fn open_to_writers(&self, parent: impl AsFd, name: &str) -> io::Result<()> {
        let (user, group) = (Uid::from_raw(self.owner.0), Gid::from_raw(self.owner.1));
        let give = |user| rustix::fs::chownat(&parent, name, user, Some(group), AtFlags::SYMLINK_NOFOLLOW);
        give(Some(user)).or_else(|_| give(None)).ok();
        Ok(rustix::fs::chmodat(&parent, name, Mode::from_raw_mode(0o700 | self.writers), AtFlags::empty())?)
    }

    pub(super) fn make_folder(&self, parent: BorrowedFd, name: &str) -> io::Result<()> {
        match rustix::fs::mkdirat(parent, name, Mode::from_raw_mode(0o777)) {
            Ok(()) if !self.is_plain => {
                let folder = rustix::fs::openat(parent, name, FOLDER, Mode::empty())?;
                give(&folder, self.owner);
                let inherited = rustix::fs::fstat(&folder)?.st_mode & 0o2000;
                Ok(rustix::fs::fchmod(&folder, Mode::from_raw_mode(self.permissions | inherited))?)
            }
            Ok(()) | Err(Errno::EXIST) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

fn own_ids() -> (u32, u32) {
    static IDS: std::sync::LazyLock<(u32, u32)> =
        std::sync::LazyLock::new(|| (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()));
    *IDS
}

/// Only root can give a file away; others can at most set its group. Returns whether the user is as wanted.
fn give(file: impl AsFd, owner: (u32, u32)) -> bool {
    let give = |user| rustix::fs::fchown(&file, user, Some(Gid::from_raw(owner.1))).is_ok();
    if owner == own_ids() || give(Some(Uid::from_raw(owner.0))) {
        return true;
    }
    give(None);
    owner.0 == own_ids().0
}
