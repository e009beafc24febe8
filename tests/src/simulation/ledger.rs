//! What became of each line that an agent wrote. Each has a number of its own, its mark, by which it is looked for.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ws_shared::lfs::pointer::Pointer;

use crate::harness::Tree;

pub type Mark = usize;

pub struct Line {
    /// The folder whose `sync` answers for it, if any does.
    pub folder: Option<usize>,
    /// The one file that has ever held it, if there is only one.
    pub only_file: Option<String>,
}

/// A write of a whole file over one that its writer had never seen.
#[derive(Clone)]
pub struct Overwrite {
    pub user: String,
    pub path: String,
    /// How many changes the server had accepted by then.
    pub after: usize,
}

#[derive(Default)]
pub struct Ledger {
    /// By mark.
    pub lines: Vec<Line>,
    /// By someone who had them.
    pub removed: BTreeSet<Mark>,
    pub overwritten: BTreeMap<Mark, Vec<Overwrite>>,
    /// Carried by such a write into a file that lacked them, where a late write may bring them too.
    pub carried: BTreeMap<Mark, Vec<Overwrite>>,
    /// Moving a file over another writes its lines into that one, where a merge may bring them too.
    pub written_again: BTreeSet<Mark>,
    /// Last moved over another file, and not by a run that may be rolled back. That file may be an earlier run's.
    pub moved_over: BTreeSet<Mark>,
    /// Gone with a restored server's last changes or with a `.ws`, and not seen since.
    pub forgotten: BTreeSet<Mark>,
    /// Written in ignored files.
    pub private: BTreeSet<Mark>,
    /// Discarded before they could have left their folder.
    pub withdrawn: BTreeSet<Mark>,
    /// Written by a run under the claim of this id, and left alone since.
    pub claimed: BTreeMap<Mark, String>,
    pub lost_claims: BTreeSet<String>,
    /// All large content that was ever uploaded.
    pub contents: HashMap<Pointer, Vec<u8>>,
}

impl Ledger {
    pub fn marks_in(&self, file: &[u8]) -> Vec<Mark> {
        let stored = Pointer::parse_start(file).and_then(|(pointer, _)| self.contents.get(&pointer));
        let lines =
            stored.into_iter().map(Vec::as_slice).chain([file]).flat_map(|text| text.split(|&byte| byte == b'\n'));
        lines
            .filter_map(|line| str::from_utf8(line.strip_prefix(b"mark ")?).ok()?.split(' ').next()?.parse().ok())
            .collect()
    }

    pub fn marks_in_all(&self, files: &Tree) -> BTreeSet<Mark> {
        files.values().flat_map(|(_, content)| self.marks_in(content)).collect()
    }

    /// What a pointer stands for, or else the file itself.
    pub fn content<'a>(&'a self, file: &'a [u8]) -> &'a [u8] {
        Pointer::parse(file).and_then(|pointer| self.contents.get(&pointer)).map_or(file, Vec::as_slice)
    }

    pub fn marks_of(&self, folder: usize) -> Vec<Mark> {
        (0..self.lines.len()).filter(|mark| self.lines[*mark].folder == Some(folder)).collect()
    }

    /// Whether the server ought to get it.
    pub fn is_wanted(&self, mark: Mark) -> bool {
        ![&self.removed, &self.forgotten, &self.private].iter().any(|excused| excused.contains(&mark))
    }

    pub fn note_spread(&mut self, marks: impl IntoIterator<Item = Mark>) {
        marks.into_iter().for_each(|mark| self.lines[mark].only_file = None);
    }
}
