//! Putting files in place. Whatever was there is moved to a slot, never destroyed.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{File, FileTimes};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;
use ws_shared::path::{WsPath, is_within};

use super::{FOLDER, FileKind, Folder, Place, Slot, Stat, linux, names_in, or_absent, stat_in};

/// Past this many files, one flush of the whole file system beats one for each.
const FEW: usize = 32;

/// What a slot is filled from.
pub enum Staged<'a> {
    Copy(&'a mut dyn Read),
    /// The file that `move_into_slot` put there.
    Moved,
}

fn aside(slot: Slot) -> String {
    format!("{slot}.old")
}

impl Folder {
    pub fn stage_link(&self, slot: Slot, target: &[u8]) -> io::Result<Stat> {
        rustix::fs::symlinkat(OsStr::from_bytes(target), &self.swap, slot.to_string())?;
        stat_in(&self.swap, slot.to_string())
    }

    /// For a file inside `.ws` that nothing else needs.
    pub fn move_into_slot(&self, file: &Path, slot: Slot) -> io::Result<()> {
        Ok(rustix::fs::renameat(rustix::fs::CWD, file, &self.swap, slot.to_string())?)
    }

    pub fn stage_file(&self, slot: Slot, content: Staged, runs: bool, replaced: Option<&Stat>) -> io::Result<Stat> {
        let file = match content {
            Staged::Copy(content) => {
                let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
                let mut file =
                    File::from(rustix::fs::openat(&self.swap, slot.to_string(), flags, Mode::RUSR | Mode::WUSR)?);
                io::copy(content, &mut file).map(|_| file)?
            }
            Staged::Moved => self.open_file(Place::Slot(slot))?,
        };
        // The kernel stamps writes with its coarse clock, so none will repeat this exact time.
        let now = SystemTime::now();
        file.set_times(FileTimes::new().set_accessed(now).set_modified(now))?;
        self.sharing.apply(&file, runs, replaced)?;
        Stat::of(&file)
    }

    /// Gives a staged file the time of the pointer that it replaces, so that neither `make` nor `rsync` sees an edit.
    pub fn backdate(&self, slot: Slot, pointer: &Stat) -> io::Result<Stat> {
        let time = SystemTime::UNIX_EPOCH + Duration::from_nanos(pointer.modified.max(0).unsigned_abs());
        let file = self.open_file(Place::Slot(slot))?;
        file.set_times(FileTimes::new().set_accessed(time).set_modified(time))?;
        Stat::of(&file)
    }

    /// Without this, a power cut could leave a landed file empty, and that would pass for an edit.
    pub fn flush_slots(&self, slots: &[Slot]) -> io::Result<()> {
        if slots.len() > FEW {
            return linux::sync_file_system(&self.swap);
        }
        for &slot in slots {
            or_absent(self.open_file(Place::Slot(slot)))?.map(|file| file.sync_all()).transpose()?;
        }
        Ok(())
    }

