//! Which queued edits go to the server next.
//!
//! Units go in order. Slow work holds later units back for `PATIENCE`, and is then passed, but never by another edit of
//! the same file.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::state::{QueuedEdit, Source, Unit};

/// Where a unit stands.
#[derive(Clone, Copy)]
pub enum Standing<'a> {
    Unstarted,
    /// A worker rebases it, or a `wsctl run` still adds to it. Later units pass from this time on.
    Busy {
        until: u64,
    },
    /// These edits wait for large content. Later units pass from this time on.
    Stalled {
        until: u64,
        edits: &'a HashSet<u32>,
    },
}

/// Edits are given by their unit's key and their numbers.
#[derive(Debug, PartialEq)]
pub enum Next {
    Nothing,
    Prepare(u64, Vec<u32>),
    /// Their content is still moving, and their files have been deleted since.
    Drop(u64, Vec<u32>),
}

/// `blocked` are the files whose edits this token may not send. `capturing` is the key of a unit that is still being
/// read, and is worth waiting for.
pub fn next<'a>(
    queue: &'a BTreeMap<u64, Unit>,
    mut blocked: HashSet<&'a Source>,
    capturing: Option<u64>,
    standing: impl Fn(u64) -> Standing<'a>,
    now: u64,
) -> Next {
    let numbers = |edits: &[&QueuedEdit]| edits.iter().map(|edit| edit.number).collect();
    for (&key, unit) in queue.range(..capturing.unwrap_or(u64::MAX)).take_while(|(_, unit)| unit.author.is_some()) {
        let (standing, is_last) = (standing(key), queue.range(key + 1..).next().is_none());
        if is_last && !matches!(standing, Standing::Unstarted) {
            break;
        }
        let free: Vec<_> = unit.edits.iter().filter(|edit| !blocked.contains(&edit.source)).collect();
        match standing {
            _ if free.is_empty() || unit.atomic.is_some() && free.len() < unit.edits.len() => {}
            Standing::Unstarted => return Next::Prepare(key, numbers(&free)),
            Standing::Busy { until } | Standing::Stalled { until, .. } if now < until => break,
            Standing::Busy { .. } => {}
            Standing::Stalled { .. } if unit.atomic.is_some() => {}
            Standing::Stalled { edits, .. } => {
                let later = queue.range(key + 1..).rev().flat_map(|(_, unit)| &unit.edits);
                let next_version: HashMap<_, _> = later.map(|edit| (&edit.source, edit.edit.to)).collect();
                let (mut waiting, ready): (Vec<_>, Vec<_>) =
                    free.into_iter().partition(|edit| edits.contains(&edit.number));
                waiting.retain(|edit| next_version.get(&edit.source) == Some(&None));
                if !waiting.is_empty() {
                    return Next::Drop(key, numbers(&waiting));
                }
                // A unit is split only if later work builds on a part of it that is ready.
                if ready.iter().any(|edit| next_version.contains_key(&edit.source)) {
                    return Next::Prepare(key, numbers(&ready));
                }
            }
        }
        blocked.extend(unit.edits.iter().map(|edit| &edit.source));
    }
    Next::Nothing
}

#[cfg(test)]
mod tests {
    use ws_shared::rebase::Edit;

    use super::super::examples::*;
    use super::Next::*;
    use super::*;

    /// Each text is a unit, keyed from 1. Each word is an edit of that file, or with a minus its deletion.
    fn queue(units: &[&str]) -> BTreeMap<u64, Unit> {
        let edit = |(word, number): (&str, u32)| {
            let (file, to) = word.strip_prefix('-').map_or((path(word), V2), |name| (path(name), None));
            let (source, edit) = (Source::Path(file.clone()), Edit { path: file, from: V1, to, landed: None });
            QueuedEdit {
                number,
                edit,
                source,
                from_form: Default::default(),
                to_form: Default::default(),
                moved_to: None,
            }
        };
        let unit = |text: &&str| Unit {
            id: String::new(),
            message: None,
            author: Some(Default::default()),
            session: String::new(),
            edits: text.split(' ').zip(0..).map(edit).collect(),
            ..Unit::default()
        };
        (1..).zip(units.iter().map(unit)).collect()
    }

    #[test]
    fn slow_work_is_passed_after_a_while_but_not_on_its_own_files() {
        let first_edit = HashSet::from([0]);
        let (busy, stalled) = (Standing::Busy { until: 10 }, Standing::Stalled { until: 10, edits: &first_edit });
        for (case, units, first, now, expected) in [
            ("in order", ["a b", "c"], Standing::Unstarted, 0, Prepare(1, vec![0, 1])),
            ("behind a young merge", ["a b", "c"], busy, 9, Nothing),
            ("past an old merge", ["a b", "c"], busy, 10, Prepare(2, vec![0])),
            ("past it, without its files", ["a b", "b c"], busy, 10, Prepare(2, vec![1])),
            ("behind a young upload", ["big b", "c"], stalled, 9, Nothing),
            ("past an old upload", ["big b", "c"], stalled, 10, Prepare(2, vec![0])),
            ("the next version of the upload", ["big b", "big"], stalled, 10, Nothing),
            ("building on its ready part", ["big b", "b"], stalled, 10, Prepare(1, vec![1])),
            ("its file is deleted", ["big b", "-big"], stalled, 10, Drop(1, vec![0])),
        ] {
            let standing = |key| if key == 1 { first } else { Standing::Unstarted };
            assert_eq!(next(&queue(&units), HashSet::new(), None, standing, now), expected, "{case}");
        }
    }

    #[test]
    fn any_number_of_blocked_units_is_passed() {
        let (queue, theirs) = (queue(&[vec!["a"; 1000], vec!["a b"]].concat()), Source::Path(path("a")));
        assert_eq!(next(&queue, [&theirs].into(), None, |_| Standing::Unstarted, 0), Prepare(1001, vec![1]));
    }

    #[test]
    fn a_unit_waits_for_an_earlier_one_that_is_being_read() {
        let mut queue = queue(&["a", "b"]);
        assert_eq!(next(&queue, HashSet::new(), Some(3), |_| Standing::Unstarted, 0), Prepare(1, vec![0]));
        queue.remove(&1);
        assert_eq!(next(&queue, HashSet::new(), Some(1), |_| Standing::Unstarted, 0), Nothing);
    }
}
