//! Finding the attached folder that a file is in.

use super::sys::{self, At, Descriptor, O_DIRECTORY, O_PATH, O_RDONLY, Owned};
use crate::protocol::{HEADER_BYTES, MARKER, SOCKET, unread_bit};
use crate::text::{Path, Text};

/// The sidecar's own, which hold nothing of the project.
const OWN_FOLDERS: [&[u8]; 2] = [b".ws/", b"_workspace/"];

/// A file or folder inside a folder that hydrates on open.
pub struct Located {
    /// From the file system's root.
    pub path: Path,
    /// The length of the attached folder's path, with its slash.
    root: usize,
}

impl Located {
    pub fn of(file: Descriptor) -> Option<Self> {
        Self::find(file.real_path().ok()?)
    }

    /// Stands for any file in this folder.
    pub fn within(folder: Descriptor) -> Option<Self> {
        let mut path = folder.real_path().ok()?;
        path.push(b"/.");
        Self::find(path)
    }

    /// None for the sidecar's own files too. The descriptor cannot read, so closing it drops no lock of the program's.
    /// But under gVisor, and before Linux 6.10, closing it passes for a read.
    pub fn at(at: At) -> sys::Result<Option<(Self, Owned)>> {
        let find = || at.open(O_PATH).map(|handle| Self::of(*handle).map(|file| (file, handle)));
        match find()? {
            // RACE: a pointer that is hydrated just now goes into `.ws`, and another file has its name.
            Some((file, _)) if file.is_own() => Ok(find()?.filter(|(file, _)| !file.is_own())),
            found => Ok(found),
        }
    }

    fn find(path: Path) -> Option<Self> {
        let mut ends = (1..=path.bytes().len()).rev().filter(|end| path.bytes()[end - 1] == b'/');
        let root = ends.find(|end| At::path(state_path(&path.bytes()[..*end], MARKER).c_str()).facts().is_ok())?;
        Some(Self { path, root })
    }

    /// With a slash at its end.
    pub fn root(&self) -> &[u8] {
        &self.path.bytes()[..self.root]
    }

    /// Its path from there.
    pub fn inside(&self) -> &[u8] {
        &self.path.bytes()[self.root..]
    }

    pub fn is_own(&self) -> bool {
        OWN_FOLDERS.iter().any(|own| self.inside().starts_with(own))
    }

    pub fn marker(&self) -> sys::Result<Owned> {
        At::path(state_path(self.root(), MARKER).c_str()).open(O_RDONLY)
    }

    /// Whether the sidecar may be waiting to see if anyone reads it.
    pub fn may_be_unread(&self) -> bool {
        let bit = unread_bit(self.inside());
        let is_set = |byte: &[u8]| byte.iter().any(|byte| byte & 1 << (bit % 8) != 0);
        self.marker().and_then(|marker| marker.read_at(&mut [0], bit / 8).map(is_set)).unwrap_or(false)
    }

    pub fn connect(&self) -> sys::Result<Owned> {
        let mut header = [0; HEADER_BYTES];
        self.marker()?.read_at(&mut header, 0)?;
        match header[1..].split(|byte| *byte == 0).next() {
            Some(name @ [_, ..]) => sys::connect(Text::<HEADER_BYTES>::of(&[&[0], name]).bytes()),
            _ => {
                // A socket's address is short, however deep the folder lies.
                let state = At::path(state_path(self.root(), "").c_str()).open(O_PATH | O_DIRECTORY)?;
                sys::connect(Text::<64>::of(&[state.link().bytes(), b"/", SOCKET.as_bytes()]).bytes())
            }
        }
    }
}

pub fn state_path(root: &[u8], name: &str) -> Path {
    Path::of(&[root, OWN_FOLDERS[0], name.as_bytes()])
}
