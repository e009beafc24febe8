//! What is known of the program that the library is in.

#![allow(unsafe_code, reason = "the C library keeps the program's name, its environment and errno")]

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicUsize};

use super::sys::{self, At, Errno, O_RDONLY};
use crate::protocol::VARIABLE;
use crate::role::Role;

/// The kernel allows no more.
const MAX_ARGUMENT_BYTES: usize = 6 << 20;

pub const PRELOAD: &[u8] = b"LD_PRELOAD=";

unsafe extern "C" {
    safe static program_invocation_short_name: *const c_char;
    static mut environ: *const *const c_char;
    fn getenv(name: *const c_char) -> *const c_char;
    safe fn __errno_location() -> *mut c_int;
}

/// A position in `Role::ALL`, once it is known.
static ROLE: AtomicU8 = AtomicU8::new(u8::MAX);
static FETCHES_ALL: AtomicBool = AtomicBool::new(false);
static PRELOAD_VARIABLE: AtomicPtr<c_char> = AtomicPtr::new(core::ptr::null_mut());
static ARGUMENTS: (AtomicPtr<u8>, AtomicUsize) = (AtomicPtr::new(core::ptr::dangling_mut()), AtomicUsize::new(0));

/// # Safety
/// `text` is null, or ends in NUL and lasts for `'a`.
pub unsafe fn c_str<'a>(text: *const c_char) -> &'a CStr {
    // SAFETY: as the caller says.
    if text.is_null() { c"" } else { unsafe { CStr::from_ptr(text) } }
}

/// # Safety
/// `list` is null, or a list of such texts that ends in a null.
pub unsafe fn variables<'a>(list: *const *const c_char) -> impl Iterator<Item = &'a CStr> {
    // SAFETY: as the caller says.
    let all = (0..).map(move |at| if list.is_null() { core::ptr::null() } else { unsafe { *list.add(at) } });
    all.take_while(|text| !text.is_null()).map(|text| unsafe { c_str(text) })
}

pub fn environment<'a>() -> impl Iterator<Item = &'a CStr> {
    // SAFETY: a program may not change it while another thread starts a program.
    unsafe { variables(environ) }
}

/// Before the program can change its environment.
pub fn note_preload_variable() {
    let found = environment().find(|variable| variable.to_bytes().starts_with(PRELOAD));
    found.into_iter().for_each(|variable| PRELOAD_VARIABLE.store(variable.as_ptr().cast_mut(), Relaxed));
}

/// With its name, as the program was started with it.
pub fn preload_variable() -> Option<&'static CStr> {
    // SAFETY: it is on the first stack, above all frames. A program may write its title over it.
    Some(unsafe { c_str(PRELOAD_VARIABLE.load(Relaxed)) }).filter(|variable| variable.to_bytes().starts_with(PRELOAD))
}

pub fn set_errno(errno: Errno) {
    // SAFETY: it is this thread's own.
    unsafe { *__errno_location() = errno }
}

pub fn role() -> Role {
    Role::ALL.get(usize::from(ROLE.load(Relaxed))).copied().unwrap_or_else(find_role)
}

/// The first call comes before the program's `main`, and so before any other thread.
#[cold]
fn find_role() -> Role {
    // SAFETY: the C library set both up before it ran any code of ours.
    let (program, setting) = unsafe { (c_str(program_invocation_short_name), c_str(getenv(VARIABLE.as_ptr()))) };
    let is = |value: &[u8]| setting.to_bytes().eq_ignore_ascii_case(value);
    let read_arguments = || {
        load_arguments().ok();
        arguments().map(CStr::to_bytes)
    };
    let role = if is(b"off") { Role::LeftAlone } else { Role::of(program.to_bytes(), read_arguments) };
    if role.searches() {
        load_arguments().ok();
    }
    FETCHES_ALL.store(is(b"all"), Relaxed);
    ROLE.store(role as u8, Relaxed);
    role
}

pub fn opt_out() {
    ROLE.store(Role::LeftAlone as u8, Relaxed);
}

/// Whether even a search is to get all content.
pub fn fetches_all() -> bool {
    FETCHES_ALL.load(Relaxed)
}

/// Only glibc hands them to a library.
fn load_arguments() -> sys::Result<()> {
    if ARGUMENTS.1.load(Acquire) == 0 {
        let (file, bytes) = (At::path(c"/proc/self/cmdline").open(O_RDONLY)?, sys::memory(MAX_ARGUMENT_BYTES)?);
        let mut length = 0;
        while let more @ 1.. = file.read(&mut bytes[length..])? {
            length += more;
        }
        ARGUMENTS.0.store(bytes.as_mut_ptr(), Relaxed);
        ARGUMENTS.1.store(length, Release);
    }
    Ok(())
}

/// Those of a searcher, after its name.
pub fn arguments() -> impl Iterator<Item = &'static CStr> {
    let length = ARGUMENTS.1.load(Acquire);
    // SAFETY: the length is stored after the address, and that memory is never freed or written again.
    let all = unsafe { core::slice::from_raw_parts(ARGUMENTS.0.load(Relaxed), length) };
    all.split_inclusive(|byte| *byte == 0).skip(1).filter_map(|one| CStr::from_bytes_with_nul(one).ok())
}

/// A reference that any thread may set or get.
pub struct Shared<T: 'static>(AtomicPtr<T>);

impl<T: Sync> Shared<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(core::ptr::null_mut()))
    }

    pub fn set(&self, value: &'static T) {
        self.0.store(core::ptr::from_ref(value).cast_mut(), Release);
    }

    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: it is null, or was such a reference.
        unsafe { self.0.load(Acquire).as_ref() }
    }
}
