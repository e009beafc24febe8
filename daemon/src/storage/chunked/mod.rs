//! Content that is stored as a list of chunks in chunk packs. Every recorded list was checked against its pointer.

mod assembly;
mod copy;
mod find;
mod finish;
mod fold;
mod head_start;
mod keep;
mod list;
mod packs;

use std::io;

use anyhow::Result;
use ws_shared::chunks::PackId;
use ws_shared::chunks::read::Damage;

pub use head_start::HeadStarts;
pub use packs::{Pack, Uses, note_uses};

/// What is wrong with stored content, as opposed to a store that does not answer.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Broken {
    #[error("its list of chunks is missing or damaged")]
    List,
    #[error("chunk pack {0} {1}")]
    Pack(PackId, Damage),
    #[error("its chunks do not add up to its hash")]
    Hash,
}

/// Parts damage from other errors.
pub fn unless_broken<T>(result: Result<T>) -> Result<Result<T, Broken>> {
    let Err(error) = &result else { return result.map(Ok) };
    let in_stream = || error.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref();
    error.downcast_ref::<Broken>().or_else(in_stream).copied().map_or_else(|| result.map(Ok), |broken| Ok(Err(broken)))
}
