//! The calls that only Linux has.

use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags, ResolveFlags, renameat_with};
use rustix::io::Errno;
use ws_shared::lfs::pointer::Pointer;

/// Opens a folder to pass through it, which needs no right to read it.
pub const PATH_ONLY: OFlags = OFlags::PATH;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abilities {
    pub exchange: bool,
    pub leases: bool,
    pub events: bool,
    /// File times follow the clock, so a stat that is old enough shows that a file is unchanged.
    pub times: bool,
}

impl Abilities {
    pub const ALL: Self = Self { exchange: true, leases: true, events: true, times: true };
}

/// Tries each ability. Also returns the permissions that a new file gets here.
pub fn probe(swap: &OwnedFd, allowed: Abilities) -> io::Result<(Abilities, u32)> {
    let names = ["probe-a", "probe-b"];
    let create = |name| {
        rustix::fs::openat(
            swap,
            name,
            OFlags::CREATE | OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC,
            Mode::from_raw_mode(0o777),
        )
    };
    let (file, _other) = (File::from(create(names[0])?), create(names[1])?);
    let abilities = Abilities {
        exchange: allowed.exchange && exchange(swap, names[0], swap, names[1]).is_ok(),
        leases: allowed.leases && has_writer(&file) == Some(false),
        ..allowed
    };
    names.iter().try_for_each(|name| rustix::fs::unlinkat(swap, *name, AtFlags::empty()))?;
    Ok((abilities, rustix::fs::fstat(&file)?.st_mode & 0o777))
}

/// A folder to pass through, in one call. None for any failure, as old kernels and some sandboxes lack the call.
pub fn open_without_links(top: impl AsFd, folder: &str) -> Option<OwnedFd> {
    let flags = PATH_ONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    rustix::fs::openat2(top, folder, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH).ok()
}

pub fn exchange(from: impl AsFd, from_name: &str, to: impl AsFd, to_name: &str) -> Result<(), Errno> {
    renameat_with(from, from_name, to, to_name, RenameFlags::EXCHANGE)
}

/// A rename that fails where something is already there.
pub fn rename_new(from: impl AsFd, from_name: &str, to: impl AsFd, to_name: &str) -> Result<(), Errno> {
    let in_steps = || {
        rustix::fs::linkat(&from, from_name, &to, to_name, AtFlags::empty())?;
        rustix::fs::unlinkat(&from, from_name, AtFlags::empty())
    };
    match renameat_with(&from, from_name, &to, to_name, RenameFlags::NOREPLACE) {
        Err(Errno::INVAL | Errno::NOSYS) => in_steps(),
        // gVisor's overlay takes its own record of a deleted file for something that is there.
        Err(Errno::EXIST) if rustix::fs::statat(&to, to_name, AtFlags::SYMLINK_NOFOLLOW).is_err() => in_steps(),
        result => result,
    }
}

/// Where something is mounted inside a folder, from that folder.
pub fn mount_points(folder: &Path) -> Vec<String> {
    // With room from the start it takes one read, and every save asks.
    let mut table = Vec::with_capacity(1 << 14);
    File::open("/proc/self/mountinfo").and_then(|mut file| file.read_to_end(&mut table)).ok();
    let table = String::from_utf8_lossy(&table);
    let unescape =
        |field: &str| field.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", "\\");
    let prefix = format!("{}/", folder.display());
    let points = table.lines().filter_map(|line| line.split(' ').nth(4)).map(unescape);
    points.filter_map(|point| point.strip_prefix(&prefix).map(str::to_owned)).collect()
}

/// Flushes everything on the file system that holds `fd`.
pub fn sync_file_system(fd: impl AsFd) -> io::Result<()> {
    Ok(rustix::fs::syncfs(fd)?)
}

/// The kernel grants a read lease only on a file that nobody has open for writing.
#[allow(unsafe_code, reason = "no crate wraps F_SETLEASE or F_SETSIG")]
pub fn has_writer(file: &File) -> Option<bool> {
    const F_SETSIG: libc::c_int = 10;
    // SAFETY: the descriptor is open, and these commands take an integer and touch no memory.
    let fcntl = |command, argument: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, argument) };
    // A writer that opens meanwhile breaks the lease with SIGIO, which kills. SIGURG is ignored.
    if fcntl(F_SETSIG, libc::SIGURG) != 0 {
        return None;
    }
    if fcntl(libc::F_SETLEASE, libc::F_RDLCK) != 0 {
        return (io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock).then_some(true);
    }
    fcntl(libc::F_SETLEASE, libc::F_UNLCK);
    Some(false)
}

/// Gives the kernel the pages that a large job left free. glibc keeps them for good, and musl returns them by itself.
#[allow(unsafe_code, reason = "no crate wraps malloc_trim, the only way to madvise the heap's free pages")]
pub fn release_free_memory() {
    // SAFETY: it takes an integer, and may be called from any thread at any time.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}

pub enum FirstUse {
    Read(i32),
    /// Written or removed before any read.
    Other(i32),
    /// Events were lost.
    Unknown,
}

/// Reports the first thing that happens to each file it is given.
pub struct FirstUses(OwnedFd);

impl FirstUses {
    pub fn new() -> io::Result<Self> {
        Ok(Self(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?))
    }

    pub fn watch(&self, file: &Path) -> io::Result<i32> {
        let uses = WatchFlags::ACCESS | WatchFlags::CLOSE_NOWRITE | WatchFlags::MODIFY;
        Ok(inotify::add_watch(&self.0, file, uses | WatchFlags::ONESHOT | WatchFlags::DONT_FOLLOW)?)
    }

    pub fn unwatch(&self, watch: i32) {
        // It is already gone if it fired.
        inotify::remove_watch(&self.0, watch).ok();
    }

    pub fn take(&self) -> Vec<FirstUse> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(&self.0, &mut buffer);
        let next = || {
            reader.next().ok().map(|event| match event.events() {
                flags if flags.contains(ReadFlags::QUEUE_OVERFLOW) => FirstUse::Unknown,
                flags if flags.intersects(ReadFlags::ACCESS | ReadFlags::CLOSE_NOWRITE) => FirstUse::Read(event.wd()),
                _ => FirstUse::Other(event.wd()),
            })
        };
        std::iter::from_fn(next).collect()
    }
}

/// `name` in an open folder, short enough for a socket's address however deep the folder lies.
pub fn short_path(folder: &File, name: &str) -> PathBuf {
    format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()).into()
}

/// An address for a folder's sidecar that outlives the folder itself.
pub fn abstract_socket(folder: &Path) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("ws-sidecar/{}", Pointer::of_bytes(folder.as_os_str().as_bytes()).oid))
}

pub fn peer_user(socket: &UnixStream) -> io::Result<u32> {
    Ok(rustix::net::sockopt::socket_peercred(socket)?.uid.as_raw())
}
