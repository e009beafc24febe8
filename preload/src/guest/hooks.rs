//! The functions that stand in for the C library's, and what the loader calls at the program's start and exit.
//!
//! SAFETY, for all of this file: each hook has the signature of the function that it stands in for, so its arguments
//! are as valid as that function needs them to be. A variadic one takes its optional arguments as fixed ones, which on
//! these two processors arrive in the same registers.

#![allow(unsafe_code, reason = "C calls these, with raw pointers")]

use core::ffi::{CStr, c_char, c_int, c_long, c_void};
use core::mem::transmute;

use super::facts::{Record, Stat, Statx};
use super::next::Next;
use super::open::Opened;
use super::process::{c_str, set_errno};
use super::sys::*;
use super::{adopt, leave, open as opening, process, search, spawn, stat as sizes, sys};
use crate::protocol::OPT_OUT;
use crate::role::Role;

type Chars = *const c_char;
type Variables = *const Chars;
type Any = *mut c_void;

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Stream(Any);

unsafe extern "C" {
    fn fileno(stream: Stream) -> c_int;
    fn fclose(stream: Stream) -> c_int;
    fn dirfd(folder: Any) -> c_int;
}

impl Opened for c_int {
    fn failure(errno: Errno) -> Self {
        set_errno(errno);
        -1
    }

    fn descriptor(self) -> Option<Descriptor> {
        (self >= 0).then_some(Descriptor(self))
    }

    fn close(self) {
        Descriptor(self).close();
    }
}

impl Opened for Stream {
    fn failure(errno: Errno) -> Self {
        set_errno(errno);
        Self(core::ptr::null_mut())
    }

    fn descriptor(self) -> Option<Descriptor> {
        (!self.0.is_null()).then(|| Descriptor(unsafe { fileno(self) }))
    }

    fn close(self) {
        unsafe { fclose(self) };
    }
}

/// Defines each of the names as a hook. In its body, `next` calls the function that it stands in for, if there is one.
macro_rules! hooks {
    ($([$($name:ident),+] $parameters:tt -> $result:ty = |$next:ident| $body:expr;)*) => {
        $($(hooks!(@one $name $parameters -> $result = |$next| $body);)+)*

        /// Each with its address.
        pub fn all() -> impl Iterator<Item = (&'static Next, usize)> {
            [$($((&$name::NEXT, $name::hook as *const () as usize),)+)*].into_iter()
        }
    };
    (@one $name:ident ($($argument:ident: $type:ty),*) -> $result:ty = |$next:ident| $body:expr) => {
        mod $name {
            use super::*;

            pub static NEXT: Next = Next::new(stringify!($name));

            #[cfg_attr(preloaded, unsafe(export_name = stringify!($name)))]
            pub unsafe extern "C" fn hook($($argument: $type),*) -> $result {
                type Function = unsafe extern "C" fn($($type),*) -> $result;
                unsafe {
                    let $next = |$($argument),*| NEXT.find().map(|next| transmute::<usize, Function>(next)($($argument),*));
                    $body
                }
            }
        }
    };
}

