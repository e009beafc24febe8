//! Merging which items a sequence has, and their order. What is inside an item is the caller's to merge.

use std::collections::HashMap;

use super::pairs::Pairs;

pub const BASE: usize = 0;
pub const HEAD: usize = 1;
pub const OURS: usize = 2;

/// An item's position in the base, the head's version and ours.
pub type Origin = [Option<usize>; 3];

/// What it means if both sides add or remove items at one place.
#[derive(Clone, Copy, PartialEq)]
pub enum Nature {
    /// Keys: both stand, and one that both added is one item, wherever they put it.
    Named,
    /// Cells or sentences: both stand, and equal ones are one item.
    Parts,
    /// Rows: both stand, and equal ones are two facts.
    Records,
    /// The order may matter, so it is a conflict unless both did the same.
    Steps,
}

/// An item that a side added.
struct Added {
    at: usize,
    /// How many of the items that both sides kept come before it.
    gap: usize,
    /// The nearest items before and after it, of those in its gap that only the other side removed.
    between: (usize, usize),
}

/// For each gap, what the sides did there.
#[derive(Clone, Copy, Default)]
struct Doings {
    has_common_removal: bool,
    has_own_removal: [bool; 2],
    has_own_addition: [bool; 2],
    has_common_addition: bool,
}

impl Doings {
    fn conflict(self, nature: Nature) -> bool {
        let did = |side: usize| self.has_own_removal[side] || self.has_own_addition[side];
        // Both replaced something, or one replaced what the other removed.
        self.has_common_removal && self.has_own_addition.contains(&true)
            || nature == Nature::Steps && (did(0) && did(1) || self.has_common_addition && (did(0) || did(1)))
    }
}

/// `identity` tells a side's new items apart. `is_unchanged` is asked of a side's item that the other side removed; it
/// gets the side, and the item's position in the base and there. None if the sides conflict.
pub fn merge(
    nature: Nature,
    base_items: usize,
    sides: [&Pairs; 2],
    identity: impl Fn(usize, usize) -> u64,
    is_unchanged: impl Fn(usize, usize, usize) -> bool,
) -> Option<Vec<Origin>> {
    let mut origins: Vec<Origin> = (0..base_items).map(|base| [Some(base), None, None]).collect();
    for (side, pairs) in [HEAD, OURS].into_iter().zip(sides) {
        pairs.bases.iter().zip(0..).for_each(|(base, at)| base.iter().for_each(|base| origins[*base][side] = Some(at)));
    }
    let is_kept = |base: &usize| !origins[*base].contains(&None);
    let [head, ours] = sides.map(|pairs| pairs.bases.iter().flatten().copied().filter(is_kept).collect::<Vec<_>>());
    let kept = if head.is_sorted() { ours } else { (ours.is_sorted() || ours == head).then_some(head)? };
    let mut gap_after = vec![None; base_items];
    kept.iter().zip(1..).for_each(|(base, gap)| gap_after[*base] = Some(gap));

    let (mut doings, mut gap) = (vec![Doings::default(); kept.len() + 1], 0);
    for (base, origin) in origins.iter().enumerate() {
        match *origin {
            [_, Some(_), Some(_)] => gap = gap_after[base]?,
            [_, None, None] => doings[gap].has_common_removal = true,
            [_, None, Some(at)] if is_unchanged(OURS, base, at) => doings[gap].has_own_removal[0] = true,
            [_, Some(at), None] if is_unchanged(HEAD, base, at) => doings[gap].has_own_removal[1] = true,
            _ => return None,
        }
    }

    let [head, ours] = sides.map(|pairs| added(pairs, &gap_after, kept.len()));
    let key = |side, item: &Added| match nature {
        Nature::Named => Some((0, identity(side, item.at))),
        Nature::Records if !doings[item.gap].has_common_removal => None,
        _ => Some((item.gap, identity(side, item.at))),
    };
    let mut of_head = HashMap::<_, Vec<usize>>::new();
    for (index, item) in head.iter().enumerate().rev() {
        key(HEAD, item).into_iter().for_each(|key| of_head.entry(key).or_default().push(index));
    }
    let twins: Vec<_> = ours.iter().map(|item| of_head.get_mut(&key(OURS, item)?)?.pop()).collect();
    let with_twins: Vec<_> = (0..twins.len()).filter(|index| twins[*index].is_some()).collect();

    // Sorted by gap, place in the gap, and place among the head's.
    let mut placed: Vec<_> =
        head.iter().map(|item| ((item.gap, item.between, item.at, 1), [None, Some(item.at), None])).collect();
    // Each of ours stays between the items around it that the head added too.
    let mut last_twin = None;
    for (index, (item, twin)) in ours.iter().zip(&twins).enumerate() {
        if let Some(twin) = *twin {
            (placed[twin].1[OURS], last_twin) = (Some(item.at), Some(&head[twin]));
            continue;
        }
        let beside = |twin: Option<&Added>, side| {
            twin.filter(|twin| twin.gap == item.gap).map(|twin| (item.gap, twin.between, twin.at, side))
        };
        let next_twin = with_twins.get(with_twins.partition_point(|other| *other < index));
        let place = beside(next_twin.and_then(|next| head.get(twins[*next]?)), 0);
        let place = place.unwrap_or((item.gap, item.between, usize::MAX, 0));
        placed.push((beside(last_twin, 2).map_or(place, |floor| floor.max(place)), [None, None, Some(item.at)]));
    }
    for ((gap, ..), origin) in &placed {
        match origin {
            [_, Some(_), Some(_)] => doings[*gap].has_common_addition = true,
            [_, head, _] => doings[*gap].has_own_addition[usize::from(head.is_none())] = true,
        }
    }
    placed.extend(kept.iter().enumerate().map(|(gap, base)| ((gap, (usize::MAX, 0), 0, 0), origins[*base])));
    placed.sort_by_key(|(place, _)| *place);
    doings.iter().all(|gap| !gap.conflict(nature)).then(|| placed.into_iter().map(|(_, origin)| origin).collect())
}

