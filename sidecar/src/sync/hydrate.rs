//! Changing files between pointer and content, which is no edit.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use globset::GlobBuilder;
use ws_shared::git::Objects;
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::{WsPath, inside};
use ws_shared::problem::{Code, Problem};
use ws_shared::settings::Globs;

use super::Engine;
use super::land::{Wait, Wish};
use super::status::{FormReport, PathProblem};
use crate::folder::Place;
use crate::folder::ignore::holds_rules;
use crate::folder::sample::Urgency;
use crate::state::Form;

/// The files that a `hydrate` or `dehydrate` waits for, with their real sizes.
#[derive(Default)]
pub struct Selection {
    pub files: BTreeMap<WsPath, u64>,
    refused: Vec<PathProblem>,
}

pub fn not_saved() -> Problem {
    Problem::failed(
        "it has content that is not saved",
        "run `wsctl sync` first, or give the edit up with `wsctl discard`",
    )
}

impl Engine {
    pub(super) fn is_hydrated_by_rule(&self, path: &WsPath, pointer: Pointer) -> bool {
        let is_small = pointer.size < self.options.hydrate_under.max(self.settings.hydrate_under);
        is_small || self.options.hydrate.covers(path) || self.project_hydrates.covers(path) || holds_rules(path.name())
    }

    pub(super) fn wish_by_rules(&mut self) -> Result<()> {
        for (path, entry) in self.state.index.iter().filter(|(_, entry)| entry.form == Form::Pointer) {
            if self.state.objects.pointer(entry.version)?.is_some_and(|pointer| self.is_hydrated_by_rule(path, pointer))
            {
                self.landing.keep_form(path, Form::Content);
            }
        }
        self.land_soon();
        Ok(())
    }

    /// The paths among `known` that `pattern` names: a file, a folder, or else a glob from the folder's root.
    pub(super) fn select<V>(&self, known: &BTreeMap<WsPath, V>, pattern: &str) -> Result<Vec<WsPath>, Problem> {
        let named: Vec<_> = known
            .get_key_value(pattern)
            .into_iter()
            .chain(inside(known, pattern))
            .map(|(path, _)| path.clone())
            .collect();
        let exists = pattern.is_empty()
            || WsPath::new(pattern).is_ok_and(|path| {
                self.state.index.contains_key(&path) || matches!(self.folder.stat(Place::Path(&path)), Ok(Some(_)))
            });
        if !named.is_empty() || exists {
            return Ok(named);
        }
        if !pattern.contains(['*', '?', '[', '{']) || GlobBuilder::new(pattern).build().is_err() {
            return Err(Problem::new(
                Code::NotFound,
                format!("there is no file or folder '{pattern}'"),
                "check the path, or run `wsctl sync` to get the newest files",
            ));
        }
        let globs = Globs::new(&[pattern.to_owned()])?;
        Ok(known.keys().filter(|path| globs.covers(path)).cloned().collect())
    }

    /// The caller has handed over the events of all earlier writes.
    pub fn begin_reform(&mut self, patterns: &[String], form: Form) -> Result<Result<Selection, Problem>> {
        let unsaved = patterns.iter().flat_map(|pattern| self.select(&self.unsaved.dirty, pattern).unwrap_or_default());
        let unsaved: BTreeSet<_> = unsaved.collect();
        // A pointer that was just moved or copied is not in the index yet.
        let is_pointer = |path| self.folder.read_start(path, 1024).is_ok_and(|start| Pointer::is_claimed_by(&start));
        if form == Form::Content && unsaved.iter().any(is_pointer) {
            self.capture_all(Urgency::Quiet, None, false)?;
        }
        let mut paths = BTreeSet::new();
        for pattern in patterns {
            match self.select(&self.state.index, pattern) {
                Ok(selected) => paths.extend(selected),
                Err(problem) => return Ok(Err(problem)),
            }
            let held = self.holds.keys().filter_map(|path| Some((WsPath::new(path).ok()?, ()))).collect();
            paths.extend(self.select(&held, pattern).unwrap_or_default());
        }
        paths.extend(unsaved);
        let queued: BTreeSet<_> =
            self.state.queue.values().flat_map(|unit| &unit.edits).map(|edit| edit.shown_path().clone()).collect();
        let mut selection = Selection::default();
        for path in paths {
            let entry = self.state.index.get(&path).copied();
            let pointer = entry.map(|entry| self.state.objects.pointer(entry.version)).transpose()?.flatten();
            let hold =
                self.holds.get(path.as_str()).map(|hold| Problem::failed(&hold.violation.reason, &hold.violation.hint));
            let is_unsaved = hold.is_some() || queued.contains(&path) || self.unsaved.get(&path).is_some();
            let refusal = match form {
                Form::Pointer if is_unsaved && (pointer.is_some() || self.looks_large(&path)) => Some(not_saved()),
                Form::Content
                    if hold.is_some()
                        && self.folder.read_start(&path, 1024).is_ok_and(|start| Pointer::is_claimed_by(&start)) =>
                {
                    hold
                }
                _ if entry.is_none_or(|entry| entry.form == form) || form == Form::Pointer && pointer.is_none() => {
                    continue;
                }
                Form::Content if pointer.is_none() && self.is_paused() => {
                    Some(Problem::failed("text was appended to its pointer", "hydrate it after this `wsctl run`"))
                }
                _ => None,
            };
            match refusal {
                Some(problem) => selection.refused.push(PathProblem::new(&path, problem)),
                None => {
                    self.transfers.gone.retain(|gone| Some(*gone) != pointer);
                    self.landing.unmet.remove(&path);
                    self.landing.wishes.insert(path.clone(), Wish { form, is_asked: true });
                    self.landing.behind.insert(path.clone(), Wait::Turn);
                    selection.files.insert(path, pointer.map_or(0, |pointer| pointer.size));
                }
            }
        }
        self.retry_now();
        Ok(Ok(selection))
    }

    fn looks_large(&self, path: &WsPath) -> bool {
        let size = self.folder.stat(Place::Path(path)).ok().flatten().map_or(0, |stat| stat.size);
        self.folder
            .read_start(path, ws_shared::content::SNIFF_BYTES as u64)
            .is_ok_and(|start| self.settings.wants_lfs(path, size, &start))
    }

    /// None while some file is still on its way.
    pub fn reform_outcome(&mut self, selection: &mut Selection) -> Option<FormReport> {
        // One that must be saved first would wait for as long as the server is away.
        let problem = self
            .link
            .problem()
            .cloned()
            .or_else(|| self.is_read_only().then(|| Problem::read_only(&self.options.project)));
        for path in selection.files.keys() {
            if self.landing.wishes.get(path).is_some_and(|wish| wish.is_asked) {
                self.landing
                    .give_up(path, problem.clone().filter(|_| self.landing.behind.get(path) == Some(&Wait::Unsaved))?);
            }
        }
        let mut report = FormReport { failed: std::mem::take(&mut selection.refused), ..FormReport::default() };
        for (path, size) in std::mem::take(&mut selection.files) {
            match self.landing.unmet.get(&path) {
                Some(problem) => report.failed.push(PathProblem::new(&path, problem.clone())),
                None => {
                    report.paths.push(path.to_string());
                    report.bytes += size;
                }
            }
        }
        Some(report)
    }
}
