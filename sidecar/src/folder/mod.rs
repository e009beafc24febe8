//! The attached folder on disk. Every access starts at its open root and follows no link.

pub mod cache;
pub mod database;
pub mod ignore;
pub mod ignored_writes;
mod keepsakes;
mod linux;
mod marker;
mod reserved;
pub mod sample;
mod sharing;
mod staged_tree;
mod stat;
mod swap;
mod unread;
pub mod watch;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rustix::fs::{AtFlags, Dir, Mode, OFlags};
use rustix::io::Errno;
use ws_shared::path::{STATE_FOLDER, WsPath};

pub use linux::{Abilities, abstract_socket, peer_user, release_free_memory, short_path};
pub use sharing::Sharing;
pub use staged_tree::StagedTree;
pub use stat::{FileKind, Identity, Stamp, Stat};
pub use swap::Staged;
use unread::Unread;

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
pub const STATE_FILE: &str = "state.db";
pub const SWAP: &str = "swap";

/// For work on a whole tree.
pub static THREADS: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from).min(4));

/// A name in `.ws/swap`, where files wait on their way in and out.
pub type Slot = u64;

/// A folder's names, sorted.
pub type Listing = Vec<(Vec<u8>, Stat)>;

#[derive(Clone, Copy)]
pub enum Place<'a> {
    Path(&'a WsPath),
    Slot(Slot),
}

/// How a folder can stop being the one that was attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Lost {
    #[error("the folder was removed, moved, unmounted or replaced")]
    Folder,
    #[error("the folder's .ws was removed or replaced")]
    State,
}

pub struct Folder {
    path: PathBuf,
    root: OwnedFd,
    state: OwnedFd,
    swap: OwnedFd,
    pub abilities: Abilities,
    pub sharing: Sharing,
    /// The device and inode of the root and of `.ws/swap`.
    inodes: [(u64, u64); 2],
    unread: Mutex<Unread>,
    met_foreign_file: AtomicBool,
    are_events_missing: AtomicBool,
}

enum Parent<'a> {
    Known(BorrowedFd<'a>),
    Opened(OwnedFd),
}

impl AsFd for Parent<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Known(fd) => *fd,
            Self::Opened(fd) => fd.as_fd(),
        }
    }
}

impl Folder {
    /// `allowed` narrows what is used of the file system's abilities.
    pub fn open(path: &Path, allowed: Abilities) -> io::Result<Self> {
        let path = path.canonicalize()?;
        let root = rustix::fs::open(&path, FOLDER, Mode::empty())?;
        let state = ensure_folder(&root, STATE_FOLDER, 0o755)?;
        let swap = ensure_folder(&state, SWAP, 0o700)?;
        let (abilities, default_mode) = linux::probe(&swap, allowed)?;
        let sharing = Sharing::new(&rustix::fs::fstat(&root)?.into(), default_mode);
        Ok(Self {
            inodes: [inode(rustix::fs::fstat(&root)?), inode(rustix::fs::fstat(&swap)?)],
            path,
            root,
            state,
            swap,
            abilities,
            sharing,
            unread: Mutex::new(Unread::new(allowed.events)),
            met_foreign_file: AtomicBool::new(false),
            are_events_missing: AtomicBool::new(false),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn state_path(&self) -> PathBuf {
        self.path.join(STATE_FOLDER)
    }

    /// A real folder inside `.ws`, made if it is missing.
    pub fn private_folder(&self, name: &str) -> io::Result<PathBuf> {
        ensure_folder(&self.state, name, 0o700).map(|_| self.state_path().join(name))
    }

    /// Missing files mean deletions only while this holds.
    pub fn check_in_place(&self) -> Result<(), Lost> {
        let is_at = |ours, path: &Path| rustix::fs::lstat(path).map(inode) == Ok(ours);
        if !is_at(self.inodes[0], &self.path) {
            return Err(Lost::Folder);
        }
        if is_at(self.inodes[1], &self.state_path().join(SWAP)) { Ok(()) } else { Err(Lost::State) }
    }

    /// The empty path is the root. With `create`, makes what is missing.
    fn walk(&self, folder: &str, create: bool) -> io::Result<Parent<'_>> {
        self.walk_from(self.root.as_fd(), folder, create)
    }

    fn walk_from<'a>(&self, top: BorrowedFd<'a>, folder: &str, create: bool) -> io::Result<Parent<'a>> {
        if let Some(opened) = folder.contains('/').then(|| linux::open_without_links(top, folder)).flatten() {
            return Ok(Parent::Opened(opened));
        }
        let mut parent = Parent::Known(top);
        for name in folder.split_terminator('/') {
            let open = |parent: &Parent| rustix::fs::openat(parent, name, FOLDER | linux::PATH_ONLY, Mode::empty());
            parent = Parent::Opened(match open(&parent) {
                Err(Errno::NOENT) if create => {
                    self.sharing.make_folder(parent.as_fd(), name).and_then(|()| Ok(open(&parent)?))?
                }
                opened => opened?,
            });
        }
        Ok(parent)
    }

