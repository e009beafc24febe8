//! System calls, made directly: one through the C library would come back to the hooks, and change `errno`.

#![allow(unsafe_code, reason = "no crate can be linked into this library")]

use core::arch::asm;
use core::ffi::{CStr, c_int};
use core::sync::atomic::AtomicU8;

use super::facts::{Facts, Record, Stat};
use crate::text::{Path, Text};

const fn by_processor<T: Copy>(x86_64: T, aarch64: T) -> T {
    if cfg!(target_arch = "x86_64") { x86_64 } else { aarch64 }
}

/// Each by its name in the `libc` crate, which a test compares it with.
macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(#[allow(non_upper_case_globals)] pub const $name: $type = $value;)*

        #[test]
        fn the_constants_are_those_of_the_c_library() {
            $(assert_eq!(i64::try_from($name).ok(), i64::try_from(libc::$name).ok(), stringify!($name));)*
        }
    };
}

constants! {
    SYS_close: usize = by_processor(3, 57);
    SYS_connect: usize = by_processor(42, 203);
    SYS_dup3: usize = by_processor(292, 24);
    SYS_exit_group: usize = by_processor(231, 94);
    SYS_fcntl: usize = by_processor(72, 25);
    SYS_fstat: usize = by_processor(5, 80);
    SYS_getdents64: usize = by_processor(217, 61);
    SYS_getpid: usize = by_processor(39, 172);
    SYS_ioctl: usize = by_processor(16, 29);
    SYS_lseek: usize = by_processor(8, 62);
    SYS_memfd_create: usize = by_processor(319, 279);
    SYS_mmap: usize = by_processor(9, 222);
    SYS_mprotect: usize = by_processor(10, 226);
    SYS_munmap: usize = by_processor(11, 215);
    SYS_newfstatat: usize = by_processor(262, 79);
    SYS_openat: usize = by_processor(257, 56);
    SYS_openat2: usize = 437;
    SYS_ppoll: usize = by_processor(271, 73);
    SYS_pread64: usize = by_processor(17, 67);
    SYS_read: usize = by_processor(0, 63);
    SYS_readlinkat: usize = by_processor(267, 78);
    SYS_renameat2: usize = by_processor(316, 276);
    SYS_rt_sigprocmask: usize = by_processor(14, 135);
    SYS_sendto: usize = by_processor(44, 206);
    SYS_socket: usize = by_processor(41, 198);
    SYS_statx: usize = by_processor(332, 291);
    SYS_write: usize = by_processor(1, 64);

    AT_FDCWD: c_int = -100;
    AT_EMPTY_PATH: c_int = 0x1000;
    AT_SYMLINK_FOLLOW: c_int = 0x400;
    AT_SYMLINK_NOFOLLOW: c_int = 0x100;
    O_RDONLY: c_int = 0;
    O_WRONLY: c_int = 1;
    O_RDWR: c_int = 2;
    O_EXCL: c_int = 0o200;
    O_TRUNC: c_int = 0o1000;
    O_NONBLOCK: c_int = 0o4000;
    O_DIRECTORY: c_int = by_processor(0o200_000, 0o40_000);
    O_NOFOLLOW: c_int = by_processor(0o400_000, 0o100_000);
    O_NOATIME: c_int = 0o1_000_000;
    O_CLOEXEC: c_int = 0o2_000_000;
    O_PATH: c_int = 0o10_000_000;
    RENAME_EXCHANGE: c_int = 2;

    EINTR: Errno = 4;
    EIO: Errno = 5;
    EAGAIN: Errno = 11;
    EACCES: Errno = 13;
    ENOSYS: Errno = 38;

    AF_UNIX: usize = 1;
    SOCK_STREAM: usize = 1;
    MSG_NOSIGNAL: usize = 0x4000;
    POLLIN: i16 = 1;
    F_GETFD: usize = 1;
    F_GETFL: usize = 3;
    F_OFD_GETLK: usize = 36;
    F_DUPFD_CLOEXEC: usize = 1030;
    F_WRLCK: i16 = 1;
    MFD_CLOEXEC: usize = 1;
    PROT_READ: usize = 1;
    PROT_WRITE: usize = 2;
    MAP_SHARED: usize = 1;
    MAP_PRIVATE: usize = 2;
    MAP_ANONYMOUS: usize = 0x20;
    SEEK_CUR: usize = 1;
    SEEK_END: usize = 2;
    TCGETS: usize = 0x5401;
    SIGHUP: u32 = 1;
    SIGINT: u32 = 2;
    SIGQUIT: u32 = 3;
    SIGTERM: u32 = 15;
}

