//! What the library and a folder's sidecar share: a file and a socket in `.ws`.
//!
//! A request is `VERSION`, a verb, a path from the folder's root, and a NUL. Each reply is a line: a verb and a text.

use core::ffi::CStr;

pub const VERSION: u8 = b'1';

/// `off` turns the library off. `all` has searches fetch content too.
pub const VARIABLE: &CStr = c"WS_ON_OPEN";
/// A process that asks for the size of this path sees the disk as it is from then on.
pub const OPT_OUT: &str = "/proc/self/ws-on-open/off";

/// A folder hydrates on open while this is in its `.ws`. It has a header, and then the filter of unread files.
pub const MARKER: &str = "on-open";
/// In `.ws`.
pub const SOCKET: &str = "on-open.socket";

/// `VERSION`, and then the abstract name of the socket if the file system cannot hold one, filled up with NULs.
pub const HEADER_BYTES: usize = 128;
pub const MARKER_BYTES: usize = HEADER_BYTES + (1 << 15);

/// Put the content in place of this pointer, or of those in this folder.
pub const FETCH: u8 = b'f';
/// Take no note of reads of this file, from the first `DONE` until the next byte, which gets another `DONE`.
pub const LOOK_AWAY: u8 = b'l';

/// Still at work. A text is for a terminal.
pub const WAIT: u8 = b'w';
pub const DONE: u8 = b'd';
/// The file only looks like a pointer, and is no business of the project.
pub const PLAIN: u8 = b'p';
pub const FAILED: u8 = b'e';

/// The library gives up on a sidecar that says nothing for this long.
pub const SILENT_SECONDS: u64 = 20;

/// The bit of the marker, counted from the file's start, that is set while a file with this path or name is unread.
/// Other files share it.
pub fn unread_bit(key: &[u8]) -> usize {
    let hash = key.iter().fold(0u64, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    HEADER_BYTES * 8 + (hash >> 32) as usize % ((MARKER_BYTES - HEADER_BYTES) * 8)
}
