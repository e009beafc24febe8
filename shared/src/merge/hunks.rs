//! The edits that turn one list of lines into another.

use std::ops::Range;

use super::bound::{Part, cheap_parts, common_ends};

#[derive(Debug, PartialEq, Eq)]
pub struct Hunk<'a> {
    pub old: Range<usize>,
    pub new: &'a [&'a [u8]],
}

pub fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|&byte| byte == b'\n').collect()
}

/// In order, with at least one unchanged line between any two. None if finding them is past the bound on work.
pub fn hunks<'a>(old: &[&[u8]], new: &'a [&'a [u8]]) -> Option<Vec<Hunk<'a>>> {
    between_common_ends(old, new, |old, new| {
        let found = cheap_parts(old, new).and_then(|parts| diff_parts(old, new, parts));
        // Among many equal lines xdiff's shortcuts can see deletions where there are none.
        if found.as_ref().is_none_or(|found| found.iter().any(|hunk| !hunk.old.is_empty())) {
            return only_insertions(old, new).or(found);
        }
        found
    })
}

/// Calls `diff` with what lies between, unless that is empty in one text.
fn between_common_ends<'a>(
    old: &[&[u8]],
    new: &'a [&'a [u8]],
    diff: impl FnOnce(&[&[u8]], &'a [&'a [u8]]) -> Option<Vec<Hunk<'a>>>,
) -> Option<Vec<Hunk<'a>>> {
    let (start, end) = common_ends(old, new);
    let found = match (&old[start..old.len() - end], &new[start..new.len() - end]) {
        ([], []) => Vec::new(),
        (old @ [], new) | (old, new @ []) => vec![Hunk { old: 0..old.len(), new }],
        (old, new) => diff(old, new)?,
    };
    Some(shifted(found, start).collect())
}

fn diff_parts<'a>(old: &[&[u8]], new: &'a [&'a [u8]], parts: Vec<Part>) -> Option<Vec<Hunk<'a>>> {
    let mut found = Vec::new();
    for (old_part, new_part) in parts {
        let inside = between_common_ends(&old[old_part.clone()], &new[new_part], |old, new| xdiff(old, new).ok())?;
        found.extend(shifted(inside, old_part.start));
    }
    Some(found)
}

fn shifted(hunks: Vec<Hunk<'_>>, lines: usize) -> impl Iterator<Item = Hunk<'_>> {
    hunks.into_iter().map(move |hunk| Hunk { old: hunk.old.start + lines..hunk.old.end + lines, ..hunk })
}

fn xdiff<'a>(old: &[&[u8]], new: &'a [&'a [u8]]) -> Result<Vec<Hunk<'a>>, git2::Error> {
    let (old_text, new_text) = (old.concat(), new.concat());
    let mut options = git2::DiffOptions::new();
    options.context_lines(0).force_text(true);
    let patch = git2::Patch::from_buffers(&old_text, None, &new_text, None, Some(&mut options))?;
    // A hunk's start counts from 1, but for an empty side it names the line before.
    let range = |start: u32, length: u32| {
        let start = (start - u32::from(length > 0)) as usize;
        start..start + length as usize
    };
    (0..patch.num_hunks())
        .map(|index| {
            let (hunk, _) = patch.hunk(index)?;
            Ok(Hunk {
                old: range(hunk.old_start(), hunk.old_lines()),
                new: &new[range(hunk.new_start(), hunk.new_lines())],
            })
        })
        .collect()
}

fn only_insertions<'a>(old: &[&[u8]], mut new: &'a [&'a [u8]]) -> Option<Vec<Hunk<'a>>> {
    let mut found = Vec::new();
    for (at, kept) in old.iter().enumerate() {
        let inserted = new.iter().position(|line| line == kept)?;
        found.push(Hunk { old: at..at, new: &new[..inserted] });
        new = &new[inserted + 1..];
    }
    found.push(Hunk { old: old.len()..old.len(), new });
    found.retain(|hunk| !hunk.new.is_empty());
    Some(found)
}
