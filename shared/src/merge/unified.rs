//! The differences between two texts, with the lines around them.

use std::ops::Range;

use super::hunks::{hunks, lines};

const CONTEXT: usize = 3;
/// What a reader is told in place of a diff that is past the bound on its work.
pub const NOT_SHOWN: &str = "The differences are not shown: too many lines moved or changed to compare the two.\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line<'a> {
    /// Its number in each text, from 1. An added line has no old number, and a removed one no new.
    pub old: Option<usize>,
    pub new: Option<usize>,
    pub text: &'a [u8],
}

/// Every line of both texts, in the order of a diff. None if the diff is past the bound on its work.
pub fn try_align<'a>(old: &'a [u8], new: &'a [u8]) -> Option<Vec<Line<'a>>> {
    let (old, new) = (lines(old), lines(new));
    let edits = hunks(&old, &new)?.into_iter().map(|hunk| (hunk.old, hunk.new.len())).collect();
    Some(interleave(&old, &new, edits))
}

/// The same, for a caller that needs an answer: past the bound, every line counts as replaced.
pub fn align<'a>(old: &'a [u8], new: &'a [u8]) -> Vec<Line<'a>> {
    try_align(old, new).unwrap_or_else(|| {
        let (old, new) = (lines(old), lines(new));
        interleave(&old, &new, vec![(0..old.len(), new.len())])
    })
}

/// An edit is the lines that it removes, and how many it adds.
fn interleave<'a>(old: &[&'a [u8]], new: &[&'a [u8]], edits: Vec<(Range<usize>, usize)>) -> Vec<Line<'a>> {
    let (mut aligned, mut old_at, mut new_at) = (Vec::new(), 0, 0);
    for (removed, added) in edits.into_iter().chain([(old.len()..old.len(), 0)]) {
        aligned.extend((old_at..removed.start).zip(new_at..).map(|(at, other)| Line {
            old: Some(at + 1),
            new: Some(other + 1),
            text: old[at],
        }));
        new_at += removed.start - old_at;
        aligned.extend(removed.clone().map(|at| Line { old: Some(at + 1), new: None, text: old[at] }));
        aligned.extend((new_at..new_at + added).map(|at| Line { old: None, new: Some(at + 1), text: new[at] }));
        (old_at, new_at) = (removed.end, new_at + added);
    }
    aligned
}

/// The runs of changed lines, each with a few lines before and after.
pub fn sections<'a, 'b>(aligned: &'b [Line<'a>]) -> Vec<&'b [Line<'a>]> {
    let mut ranges = Vec::<Range<usize>>::new();
    for at in (0..aligned.len()).filter(|at| aligned[*at].old.is_none() || aligned[*at].new.is_none()) {
        let around = at.saturating_sub(CONTEXT)..aligned.len().min(at + CONTEXT + 1);
        match ranges.last_mut() {
            Some(last) if around.start <= last.end => last.end = around.end,
            _ => ranges.push(around),
        }
    }
    ranges.into_iter().map(|range| &aligned[range]).collect()
}

/// The hunks of a unified diff, or else `NOT_SHOWN`.
pub fn format(old: &[u8], new: &[u8]) -> Vec<u8> {
    let Some(aligned) = try_align(old, new) else { return NOT_SHOWN.into() };
    let mut text = Vec::new();
    for section in sections(&aligned) {
        let range = |number: fn(&Line) -> Option<usize>| {
            format!("{},{}", section.iter().find_map(number).unwrap_or(0), section.iter().filter_map(number).count())
        };
        text.extend(format!("@@ -{} +{} @@\n", range(|line| line.old), range(|line| line.new)).bytes());
        for line in section {
            text.push(match (line.old, line.new) {
                (None, _) => b'+',
                (_, None) => b'-',
                _ => b' ',
            });
            text.extend(line.text);
            if !line.text.ends_with(b"\n") {
                text.extend(b"\n\\ No newline at end of file\n");
            }
        }
    }
    text
}
