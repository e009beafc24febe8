//! The objects of a repository's last few changes. Its watchers and its next submit ask for them at once, and libgit2
//! would first list the packs, map the new one and inflate them.

use std::collections::VecDeque;

use ws_shared::git::pack_index::IndexedPack;
use ws_shared::git::{Kind, Memory, ObjectId};

const MOST_OBJECTS: usize = 256;
const MOST_BYTES: usize = 256 << 10;

pub struct Object {
    id: ObjectId,
    pub kind: Kind,
    pub data: Vec<u8>,
    pub deflated: Vec<u8>,
}

/// Newest first.
#[derive(Default)]
pub struct Recent(VecDeque<Object>);

impl Recent {
    /// `pack` is of `objects`.
    pub fn add(&mut self, objects: &Memory, pack: &IndexedPack) {
        let bytes: usize = objects.0.values().map(|(_, data)| data.len()).sum();
        if objects.0.len() > MOST_OBJECTS || bytes > MOST_BYTES {
            return;
        }
        for ((&id, (kind, data)), deflated) in objects.0.iter().zip(pack.deflated()) {
            self.0.push_front(Object { id, kind: *kind, data: data.clone(), deflated: deflated.to_vec() });
        }
        let mut bytes = 0;
        let fitting = self.0.iter().take(MOST_OBJECTS).take_while(|object| {
            bytes += object.data.len();
            bytes <= MOST_BYTES
        });
        self.0.truncate(fitting.count());
    }

    pub fn get(&self, id: ObjectId) -> Option<&Object> {
        self.0.iter().find(|object| object.id == id)
    }
}

#[cfg(test)]
mod tests {
    use ws_shared::git::pack::inflate;

    use super::*;

    #[test]
    fn it_keeps_the_newest_objects_that_fit_each_under_its_own_id() {
        let mut recent = Recent::default();
        let mut add = |bytes: [u8; 2], size| {
            let mut objects = Memory::default();
            let ids = bytes.map(|byte| objects.write(Kind::Blob, vec![byte; size]).unwrap());
            recent.add(&objects, &objects.indexed_pack().unwrap());
            ids
        };
        let quarter = MOST_BYTES / 4;
        let ids = [add([0, 1], quarter), add([2, 3], quarter), add([4, 5], quarter), add([6, 7], MOST_BYTES)].concat();
        for (byte, id) in (0..).zip(ids) {
            let both = |one: &Object| [one.data.clone(), inflate(&mut one.deflated.as_slice(), quarter).unwrap()];
            let expected = (2..6).contains(&byte).then(|| [vec![byte; quarter], vec![byte; quarter]]);
            assert!(recent.get(id).map(both) == expected, "{byte}");
        }
    }
}
