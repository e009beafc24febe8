//! What leaves its folder takes its content along: nothing could fetch it afterwards.

use core::ffi::CStr;

use super::folder::Located;
use super::sys::{self, At, Descriptor, O_DIRECTORY, O_PATH, O_RDONLY};
use super::{ask, open, peek, process};
use crate::role::Role;
use crate::text::{self, Path};

/// As deep as a project goes. Each level takes some of the program's stack.
const MAX_DEPTH: usize = 64;

/// Before `from` gets the name `to`, by a rename.
pub fn prepare(from: At, to: At) -> sys::Result<()> {
    let may_hold_pointer = || from.facts().is_ok_and(|facts| facts.is_pointer_sized() || facts.is_folder());
    if process::role() != Role::LeftAlone && may_hold_pointer() { fetch_if_leaving(from, to) } else { Ok(()) }
}

#[inline(never)]
fn fetch_if_leaving(from: At, to: At) -> sys::Result<()> {
    let Ok(Some((source, handle))) = Located::at(from) else { return Ok(()) };
    let parent = Path::of(&[text::split(to.path.to_bytes()).0, b"."]);
    // If that is not there, the call fails anyway.
    let Ok(parent) = to.from.at(parent.c_str()).open(O_PATH | O_DIRECTORY) else { return Ok(()) };
    let is_in_git = |target: &Located| target.inside().split(|byte| *byte == b'/').any(|name| name == b".git");
    if Located::within(*parent)
        .is_some_and(|target| target.root() == source.root() && !target.is_own() && !is_in_git(&target))
    {
        return Ok(());
    } else if !handle.facts()?.is_folder() {
        return open::prepare(from, O_RDONLY);
    }
    // One request fetches them side by side. It passes over ignored files, so each that is left is asked for too.
    let mut has_asked = false;
    each_pointer(from, MAX_DEPTH, &mut |pointer| {
        if !core::mem::replace(&mut has_asked, true) {
            ask::fetch(&source)?;
        }
        open::prepare(pointer, O_RDONLY)
    })
}

fn each_pointer(at: At, depth: usize, found: &mut dyn FnMut(At) -> sys::Result<()>) -> sys::Result<()> {
    let Ok(facts) = at.facts() else { return Ok(()) };
    if facts.is_pointer_sized() && is_pointer(at) {
        return found(at);
    }
    let Some(Ok(folder)) = (facts.is_folder() && depth > 0).then(|| at.open(O_RDONLY | O_DIRECTORY)) else {
        return Ok(());
    };
    each_name(*folder, |name| each_pointer(folder.at(name).without_following(), depth - 1, found))
}

#[inline(never)]
fn is_pointer(at: At) -> bool {
    let Ok(Some((file, handle))) = Located::at(at) else { return false };
    peek::closed_file(&file, handle).is_some()
}

fn each_name(folder: Descriptor, mut visit: impl FnMut(&CStr) -> sys::Result<()>) -> sys::Result<()> {
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    let mut buffer = [0; 512];
    while let mut entries @ [_, ..] = folder.read_names(&mut buffer)? {
        while let Some(&[low, high]) = entries.get(LENGTH_AT..LENGTH_AT + 2) {
            let name = CStr::from_bytes_until_nul(&entries[NAME_AT..]).unwrap_or(c".");
            if name != c"." && name != c".." {
                visit(name)?;
            }
            entries = &entries[u16::from_ne_bytes([low, high]).into()..];
        }
    }
    Ok(())
}
