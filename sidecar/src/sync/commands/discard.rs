//! Choosing the edits to give up for the head's version.

use std::collections::{BTreeMap, BTreeSet};

use ws_shared::path::{WsPath, is_within};
use ws_shared::problem::Problem;

use super::select;
use crate::sync::context::Context;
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