pub type Errno = c_int;
pub type Result<T> = core::result::Result<T, Errno>;

/// # Safety
/// The arguments must be what that system call requires.
pub unsafe fn call<const COUNT: usize>(number: usize, given: [usize; COUNT]) -> Result<usize> {
    let (mut all, result): ([usize; 6], isize);
    all = [0; 6];
    all[..COUNT].copy_from_slice(&given);
    let [first, second, third, fourth, fifth, sixth] = all;
    // SAFETY: these are the registers that the kernel reads and changes.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        asm!("syscall", inlateout("rax") number => result, in("rdi") first, in("rsi") second, in("rdx") third,
            in("r10") fourth, in("r8") fifth, in("r9") sixth, lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    // SAFETY: likewise.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        asm!("svc 0", in("x8") number, inlateout("x0") first => result, in("x1") second, in("x2") third,
            in("x3") fourth, in("x4") fifth, in("x5") sixth, options(nostack));
    }
    if (-4095..0).contains(&result) { Err(-result as Errno) } else { Ok(result as usize) }
}

/// An argument that is safe for as long as the call lasts, given the length or type that the call expects with it.
enum Argument<'a> {
    Number(usize),
    In(*const u8, core::marker::PhantomData<&'a ()>),
}

use Argument::Number;

fn lend<T: ?Sized>(value: &T) -> Argument<'_> {
    Argument::In(core::ptr::from_ref(value).cast(), core::marker::PhantomData)
}

fn fill<T: ?Sized>(value: &mut T) -> Argument<'_> {
    Argument::In(core::ptr::from_mut(value).cast(), core::marker::PhantomData)
}

/// Private, as each caller in this file must pass memory of the size that its call reads or writes.
fn checked<const COUNT: usize>(number: usize, arguments: [Argument; COUNT]) -> Result<usize> {
    let raw = arguments.map(|argument| match argument {
        Number(number) => number,
        Argument::In(address, _) => address as usize,
    });
    // SAFETY: every address is borrowed for the call, and no call here frees or moves memory that Rust knows of.
    unsafe { call(number, raw) }
}

/// A file as a program names it: by a path from a folder's descriptor, or by the descriptor alone.
#[derive(Clone, Copy)]
pub struct At<'a> {
    pub from: Descriptor,
    pub path: &'a CStr,
    pub follows_link: bool,
}

impl<'a> At<'a> {
    pub fn path(path: &'a CStr) -> Self {
        Descriptor(AT_FDCWD).at(path)
    }

    pub fn without_following(self) -> Self {
        Self { follows_link: false, ..self }
    }

    pub fn open(self, flags: c_int) -> Result<Owned> {
        let flags = flags | O_CLOEXEC | if self.follows_link { 0 } else { O_NOFOLLOW };
        checked(SYS_openat, [self.from.number(), lend(self.path), Number(flags as usize)]).map(Owned::new)
    }

