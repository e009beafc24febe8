//! Starting another program.

use core::ffi::{CStr, c_char};

use super::folder::Located;
use super::sys::{self, At, O_DIRECTORY, O_PATH, O_RDONLY};
use super::{open, process};
use crate::role::Role;
use crate::text::Path;

/// An environment with more is no hand-made one.
const MAX_VARIABLES: usize = 256;

/// The C library would take a pointer that it cannot run for a shell script.
#[inline(never)]
pub fn fetch_program(program: &CStr) -> sys::Result<()> {
    if program.to_bytes().contains(&b'/') {
        return open::prepare(At::path(program), O_RDONLY);
    }
    let path = process::environment().find_map(|variable| variable.to_bytes().strip_prefix(b"PATH="));
    for folder in path.unwrap_or_default().split(|byte| *byte == b':') {
        let file = Path::of(&[if folder.is_empty() { b"." } else { folder }, b"/", program.to_bytes()]);
        if At::path(file.c_str()).facts().is_ok_and(|facts| facts.is_file()) {
            return open::prepare(At::path(file.c_str()), O_RDONLY);
        }
    }
    Ok(())
}

/// For a program that is started in an attached folder with an environment of its own, which lacks the library.
#[inline(never)]
pub fn with_library<'a>(variables: impl Iterator<Item = &'a CStr>) -> Option<[*const c_char; MAX_VARIABLES + 2]> {
    let mut completed = [core::ptr::null(); MAX_VARIABLES + 2];
    completed[0] = process::preload_variable().filter(|_| process::role() != Role::LeftAlone)?.as_ptr();
    for (position, variable) in variables.enumerate() {
        if position == MAX_VARIABLES || variable.to_bytes().starts_with(process::PRELOAD) {
            return None;
        }
        completed[position + 1] = variable.as_ptr();
    }
    Located::within(*At::path(c".").open(O_PATH | O_DIRECTORY).ok()?).map(|_| completed)
}
