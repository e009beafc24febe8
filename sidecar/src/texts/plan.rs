//! Which texts a folder should have and where, and the manifest that says so.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use ws_shared::document::{Original, may_have_text, status, text_path};
use ws_shared::git::ObjectId;
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;
use ws_shared::proto::{Caption, Description};

use crate::folder::Stamp;

const LEFT_OUT: &str = "its text is left out here, as it does not fit into WS_TEXT_BUDGET";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TextProgress {
    /// Files that have a text, or may get one.
    pub documents: usize,
    pub pending: usize,
    /// For the disk budget.
    pub left_out: usize,
    /// Why the pending ones do not come.
    pub problem: Option<Problem>,
}

/// A line of `manifest.jsonl`.
#[derive(Clone, Debug, Serialize)]
pub struct Line {
    pub path: WsPath,
    pub size: u64,
    pub status: String,
    pub text: Option<String>,
    pub title: Option<String>,
    pub pages: Option<u32>,
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub about: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub year: Option<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub headings: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<Caption>,
    /// Of the text.
    #[serde(skip)]
    pub stamp: Option<Stamp>,
    /// The blob that the text was made from, if the file is not large.
    #[serde(skip)]
    pub inline: Option<ObjectId>,
}

pub struct Planned {
    pub source: Pointer,
    pub inline: Option<ObjectId>,
    description: Description,
    /// Where its text belongs, and what that is.
    pub text: Option<(String, Pointer)>,
}

pub type Plan = BTreeMap<WsPath, Planned>;

/// The smallest texts come first, so that the budget holds the most documents.
pub fn plan(files: &BTreeMap<WsPath, Original>, known: &HashMap<Pointer, Description>, mut budget: u64) -> Plan {
    let planned = |(path, Original { source, inline }): (&WsPath, &Original)| {
        let description = known.get(source).cloned().unwrap_or_else(Description::pending).named(path);
        let text = description.text_pointer().map(|text| (text_path(path, files), text));
        (path.clone(), Planned { source: *source, inline: *inline, description, text })
    };
    let mut plan: Plan = files.iter().map(planned).collect();
    let mut with_text: Vec<_> = plan.values_mut().filter_map(|one| Some((one.text.as_ref()?.1.size, one))).collect();
    with_text.sort_by_key(|(size, _)| *size);
    for (size, one) in with_text {
        match budget.checked_sub(size) {
            Some(left) => budget = left,
            None => (one.text, one.description.reason) = (None, LEFT_OUT.into()),
        }
    }
    plan
}

impl Planned {
    /// `stamp` is the text's, once that is in place.
    pub fn line(&self, path: &WsPath, stamp: Option<Stamp>) -> Line {
        let Description { status, title, pages, reason, about, year, headings, tables, .. } = self.description.clone();
        let some = |text: String| Some(text).filter(|text| !text.is_empty());
        Line {
            path: path.clone(),
            size: self.source.size,
            status: if self.text.is_some() && stamp.is_none() { status::PENDING.into() } else { status },
            text: self.text.as_ref().filter(|_| stamp.is_some()).map(|(place, _)| place.clone()),
            title: some(title),
            pages,
            reason: some(reason),
            about,
            year,
            headings,
            tables,
            stamp,
            inline: self.inline,
        }
    }
}

impl TextProgress {
    pub fn of<'a>(lines: impl Iterator<Item = &'a Line> + Clone, problem: Option<Problem>) -> Self {
        let count = |counts: fn(&Line) -> bool| lines.clone().filter(|line| counts(line)).count();
        Self {
            documents: count(|line| [status::OK, status::PENDING].contains(&line.status.as_str())),
            pending: count(|line| line.status == status::PENDING),
            left_out: count(|line| line.status == status::OK && line.text.is_none()),
            problem,
        }
    }

    /// Before anything is known.
    pub fn at_start<'a>(paths: impl Iterator<Item = &'a WsPath>) -> Self {
        let documents = paths.filter(|path| may_have_text(path)).count();
        Self { documents, pending: documents, ..Self::default() }
    }
}