    pub fn facts(self) -> Result<Facts> {
        let (mut stat, flags) = (Stat::default(), if self.follows_link { 0 } else { AT_SYMLINK_NOFOLLOW });
        checked(SYS_newfstatat, [self.from.number(), lend(self.path), fill(&mut stat), Number(flags as usize)])?;
        Ok(stat.facts())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Descriptor(pub c_int);

pub const STANDARD_INPUT: Descriptor = Descriptor(0);
pub const STANDARD_ERROR: Descriptor = Descriptor(2);

/// One of the library's own.
pub struct Owned(Descriptor);

impl Owned {
    fn new(number: usize) -> Self {
        Self(Descriptor(number as c_int))
    }

    pub fn leak(self) -> Descriptor {
        core::mem::ManuallyDrop::new(self).0
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl core::ops::Deref for Owned {
    type Target = Descriptor;

    fn deref(&self) -> &Descriptor {
        &self.0
    }
}

#[repr(C)]
struct Lock {
    kind: i16,
    range: [i64; 2],
    owner: c_int,
}

impl Descriptor {
    fn number(self) -> Argument<'static> {
        Number(self.0 as usize)
    }

    pub fn at(self, path: &CStr) -> At<'_> {
        At { from: self, path, follows_link: true }
    }

    pub fn close(self) {
        checked(SYS_close, [self.number()]).ok();
    }

    pub fn facts(self) -> Result<Facts> {
        let mut stat = Stat::default();
        checked(SYS_fstat, [self.number(), fill(&mut stat)]).map(|_| stat.facts())
    }

    /// A short name for the very file that is open.
    pub fn link(self) -> Text<64> {
        let mut link = Text::of(&[b"/proc/self/fd/"]);
        link.push_number(self.0 as u64);
        link
    }

    /// From the root, with no link in it.
    pub fn real_path(self) -> Result<Path> {
        let (here, link) = (Descriptor(AT_FDCWD), self.link());
        Path::read(|buffer| {
            let room = Number(buffer.len());
            checked(SYS_readlinkat, [here.number(), lend(link.c_str()), fill(buffer), room])
        })
    }

    pub fn read(self, buffer: &mut [u8]) -> Result<usize> {
        let room = Number(buffer.len());
        checked(SYS_read, [self.number(), fill(buffer), room])
    }

    pub fn read_at(self, buffer: &mut [u8], offset: usize) -> Result<&[u8]> {
        let room = Number(buffer.len());
        checked(SYS_pread64, [self.number(), fill(buffer), room, Number(offset)]).map(|length| &buffer[..length])
    }

    /// Entries as `getdents64` gives them.
    pub fn read_names(self, buffer: &mut [u8]) -> Result<&[u8]> {
        let room = Number(buffer.len());
        checked(SYS_getdents64, [self.number(), fill(buffer), room]).map(|length| &buffer[..length])
    }

    pub fn write(self, bytes: &[u8]) -> Result<usize> {
        checked(SYS_write, [self.number(), lend(bytes), Number(bytes.len())])
    }

    /// It raises no signal if the other end has gone.
    pub fn send(self, bytes: &[u8]) -> Result<usize> {
        checked(SYS_sendto, [self.number(), lend(bytes), Number(bytes.len()), Number(MSG_NOSIGNAL)])
    }

    /// Returns the offset that it has then.
    pub fn seek(self, to: usize) -> Result<usize> {
        checked(SYS_lseek, [self.number(), Number(0), Number(to)])
    }

    pub fn flags(self) -> Result<c_int> {
        checked(SYS_fcntl, [self.number(), Number(F_GETFL)]).map(|flags| flags as c_int)
    }

    pub fn duplicate(self) -> Result<Owned> {
        checked(SYS_fcntl, [self.number(), Number(F_DUPFD_CLOEXEC), Number(3)]).map(Owned::new)
    }

    /// Closes its file, and makes it stand for another.
    pub fn replace_with(self, other: Self) -> Result<()> {
        let flags = if checked(SYS_fcntl, [self.number(), Number(F_GETFD)])? == 0 { 0 } else { O_CLOEXEC };
        checked(SYS_dup3, [other.number(), self.number(), Number(flags as usize)]).map(drop)
    }

    /// Whether this process has a record lock on the file.
    pub fn is_locked_here(self) -> bool {
        let mut lock = Lock { kind: F_WRLCK, range: [0, 0], owner: 0 };
        checked(SYS_fcntl, [self.number(), Number(F_OFD_GETLK), fill(&mut lock)]).is_ok() && lock.owner == process_id()
    }

    pub fn is_terminal(self) -> bool {
        checked(SYS_ioctl, [self.number(), Number(TCGETS), fill(&mut [0u64; 16])]).is_ok()
    }

    /// Returns whether there is something to read. It fails only for a signal that asks the program to stop: others
    /// are handled when it returns, as they would be after a wait for a disk.
    pub fn wait(self, milliseconds: i64) -> Result<bool> {
        let (mut blocked, mut time, mut wanted) = (0u64, [0, milliseconds * 1_000_000], [self.0, POLLIN.into()]);
        checked(SYS_rt_sigprocmask, [Number(0), Number(0), fill(&mut blocked), Number(8)])?;
        blocked |= ![SIGHUP, SIGINT, SIGQUIT, SIGTERM].iter().fold(0, |set, signal| set | 1 << (signal - 1));
        checked(SYS_ppoll, [fill(&mut wanted), Number(1), fill(&mut time), lend(&blocked), Number(8)]).map(|n| n > 0)
    }

    fn map(self, length: usize, access: usize, flags: usize) -> Result<usize> {
        checked(SYS_mmap, [Number(0), Number(length), Number(access), Number(flags), self.number()])
    }

    /// The file's bytes as others change them, for good. It must never get shorter.
    pub fn share<const LENGTH: usize>(self) -> Option<&'static [AtomicU8; LENGTH]> {
        self.facts().ok().filter(|facts| facts.size >= LENGTH as u64)?;
        // SAFETY: the mapping has that length, and is never removed.
        self.map(LENGTH, PROT_READ, MAP_SHARED).ok().map(|address| unsafe { &*(address as *const _) })
    }

    /// Keeps the file in being, with no descriptor that the program could trip over.
    pub fn pin(self) -> Result<Pin> {
        self.map(1, 0, MAP_PRIVATE).map(Pin)
    }
}

pub struct Pin(usize);

impl Drop for Pin {
    fn drop(&mut self) {
        checked(SYS_munmap, [Number(self.0), Number(1)]).ok();
    }
}

/// Keeps one pin at a time.
pub struct PinSlot(core::sync::atomic::AtomicUsize);

impl PinSlot {
    pub const fn new() -> Self {
        Self(core::sync::atomic::AtomicUsize::new(0))
    }

