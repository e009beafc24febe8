//! Pointers that a program opens at a path that is ignored, as after a move into `build/`. The index does not have them,
//! so they get their content without a landing.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;

use ws_shared::git::Mode;
use ws_shared::lfs::pointer::{MAX_POINTER_BYTES, Pointer};
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;

use crate::folder::{Folder, Place, Slot, Staged};
use crate::sync::context::Disk;

#[derive(Clone, PartialEq)]
pub enum Stray {
    Wanted(Pointer),
    BeingPlaced(Pointer),
    /// The project does not have its content, so it is someone else's pointer, and only text here.
    Foreign,
    Failed(Problem),
}

impl Stray {
    /// While it is on its way.
    pub fn pointer(&self) -> Option<Pointer> {
        if let Self::Wanted(pointer) | Self::BeingPlaced(pointer) = self { Some(*pointer) } else { None }
    }
}

/// One that has got its content is forgotten.
#[derive(Default)]
pub struct Strays(BTreeMap<WsPath, Stray>);

impl Strays {
    pub fn get(&self, path: &WsPath) -> Option<&Stray> {
        self.0.get(path)
    }

    pub fn set(&mut self, path: &WsPath, stray: Option<Stray>) {
        match stray {
            Some(stray) => self.0.insert(path.clone(), stray),
            None => self.0.remove(path),
        };
    }

    pub fn want(&mut self, path: &WsPath, pointer: Pointer) {
        if !matches!(self.get(path), Some(Stray::BeingPlaced(_))) {
            self.set(path, Some(Stray::Wanted(pointer)));
        }
    }

    pub fn wanted(&self) -> Vec<(WsPath, Pointer)> {
        let wanted = |(path, stray): (&WsPath, &Stray)| match stray {
            Stray::Wanted(pointer) => Some((path.clone(), *pointer)),
            _ => None,
        };
        self.0.iter().filter_map(wanted).collect()
    }

    pub fn give_up_on_content(&mut self, failures: &HashMap<Pointer, Problem>) {
        for (path, pointer) in self.wanted() {
            failures
                .get(&pointer)
                .into_iter()
                .for_each(|problem| self.set(&path, Some(Stray::Failed(problem.clone()))));
        }
    }
}

pub fn pointer_at(folder: &Folder, path: &WsPath) -> Option<Pointer> {
    Pointer::parse(&folder.read_start(path, MAX_POINTER_BYTES as u64 + 1).ok()?)
}

/// Replaces the file, if it is still that pointer. It copies, so it runs on a worker.
pub fn place(Disk { folder, cache, .. }: &Disk, path: &WsPath, pointer: Pointer, slot: Slot) -> io::Result<()> {
    let Some(old) = folder.stat(Place::Path(path))?.filter(|_| pointer_at(folder, path) == Some(pointer)) else {
        return Ok(());
    };
    let mut content = File::open(cache.path(pointer))?;
    folder.stage_file(slot, Staged::Copy(&mut content), old.mode() == Some(Mode::Executable), Some(&old))?;
    folder.backdate(slot, &old)?;
    folder.flush_slots(&[slot])?;
    folder.exchange(slot, path)?;
    // RACE: it was written while the copy was made. That write stands.
    if folder.stat(Place::Slot(slot))?.is_some_and(|out| out.stamp_across_rename() != old.stamp_across_rename()) {
        folder.exchange(slot, path)?;
    }
    Ok(())
}
