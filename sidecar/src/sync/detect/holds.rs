//! Paths that cannot be saved. Their work stays in the folder, so a restart finds them again.

use std::collections::BTreeMap;
use std::io;

use ws_shared::path::{WsPath, inside};
use ws_shared::problem::Problem;
use ws_shared::proto::Violation;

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
    added: u64,
    lifted: u64,
}

impl Holds {
    pub(super) fn insert(
        &mut self,
        path: &str,
        violation: Violation,
        stamp: Option<Stamp>,
        refused_name: Option<Vec<u8>>,
    ) {
        let violation = Violation { path: path.to_owned(), ..violation };
        self.all.insert(path.to_owned(), Hold { violation, stamp, refused_name });
        self.added += 1;
    }

    pub(super) fn remove(&mut self, path: &str) {
        self.lifted += u64::from(self.all.remove(path).is_some());
    }

    /// For a hold that a newer write has ended before it began.
    pub(super) fn count_as_lifted(&mut self) {
        self.lifted += 1;
    }

    /// Counts the times that a hold came or went.
    pub fn revision(&self) -> u64 {
        self.added + self.lifted
    }

    pub fn lifted(&self) -> u64 {
        self.lifted
    }

    pub fn paths_by_rule(&self, chosen: impl Fn(&str) -> bool) -> Vec<WsPath> {
        let held = self.all.iter().filter(|(_, hold)| hold.refused_name.is_none() && chosen(&hold.violation.rule));
        held.filter_map(|(path, _)| WsPath::new(path).ok()).collect()
    }

    pub(super) fn paths_inside(&self, folder: &str) -> Vec<String> {
        inside(&self.all, folder).map(|(path, _)| path.clone()).collect()
    }
}

impl Hold {
    pub fn problem(&self) -> Problem {
        Problem::failed(&self.violation.reason, &self.violation.hint)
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
