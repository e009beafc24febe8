//! Merging text by lines, and in `file` by what its type is made of. A merge is clean or it fails: no marker is ever
//! written. It also fails where a diff is past the bound on its work.

mod bound;
pub mod file;
mod hunks;
pub mod likeness;
pub mod line_ends;
pub(crate) mod pairs;
mod sentences;
mod sequence;
mod structure;
mod table;
pub mod unified;

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use hunks::{Hunk, hunks, lines};

use crate::content::{TextKind, is_binary};
use crate::lfs::pointer::BOM;

/// The largest text that is merged.
pub const MAX_MERGE_BYTES: u64 = 16 << 20;

/// Of all three versions together.
const SECOND_TRY_LINES: usize = 30_000;

/// What becomes of lines that both sides insert at one place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Repeats {
    /// Two writers each meant theirs.
    Keep,
    /// The head may hold some of this very edit, as when a change is undone twice.
    Drop,
}

pub fn merge(kind: TextKind, base: &[u8], head: &[u8], ours: &[u8]) -> Option<Vec<u8>> {
    merge_with(Repeats::Keep, kind, base, head, ours)
}

pub fn merge_with(repeats: Repeats, kind: TextKind, base: &[u8], head: &[u8], ours: &[u8]) -> Option<Vec<u8>> {
    within_frames([base, head, ours], |[base, head, ours]| {
        let [base_lines, head_lines, mut our_lines] = [base, head, ours].map(lines);
        if repeats == Repeats::Drop {
            our_lines = without_repeats(&base_lines, &head_lines, &our_lines)?;
        }
        let is_short = base_lines.len() + head_lines.len() + our_lines.len() <= SECOND_TRY_LINES;
        let as_git_would = || merge_as_git([base, head, &our_lines.concat()]).filter(|_| kind != TextKind::Records);
        let body =
            merge_lines(kind, &base_lines, &head_lines, &our_lines).or_else(|| is_short.then(as_git_would)?)?;
        let breaks_json = kind == TextKind::Code && is_json(head) && is_json(ours) && !is_json(&body);
        (!breaks_json).then_some(body)
    })
}

/// A text's three versions: the base, the head's and ours.
type Versions<'a> = [&'a [u8]; 3];

/// `merge` gets texts that have no BOM and end in a newline.
fn within_frames(texts: Versions, merge: impl FnOnce(Versions) -> Option<Vec<u8>>) -> Option<Vec<u8>> {
    let is_crlf =
        |text: &&[u8]| text.split_inclusive(|&byte| byte == b'\n').next().is_some_and(|line| line.ends_with(b"\r\n"));
    let newline: &[u8] = if texts.iter().any(is_crlf) { b"\r\n" } else { b"\n" };
    let [base, head, ours] = texts.map(|text| Framed::new(text, newline));
    let body = merge([&base.body, &head.body, &ours.body])?;

    let mut body = body.as_slice();
    if changed_side(base.lacks_last_newline, head.lacks_last_newline, ours.lacks_last_newline) {
        body = body.strip_suffix(newline).unwrap_or(body);
    }
    let bom = if changed_side(base.has_bom, head.has_bom, ours.has_bom) { BOM } else { b"" };
    Some([bom, body].concat())
}

/// What stands if at most one side changed something, or both did alike.
fn uncontested<T: PartialEq>([base, head, ours]: [T; 3]) -> Option<T> {
    if head == base { Some(ours) } else { (ours == base || ours == head).then_some(head) }
}

pub(crate) fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// Merges a flag, which cannot conflict.
pub fn changed_side(base: bool, head: bool, ours: bool) -> bool {
    if ours == base { head } else { ours }
}

/// A text with its two ends set aside, so that its first and last lines merge like the others.
struct Framed {
    has_bom: bool,
    body: Vec<u8>,
    lacks_last_newline: bool,
}

impl Framed {
    fn new(text: &[u8], newline: &[u8]) -> Self {
        let body = text.strip_prefix(BOM).unwrap_or(text);
        let lacks_last_newline = body.last().is_some_and(|&byte| byte != b'\n');
        let ending = if lacks_last_newline { newline } else { b"" };
        Self { has_bom: body.len() < text.len(), body: [body, ending].concat(), lacks_last_newline }
    }
}

