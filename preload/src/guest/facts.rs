//! The two records in which the kernel describes a file. Both C libraries pass them on as they are.

const SECOND: i64 = 1_000_000_000;

/// The part of either record that the library looks at. Times are nanoseconds since 1970.
#[derive(Clone, Copy, PartialEq)]
pub struct Facts {
    pub mode: u32,
    pub device: u64,
    pub inode: u64,
    pub size: u64,
    pub blocks: u64,
    pub modified: i64,
    pub changed: i64,
}

impl Facts {
    pub fn is_file(&self) -> bool {
        self.mode & 0o170_000 == 0o100_000
    }

    pub fn is_folder(&self) -> bool {
        self.mode & 0o170_000 == 0o040_000
    }

    pub fn is_pointer_sized(&self) -> bool {
        self.is_file() && crate::pointer::FILE_BYTES.contains(&self.size)
    }
}

pub trait Record {
    fn facts(&self) -> Facts;
    /// Takes the inode, the size and the times.
    fn show(&mut self, facts: Facts);
}

fn nanoseconds(seconds: i64, rest: i64) -> i64 {
    seconds.wrapping_mul(SECOND).wrapping_add(rest)
}

#[repr(C)]
#[derive(Default)]
pub struct Stat {
    device: u64,
    inode: u64,
    #[cfg(target_arch = "x86_64")]
    links: u64,
    mode: u32,
    between: [u32; if cfg!(target_arch = "x86_64") { 5 } else { 7 }],
    size: u64,
    block_size: u64,
    blocks: u64,
    accessed: [i64; 2],
    modified: [i64; 2],
    changed: [i64; 2],
    rest: [u64; if cfg!(target_arch = "x86_64") { 3 } else { 1 }],
}

impl Record for Stat {
    fn facts(&self) -> Facts {
        let Self { mode, device, inode, size, blocks, .. } = *self;
        let [modified, changed] = [self.modified, self.changed].map(|[seconds, rest]| nanoseconds(seconds, rest));
        Facts { mode, device, inode, size, blocks, modified, changed }
    }

    fn show(&mut self, facts: Facts) {
        let time = |time: i64| [time.div_euclid(SECOND), time.rem_euclid(SECOND)];
        (self.inode, self.size) = (facts.inode, facts.size);
        (self.modified, self.changed) = (time(facts.modified), time(facts.changed));
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Time(i64, u32);

/// The start of a `struct statx`.
#[repr(C)]
pub struct Statx {
    before: [u32; 7],
    mode: u16,
    inode: u64,
    size: u64,
    blocks: u64,
    between: [u64; 5],
    changed: Time,
    modified: Time,
    special: [u32; 2],
    device: [u32; 2],
}

impl Record for Statx {
    fn facts(&self) -> Facts {
        let (&Self { inode, size, blocks, .. }, [major, minor]) = (self, self.device.map(u64::from));
        let [modified, changed] = [self.modified, self.changed].map(|time| nanoseconds(time.0, time.1.into()));
        let device = minor & 0xff | major << 8 | (minor & !0xff) << 12;
        Facts { mode: self.mode.into(), device, inode, size, blocks, modified, changed }
    }

    fn show(&mut self, facts: Facts) {
        let time = |time: i64| Time(time.div_euclid(SECOND), time.rem_euclid(SECOND) as u32);
        (self.inode, self.size) = (facts.inode, facts.size);
        (self.modified, self.changed) = (time(facts.modified), time(facts.changed));
    }
}

#[cfg(test)]
mod tests {
    use core::mem::offset_of;

    use super::*;

    #[test]
    fn the_records_are_laid_out_as_the_c_library_has_them() {
        assert_eq!(size_of::<Stat>(), size_of::<libc::stat>());
        for (ours, theirs) in [
            (offset_of!(Stat, mode), offset_of!(libc::stat, st_mode)),
            (offset_of!(Stat, size), offset_of!(libc::stat, st_size)),
            (offset_of!(Stat, blocks), offset_of!(libc::stat, st_blocks)),
            (offset_of!(Stat, changed), offset_of!(libc::stat, st_ctime)),
            (offset_of!(Statx, mode), offset_of!(libc::statx, stx_mode)),
            (offset_of!(Statx, size), offset_of!(libc::statx, stx_size)),
            (offset_of!(Statx, changed), offset_of!(libc::statx, stx_ctime)),
            (offset_of!(Statx, modified), offset_of!(libc::statx, stx_mtime)),
            (offset_of!(Statx, device), offset_of!(libc::statx, stx_dev_major)),
        ] {
            assert_eq!(ours, theirs);
        }
    }
}
