//! Choosing the edits to give up for the head's version, and finding out whether that came too late.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ws_shared::path::{WsPath, is_within};
use ws_shared::problem::Problem;
use ws_shared::proto::Change;

use super::select;
use crate::sync::context::Context;
use crate::sync::outgoing::queue::covers;
use crate::sync::path_state::Paths;

#[derive(Default)]
pub struct Discards {
    pub paths: BTreeSet<WsPath>,
    /// Files that no project may have, as they are shown, with their names on disk.
    pub misnamed: BTreeMap<String, Vec<u8>>,
}

pub fn choose(cx: &Context, paths: Paths, patterns: &[String]) -> Result<Discards, Problem> {
    let (holds, mut unsaved, mut chosen) = (paths.detector.holds(), paths.unsaved(), Discards::default());
    unsaved.retain(|path| holds.get(path.as_str()).is_none_or(|hold| hold.refused_name.is_none()));
    for pattern in patterns {
        let named = holds.iter().filter(|(path, _)| is_within(path, pattern));
        let misnamed: Vec<_> =
            named.filter_map(|(path, hold)| Some((path.clone(), hold.refused_name.clone()?))).collect();
        match select(cx, &unsaved, false, pattern) {
            Ok(selected) => chosen.paths.extend(selected),
            Err(problem) if misnamed.is_empty() => return Err(problem),
            Err(_) => {}
        }
        chosen.misnamed.extend(misnamed);
    }
    Ok(chosen)
}

/// An edit, by its unit's id and its number.
pub type EditId = (String, u32);

/// Discarded edits that had been sent already, and the change that saved each all the same, if one has.
#[derive(Default)]
pub struct Recalls(HashMap<EditId, Option<u64>>);

impl Recalls {
    pub fn add(&mut self, edit: EditId) {
        self.0.insert(edit, None);
    }

    pub fn note(&mut self, change: &Change) {
        for ((unit, number), saved_as) in &mut self.0 {
            if *unit == change.unit && covers(change, *number) {
                *saved_as = Some(change.number);
            }
        }
    }

    /// Why the edit does not count as discarded, if it does not.
    pub fn take_failure(&mut self, edit: &EditId, is_in_doubt: bool) -> Option<Problem> {
        match self.0.remove(edit).flatten() {
            Some(change) => Some(Problem::failed(
                format!("its edit was on its way to the server already, and is saved as change {change}"),
                format!("`wsctl revert {change}` undoes that change"),
            )),
            None => is_in_doubt.then(|| {
                Problem::failed(
                    "its edit is gone from this folder, but was sent before the connection broke, and may be saved",
                    "once the server answers, look for it with `wsctl log`, and undo it with `wsctl revert`",
                )
            }),
        }
    }
}
