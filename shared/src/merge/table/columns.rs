//! Finding what each side did to a table's columns, which the first row names.

use std::borrow::Cow;
use std::collections::HashSet;

use super::cells::has_letters;
use crate::merge::digest;
use crate::merge::pairs::Pairs;
use crate::merge::sequence::{self, BASE, HEAD, Nature, OURS, Origin};

pub struct FirstRow<'a> {
    line: &'a [u8],
    names: &'a [Cow<'a, [u8]>],
    below: &'a [u8],
}

impl<'a> FirstRow<'a> {
    pub fn new(text: &'a [u8], line: &'a [u8], names: &'a [Cow<'a, [u8]>]) -> Self {
        Self { line, names, below: &text[line.len()..] }
    }

    fn has_below(&self, other: &Self) -> bool {
        self.below.split_inclusive(|byte| *byte == b'\n').any(|line| line == other.line)
    }
}

/// Whether columns were added, removed or moved. None if one cannot tell, as the first row may be no header at all.
pub fn have_changed(base: &FirstRow, side: &FirstRow) -> Option<bool> {
    if base.names.len() != side.names.len() {
        return Some(true);
    }
    let replaced = || base.names.iter().zip(side.names).filter(|(old, new)| old != new);
    let newcomers: HashSet<_> = replaced().map(|(_, new)| new).collect();
    let has_shifted = replaced().any(|(old, _)| !old.is_empty() && newcomers.contains(old));
    let is_only_edit = !base.below.is_empty() && base.below == side.below;
    if !has_shifted || is_only_edit || base.has_below(side) || side.has_below(base) {
        return Some(false);
    }
    let are_names = base.names.iter().all(|name| name.is_empty() || has_letters(name));
    let may_be_header = base.names.iter().collect::<HashSet<_>>().len() == base.names.len();
    (are_names || !may_be_header).then_some(are_names)
}

/// For a table to which a side has added columns, or in which it has removed or moved some.
pub struct Columns {
    pub merged: Vec<Origin>,
    /// For the head and for us, the columns that the side has from the base: each one's position there and here.
    pub inherited: [Vec<(usize, usize)>; 2],
}

impl Columns {
    pub fn merge(names: &[Vec<Cow<[u8]>>; 3], have_changed: [bool; 3]) -> Option<Self> {
        let pairs = [HEAD, OURS].map(|side| {
            let none = Pairs::none(names[BASE].len(), names[side].len());
            // Where the columns are the same, a name that differs was only edited.
            if have_changed[side] {
                none.by_key(|at| names[BASE].get(at), |at| names[side].get(at))
            } else {
                none.by_key(Some, Some)
            }
        });
        let identity = |side: usize, at: usize| digest(&names[side][at]);
        let merged = sequence::merge(Nature::Named, names[BASE].len(), pairs.each_ref(), identity, |_, _, _| true)?;
        let inherited =
            pairs.map(|pairs| pairs.bases.into_iter().zip(0..).filter_map(|(base, at)| Some((base?, at))).collect());
        inherited.iter().all(|columns: &Vec<_>| !columns.is_empty()).then_some(Self { merged, inherited })
    }
}