    fn locate<'a>(&'a self, place: Place<'a>) -> io::Result<(Parent<'a>, Cow<'a, str>)> {
        match place {
            Place::Path(path) => Ok((self.walk(path.split().0, false)?, path.name().into())),
            Place::Slot(slot) => Ok((Parent::Known(self.swap.as_fd()), slot.to_string().into())),
        }
    }

    /// None only if it is certainly absent: being unable to look is an error.
    pub fn stat(&self, place: Place) -> io::Result<Option<Stat>> {
        or_absent(self.locate(place).and_then(|(parent, name)| stat_in(parent, &*name)))
    }

    /// For names that no `WsPath` can hold.
    pub fn stat_name(&self, folder: &str, name: &[u8]) -> io::Result<Option<Stat>> {
        or_absent(self.walk(folder, false).and_then(|parent| stat_in(parent, OsStr::from_bytes(name))))
    }

    pub fn identity(&self, path: &WsPath) -> Option<Identity> {
        let (parent, name) = self.locate(Place::Path(path)).ok()?;
        let flags = linux::PATH_ONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Identity::of(&rustix::fs::openat(parent, &*name, flags, Mode::empty()).ok()?.into()).ok()
    }

    /// What is mounted inside the folder, by its mount point.
    pub fn volumes(&self) -> BTreeMap<WsPath, Identity> {
        let points = linux::mount_points(&self.path).into_iter().filter_map(|point| WsPath::new(&point).ok());
        points.filter_map(|point| self.identity(&point).map(|identity| (point, identity))).collect()
    }

    /// Which of these names a folder has.
    pub fn has_names<const N: usize>(&self, folder: &str, names: [&str; N]) -> [bool; N] {
        let parent = self.walk(folder, false);
        names.map(|name| parent.as_ref().is_ok_and(|parent| stat_in(parent, name).is_ok()))
    }

    pub fn list(&self, folder: &str) -> io::Result<Listing> {
        let opened =
            self.walk(folder, false).and_then(|parent| Ok(rustix::fs::openat(parent, ".", FOLDER, Mode::empty())?));
        let Some(fd) = or_absent(opened)? else { return Ok(Vec::new()) };
        let mut entries = Vec::new();
        for name in names_in(&fd)? {
            if let Some(stat) = or_absent(stat_in(&fd, OsStr::from_bytes(&name)))? {
                entries.push((name, stat));
            }
        }
        Ok(entries)
    }

    /// In the same order. Many are listed on several threads.
    pub fn list_all(&self, folders: &[&str]) -> Vec<io::Result<Listing>> {
        const FOLDERS_FOR_A_THREAD: usize = 16;
        let list = |some: &[&str]| some.iter().map(|folder| self.list(folder)).collect::<Vec<_>>();
        let mut shares = folders.chunks(folders.len().div_ceil(*THREADS).max(FOLDERS_FOR_A_THREAD));
        let own = shares.next().unwrap_or_default();
        std::thread::scope(|scope| {
            let others: Vec<_> = shares.map(|some| scope.spawn(move || list(some))).collect();
            let joined = others.into_iter().flat_map(|other| other.join().unwrap_or_else(|panic| resume_unwind(panic)));
            list(own).into_iter().chain(joined).collect()
        })
    }

    pub fn read_link(&self, place: Place) -> io::Result<Vec<u8>> {
        let (parent, name) = self.locate(place)?;
        Ok(rustix::fs::readlinkat(parent, &*name, Vec::new())?.into_bytes())
    }

    pub fn open_file(&self, place: Place) -> io::Result<File> {
        let (parent, name) = self.locate(place)?;
        open_in(parent, &name)
    }

    pub fn open_regular(&self, place: Place) -> Option<File> {
        self.open_file(place).ok().filter(|file| file.metadata().is_ok_and(|metadata| metadata.is_file()))
    }

    /// Runs the sidecar's own reading of a file, which must not count as the agent having read it.
    pub fn unnoticed<T>(&self, place: Place, read: impl FnOnce() -> T) -> T {
        let Place::Path(path) = place else { return read() };
        let was_watched = self.unread.lock().suspend(path);
        let result = read();
        if was_watched {
            self.unread.lock().resume(path, &self.path.join(path.as_str()));
        }
        result
    }

    /// At most `limit` bytes from the start of a file.
    pub fn read_start(&self, path: &WsPath, limit: u64) -> io::Result<Vec<u8>> {
        self.unnoticed(Place::Path(path), || {
            let mut bytes = Vec::new();
            self.open_file(Place::Path(path))?.take(limit).read_to_end(&mut bytes).map(|_| bytes)
        })
    }

    /// Whether some process is known to have the file at `path` open for writing.
    pub fn is_being_written(&self, path: &WsPath) -> bool {
        let place = Place::Path(path);
        self.unnoticed(place, || self.open_file(place).is_ok_and(|file| self.has_writer(&file) == Some(true)))
    }

    /// Whether some process has it open for writing; none if that cannot be known.
    pub fn has_writer(&self, file: &File) -> Option<bool> {
        let answer = self.abilities.leases.then(|| linux::has_writer(file))?;
        self.met_foreign_file.fetch_or(answer.is_none(), Ordering::Relaxed);
        answer
    }

    /// Only a file's owner gets a lease on it.
    pub fn has_met_foreign_file(&self) -> bool {
        self.met_foreign_file.load(Ordering::Relaxed)
    }

    /// From now on `path` is unread, until someone reads the file that is now at `place`.
    pub fn watch_for_read(&self, path: &WsPath, place: Place) {
        let file = match place {
            Place::Path(path) => self.path.join(path.as_str()),
            Place::Slot(slot) => self.state_path().join(SWAP).join(slot.to_string()),
        };
        self.unread.lock().watch(path, &file);
    }

    pub fn is_unread(&self, path: &WsPath) -> bool {
        !self.are_events_missing.load(Ordering::Relaxed) && self.unread.lock().contains(path)
    }

    /// Where writes raise no events, reads raise none either, so no file is known to be unread.
    pub fn set_events_missing(&self, are_missing: bool) {
        self.are_events_missing.store(are_missing, Ordering::Relaxed);
    }

    pub fn forget_reads(&self, path: &WsPath) {
        self.unread.lock().forget(path);
    }
}

