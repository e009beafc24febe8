//! What a pack may cost. Git's indexer would spend whatever time and memory its headers ask for.

use std::fs::File;
use std::io::BufReader;

use ws_shared::git::pack::{Encoding, PackReader};
use ws_shared::git::{Error, Kind, Result};
use ws_shared::settings::{MAX_INLINE_SIZE, rounded_size};

pub const MAX_PACK_BYTES: u64 = 4 << 30;
const MAX_OBJECTS: u32 = 4_000_000;
/// Git holds a delta's result and its base in memory.
const MAX_DELTA_RESULT: u64 = 2 * MAX_INLINE_SIZE;
const MAX_INFLATED: u64 = 16 << 30;
/// A pack may inflate to this much, plus a multiple of its own size.
const ALLOWANCE: u64 = 512 << 20;
const COMPRESSION_RATIO: u64 = 100;
/// With deltas applied. Many small edits of a large text come near it.
const DELTA_RATIO: u64 = 5000;

pub struct Measures {
    pub largest_object: u64,
    /// The most that Git's indexer has a right to allocate at once.
    pub largest_allocation: u64,
}

pub fn too_large() -> Error {
    Error::TooLarge("it is larger than 4GiB".into())
}

/// Reads the pack from the file's position on, in constant memory.
/// A file that is merely too large passes, so that the contract can name its path.
pub fn measure(pack: &File, bytes: u64) -> Result<Measures> {
    let mut reader = PackReader::new(BufReader::with_capacity(1 << 16, pack), u64::MAX)?;
    let objects = reader.entries_left();
    if objects > MAX_OBJECTS {
        return Err(Error::TooLarge(format!("it holds more than {MAX_OBJECTS} objects")));
    }
    let (mut inflated, mut resolved, mut largest_object) = (0u64, 0u64, 0);
    let within = |total: u64, ratio: u64, size: u64| {
        let limit = (ALLOWANCE + bytes * ratio).min(MAX_INFLATED);
        if total <= limit {
            return Ok(());
        }
        Err(Error::TooLarge(format!(
            "it inflates to more than {}, with an object of {}",
            rounded_size(limit),
            rounded_size(size)
        )))
    };
    let fits = |size: u64, limit: u64| {
        if size <= limit {
            Ok(())
        } else {
            Err(Error::TooLarge(format!("it holds an object of {}", rounded_size(size))))
        }
    };
    while let Some((encoding, size)) = reader.next_header()? {
        inflated = inflated.saturating_add(size);
        within(inflated, COMPRESSION_RATIO, size)?;
        match encoding {
            Encoding::Whole(Kind::Blob) => {}
            Encoding::Whole(_) => fits(size, MAX_INLINE_SIZE)?,
            _ => fits(size, MAX_DELTA_RESULT)?,
        }
        let object_size = reader.skip_body(encoding, size)?;
        if !matches!(encoding, Encoding::Whole(_)) {
            fits(object_size, MAX_DELTA_RESULT)?;
        }
        (resolved, largest_object) = (resolved + object_size, object_size.max(largest_object));
        within(resolved, DELTA_RATIO, largest_object)?;
    }
    Ok(Measures { largest_object, largest_allocation: (MAX_DELTA_RESULT + 1024).max(u64::from(objects) * 128) })
}
