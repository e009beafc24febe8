//! Carrying out the model's calls, and remembering what they found. Every snippet here came from its file.

use serde::de::DeserializeOwned;
use serde_json::Value;
use ws_shared::problem::{Code, Problem};

use super::render;
use super::tools::{Call, Finding, from_root};
use crate::search::Look;
use ws_search::{Found, Hit};

const MAX_FINDINGS: usize = 20;
const MAX_GUESSES: usize = 5;
const SNIPPETS_A_GUESS: usize = 4;

pub type Looker<'a> = &'a mut dyn FnMut(Look) -> Result<Value, Problem>;

pub struct Trail<'a> {
    looker: Looker<'a>,
    /// What the model handed in, as far as the files bear it out.
    pub checked: Vec<Hit>,
    pub is_finished: bool,
    /// Both newest first.
    read: Vec<Hit>,
    seen: Vec<Hit>,
}

/// One hit for each path, in the order of their first.
fn merged(hits: impl IntoIterator<Item = Hit>) -> Vec<Hit> {
    let mut all = Vec::<Hit>::new();
    for hit in hits {
        match all.iter_mut().find(|known| known.path == hit.path) {
            Some(known) => {
                let new = Vec::from_iter(hit.snippets.into_iter().filter(|snippet| !known.snippets.contains(snippet)));
                known.snippets.extend(new);
            }
            None => all.push(hit),
        }
    }
    all
}

impl<'a> Trail<'a> {
    pub fn new(looker: Looker<'a>) -> Self {
        Self { looker, checked: Vec::new(), is_finished: false, read: Vec::new(), seen: Vec::new() }
    }

    fn ask<T: DeserializeOwned>(&mut self, look: Look) -> Result<T, Problem> {
        serde_json::from_value((self.looker)(look)?).map_err(|error| {
            Problem::new(
                Code::Unavailable,
                format!("cannot read the sidecar's answer: {error}"),
                "restart it with the same version as wsctl",
            )
        })
    }

    /// Returns what to tell the model.
    pub fn follow(&mut self, call: Call) -> Result<String, Problem> {
        let hits = match call {
            Call::Finish(findings) => return self.check(findings),
            Call::Look(look @ Look::Search { .. }) => self.ask::<Found>(look)?.hits,
            Call::Look(look @ Look::Grep { .. }) => self.ask(look)?,
            Call::Look(look @ Look::Read { .. }) => {
                let (shown, hit) = self.ask(look)?;
                self.read.insert(0, hit);
                return Ok(shown);
            }
            Call::Look(look) => return self.ask(look),
        };
        let shown = render(&hits);
        self.seen.splice(..0, hits);
        Ok(shown)
    }

    fn check(&mut self, findings: Vec<Finding>) -> Result<String, Problem> {
        let mut complaints = String::new();
        for Finding { path, quote } in findings.into_iter().take(MAX_FINDINGS) {
            match self.ask(Look::Locate { path: from_root(&path), quote }) {
                Ok(hit) => self.checked.push(hit),
                Err(problem) if problem.code == Code::NotFound => complaints += &format!("{}\n", problem.report()),
                Err(problem) => return Err(problem),
            }
        }
        (self.checked, self.is_finished) = (merged(std::mem::take(&mut self.checked)), complaints.is_empty());
        Ok(complaints + "Any other passages are kept. Call finish again.")
    }

    pub fn best_so_far(self) -> Vec<Hit> {
        let mut guesses = merged(self.read.into_iter().chain(self.seen));
        guesses.truncate(MAX_GUESSES);
        guesses.iter_mut().for_each(|hit| hit.snippets.truncate(SNIPPETS_A_GUESS));
        merged(self.checked.into_iter().chain(guesses))
    }
}