fn is_json(text: &[u8]) -> bool {
    serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok()
}

fn without_repeats<'a>(base: &[&'a [u8]], head: &[&'a [u8]], ours: &[&'a [u8]]) -> Option<Vec<&'a [u8]>> {
    let (theirs, mut kept, mut done, mut next) = (hunks(base, head)?, Vec::new(), 0, 0);
    for hunk in hunks(base, ours)? {
        let at = hunk.old.start;
        kept.extend(&base[done..at]);
        next += at - done;
        let touching = theirs
            .get(theirs.partition_point(|other| other.old.end < at))
            .filter(|other| hunk.old.is_empty() && other.old.start <= at);
        let mut there = HashMap::<&[u8], usize>::new();
        touching.iter().flat_map(|other| other.new).for_each(|line| *there.entry(line).or_default() += 1);
        let is_repeat = hunk.new.iter().any(|line| !line.trim_ascii().is_empty() && there.contains_key(line));
        for line in &ours[next..next + hunk.new.len()] {
            match there.get_mut(line).filter(|left| is_repeat && **left > 0) {
                Some(left) => *left -= 1,
                None => kept.push(*line),
            }
        }
        (done, next) = (hunk.old.end, next + hunk.new.len());
    }
    kept.extend(&base[done..]);
    Some(kept)
}

/// Among repeated lines a diff has a choice. Edits that touch in ours may be apart in Git's.
fn merge_as_git(texts: Versions) -> Option<Vec<u8>> {
    // For those libgit2 may report success with a null result, which git2 would read.
    if texts.iter().any(|text| text.is_empty() || is_binary(text)) {
        return None;
    }
    let [base, head, ours] = texts.map(|text| {
        let mut input = git2::MergeFileInput::new();
        input.content(text);
        input
    });
    let merged = git2::merge_file(&base, &head, &ours, Some(git2::MergeFileOptions::new().patience(true))).ok()?;
    merged.is_automergeable().then(|| merged.content().to_vec())
}

/// Whether both insert at one place of a list that is kept in alphabetical order, and `ours` belongs first.
fn is_earlier_in_alphabet(base: &[&[u8]], ours: &Hunk, theirs: &Hunk) -> bool {
    let at = ours.old.start;
    let fits = |(before, after): (usize, usize)| {
        let (before, after) = (base.get(at.checked_sub(before)?..at)?, base.get(at..at + after)?);
        let all = [before, ours.new, theirs.new, after].concat();
        let is_list = all.iter().all(|line| !line.trim_ascii().is_empty());
        Some(is_list && all.iter().map(|line| line.to_ascii_lowercase()).is_sorted())
    };
    ours.old.is_empty() && ours.old == theirs.old && [(2, 1), (1, 2)].into_iter().filter_map(fits).any(|fits| fits)
}

fn merge_lines(kind: TextKind, base: &[&[u8]], head: &[&[u8]], ours: &[&[u8]]) -> Option<Vec<u8>> {
    let mut edits: Vec<Hunk> = hunks(base, head)?.into_iter().chain(hunks(base, ours)?).collect();
    // The sort is stable, so the head's insertion comes before ours at the same place.
    edits.sort_by_key(|hunk| (hunk.old.start, hunk.old.end));
    for second in (1..edits.len()).filter(|_| kind == TextKind::Prose) {
        if is_earlier_in_alphabet(base, &edits[second], &edits[second - 1]) {
            edits.swap(second - 1, second);
        }
    }
    let mut merged = Vec::<&[u8]>::new();
    let mut previous: Option<&Hunk> = None;
    for hunk in &edits {
        let done = previous.map_or(0, |previous| previous.old.end);
        if previous == Some(hunk) && !(kind == TextKind::Records && hunk.old.is_empty()) {
            continue;
        }
        // In code, as in Git, edits that touch are too close to trust.
        let touches = previous.is_some() && hunk.old.start == done;
        if hunk.old.start < done || touches && kind == TextKind::Code {
            return None;
        }
        merged.extend(base[done..hunk.old.start].iter().chain(hunk.new));
        previous = Some(hunk);
    }
    merged.extend(&base[previous.map_or(0, |last| last.old.end)..]);
    Some(merged.concat())
}