    pub fn keep(&self, pin: Pin) {
        let old = self.0.swap(core::mem::ManuallyDrop::new(pin).0, core::sync::atomic::Ordering::AcqRel);
        drop((old != 0).then(|| Pin(old)));
    }
}

/// Zeroes that are never freed. Only the pages that are written cost anything.
pub fn memory(length: usize) -> Result<&'static mut [u8]> {
    let address = Descriptor(-1).map(length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS)?;
    // SAFETY: the mapping has that length, and nothing else knows of it.
    Ok(unsafe { core::slice::from_raw_parts_mut(address as *mut u8, length) })
}

pub fn file_in_memory() -> Result<Owned> {
    checked(SYS_memfd_create, [lend(c"ws-on-open"), Number(MFD_CLOEXEC)]).map(Owned::new)
}

/// A name that starts with NUL is abstract. The socket does not block.
pub fn connect(name: &[u8]) -> Result<Owned> {
    let address = Text::<111>::of(&[&(AF_UNIX as u16).to_ne_bytes(), name]);
    let kind = SOCK_STREAM | (O_CLOEXEC | O_NONBLOCK) as usize;
    let socket = checked(SYS_socket, [Number(AF_UNIX), Number(kind)]).map(Owned::new)?;
    checked(SYS_connect, [socket.number(), lend(address.bytes()), Number(address.bytes().len())]).map(|_| socket)
}

pub fn process_id() -> c_int {
    checked(SYS_getpid, []).unwrap_or(0) as c_int
}

pub fn exit_with_failure() {
    checked(SYS_exit_group, [Number(1)]).ok();
}
