//! `wsctl wait`. Each file that lands is held against the waits, so waiting itself costs nothing.

use std::collections::{BTreeMap, BTreeSet};

use ws_shared::path::{WsPath, is_within};
use ws_shared::path_rules::RootGlobs;
use ws_shared::problem::Problem;

use super::is_glob;
use crate::sync::context::Context;
use crate::sync::incoming::landing::Wave;

pub type WaitId = u64;
const MAX_REPORTED: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub enum Writer {
    Here,
    Elsewhere,
}

pub struct Wait {
    /// A file or a folder, even if it reads as a glob too.
    path: String,
    glob: RootGlobs,
    /// What is here already does not count, nor what this folder does itself.
    is_for_change: bool,
    pub found: BTreeSet<WsPath>,
    /// Once something is found: what must land for its change to be whole.
    pub lands_through: Option<Wave>,
}

impl Wait {
    pub fn new(cx: &Context, pattern: &str, is_for_change: bool) -> Result<Self, Problem> {
        let never = |why: String, hint| Problem::invalid(format!("'{pattern}' can never come here: {why}"), hint);
        if !pattern.is_empty() {
            WsPath::new(pattern).map_err(|error| never(error.to_string(), "name a path that the project can have"))?;
        }
        let fixed = pattern
            .find(['*', '?', '[', '{'])
            .map_or(pattern, |first| pattern[..first].rsplit_once('/').map_or("", |(folder, _)| folder));
        if !cx.parts.touch(fixed) {
            return Err(never("it is outside the parts that this folder has".into(), "attach with an --only for it"));
        }
        let is_named = WsPath::new(pattern).is_ok_and(|path| cx.stat(&path).is_some());
        // A pattern that is meant as a glob and is none would wait for good.
        let globs =
            Vec::from_iter((is_glob(pattern) || pattern.contains('*') && !is_named).then(|| pattern.to_owned()));
        Ok(Self {
            path: pattern.to_owned(),
            glob: RootGlobs::new(&globs)?,
            is_for_change,
            found: BTreeSet::new(),
            lands_through: None,
        })
    }

    pub fn note(&mut self, path: &WsPath, is_there: bool, writer: Writer) {
        let counts = if self.is_for_change { writer == Writer::Elsewhere } else { is_there };
        if counts && self.found.len() < MAX_REPORTED && (is_within(path.as_str(), &self.path) || self.glob.cover(path))
        {
            self.found.insert(path.clone());
        }
    }
}

#[derive(Default)]
pub struct Waits {
    all: BTreeMap<WaitId, Wait>,
    last_id: WaitId,
}

impl Waits {
    pub fn add(&mut self, wait: Wait) -> WaitId {
        self.last_id += 1;
        self.all.insert(self.last_id, wait);
        self.last_id
    }

    pub fn get_mut(&mut self, id: WaitId) -> Option<&mut Wait> {
        self.all.get_mut(&id)
    }

    pub fn remove(&mut self, id: WaitId) -> Option<Wait> {
        self.all.remove(&id)
    }

    /// The file at `path` is another now, or gone.
    pub fn note(&mut self, path: &WsPath, is_there: bool, writer: Writer) {
        self.all.values_mut().for_each(|wait| wait.note(path, is_there, writer));
    }
}
