//! Telling whether a file is a pointer.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::ask;
use super::folder::Located;
use super::sys::{At, Descriptor, O_NOATIME, O_NONBLOCK, O_RDONLY, Owned};
use crate::pointer;

/// The inodes of files that the program has locked, and that are no pointers. Each stays open, so no other file gets
/// its number.
static LOCKED: [AtomicU64; 16] = [const { AtomicU64::new(0) }; 16];

/// The size of its content, if the open file starts with a pointer.
pub fn open_file(file: Descriptor) -> Option<u64> {
    pointer::content_size(file.read_at(&mut [0; pointer::START_BYTES], 0).ok()?)
}

/// Another descriptor for the file, which can read. It leaves the access time alone if it may: after a restart, the
/// sidecar goes by that to know what was read.
pub fn reopen(handle: Descriptor) -> Option<Owned> {
    let open = |flags| At::path(handle.link().c_str()).open(O_RDONLY | O_NONBLOCK | flags).ok();
    open(O_NOATIME).or_else(|| open(0))
}

/// The same for a file that the program has not asked to read, so that looking must leave no trace.
pub fn closed_file(file: &Located, handle: Owned) -> Option<u64> {
    let facts = handle.facts().ok()?;
    let locked = &LOCKED[facts.inode as usize % LOCKED.len()];
    if !facts.is_pointer_sized() || locked.load(Relaxed) == facts.inode {
        return None;
    }
    ask::unnoticed(file, || {
        let reader = reopen(*handle);
        drop(handle);
        let reader = reader?;
        let size = open_file(*reader);
        // Closing any descriptor of a file drops the process's locks on it.
        if size.is_none() && reader.is_locked_here() {
            locked.store(facts.inode, Relaxed);
            reader.leak();
        }
        size
    })
}
