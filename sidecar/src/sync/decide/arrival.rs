//! What to remember of a swap, so that a later write from an outdated copy can be told from a revert.
//!
//! The same rule serves a swap that was just made and one that a restart finds done.

use ws_shared::git::Version;
use ws_shared::rebase::Landed;

use crate::state::{Arrival, Form, SwapRecord};

/// For this long, a write that undoes what landed is reported, read or not.
pub const RECENT: u64 = 5 * 60 * 1000;
/// Each takes one of the kernel's watches.
const MAX_ARRIVALS: usize = 8192;
const MAX_EARLIER: usize = 3;

pub struct Facts<'a> {
    pub swap: &'a SwapRecord,
    /// The path's arrival so far.
    pub last: Option<&'a Arrival>,
    /// The index has the file that the swap replaces. A discard also takes out others.
    pub was_known: bool,
    /// Nothing read the file that the swap replaces.
    pub was_unread: bool,
    /// How many arrivals the folder has.
    pub count: usize,
    pub now: u64,
}

/// `earlier` are the versions that a writer may have in mind, newest first. The displaced file that was `from` is `to` now.
pub fn add_late_write(earlier: &mut Vec<Version>, from: Version, to: Version) {
    if let Some(at) = earlier.iter().position(|version| *version == from) {
        earlier.insert(at, to);
        // The oldest stays, as it is the likeliest to have been read.
        if earlier.len() > MAX_EARLIER + 1 {
            earlier.remove(MAX_EARLIER);
        }
    }
}

/// Its `untouched` is for the caller to fill in.
pub fn arrival(Facts { swap, last, was_known, was_unread, count, now }: Facts) -> Option<Arrival> {
    let old = swap.old.filter(|_| was_known);
    let new = swap.new.filter(|new| !swap.is_first && !new.version.is_link())?;
    if old.is_some_and(|old| old.version.id == new.version.id) {
        return last
            .map(|last| Arrival { landed: Landed { unread: was_unread, ..last.landed.clone() }, ..last.clone() });
    }
    // A new file replaces nothing that a writer could have in mind, so changed files come first.
    if last.is_none() && count >= if old.is_some() { MAX_ARRIVALS } else { MAX_ARRIVALS / 4 } {
        return None;
    }
    let unread = last.filter(|_| was_unread).map(|last| &last.landed);
    // RACE: even an unread file may be open in a reader that has yet to read, so it stays a candidate.
    let mut earlier = Vec::from_iter(old.filter(|old| old.form == Form::Content).map(|old| old.version));
    earlier.extend(unread.into_iter().flat_map(|last| &last.earlier));
    let is_none_read = unread.is_some_and(|last| last.is_none_read || last.earlier.is_empty());
    while earlier.len() > MAX_EARLIER {
        earlier.remove(MAX_EARLIER - 1);
    }
    let (before, before_time) = last
        .filter(|last| now.saturating_sub(last.before_time) < RECENT && last.landed.before.is_some())
        .map_or((old.map(|old| old.version), now), |last| (last.landed.before, last.before_time));
    let (change, user) = (swap.author.0, swap.author.1.to_string());
    let landed = Landed { change, user, unread: true, earlier, is_none_read, before };
    Some(Arrival { landed, time: now, before_time, untouched: (0, 0) })
}

#[cfg(test)]
mod tests {
    use ws_shared::git::{Mode, Version};

    use super::super::examples::*;
    use super::*;
    use crate::state::Entry;

    fn swap(old: Option<u8>, new: Option<u8>) -> SwapRecord {
        let [old, new] = [old, new].map(|number| entry(number?, Form::Content));
        SwapRecord {
            path: path("a"),
            old,
            new,
            discards: false,
            is_first: false,
            author: (7, "ben".into()),
            undo: None,
        }
    }

    fn after(swap: &SwapRecord, last: Option<&Arrival>, was_unread: bool, now: u64) -> Option<Arrival> {
        arrival(Facts { swap, last, was_known: true, was_unread, count: 0, now })
    }

    #[test]
    fn only_someone_elses_new_content_arrives() {
        let link = Entry::unverified(Version { mode: Mode::Link, ..version(2) }, Form::Content);
        let edit = swap(Some(1), Some(2));
        for (case, swap, count, arrives) in [
            ("an edit", edit.clone(), 0, true),
            ("a new file", swap(None, Some(2)), 0, true),
            ("a deletion", swap(Some(1), None), 0, false),
            ("only another form", swap(Some(1), Some(1)), 0, false),
            ("a link", SwapRecord { new: Some(link), ..edit.clone() }, 0, false),
            ("a discard that brings an edit", SwapRecord { discards: true, ..edit.clone() }, 0, true),
            ("a discard that brings none", SwapRecord { discards: true, ..swap(Some(1), Some(1)) }, 0, false),
            ("a first attach", SwapRecord { is_first: true, ..edit.clone() }, 0, false),
            ("a new file among many", swap(None, Some(2)), MAX_ARRIVALS / 4, false),
            ("an edit among as many", edit.clone(), MAX_ARRIVALS / 4, true),
            ("an edit among too many", edit, MAX_ARRIVALS, false),
        ] {
            let facts = Facts { swap: &swap, last: None, was_known: true, was_unread: false, count, now: 0 };
            assert_eq!(arrival(facts).is_some(), arrives, "{case}");
        }
    }

    #[test]
    fn what_replaces_a_discarded_new_file_arrives_as_a_new_one() {
        let swap = SwapRecord { discards: true, ..swap(Some(2), Some(2)) };
        let facts = Facts { swap: &swap, last: None, was_known: false, was_unread: false, count: 0, now: 0 };
        let Landed { unread, earlier, before, .. } = arrival(facts).unwrap().landed;
        assert_eq!((unread, earlier, before), (true, Vec::new(), None));
    }

    #[test]
    fn no_version_of_a_new_file_counts_as_read_until_one_is() {
        let mut last = after(&swap(None, Some(1)), None, false, 0);
        for (old, was_unread, is_none_read) in [(1, true, true), (2, true, true), (3, false, false), (4, true, false)] {
            last = after(&swap(Some(old), Some(old + 1)), last.as_ref(), was_unread, 1);
            assert_eq!(last.as_ref().unwrap().landed.is_none_read, is_none_read, "{old}");
        }
    }

    #[test]
    fn a_writer_may_have_in_mind_the_last_version_that_was_read_and_any_since() {
        let first = after(&swap(Some(1), Some(2)), None, false, 0);
        for (case, was_unread, now, earlier, before) in [
            ("unread", true, 1, vec![version(2), version(1)], V1),
            ("read", false, 1, vec![version(2)], V1),
            ("read, long ago", false, RECENT, vec![version(2)], V2),
        ] {
            let second = after(&swap(Some(2), Some(3)), first.as_ref(), was_unread, now).unwrap();
            assert_eq!(
                second.landed,
                Landed { change: 7, user: "ben".into(), unread: true, earlier, is_none_read: false, before },
                "{case}"
            );
        }
        let fifth =
            (2..5).fold(first.clone(), |last, old| after(&swap(Some(old), Some(old + 1)), last.as_ref(), true, 1));
        assert_eq!(fifth.unwrap().landed.earlier.into_iter().map(Some).collect::<Vec<_>>(), [Some(version(4)), V3, V1]);
        let hydrated = after(&swap(Some(2), Some(2)), first.as_ref(), false, 9).unwrap();
        assert_eq!((hydrated.landed.unread, hydrated.time, hydrated.landed.before), (false, 0, V1));
    }
}