fn added(pairs: &Pairs, gap_after: &[Option<usize>], kept: usize) -> Vec<Added> {
    let (mut all, mut open, mut gap, mut before, mut passed) = (Vec::<Added>::new(), 0, 0, 0, 0);
    for (at, base) in pairs.bases.iter().enumerate() {
        match base.map(|base| (base, gap_after[base])) {
            // What was put at the end stays there, even if the other side sorted the rest.
            None => all.push(Added { at, gap: if passed == kept { kept } else { gap }, between: (before, usize::MAX) }),
            Some((_, Some(next))) => (open, gap, before, passed) = (all.len(), next, 0, passed + 1),
            Some((base, None)) => {
                all[open..].iter_mut().for_each(|item| item.between.1 = base.max(before));
                (open, before) = (all.len(), before.max(base + 1));
            }
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::Nature::*;
    use super::*;

    /// Each letter is an item.
    fn merged(nature: Nature, texts: [&str; 3]) -> Option<String> {
        let items = texts.map(str::as_bytes);
        let pairs = [HEAD, OURS].map(|side| {
            Pairs::none(items[BASE].len(), items[side].len())
                .by_key(|at| Some(items[BASE][at]), |at| Some(items[side][at]))
        });
        let origins =
            merge(nature, items[BASE].len(), pairs.each_ref(), |side, at| items[side][at].into(), |_, _, _| true)?;
        let letter = |origin: &Origin| (0..3).find_map(|side| Some(char::from(items[side][origin[side]?])));
        origins.iter().map(letter).collect()
    }

    #[test]
    fn what_each_side_added_removed_or_moved_stands_unless_they_clash() {
        for (nature, texts, expected) in [
            (Parts, ["ab", "aXb", "aYb"], Some("aXYb")),
            (Parts, ["ab", "aY", "Xb"], Some("XY")),
            (Parts, ["ab", "aY", "aXb"], Some("aXY")),
            (Parts, ["a", "aT", "aXTY"], Some("aXTY")),
            (Parts, ["ab", "aT", "aTXb"], Some("aTX")),
            (Parts, ["abc", "cab", "abcX"], Some("cabX")),
            (Parts, ["abc", "cab", "bac"], None),
            (Parts, ["ab", "aX", "aY"], None),
            (Parts, ["ab", "a", "aY"], None),
            (Parts, ["ab", "aX", "aX"], Some("aX")),
            (Parts, ["ab", "Xab", "abX"], Some("XabX")),
            (Named, ["ab", "Xab", "abX"], Some("Xab")),
            (Records, ["a", "aX", "aX"], Some("aXX")),
            (Steps, ["a", "aX", "aX"], Some("aX")),
            (Steps, ["a", "aX", "aY"], None),
            (Steps, ["abc", "bc", "ac"], None),
            (Steps, ["abc", "Xbc", "abY"], Some("XbY")),
        ] {
            assert_eq!(merged(nature, texts).as_deref(), expected, "{texts:?}");
        }
    }
}
