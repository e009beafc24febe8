//! Finding which of a side's items (rows, cells, sentences) are the base's, changed or not. Each way of looking
//! considers only the items that earlier ones have left.

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;

use super::hunks::hunks;

/// Of the items in one stretch. Beyond it they are paired only by their order.
const MAX_COMPARISONS: usize = 2500;

pub struct Pairs {
    /// For each of the side's items, the base's.
    pub bases: Vec<Option<usize>>,
    is_taken: Vec<bool>,
}

impl Pairs {
    pub fn none(base_items: usize, side_items: usize) -> Self {
        Self { bases: vec![None; side_items], is_taken: vec![false; base_items] }
    }

    pub fn pair(&mut self, base: usize, side: usize) {
        (self.bases[side], self.is_taken[base]) = (Some(base), true);
    }

    /// The positions that have no pair yet, in the base and in the side.
    pub fn left(&self) -> [Vec<usize>; 2] {
        let base = (0..self.is_taken.len()).filter(|at| !self.is_taken[*at]);
        [base.collect(), (0..self.bases.len()).filter(|at| self.bases[*at].is_none()).collect()]
    }

    /// Equal items that kept their order. None if the diff is past the bound on its work.
    pub fn by_diff(mut self, base: impl Fn(usize) -> u64, side: impl Fn(usize) -> u64) -> Option<Self> {
        const LINE_BYTES: usize = 17;
        let [bases, sides] = self.left();
        let old: String = bases.iter().map(|at| format!("{:016x}\n", base(*at))).collect();
        let new: String = sides.iter().map(|at| format!("{:016x}\n", side(*at))).collect();
        let [old, new] = [&old, &new].map(|text| text.as_bytes().chunks(LINE_BYTES).collect::<Vec<_>>());
        let edits = hunks(&old, &new)?.into_iter().map(|hunk| (hunk.old, hunk.new.len()));
        let (mut old_at, mut new_at) = (0, 0);
        for (removed, added) in edits.chain([(old.len()..old.len(), 0)]) {
            (old_at..removed.start).zip(new_at..).for_each(|(old, new)| self.pair(bases[old], sides[new]));
            (old_at, new_at) = (removed.end, new_at + removed.start - old_at + added);
        }
        Some(self)
    }

    /// The positions of the items whose key each version has once, wherever they are.
    pub fn unique<K: Hash + Eq>(
        &self,
        base: impl Fn(usize) -> Option<K>,
        side: impl Fn(usize) -> Option<K>,
    ) -> Vec<(usize, usize)> {
        let ([bases, sides], mut groups) = (self.left(), HashMap::<K, [(usize, usize); 2]>::new());
        let all = bases.into_iter().map(|at| (0, at, base(at))).chain(sides.into_iter().map(|at| (1, at, side(at))));
        for (version, at, key) in all {
            if let Some(key) = key {
                let (count, position) = &mut groups.entry(key).or_default()[version];
                (*count, *position) = (*count + 1, at);
            }
        }
        groups
            .into_values()
            .filter(|[base, side]| (base.0, side.0) == (1, 1))
            .map(|[base, side]| (base.1, side.1))
            .collect()
    }

    pub fn by_key<K: Hash + Eq>(
        mut self,
        base: impl Fn(usize) -> Option<K>,
        side: impl Fn(usize) -> Option<K>,
    ) -> Self {
        self.unique(base, side).into_iter().for_each(|(base, side)| self.pair(base, side));
        self
    }

    /// Items that stand where others stood, and are like them. `likeness` is 0 for two that cannot be the same.
    pub fn by_place(mut self, likeness: impl Fn(usize, usize) -> usize) -> Self {
        let mut start = 0;
        while start < self.bases.len() {
            let end = start + self.bases[start..].iter().take_while(|base| base.is_none()).count();
            if end > start {
                let first = start.checked_sub(1).and_then(|before| self.bases[before]).map_or(0, |base| base + 1);
                let length = self.is_taken[first..].iter().take_while(|is_taken| !**is_taken).count();
                self.pair_stretch(first..first + length, start..end, &likeness);
            }
            start = end + 1;
        }
        self
    }

    fn pair_stretch(&mut self, bases: Range<usize>, sides: Range<usize>, likeness: &impl Fn(usize, usize) -> usize) {
        if bases.len().saturating_mul(sides.len()) <= MAX_COMPARISONS {
            let all = bases.clone().flat_map(|base| sides.clone().map(move |side| (likeness(base, side), base, side)));
            best_of_both(all).into_iter().for_each(|(base, side)| self.pair(base, side));
        }
        for (base, side) in bases.clone().zip(sides.clone()).filter(|_| bases.len() == sides.len()) {
            if !self.is_taken[base] && self.bases[side].is_none() && likeness(base, side) > 0 {
                self.pair(base, side);
            }
        }
    }
}

/// Takes scores, each with a left and a right item. Returns the pairs whose score is above 0 and above every other of
/// both their items, in order.
pub fn best_of_both(scores: impl Iterator<Item = (usize, usize, usize)>) -> Vec<(usize, usize)> {
    let mut best = [HashMap::<usize, (usize, Option<usize>)>::new(), HashMap::new()];
    for (score, left, right) in scores.filter(|(score, ..)| *score > 0) {
        for (best, own, other) in best.iter_mut().zip([left, right]).zip([right, left]).map(|((a, b), c)| (a, b, c)) {
            let known = best.entry(own).or_default();
            if score >= known.0 {
                *known = (score, (score > known.0).then_some(other));
            }
        }
    }
    let mutual = |(left, (_, right)): (&usize, &(usize, Option<usize>))| {
        right.filter(|right| best[1][right].1 == Some(*left)).map(|right| (*left, right))
    };
    let mut pairs: Vec<_> = best[0].iter().filter_map(mutual).collect();
    pairs.sort_unstable();
    pairs
}

/// How many parts two items share, or 0 if that is less than half of the smaller. Both are sorted.
pub fn shared_parts(left: &[u64], right: &[u64]) -> usize {
    let mut rest = right.iter().peekable();
    let is_shared = |part: &&u64| {
        while rest.next_if(|other| other < part).is_some() {}
        rest.next_if_eq(part).is_some()
    };
    Some(left.iter().filter(is_shared).count()).filter(|shared| 2 * shared >= left.len().min(right.len())).unwrap_or(0)
}

pub fn sorted(parts: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut parts: Vec<_> = parts.collect();
    parts.sort_unstable();
    parts
}
