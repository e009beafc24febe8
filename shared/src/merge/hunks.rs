//! The edits that turn one list of lines into another.

use std::ops::Range;

#[derive(Debug, PartialEq, Eq)]
pub struct Hunk<'a> {
    pub old: Range<usize>,
    pub new: &'a [&'a [u8]],
}

pub fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|&byte| byte == b'\n').collect()
}

/// In order, with at least one unchanged line between any two.
pub fn hunks<'a>(old: &[&[u8]], new: &'a [&'a [u8]]) -> Vec<Hunk<'a>> {
    let prefix = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let (old, new) = (&old[prefix..], &new[prefix..]);
    let suffix = old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
    let (old, new) = (&old[..old.len() - suffix], &new[..new.len() - suffix]);

    let whole = || vec![Hunk { old: 0..old.len(), new }];
    let mut found = match (old, new) {
        ([], []) => Vec::new(),
        ([], _) | (_, []) => whole(),
        _ => xdiff(old, new).unwrap_or_else(|_| whole()),
    };
    // Among many equal lines xdiff's shortcuts can see deletions where there are none.
    if found.iter().any(|hunk| !hunk.old.is_empty()) {
        found = only_insertions(old, new).unwrap_or(found);
    }
    for hunk in &mut found {
        hunk.old = hunk.old.start + prefix..hunk.old.end + prefix;
    }
    found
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
