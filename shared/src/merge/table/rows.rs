//! Finding which of a side's rows are the base's. A wrong pair would put an edit into another record, so a row in doubt
//! counts as removed and added.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::HashMap;

use super::cells::has_letters;
use crate::merge::digest;
use crate::merge::pairs::{Pairs, shared_parts, sorted};

/// Renumbering shifts many rows, so it shows in this many.
const SAMPLE_ROWS: usize = 4096;

/// The values of the row at a position.
type Rows<'a, 'b> = &'b dyn Fn(usize) -> Vec<Cow<'a, [u8]>>;

/// `counts` are the base's rows and the side's. None if the diff is past the bound on its work.
pub fn pair(counts: [usize; 2], old: Rows, new: Rows) -> Option<Pairs> {
    let mut pairs = Pairs::none(counts[0], counts[1])
        .by_diff(|at| digest(old(at)), |at| digest(new(at)))?
        .by_key(|at| Some(digest(old(at))), |at| Some(digest(new(at))));
    let by_name = pairs.unique(|at| old(at).first().map(digest), |at| new(at).first().map(digest));
    if have_other_rests(&pairs, &by_name, old, new) || have_other_words(&pairs, &by_name, old, new) {
        return Some(pairs);
    }
    let rests = LazyCell::new(|| sorted((0..counts[0]).map(|at| digest(old(at).get(1..)))));
    let is_alone = |rest: u64| rests.get(rests.partition_point(|other| *other < rest) + 1) != Some(&rest);
    let likeness = |base, at| {
        let (old, new) = (old(base), new(at));
        // The first cell usually names the row. With another, only the rest can show that it is the same.
        if old.first() != new.first() && !(old.get(1..) == new.get(1..) && is_alone(digest(old.get(1..)))) {
            return 0;
        }
        let [old, new] = [old, new].map(|values| sorted(values.into_iter().enumerate().map(digest)));
        shared_parts(&old, &new)
    };
    by_name.into_iter().filter(|(base, at)| likeness(*base, *at) > 0).for_each(|(base, at)| pairs.pair(base, at));
    Some(pairs.by_place(likeness))
}

/// A sign of renumbering: a row has one row's first cell, and all the rest of another.
fn have_other_rests(pairs: &Pairs, by_name: &[(usize, usize)], old: Rows, new: Rows) -> bool {
    let rest = |values: Vec<Cow<[u8]>>| (values.len() > 2).then(|| digest(&values[1..]));
    let (bases, sides): (HashMap<_, _>, HashMap<_, _>) =
        by_name.iter().map(|&(base, at)| ((base, at), (at, base))).unzip();
    let by_rest = pairs.unique(|at| rest(old(at)), |at| rest(new(at)));
    by_rest.iter().any(|(base, at)| bases.get(base).map_or(sides.contains_key(at), |named| named != at))
}

/// Another sign: a row has one row's first cell, and more of what only another had. Equal numbers may be by chance.
fn have_other_words(pairs: &Pairs, by_name: &[(usize, usize)], old: Rows, new: Rows) -> bool {
    let ([mut sample, _], mut owners) = (pairs.left(), HashMap::<u64, Option<usize>>::new());
    sample.truncate(SAMPLE_ROWS);
    for base in &sample {
        for cell in old(*base).into_iter().enumerate().skip(1) {
            owners.entry(digest(cell)).and_modify(|owner| *owner = None).or_insert(Some(*base));
        }
    }
    by_name.iter().filter(|(named, _)| Some(named) <= sample.last()).any(|(named, at)| {
        let (values, mut votes) = (new(*at), HashMap::<usize, usize>::new());
        for cell in values.iter().enumerate().filter(|_| values.len() > 2) {
            let owner =
                owners.get(&digest(cell)).copied().flatten().filter(|owner| owner == named || has_letters(cell.1));
            owner.into_iter().for_each(|owner| *votes.entry(owner).or_default() += 1);
        }
        votes.values().max() > votes.get(named)
    })
}
