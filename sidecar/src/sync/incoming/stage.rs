//! Writing the files of a landing into slots, where nobody sees them yet. It copies and flushes, so it runs on a worker.

use std::cmp::Reverse;
use std::fs::File;
use std::io;

use anyhow::Result;
use ws_shared::git::{Kind, Mode, Objects, Version};

use super::landing::Wish;
use super::plan::Swap;
use crate::folder::{Slot, Staged};
use crate::state::Entry;
use crate::sync::context::Disk;

pub struct Staging {
    pub slot: Slot,
    pub swap: Swap,
    /// Its content is in the slot already, and no longer in the cache.
    pub is_moved: bool,
}

/// The order of the swaps: earlier changes first. Within one, deletions go first, so that a file can take a folder's
/// place and a folder a file's. Small files go last, as one of them may say that the rest is done.
pub fn sort(disk: &Disk, batch: &mut [Staging]) {
    batch.sort_by_cached_key(|Staging { swap, .. }| {
        let size = |version: Version| {
            swap.content.map_or_else(|| disk.objects.blob_size(version.id).unwrap_or(0), |pointer| pointer.size)
        };
        (swap.author.0, swap.new.map(|(version, _)| Reverse(size(version))))
    });
}

/// For each, the entry of the new file. An inner error is that path's alone.
pub fn stage_all(disk: &Disk, batch: &[Staging]) -> Result<Vec<io::Result<Option<Entry>>>> {
    let staged = batch.iter().map(|one| stage(disk, one)).collect::<Result<Vec<_>>>()?;
    let (written, failed): (Vec<_>, Vec<_>) = batch.iter().zip(&staged).partition(|(_, entry)| entry.is_ok());
    failed.iter().for_each(|(one, _)| disk.folder.clear_slot(one.slot));
    disk.folder.flush_slots(&written.iter().map(|(one, _)| one.slot).collect::<Vec<_>>())?;
    Ok(staged)
}

fn stage(disk: &Disk, Staging { slot, swap, is_moved }: &Staging) -> Result<io::Result<Option<Entry>>> {
    let Some((version, form)) = swap.new else { return Ok(Ok(None)) };
    let write = |content: Staged| {
        disk.folder.stage_file(*slot, content, version.mode == Mode::Executable, swap.on_disk.as_ref())
    };
    let blob = || disk.objects.read(Kind::Blob, version.id);
    let stat = match swap.content {
        Some(_) if *is_moved => write(Staged::Moved),
        Some(pointer) => File::open(disk.cache.path(pointer)).and_then(|mut file| write(Staged::Copy(&mut file))),
        None if version.is_link() => disk.folder.stage_link(*slot, &blob()?),
        None => write(Staged::Copy(&mut blob()?.as_slice())),
    };
    let is_opened = swap.basis.wish == Some(Wish::Open) && swap.basis.entry.is_some_and(|old| old.version == version);
    let stat = match swap.on_disk.filter(|_| is_opened) {
        Some(pointer) => stat.and_then(|_| disk.folder.backdate(*slot, &pointer)),
        None => stat,
    };
    Ok(stat.map(|stat| Some(Entry { version, form, stamp: stat.stamp_across_rename(), racy: !stat.has_fine_times() })))
}
