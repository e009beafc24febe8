//! A search downloads nothing, says what it left out, and does not count as the agent having read a file.

use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU64, AtomicUsize};

use super::ask::{self, Line};
use super::folder::{Located, state_path};
use super::open::Opened;
use super::peek;
use super::process::{self, Shared};
use super::sys::{self, AT_FDCWD, At, Descriptor, O_DIRECTORY, O_PATH, O_RDONLY, Owned, SEEK_END, STANDARD_ERROR};
use crate::protocol::{MARKER, MARKER_BYTES, unread_bit};
use crate::role::{Role, may_be_text};
use crate::text::{self, Path};

const MAX_FOLDERS: usize = 32;
/// Of a long list of operands, the first show which folders are searched.
const OPERANDS_TO_TRY: usize = 64;
/// A larger file is read where it is, which counts.
const MAX_COPY_BYTES: u64 = 64 << 20;

/// The markers of the folders that the search has come to, and their inodes.
static MARKERS: [(Shared<[AtomicU8; MARKER_BYTES]>, AtomicU64); MAX_FOLDERS] =
    [const { (Shared::new(), AtomicU64::new(0)) }; MAX_FOLDERS];
static MARKER_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Then that file may be its input, as in `grep -v old notes.md > new.md`.
static HAS_ONE_FILE: AtomicBool = AtomicBool::new(false);

static LEFT_OUT: AtomicU64 = AtomicU64::new(0);
static FIRST_LEFT_OUT: Shared<[u8; 512]> = Shared::new();
/// A copy of standard error, since grep closes that before the library hears of its exit. Then the process that made it.
static TELL_TO: [AtomicI32; 2] = [AtomicI32::new(-1), AtomicI32::new(0)];

/// Finds the folders that the search starts in.
#[inline(never)]
pub fn begin() {
    let files = process::arguments().take(OPERANDS_TO_TRY).filter(|operand| At::path(operand).facts().is_ok());
    HAS_ONE_FILE.store(process::role() == Role::Searcher && files.count() == 1, Relaxed);
    for start in [c"."].into_iter().chain(process::arguments().take(OPERANDS_TO_TRY)) {
        let open = |folder: &CStr| At::path(folder).open(O_PATH | O_DIRECTORY);
        let around = |_| open(Path::of(&[text::split(start.to_bytes()).0, b"."]).c_str());
        let folder = open(start).or_else(around).ok().and_then(|start| Located::within(*start));
        folder.and_then(|folder| folder.marker().ok()).into_iter().for_each(keep_marker);
    }
}

/// The search may have come down to an attached folder from above.
#[inline(never)]
pub fn enter(folder: Descriptor) {
    folder.at(state_path(b"", MARKER).c_str()).open(O_RDONLY).into_iter().for_each(keep_marker);
}

fn keep_marker(marker: Owned) {
    let Ok(facts) = marker.facts() else { return };
    if MARKERS.iter().all(|(_, inode)| inode.load(Relaxed) != facts.inode)
        && let Some((bytes, inode)) = MARKERS.get(MARKER_COUNT.fetch_add(1, Relaxed))
        && let Some(shared) = marker.share()
    {
        bytes.set(shared);
        inode.store(facts.inode, Relaxed);
    }
}

fn is_named(at: At) -> bool {
    at.from.0 == AT_FDCWD && process::role().is_named(at.path.to_bytes(), process::arguments().map(CStr::to_bytes))
}

/// Whether this program gets the file as it is on disk.
pub fn spares(at: At) -> bool {
    process::role().searches() && !process::fetches_all() && !is_named(at)
}

/// It costs no system call unless a file of this name is unread.
pub fn open<T: Opened>(at: At, real: impl Fn() -> T) -> T {
    let bit = unread_bit(text::split(at.path.to_bytes()).1);
    let mut markers = MARKERS.iter().take(MARKER_COUNT.load(Relaxed)).filter_map(|(bytes, _)| bytes.get());
    if markers.any(|bytes| bytes[bit / 8].load(Relaxed) & 1 << (bit % 8) != 0) { open_copy(at, real) } else { real() }
}

/// The sidecar cannot tell whose a read is, so it looks away only for the moment that a copy takes.
#[inline(never)]
fn open_copy<T: Opened>(at: At, real: impl Fn() -> T) -> T {
    let is_input = || HAS_ONE_FILE.load(Relaxed) && is_named(at);
    let Ok(Some((file, handle))) = Located::at(at) else { return real() };
    if !file.may_be_unread() || is_input() {
        return real();
    }
    ask::unnoticed(&file, || {
        drop(handle);
        let opened = real();
        opened.descriptor().map(replace_with_copy);
        opened
    })
}

fn replace_with_copy(file: Descriptor) -> Option<()> {
    file.facts().ok().filter(|facts| facts.is_file() && facts.size <= MAX_COPY_BYTES)?;
    let (source, copy) = (peek::reopen(file)?, sys::file_in_memory().ok()?);
    let mut buffer = [0; 16 << 10];
    while let length @ 1.. = source.read(&mut buffer).ok()? {
        copy.write(&buffer[..length]).ok().filter(|written| *written == length)?;
    }
    copy.seek(0).and_then(|_| file.replace_with(*copy)).ok()
}

pub fn leave_out(file: &Located, pointer: Descriptor) {
    // That compares the file with what Git has, and looks for no text.
    if process::role() == Role::GitStatus {
        return;
    }
    // Or else a word such as "size" would be found in a file that may not have it.
    pointer.seek(SEEK_END).ok();
    if may_be_text(file.inside()) && LEFT_OUT.fetch_add(1, Relaxed) == 0 {
        if let Some(name) = sys::memory(512).ok().and_then(|memory| memory.first_chunk_mut()) {
            name.iter_mut().zip(file.inside()).for_each(|(to, from)| *to = *from);
            FIRST_LEFT_OUT.set(name);
        }
        TELL_TO[0].store(STANDARD_ERROR.duplicate().map_or(-1, |copy| copy.leak().0), Relaxed);
        TELL_TO[1].store(sys::process_id(), Relaxed);
    }
}

/// At the program's exit.
pub fn end() {
    let count = LEFT_OUT.load(Relaxed);
    if count > 0 && TELL_TO[1].load(Relaxed) == sys::process_id() {
        tell(count);
    }
}

#[inline(never)]
fn tell(count: u64) {
    let [files, them]: [&[u8]; 2] = match count {
        1 => [b" large text file that is not downloaded: ", b"it"],
        _ => [b" large text files that are not downloaded, such as ", b"them"],
    };
    let mut line = Line::of(&[b"workspaces: this search left out "]);
    line.push_number(count);
    line.push(files);
    line.push_shown(FIRST_LEFT_OUT.get().and_then(|name| name.split(|byte| *byte == 0).next()).unwrap_or_default());
    let hint = [b"; to include ", them, b", name ", them, b" on the command line, or run `wsctl hydrate` on ", them];
    hint.iter().for_each(|part| line.push(part));
    line.push(b" first, or put WS_ON_OPEN=all before the command\n");
    Descriptor(TELL_TO[0].load(Relaxed)).write(line.bytes()).ok();
}