fn inode(stat: rustix::fs::Stat) -> (u64, u64) {
    (stat.st_dev, stat.st_ino)
}

fn ensure_folder(parent: &OwnedFd, name: &str, mode: u32) -> io::Result<OwnedFd> {
    match rustix::fs::mkdirat(parent, name, Mode::from_raw_mode(mode)) {
        Ok(()) | Err(Errno::EXIST) => Ok(rustix::fs::openat(parent, name, FOLDER, Mode::empty())?),
        Err(error) => Err(error.into()),
    }
}

fn open_in(parent: impl AsFd, name: &str) -> io::Result<File> {
    // NONBLOCK, because the file may just have become a pipe.
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(parent, name, flags, Mode::empty())?.into())
}

fn stat_in(parent: impl AsFd, name: impl rustix::path::Arg) -> io::Result<Stat> {
    Ok(rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?.into())
}

/// Sorted, so that a scan's order does not depend on the file system.
fn names_in(folder: &OwnedFd) -> io::Result<Vec<Vec<u8>>> {
    let mut names = Dir::read_from(folder)?
        .map(|entry| Ok(entry?.file_name().to_bytes().to_vec()))
        .collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| name != b"." && name != b"..");
    names.sort_unstable();
    names.dedup();
    Ok(names)
}

/// A file or link where a folder should be makes the paths beyond it absent.
pub fn is_absent(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP))
}

fn or_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|error| if is_absent(&error) { Ok(None) } else { Err(error) })
}
