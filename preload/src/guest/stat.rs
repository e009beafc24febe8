//! A pointer has the size of its content.

use super::facts::Record;
use super::folder::Located;
use super::sys::{At, O_PATH};
use super::{identity, peek, process, search};
use crate::role::Role;

/// For what the kernel has just said of the file `at`. An empty path stands for its descriptor.
pub fn correct(record: &mut impl Record, at: At) {
    let real = record.facts();
    if (real.is_pointer_sized() || identity::is_in_use()) && process::role() != Role::LeftAlone {
        let mut shown = identity::shown(real, at.path.is_empty());
        if real.is_pointer_sized() {
            shown.size = size_to_read(at).unwrap_or(real.size);
        }
        if shown != real {
            record.show(shown);
        }
    }
}

/// What the program would get if it opened the file.
#[inline(never)]
fn size_to_read(at: At) -> Option<u64> {
    // A descriptor that can read has been through `open`, so its file is what it seems.
    let link = at.path.is_empty().then(|| at.from.link());
    let is_spared = search::spares(at);
    // Of the searchers only this one insists on reading as much as it was told of, and it reads nothing.
    if link.is_some() && at.from.flags().ok()? & O_PATH == 0 || is_spared && process::role() != Role::GitGrep {
        return None;
    }
    let (file, handle) = Located::at(link.as_ref().map_or(at, |link| At::path(link.c_str()))).ok()??;
    // RACE: it may have been hydrated since the program's own call.
    let size = handle.facts().ok()?.size;
    Some(peek::closed_file(&file, handle).map_or(size, |size| if is_spared { 0 } else { size }))
}
