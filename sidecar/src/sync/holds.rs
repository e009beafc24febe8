//! Paths that cannot be saved. Their work stays in the folder, so a restart finds them again.

use std::collections::BTreeMap;
use std::io;

use anyhow::Result;
use ws_shared::path::{WsPath, inside};
use ws_shared::proto::Violation;

use super::Engine;
use crate::folder::Stamp;

pub const UNREADABLE: &str = "unreadable";
pub const LOCKED: &str = "locked";

pub struct Hold {
    pub violation: Violation,
    /// The hold stands while the file is like this. None for a file that is absent.
    pub stamp: Option<Stamp>,
    /// The name as it is on disk, if no project may have it.
    pub refused_name: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct Holds {
    all: BTreeMap<String, Hold>,
    /// Counts changes, for the notices.
    pub revision: u64,
}

impl Holds {
    pub fn insert(&mut self, path: &str, violation: Violation, stamp: Option<Stamp>, refused_name: Option<Vec<u8>>) {
        let violation = Violation { path: path.to_owned(), ..violation };
        self.all.insert(path.to_owned(), Hold { violation, stamp, refused_name });
        self.revision += 1;
    }

    pub fn remove(&mut self, path: &str) -> Option<Hold> {
        self.all.remove(path).inspect(|_| self.revision += 1)
    }

    pub fn paths_inside(&self, folder: &str) -> Vec<String> {
        inside(&self.all, folder).map(|(path, _)| path.clone()).collect()
    }
}

impl std::ops::Deref for Holds {
    type Target = BTreeMap<String, Hold>;

    fn deref(&self) -> &Self::Target {
        &self.all
    }
}

pub fn unreadable(error: &io::Error) -> Violation {
    let hint = "make it readable for the sidecar's user, list it in .wsignore, or remove it";
    Violation::new("", UNREADABLE, format!("it cannot be read: {error}"), hint)
}

impl Engine {
    /// For when what stood in the way may be gone, although the file is the same.
    pub(super) fn retry_holds(&mut self, chosen: impl Fn(&str) -> bool) -> Result<()> {
        let held = self.holds.iter().filter(|(_, hold)| hold.refused_name.is_none() && chosen(&hold.violation.rule));
        for path in held.filter_map(|(path, _)| WsPath::new(path).ok()).collect::<Vec<_>>() {
            self.holds.remove(path.as_str());
            self.look_again(&path)?;
        }
        Ok(())
    }
}