hooks! {
    [open, open64](path: Chars, flags: c_int, mode: c_int) -> c_int =
        |next| open_at(AT_FDCWD, path, flags, |path| next(path, flags, mode));
    [__open_2, __open64_2](path: Chars, flags: c_int) -> c_int =
        |next| open_at(AT_FDCWD, path, flags, |path| next(path, flags));
    [openat, openat64](from: c_int, path: Chars, flags: c_int, mode: c_int) -> c_int =
        |next| open_at(from, path, flags, |path| next(from, path, flags, mode));
    [__openat_2, __openat64_2](from: c_int, path: Chars, flags: c_int) -> c_int =
        |next| open_at(from, path, flags, |path| next(from, path, flags));
    [fopen, fopen64](path: Chars, mode: Chars) -> Stream =
        |next| open_at(AT_FDCWD, path, flags_of(c_str(mode)), |path| next(path, mode));
    [freopen, freopen64](path: Chars, mode: Chars, stream: Stream) -> Stream =
        |next| after(opening::prepare(at(AT_FDCWD, path, 0), flags_of(c_str(mode))), || next(path, mode, stream));
    [truncate, truncate64](path: Chars, length: i64) -> c_int =
        |next| after(opening::prepare(at(AT_FDCWD, path, 0), if length == 0 { O_TRUNC } else { O_RDWR }), || next(path, length));
    [opendir](path: Chars) -> Stream =
        |next| after(Ok(()), || next(path).inspect(|folder| enter(folder.0)));

    [stat, stat64](path: Chars, record: *mut Stat) -> c_int =
        |next| stat_at(AT_FDCWD, path, record, 0, next(path, record));
    [lstat, lstat64](path: Chars, record: *mut Stat) -> c_int =
        |next| stat_at(AT_FDCWD, path, record, AT_SYMLINK_NOFOLLOW, next(path, record));
    [fstat, fstat64](file: c_int, record: *mut Stat) -> c_int =
        |next| stat_at(file, c"".as_ptr(), record, AT_EMPTY_PATH, next(file, record));
    [fstatat, fstatat64](from: c_int, path: Chars, record: *mut Stat, flags: c_int) -> c_int =
        |next| stat_at(from, path, record, flags, next(from, path, record, flags));
    // Programs that were built for a glibc before 2.33, as most Python wheels are, call these instead.
    [__xstat, __xstat64](version: c_int, path: Chars, record: *mut Stat) -> c_int =
        |next| stat_at(AT_FDCWD, path, record, 0, next(version, path, record));
    [__lxstat, __lxstat64](version: c_int, path: Chars, record: *mut Stat) -> c_int =
        |next| stat_at(AT_FDCWD, path, record, AT_SYMLINK_NOFOLLOW, next(version, path, record));
    [__fxstat, __fxstat64](version: c_int, file: c_int, record: *mut Stat) -> c_int =
        |next| stat_at(file, c"".as_ptr(), record, AT_EMPTY_PATH, next(version, file, record));
    [__fxstatat, __fxstatat64](version: c_int, from: c_int, path: Chars, record: *mut Stat, flags: c_int) -> c_int =
        |next| stat_at(from, path, record, flags, next(version, from, path, record, flags));
    [statx](from: c_int, path: Chars, flags: c_int, wanted: c_int, record: *mut Statx) -> c_int = |next| {
        let direct = || direct(SYS_statx, [from as usize, path as usize, flags as usize, wanted as usize, record as usize]);
        correct(from, path, record, flags, next(from, path, flags, wanted, record).unwrap_or_else(|| direct() as c_int))
    };

    [rename](old: Chars, new: Chars) -> c_int =
        |next| after(before_rename(AT_FDCWD, old, AT_FDCWD, new, 0), || next(old, new));
    [renameat](from: c_int, old: Chars, to: c_int, new: Chars) -> c_int =
        |next| after(before_rename(from, old, to, new, 0), || next(from, old, to, new));
    [renameat2](from: c_int, old: Chars, to: c_int, new: Chars, flags: c_int) -> c_int =
        |next| after(before_rename(from, old, to, new, flags), || next(from, old, to, new, flags));
    // Hydrating it later would part the two names.
    [link](old: Chars, new: Chars) -> c_int =
        |next| after(opening::prepare(at(AT_FDCWD, old, AT_SYMLINK_NOFOLLOW), O_RDONLY), || next(old, new));
    [linkat](from: c_int, old: Chars, to: c_int, new: Chars, flags: c_int) -> c_int = |next| {
        let source = At { follows_link: flags & AT_SYMLINK_FOLLOW != 0, ..at(from, old, 0) };
        after(opening::prepare(source, O_RDONLY), || next(from, old, to, new, flags))
    };

    [execv](program: Chars, arguments: Any) -> c_int = |next| match spawn::with_library(process::environment()) {
        Some(variables) => execve::hook(program, arguments, variables.as_ptr()),
        None => after(spawn::fetch_program(c_str(program)), || next(program, arguments)),
    };
    [execvp](program: Chars, arguments: Any) -> c_int = |next| match spawn::with_library(process::environment()) {
        Some(variables) => execvpe::hook(program, arguments, variables.as_ptr()),
        None => after(spawn::fetch_program(c_str(program)), || next(program, arguments)),
    };
    [execve, execvpe](program: Chars, arguments: Any, variables: Variables) -> c_int =
        |next| before_running(program, variables, |variables| next(program, arguments, variables)).unwrap_or_else(c_int::failure);
    [posix_spawn, posix_spawnp](id: Any, program: Chars, actions: Any, options: Any, arguments: Any, variables: Variables) -> c_int =
        |next| before_running(program, variables, |variables| next(id, program, actions, options, arguments, variables)).unwrap_or_else(|errno| errno);
}

unsafe fn at<'a>(from: c_int, path: Chars, flags: c_int) -> At<'a> {
    At { from: Descriptor(from), path: unsafe { c_str(path) }, follows_link: flags & AT_SYMLINK_NOFOLLOW == 0 }
}

unsafe fn open_at<T: Opened>(from: c_int, path: Chars, flags: c_int, next: impl Fn(Chars) -> Option<T>) -> T {
    let at = At { follows_link: flags & O_NOFOLLOW == 0, ..unsafe { at(from, path, 0) } };
    opening::open(at, flags, |wanted| after(Ok(()), || next(if path.is_null() { path } else { wanted.as_ptr() })))
}

/// Makes a call, unless preparing for it failed.
fn after<T: Opened>(prepared: Result<()>, next: impl FnOnce() -> Option<T>) -> T {
    prepared.and_then(|()| next().ok_or(ENOSYS)).unwrap_or_else(T::failure)
}