    /// Makes the swaps of these paths durable.
    pub fn flush_names<'a>(&self, paths: impl Iterator<Item = &'a WsPath>) -> io::Result<()> {
        let folders: BTreeSet<_> = paths.map(|path| path.split().0).collect();
        if folders.len() > FEW {
            return linux::sync_file_system(&self.swap);
        }
        for folder in folders {
            let opened =
                self.walk(folder, false).and_then(|parent| Ok(rustix::fs::openat(parent, ".", FOLDER, Mode::empty())?));
            rustix::fs::fsync(opened.as_ref().unwrap_or(&self.swap))?;
        }
        Ok(())
    }

    /// Fails if anything but empty folders is at `path`.
    pub fn create(&self, slot: Slot, path: &WsPath) -> io::Result<()> {
        let parent = self.walk(path.split().0, true)?;
        let rename = || linux::rename_new(&self.swap, &slot.to_string(), &parent, path.name());
        match rename() {
            Err(Errno::EXIST) if remove_if_empty(&parent, OsStr::new(path.name())).is_ok() => Ok(rename()?),
            result => Ok(result?),
        }
    }

    /// Afterwards the slot holds what was at `path`.
    pub fn exchange(&self, slot: Slot, path: &WsPath) -> io::Result<()> {
        let (parent, name) = (self.walk(path.split().0, false)?, slot.to_string());
        if self.abilities.exchange {
            return Ok(linux::exchange(&self.swap, &name, &parent, path.name())?);
        }
        let swapped = match rustix::fs::linkat(&parent, path.name(), &self.swap, aside(slot), AtFlags::empty()) {
            // RACE: a file renamed over `path` between these two calls is lost. Writes in place are not.
            Ok(()) => rustix::fs::renameat(&self.swap, &name, &parent, path.name()),
            Err(Errno::NOENT) => Err(Errno::NOENT),
            // RACE: without hard links the path is missing for a moment, and a writer may create it anew.
            Err(_) => rustix::fs::renameat(&parent, path.name(), &self.swap, aside(slot))
                .and_then(|()| linux::rename_new(&self.swap, &name, &parent, path.name())),
        };
        self.complete_exchange(slot, path)?;
        Ok(swapped?)
    }

    /// Finishes or undoes an exchange that was made in steps, so that it looks as if it had been one.
    pub fn complete_exchange(&self, slot: Slot, path: &WsPath) -> io::Result<()> {
        let Some(old) = or_absent(stat_in(&self.swap, aside(slot)))? else { return Ok(()) };
        if self.stat(Place::Slot(slot))?.is_some() {
            if old.links > 1 && old.kind != FileKind::Folder {
                return Ok(rustix::fs::unlinkat(&self.swap, aside(slot), AtFlags::empty())?);
            }
            if linux::rename_new(&self.swap, &aside(slot), self.walk(path.split().0, true)?, path.name()).is_ok() {
                return Ok(());
            }
        }
        Ok(rustix::fs::renameat(&self.swap, aside(slot), &self.swap, slot.to_string())?)
    }

    pub fn displace(&self, path: &WsPath, slot: Slot) -> io::Result<()> {
        Ok(rustix::fs::renameat(self.walk(path.split().0, false)?, path.name(), &self.swap, slot.to_string())?)
    }

    /// It replaces nothing but an empty folder.
    pub fn rename_folder(&self, from: &WsPath, to: &WsPath) -> io::Result<()> {
        if self.stat(Place::Path(from))?.is_none_or(|stat| stat.kind != FileKind::Folder)
            || is_within(to.as_str(), from.as_str())
        {
            return Err(Errno::INVAL.into());
        }
        let (old, new) = (self.walk(from.split().0, false)?, self.walk(to.split().0, true)?);
        Ok(rustix::fs::renameat(old, from.name(), new, to.name())?)
    }

    /// Removes the folders that a deletion left empty.
    pub fn prune(&self, deleted: &WsPath) {
        let remove = |folder: WsPath| {
            let parent = self.walk(folder.split().0, false).ok()?;
            rustix::fs::unlinkat(parent, folder.name(), AtFlags::REMOVEDIR).ok().and_then(|()| folder.parent())
        };
        std::iter::successors(deleted.parent(), |folder| remove(folder.clone())).for_each(drop);
    }

    /// Gives a staged file a second name inside `.ws`.
    pub fn link_slot(&self, slot: Slot, name: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(&self.swap, slot.to_string(), rustix::fs::CWD, name, AtFlags::empty())?)
    }

    pub fn clear_slot(&self, slot: Slot) {
        // What stays is swept at the next start.
        rustix::fs::unlinkat(&self.swap, slot.to_string(), AtFlags::empty()).ok();
    }

    pub fn slots(&self) -> io::Result<Vec<Slot>> {
        Ok(names_in(&self.swap)?.iter().filter_map(|name| str::from_utf8(name).ok()?.parse().ok()).collect())
    }

    /// Removes something whose name no `WsPath` can hold.
    pub fn remove_name(&self, folder: &str, name: &[u8]) -> io::Result<()> {
        let parent = File::from(self.walk(folder, false)?.as_fd().try_clone_to_owned()?);
        let path = linux::short_path(&parent, "").join(OsStr::from_bytes(name));
        std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path))
    }
}

fn remove_if_empty(parent: &dyn AsFd, name: &OsStr) -> io::Result<()> {
    let folder = rustix::fs::openat(parent, name, FOLDER, Mode::empty())?;
    names_in(&folder)?.iter().try_for_each(|inner| remove_if_empty(&folder, OsStr::from_bytes(inner)))?;
    Ok(rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR)?)
}
