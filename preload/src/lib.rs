//! The library that makes opening a pointer fetch its content. It is loaded into other people's programs, through
//! `LD_PRELOAD`.
//!
//! It runs inside allocators, signal handlers and forked children, with glibc or musl. So it has no heap, no lock and
//! no thread, and makes its own system calls, which also leaves `errno` alone.
//!
//! The sidecar's build script compiles it with `--cfg preloaded`, which exports the hooks. As an ordinary crate it gives
//! the sidecar the `protocol`. It is not offered as a library, and any release may change it.

#![cfg_attr(not(test), no_std)]
#![cfg_attr(not(preloaded), allow(dead_code, reason = "only the loader calls the hooks"))]

pub mod protocol;

mod pointer;
mod role;
mod text;

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod guest;

/// Whether the library does anything on this processor.
pub const IS_SUPPORTED: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

#[cfg(preloaded)]
#[panic_handler]
#[allow(unsafe_code, reason = "without std, only the C library can end the program")]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}
