//! Git's objects, read and written at the cost of a change rather than of the tree.

pub mod commit;
pub mod diff;
mod object;
pub mod pack;
pub mod pack_index;
pub mod plain;
pub mod tree;
pub mod update;

pub use object::{Kind, Memory, Mode, ObjectId, Objects, Overlay, Version};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("object {0} is missing")]
    Missing(ObjectId),
    #[error("{0}")]
    Malformed(String),
    #[error("{0}")]
    TooLarge(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        Self::Io(std::io::Error::other(error))
    }
}

pub type Result<T> = std::result::Result<T, Error>;

fn malformed(what: impl Into<String>) -> Error {
    Error::Malformed(what.into())
}