/// As far as they matter here, for a mode of `fopen`.
fn flags_of(mode: &CStr) -> c_int {
    match mode.to_bytes() {
        [b'w', ..] => O_WRONLY | O_TRUNC,
        [b'r', rest @ ..] if !rest.contains(&b'+') => O_RDONLY,
        _ => O_RDWR,
    }
}

unsafe fn enter(folder: Any) {
    if !folder.is_null() && process::role().searches() {
        search::enter(Descriptor(unsafe { dirfd(folder) }));
    }
}

unsafe fn stat_at(from: c_int, path: Chars, record: *mut Stat, flags: c_int, result: Option<c_int>) -> c_int {
    let direct = || unsafe { direct(SYS_newfstatat, [from as usize, path as usize, record as usize, flags as usize]) };
    unsafe { correct(from, path, record, flags, result.unwrap_or_else(|| direct() as c_int)) }
}

unsafe fn correct(from: c_int, path: Chars, record: *mut impl Record, flags: c_int, result: c_int) -> c_int {
    let at = unsafe { at(from, path, flags) };
    if result == 0 {
        sizes::correct(unsafe { &mut *record }, at);
    } else if at.path.to_bytes() == OPT_OUT.as_bytes() {
        process::opt_out();
    }
    result
}

unsafe fn before_rename(from: c_int, old: Chars, to: c_int, new: Chars, flags: c_int) -> Result<()> {
    let (old, new) = unsafe { (at(from, old, AT_SYMLINK_NOFOLLOW), at(to, new, AT_SYMLINK_NOFOLLOW)) };
    leave::prepare(old, new)?;
    if flags & RENAME_EXCHANGE != 0 { leave::prepare(new, old) } else { Ok(()) }
}

unsafe fn before_running(
    program: Chars,
    variables: Variables,
    next: impl Fn(Variables) -> Option<c_int>,
) -> Result<c_int> {
    spawn::fetch_program(unsafe { c_str(program) })?;
    let completed = spawn::with_library(unsafe { process::variables(variables) });
    next(completed.as_ref().map_or(variables, |completed| completed.as_ptr())).ok_or(ENOSYS)
}

/// A system call, with its result as the C library would give it.
unsafe fn direct<const COUNT: usize>(number: usize, arguments: [usize; COUNT]) -> c_long {
    unsafe { sys::call(number, arguments) }.map_or_else(|errno| c_int::failure(errno).into(), |result| result as c_long)
}

static NEXT_SYSCALL: Next = Next::new("syscall");

/// Node asks for `statx` this way. Allocators call it too, so it must not look anything up.
#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn syscall(number: usize, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> c_long {
    type Function = unsafe extern "C" fn(usize, ...) -> c_long;
    let (from, path) = (a as c_int, b as Chars);
    unsafe {
        #[allow(non_upper_case_globals)]
        let prepared = match number {
            SYS_openat => opening::prepare(at(from, path, 0), c as c_int),
            SYS_openat2 if c != 0 => opening::prepare(at(from, path, 0), *(c as *const u64) as c_int),
            SYS_renameat2 => before_rename(from, path, c as c_int, d as Chars, e as c_int),
            _ => Ok(()),
        };
        let result = match (prepared, NEXT_SYSCALL.known()) {
            (Err(errno), _) => c_int::failure(errno).into(),
            (Ok(()), Some(next)) => transmute::<usize, Function>(next)(number, a, b, c, d, e, f),
            (Ok(()), None) => direct(number, [a, b, c, d, e, f]),
        };
        if number == SYS_statx {
            correct(from, path, e as *mut Statx, c as c_int, result as c_int);
        }
        result
    }
}

/// A program that is built with AddressSanitizer would refuse to start behind any preloaded library.
#[cfg_attr(preloaded, unsafe(no_mangle))]
extern "C" fn __asan_default_options() -> Chars {
    c"verify_asan_link_order=0".as_ptr()
}

/// By this the library knows whether the program's calls reach it, or a copy of it.
#[cfg_attr(preloaded, unsafe(no_mangle))]
extern "C" fn ws_on_open() {}

extern "C" fn start() {
    // These are called where the loader's lock may be held for good: in a forked child, and in a signal's handler.
    for next in [&NEXT_SYSCALL, &execve::NEXT, &execv::NEXT, &execvp::NEXT, &execvpe::NEXT, &open::NEXT, &open64::NEXT]
    {
        next.find();
    }
    match process::role() {
        Role::LeftAlone => {}
        _ if super::next::in_program(c"ws_on_open").is_none() => adopt::program(all),
        role => {
            role.searches().then(search::begin);
            process::note_preload_variable();
            opening::take_over_input();
        }
    }
}

extern "C" fn end() {
    search::end();
}

#[cfg_attr(preloaded, used, unsafe(link_section = ".init_array"))]
static START: extern "C" fn() = start;
#[cfg_attr(preloaded, used, unsafe(link_section = ".fini_array"))]
static END: extern "C" fn() = end;
