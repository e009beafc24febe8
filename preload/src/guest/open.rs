//! Opening a pointer is a request for its content.

use core::ffi::{CStr, c_int};

use super::ask::{self, Fetched};
use super::facts::Facts;
use super::folder::Located;
use super::sys::{self, At, Descriptor, Errno, O_EXCL, O_PATH, O_RDONLY, O_RDWR, O_TRUNC, O_WRONLY};
use super::sys::{SEEK_CUR, STANDARD_INPUT};
use super::{identity, peek, process, search};
use crate::pointer;
use crate::role::Role;
use crate::text::{self, Path};

/// A program without the library may have appended to a pointer. Up to this size that is looked for.
const APPENDED_BYTES: u64 = 1 << 20;
const ATTEMPTS: usize = 4;
const KEEPS_RETURNING: &[u8] = b"it keeps turning back into a pointer; stop what dehydrates it, and try again";

/// What a call to open returns: a descriptor or a stream.
pub trait Opened: Copy {
    fn failure(errno: Errno) -> Self;
    fn descriptor(self) -> Option<Descriptor>;
    fn close(self);
}

/// `real` is the C library's function, with all its arguments but the path.
pub fn open<T: Opened>(at: At, flags: c_int, real: impl Fn(&CStr) -> T) -> T {
    let role = process::role();
    if role == Role::LeftAlone || flags & O_PATH != 0 {
        return real(at.path);
    } else if flags & (O_WRONLY | O_RDWR | O_TRUNC) != 0 {
        // The sidecar replaces no file that is open for writing, so this must be done first.
        let opened = prepare(at, flags).map_or_else(T::failure, |()| real(at.path));
        let file = opened.descriptor().filter(|_| identity::is_in_use());
        file.and_then(|file| file.facts().ok()).iter().for_each(identity::forget);
        return opened;
    }
    let opened = if role.searches() { search::open(at, || real(at.path)) } else { real(at.path) };
    match opened.descriptor().and_then(pointer_facts) {
        Some(facts) => open_content(at, opened, facts, &real).unwrap_or_else(T::failure),
        None => opened,
    }
}

/// None unless the open file is a pointer.
fn pointer_facts(file: Descriptor) -> Option<Facts> {
    let (facts, searches) = (file.facts().ok()?, process::role().searches());
    if searches && facts.is_folder() {
        search::enter(file);
    }
    // The kernel's own files have no blocks, and reading one may do something.
    let may_be_appended =
        facts.is_file() && facts.blocks > 0 && (*pointer::FILE_BYTES.end()..APPENDED_BYTES).contains(&facts.size);
    (facts.is_pointer_sized() || may_be_appended && !searches).then(|| peek::open_file(file))?.map(|_| facts)
}

#[inline(never)]
fn open_content<T: Opened>(at: At, mut opened: T, facts: Facts, real: &impl Fn(&CStr) -> T) -> sys::Result<T> {
    // By the descriptor, as another preloaded library may have rewritten the path.
    let by_descriptor = opened.descriptor().and_then(Located::of).filter(|file| !file.is_own());
    let by_path = || Located::at(at).map(|found| found.map(|(file, _)| file)).inspect_err(|_| opened.close());
    let Some(file) = by_descriptor.map_or_else(by_path, |file| Ok(Some(file)))? else { return Ok(opened) };
    if search::spares(at) {
        opened.descriptor().into_iter().for_each(|pointer| search::leave_out(&file, pointer));
        return Ok(opened);
    }
    let folder = Path::of(&[text::split(file.path.bytes()).0]);
    let folder_facts = || At::path(folder.c_str()).facts();
    let (pin, folder_before) = (opened.descriptor().map(Descriptor::pin), folder_facts());
    for _ in 0..ATTEMPTS {
        if ask::fetch(&file).inspect_err(|_| opened.close())? == Fetched::Plain {
            return Ok(opened);
        }
        opened.close();
        // By its real path, as a name such as /dev/stdin still leads to the pointer.
        opened = real(file.path.c_str());
        let Some(content) = opened.descriptor() else { return Ok(opened) };
        if pointer_facts(content).is_none() {
            if let (Some(Ok(pin)), Ok(content), Ok(before), Ok(after)) =
                (pin, content.facts(), folder_before, folder_facts())
            {
                let depth = folder.bytes().iter().filter(|byte| **byte == b'/').count();
                identity::remember_folder(depth, after, identity::shown(before, true));
                identity::remember_file(content, identity::shown(facts, true), pin);
            }
            return Ok(opened);
        }
    }
    opened.close();
    Err(ask::fail(&file, KEEPS_RETURNING))
}

/// Before a call that uses a file with these flags of `open`, and that cannot be made twice.
pub fn prepare(at: At, flags: c_int) -> sys::Result<()> {
    let needs_content = process::role() != Role::LeftAlone && flags & (O_TRUNC | O_EXCL | O_PATH) == 0;
    if needs_content && at.facts().is_ok_and(|facts| facts.is_pointer_sized()) { fetch_if_pointer(at) } else { Ok(()) }
}

#[inline(never)]
fn fetch_if_pointer(at: At) -> sys::Result<()> {
    let mut attempts = 0..ATTEMPTS;
    while let Ok(Some((file, handle))) = Located::at(at) {
        if peek::closed_file(&file, handle).is_none() {
            break;
        } else if attempts.next().is_none() {
            return Err(ask::fail(&file, KEEPS_RETURNING));
        } else if ask::fetch(&file)? == Fetched::Plain {
            break;
        }
    }
    Ok(())
}

/// For a redirection that was made by a shell without the library. The program ends if it cannot have the content, as
/// it would not have started had the shell failed to open the file.
pub fn take_over_input() {
    if pointer_facts(STANDARD_INPUT).is_some() && replace_input().is_err() {
        sys::exit_with_failure();
    }
}

#[inline(never)]
fn replace_input() -> sys::Result<()> {
    let Some(file) = Located::of(STANDARD_INPUT) else { return Ok(()) };
    if file.is_own() || STANDARD_INPUT.seek(SEEK_CUR)? > 0 {
        let cause =
            b"the shell opened its pointer as the input of several commands; use `cat FILE |` instead of `< FILE`";
        return Err(ask::fail(&file, cause));
    }
    ask::fetch(&file)?;
    STANDARD_INPUT.replace_with(*At::path(file.path.c_str()).open(O_RDONLY)?)
}
