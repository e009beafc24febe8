//! Ranking a project's files for a question in plain words. A sidecar does it for its folder, and a server for a head.
//!
//! This crate is a part of those programs. It is not offered as a library, and any release may change it.

mod index;
mod pages;
mod passages;
mod question;
mod rank;
mod terms;
mod words;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use ws_shared::path::WsPath;
use ws_shared::proto;

pub use index::{FORMAT, Index};
pub use passages::{Passage, Text, around};
pub use question::Question;

pub const MAX_RESULTS: usize = 1000;
pub const DEFAULT_RESULTS: usize = 10;

/// What is searched, as it was at one moment.
pub trait Files {
    /// In order, each with a number that changes when its text does. One without a number is read each time.
    fn stamps(&self) -> impl Iterator<Item = (&WsPath, Option<u64>)>;

    /// Empty for a file that has none.
    fn text(&self, path: &WsPath) -> Result<Text>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hit {
    pub path: String,
    pub snippets: Vec<Snippet>,
    /// The file that the lines are counted in, if that is not `path`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snippet {
    pub line: usize,
    pub page: Option<u32>,
    pub text: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Found {
    pub hits: Vec<Hit>,
    /// Documents that were known only by their names, as their text is not there.
    pub without_text: usize,
}

impl Index {
    /// It must have been updated from `files`. `within` is a folder or a file, and empty for all.
    pub fn search(&self, files: &impl Files, question: &Question, limit: usize, within: &str) -> Result<Vec<Hit>> {
        let mut best = rank::best(self, question, within)?;
        best.truncate(limit.min(MAX_RESULTS));
        let pages = pages::Pages::of(self, question, &best)?;
        let hit = |number: &u64| {
            let path = &self.files[number].path;
            let text = files.text(path)?;
            let snippets = pages.snippets(self, *number, &text)?;
            Ok(Hit { path: path.to_string(), snippets, text: text.extracted_at })
        };
        best.iter().map(hit).collect()
    }
}

impl From<Found> for proto::Found {
    fn from(Found { hits, without_text }: Found) -> Self {
        let snippet = |Snippet { line, page, text }| proto::Snippet { line: line as u64, page, text };
        let hit = |Hit { path, snippets, text }| proto::Hit {
            path,
            snippets: snippets.into_iter().map(snippet).collect(),
            text,
        };
        Self { hits: hits.into_iter().map(hit).collect(), without_text: without_text as u64 }
    }
}

impl From<proto::Found> for Found {
    fn from(proto::Found { hits, without_text }: proto::Found) -> Self {
        let snippet = |proto::Snippet { line, page, text }| Snippet { line: line as usize, page, text };
        let hit = |proto::Hit { path, snippets, text }| Hit {
            path,
            snippets: snippets.into_iter().map(snippet).collect(),
            text,
        };
        Self { hits: hits.into_iter().map(hit).collect(), without_text: without_text as usize }
    }
}
