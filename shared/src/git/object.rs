use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

use super::{Error, Result, malformed};
use crate::lfs::pointer::{MAX_POINTER_BYTES, Pointer};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectId(#[serde(with = "hex")] pub [u8; 20]);

impl ObjectId {
    pub const EMPTY_TREE: Self =
        Self(*b"\x4b\x82\x5d\xc6\x42\xcb\x6e\xb9\xa0\x60\xe5\x4b\xf8\xd6\x92\x88\xfb\xee\x49\x04");
    pub const EMPTY_BLOB: Self =
        Self(*b"\xe6\x9d\xe2\x9b\xb2\xd1\xd6\x43\x4b\x8b\x29\xae\x77\x5a\xd8\xc2\xe4\x8c\x53\x91");

    pub fn of(kind: Kind, data: &[u8]) -> Result<Self> {
        let name = match kind {
            Kind::Commit => "commit",
            Kind::Tree => "tree",
            Kind::Blob => "blob",
        };
        Ok(Self(Sha1::new_with_prefix(format!("{name} {}\0", data.len())).chain_update(data).finalize().into()))
    }

    /// The same, several times slower. As in Git, it fails for data that was crafted to collide.
    pub fn of_untrusted(kind: Kind, data: &[u8]) -> Result<Self> {
        let kind = match kind {
            Kind::Commit => git2::ObjectType::Commit,
            Kind::Tree => git2::ObjectType::Tree,
            Kind::Blob => git2::ObjectType::Blob,
        };
        Self::from_slice(git2::Oid::hash_object(kind, data)?.as_bytes())
    }

    pub fn from_slice(bytes: &[u8]) -> Result<Self> {
        bytes.try_into().map(Self).map_err(|_| malformed("an object id is not 20 bytes long"))
    }
}

impl std::str::FromStr for ObjectId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        hex::FromHex::from_hex(text).map(Self).map_err(|_| malformed("an object id is not 40 hex digits"))
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0[..4]))
    }
}

/// Numbered as in a pack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Commit = 1,
    Tree = 2,
    Blob = 3,
}

impl Kind {
    pub fn from_number(number: u8) -> Option<Self> {
        [Self::Commit, Self::Tree, Self::Blob].into_iter().find(|kind| *kind as u8 == number)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    File,
    Executable,
    Link,
}

/// What a tree holds for a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Version {
    pub mode: Mode,
    pub id: ObjectId,
}

impl Version {
    pub fn is_link(self) -> bool {
        self.mode == Mode::Link
    }

    /// All but the run bit, which merges apart.
    pub fn content(self) -> (bool, ObjectId) {
        (self.is_link(), self.id)
    }
}

/// A place to read objects from.
pub trait Objects {
    fn find(&self, id: ObjectId) -> Result<Option<(Kind, Vec<u8>)>>;

    /// The kind and size, without the cost of reading.
    fn header(&self, id: ObjectId) -> Result<Option<(Kind, u64)>>;

    fn read(&self, kind: Kind, id: ObjectId) -> Result<Vec<u8>> {
        if (kind, id) == (Kind::Tree, ObjectId::EMPTY_TREE) {
            return Ok(Vec::new());
        }
        expect_kind(kind, id, self.find(id)?)
    }

    fn blob_size(&self, id: ObjectId) -> Result<u64> {
        expect_kind(Kind::Blob, id, self.header(id)?)
    }

    /// The large content that this version stands for, if it is a pointer.
    fn pointer(&self, version: Version) -> Result<Option<Pointer>> {
        if version.is_link() || self.blob_size(version.id)? > MAX_POINTER_BYTES as u64 {
            return Ok(None);
        }
        Ok(Pointer::parse(&self.read(Kind::Blob, version.id)?))
    }
}

fn expect_kind<T>(kind: Kind, id: ObjectId, found: Option<(Kind, T)>) -> Result<T> {
    match found {
        Some((actual, value)) if actual == kind => Ok(value),
        Some((actual, _)) => Err(malformed(format!("object {id} is a {actual:?}, not a {kind:?}"))),
        None => Err(Error::Missing(id)),
    }
}

/// Objects that are not stored anywhere yet.
#[derive(Debug, Default)]
pub struct Memory(pub BTreeMap<ObjectId, (Kind, Vec<u8>)>);

impl Memory {
    pub fn write(&mut self, kind: Kind, data: Vec<u8>) -> Result<ObjectId> {
        let id = ObjectId::of(kind, &data)?;
        self.0.insert(id, (kind, data));
        Ok(id)
    }

    pub fn write_pack<W: std::io::Write>(&self, output: W) -> std::io::Result<W> {
        let mut pack = super::pack::PackWriter::new(output, self.0.len())?;
        self.0.values().try_for_each(|(kind, data)| pack.add(*kind, data))?;
        pack.finish()
    }
}

impl Objects for Memory {
    fn find(&self, id: ObjectId) -> Result<Option<(Kind, Vec<u8>)>> {
        Ok(self.0.get(&id).cloned())
    }

    fn header(&self, id: ObjectId) -> Result<Option<(Kind, u64)>> {
        Ok(self.0.get(&id).map(|(kind, data)| (*kind, data.len() as u64)))
    }
}

/// New objects on top of stored ones.
pub struct Overlay<'a> {
    pub new: Memory,
    pub stored: &'a dyn Objects,
}

impl<'a> Overlay<'a> {
    pub fn on(stored: &'a dyn Objects) -> Self {
        Self { new: Memory::default(), stored }
    }
}

impl Objects for Overlay<'_> {
    fn find(&self, id: ObjectId) -> Result<Option<(Kind, Vec<u8>)>> {
        self.new.find(id)?.map_or_else(|| self.stored.find(id), |found| Ok(Some(found)))
    }

    fn header(&self, id: ObjectId) -> Result<Option<(Kind, u64)>> {
        self.new.header(id)?.map_or_else(|| self.stored.header(id), |found| Ok(Some(found)))
    }
}
