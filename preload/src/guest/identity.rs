//! Hydration puts another file under the name, and so changes the folder too. A program that looked before it opened,
//! as `cp` and `tar` do, would take that for someone else's edit. So it goes on seeing what it saw.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize};

use super::facts::Facts;
use super::sys::{Pin, PinSlot};

const REMEMBERED: usize = 64;

struct Disguise {
    /// The real one. It is 0 while the rest is written.
    inode: AtomicU64,
    device: AtomicU64,
    /// The times are shown only until the next real change.
    changed: AtomicI64,
    shown_inode: AtomicU64,
    shown_modified: AtomicI64,
    shown_changed: AtomicI64,
}

impl Disguise {
    const fn none() -> Self {
        Self {
            inode: AtomicU64::new(0),
            device: AtomicU64::new(0),
            changed: AtomicI64::new(0),
            shown_inode: AtomicU64::new(0),
            shown_modified: AtomicI64::new(0),
            shown_changed: AtomicI64::new(0),
        }
    }

    fn put(&self, real: Facts, shown: Facts) {
        self.inode.store(0, Release);
        self.device.store(real.device, Relaxed);
        self.changed.store(real.changed, Relaxed);
        self.shown_inode.store(shown.inode, Relaxed);
        self.shown_modified.store(shown.modified, Relaxed);
        self.shown_changed.store(shown.changed, Relaxed);
        self.inode.store(real.inode, Release);
    }

    fn is_of(&self, real: &Facts) -> bool {
        real.inode != 0 && (self.inode.load(Acquire), self.device.load(Relaxed)) == (real.inode, real.device)
    }

    fn show(&self, real: Facts) -> Facts {
        let mut shown = Facts { inode: self.shown_inode.load(Relaxed), ..real };
        if self.changed.load(Relaxed) == real.changed {
            (shown.modified, shown.changed) = (self.shown_modified.load(Relaxed), self.shown_changed.load(Relaxed));
        }
        shown
    }
}

/// The last that were hydrated for this process.
static FILES: [Disguise; REMEMBERED] = [const { Disguise::none() }; REMEMBERED];
/// Their pointers. While those exist, no other file can get the inode numbers that are shown.
static PINS: [PinSlot; REMEMBERED] = [const { PinSlot::new() }; REMEMBERED];
/// One for each depth, since a walk comes back only to the folders above it.
static FOLDERS: [Disguise; REMEMBERED] = [const { Disguise::none() }; REMEMBERED];
static COUNT: AtomicUsize = AtomicUsize::new(0);

pub fn is_in_use() -> bool {
    COUNT.load(Relaxed) > 0
}

/// `pointer` is as it was shown.
pub fn remember_file(content: Facts, pointer: Facts, pin: Pin) {
    let slot = COUNT.fetch_add(1, Relaxed) % REMEMBERED;
    // With another time it is a newer version, which is a real change.
    if content.modified == pointer.modified {
        FILES[slot].put(content, pointer);
        PINS[slot].keep(pin);
    }
}

/// `before` is as it was shown.
pub fn remember_folder(depth: usize, after: Facts, before: Facts) {
    FOLDERS[depth % REMEMBERED].put(after, before);
}

/// For a file that is opened to be written. SQLite refuses to write once a database's inode seems to have changed, as
/// it would when its disguise is forgotten.
pub fn forget(real: &Facts) {
    FILES.iter().filter(|file| file.is_of(real)).for_each(|file| file.inode.store(0, Release));
}

/// A folder is disguised only when it is open: its time by name is what caches of its listing go by.
pub fn shown(real: Facts, is_open: bool) -> Facts {
    let all: &[_] = match real.is_folder() {
        _ if !is_in_use() => &[],
        true if is_open => &FOLDERS,
        true => &[],
        false => &FILES,
    };
    all.iter().find(|one| one.is_of(&real)).map_or(real, |one| one.show(real))
}
