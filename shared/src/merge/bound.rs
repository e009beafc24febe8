//! The bound on a diff's work. libgit2's diff cannot be stopped once it runs, and takes most of a minute over a large
//! file that was sorted. So it is given only what is known to be cheap. The bound counts steps and not time, so that
//! every machine comes to the same result.

use std::collections::HashMap;
use std::ops::Range;

/// Up to this many lines in both texts together, even the worst diff is quick.
const FEW_LINES: usize = 50_000;
/// A search for `n` edits takes about `n * n / 2` steps, and one for each line that stays.
const STEPS: usize = 20_000_000;
const STEPS_PER_LINE: usize = 4;
/// A text in more pieces than this was sorted or shuffled, and its lines no longer say where another's edit belongs.
const MAX_MOVED_BLOCKS: usize = 10_000;

/// Lines of the old text, and those that stand for them in the new one.
pub type Part = (Range<usize>, Range<usize>);

/// The parts to diff, in order. The lines between them are the same in both texts. None if the diff is past the bound.
pub fn cheap_parts(old: &[&[u8]], new: &[&[u8]]) -> Option<Vec<Part>> {
    let whole = vec![(0..old.len(), 0..new.len())];
    if old.len() + new.len() <= FEW_LINES {
        return Some(whole);
    }
    let texts = Numbered::of(old, new);
    if texts.are_cheap(&whole) {
        return Some(whole);
    }
    // A large block that came, went or moved is many edits, but the lines around it show where it is.
    texts.parts_between_anchors().filter(|parts| texts.are_cheap(parts))
}

/// Two texts, with one number for each different line.
struct Numbered {
    old: Vec<u32>,
    new: Vec<u32>,
    /// By number: how often each text has the line.
    counts: Vec<[u8; 2]>,
}

impl Numbered {
    fn of(old: &[&[u8]], new: &[&[u8]]) -> Self {
        let (mut numbers, mut counts) = (HashMap::new(), Vec::<[u8; 2]>::new());
        let [old, new] = [(0, old), (1, new)].map(|(side, lines)| {
            let number = |line| {
                let number = *numbers.entry(line).or_insert_with(|| {
                    counts.push([0; 2]);
                    counts.len() as u32 - 1
                });
                let count = &mut counts[number as usize][side];
                *count = count.saturating_add(1);
                number
            };
            lines.iter().map(number).collect()
        });
        Self { old, new, counts }
    }

    /// A line that only one text has costs nothing, as libgit2 sets those aside before it searches.
    fn are_cheap(&self, parts: &[Part]) -> bool {
        let shared = |lines: &[u32]| -> Vec<u32> {
            lines.iter().copied().filter(|number| !self.counts[*number as usize].contains(&0)).collect()
        };
        let search = |left: usize, (old, new): &Part| {
            let (old, new) = (&self.old[old.clone()], &self.new[new.clone()]);
            let (start, end) = common_ends(old, new);
            Some(
                left - search_steps(
                    &shared(&old[start..old.len() - end]),
                    &shared(&new[start..new.len() - end]),
                    left,
                )?,
            )
        };
        parts.iter().try_fold(STEPS + STEPS_PER_LINE * (self.old.len() + self.new.len()), search).is_some()
    }

