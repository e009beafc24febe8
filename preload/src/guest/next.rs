//! The function that a hook stands in for: the C library's, or that of a library that was preloaded after this one.

#![allow(unsafe_code, reason = "only the loader knows where that function is")]

use core::ffi::{CStr, c_char, c_void};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::text::Text;

const UNKNOWN: usize = usize::MAX;
const RTLD_NEXT: usize = usize::MAX;
const RTLD_LAZY: i32 = 1;

unsafe extern "C" {
    fn dlopen(file: *const c_char, flags: i32) -> usize;
    fn dlsym(scope: usize, name: *const c_char) -> *mut c_void;
    safe fn dlerror() -> *const c_char;
}

fn look_up(scope: usize, name: &CStr) -> Option<usize> {
    // SAFETY: the scope is the loader's, and the name ends in NUL.
    let address = unsafe { dlsym(scope, name.as_ptr()) } as usize;
    if address == 0 {
        // The program must not find an error of ours.
        dlerror();
    }
    (address != 0).then_some(address)
}

/// As the program's own calls find it.
pub fn in_program(name: &CStr) -> Option<usize> {
    // SAFETY: without a file it loads nothing.
    look_up(unsafe { dlopen(core::ptr::null(), RTLD_LAZY) }, name)
}

pub struct Next {
    pub name: &'static str,
    address: AtomicUsize,
}

impl Next {
    pub const fn new(name: &'static str) -> Self {
        Self { name, address: AtomicUsize::new(UNKNOWN) }
    }

    pub fn set(&self, address: usize) {
        self.address.store(address, Relaxed);
    }

    /// None also until it was looked for.
    pub fn known(&self) -> Option<usize> {
        Some(self.address.load(Relaxed)).filter(|address| ![0, UNKNOWN].contains(address))
    }

    /// None if this C library lacks it.
    pub fn find(&self) -> Option<usize> {
        if self.address.load(Relaxed) == UNKNOWN {
            self.search();
        }
        self.known()
    }

    #[cold]
    fn search(&self) {
        let find = |name: &str| look_up(RTLD_NEXT, Text::<32>::of(&[name.as_bytes()]).c_str());
        // musl has no second set of names for large files.
        self.set(find(self.name).or_else(|| find(self.name.strip_suffix("64")?)).unwrap_or(0));
    }
}