    /// Anchors are lines that each text has once: as many of them as are in the same order in both.
    fn parts_between_anchors(&self) -> Option<Vec<Part>> {
        let single = |lines: &[u32]| -> Vec<usize> {
            (0..lines.len()).filter(|at| self.counts[lines[*at] as usize] == [1, 1]).collect()
        };
        let (in_old, in_new, mut rank_of) = (single(&self.old), single(&self.new), vec![0; self.counts.len()]);
        in_new.iter().enumerate().for_each(|(rank, at)| rank_of[self.new[*at] as usize] = rank);
        let ranks: Vec<_> = in_old.iter().map(|at| rank_of[self.old[*at] as usize]).collect();
        if ranks.chunk_by(|rank, next| rank + 1 == *next).count() > MAX_MOVED_BLOCKS {
            return None;
        }
        let anchors = longest_rise(&ranks).into_iter().map(|index| (in_old[index], in_new[ranks[index]]));
        let (mut parts, mut old_start, mut new_start) = (Vec::new(), 0, 0);
        for (old_end, new_end) in anchors.chain([(self.old.len(), self.new.len())]) {
            if self.old[old_start..old_end] != self.new[new_start..new_end] {
                parts.push((old_start..old_end, new_start..new_end));
            }
            (old_start, new_start) = (old_end + 1, new_end + 1);
        }
        Some(parts)
    }
}

/// How many lines are the same at the start, and how many of the rest at the end.
pub fn common_ends<T: PartialEq>(old: &[T], new: &[T]) -> (usize, usize) {
    let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let ends = old[start..].iter().rev().zip(new[start..].iter().rev());
    (start, ends.take_while(|(old, new)| old == new).count())
}

/// The steps that Myers's search for the fewest edits takes, which is the one that libgit2 makes. None past `limit`.
fn search_steps(old: &[u32], new: &[u32], limit: usize) -> Option<usize> {
    if old.is_empty() || new.is_empty() {
        return Some(0);
    }
    // For each number of insertions among the edits so far: how far into `old` they lead.
    let (mut reached, mut steps, mut edits) = (Vec::<usize>::new(), 0, 0);
    loop {
        let mut by_insertion = 0;
        for insertions in 0..=edits {
            let earlier = reached.get(insertions).copied();
            let mut at = earlier.map_or(0, |at| at + 1).max(by_insertion);
            let mut new_at = at + 2 * insertions - edits;
            while at < old.len() && new.get(new_at) == Some(&old[at]) {
                (at, new_at, steps) = (at + 1, new_at + 1, steps + 1);
            }
            steps += 1;
            if steps > limit {
                return None;
            } else if at >= old.len() && new_at >= new.len() {
                return Some(steps);
            }
            match earlier {
                Some(earlier) => (by_insertion, reached[insertions]) = (earlier, at),
                None => reached.push(at),
            }
        }
        edits += 1;
    }
}

/// The positions of a longest rising subsequence.
fn longest_rise(values: &[usize]) -> Vec<usize> {
    let (mut last_by_length, mut previous) = (Vec::<usize>::new(), Vec::with_capacity(values.len()));
    for (at, value) in values.iter().enumerate() {
        let shorter = last_by_length.partition_point(|last| values[*last] < *value);
        previous.push(shorter.checked_sub(1).map(|length| last_by_length[length]));
        match last_by_length.get_mut(shorter) {
            Some(last) => *last = at,
            None => last_by_length.push(at),
        }
    }
    let mut rise: Vec<_> = std::iter::successors(last_by_length.last().copied(), |at| previous[*at]).collect();
    rise.reverse();
    rise
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_grow_with_the_lines_that_stay_and_the_square_of_the_edits() {
        let old: Vec<_> = (0..10_000).collect();
        assert_eq!(search_steps(&old, &old, usize::MAX), Some(10_001));
        for removed in [1, 10, 1000] {
            let new = [&old[..5], &old[5 + removed..]].concat();
            for (old, new) in [(&old, &new), (&new, &old)] {
                let (steps, least) = (search_steps(old, new, usize::MAX).unwrap(), removed * (removed + 1) / 2);
                assert!((least..=least + 10_001).contains(&steps), "{steps} steps for {removed} edits");
                assert_eq!([steps - 1, steps].map(|limit| search_steps(old, new, limit)), [None, Some(steps)]);
            }
        }
    }

    #[test]
    fn the_longest_rise_passes_over_what_moved() {
        assert_eq!(longest_rise(&[5, 6, 0, 1, 2, 7, 3, 4]), [2, 3, 4, 6, 7]);
    }
}
