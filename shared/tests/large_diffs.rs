//! A diff has a bound on its work. Ordinary edits of a large file stay within it.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use ws_shared::content::TextKind;
use ws_shared::merge::likeness::{distance, undoes};
use ws_shared::merge::{Repeats, line_ends, merge, merge_with, unified};

const ROWS: usize = 100_000;

type Lines = Vec<String>;

fn distinct() -> Lines {
    (0..ROWS).map(|row| format!("{},{row}\n", row * 7919 % ROWS)).collect()
}

/// As in JSON, where most lines are like many others.
fn mostly_repeated() -> Lines {
    (0..ROWS).map(|row| if row % 4 == 0 { format!("id {row}\n") } else { format!("field {}\n", row % 4) }).collect()
}

fn all_repeated() -> Lines {
    (0..ROWS).map(|row| format!("{}\n", row * row % 1009)).collect()
}

fn bytes(lines: &[String]) -> Vec<u8> {
    lines.concat().into_bytes()
}

fn appended(lines: &[String]) -> Vec<u8> {
    [bytes(lines), b"appended\n".into()].concat()
}

fn sorted(mut lines: Lines) -> Lines {
    lines.sort();
    lines
}

/// The first and last lines change too, so that no edit is found just by trimming the ends.
#[track_caller]
fn merges_with_an_append(base: Lines, edit: impl FnOnce(&mut Lines)) {
    let mut head = base.clone();
    edit(&mut head);
    let last = head.len() - 2;
    (head[0], head[last]) = ("first\n".into(), "last\n".into());
    let merged = merge(TextKind::Records, &bytes(&base), &bytes(&head), &appended(&base));
    assert!(merged.unwrap() == appended(&head));
}

#[test]
fn a_few_edits_merge_whatever_the_lines_are() {
    for base in [distinct(), mostly_repeated(), all_repeated()] {
        merges_with_an_append(base, |lines| (1..500).for_each(|edit| lines[edit * 199] = lines[edit].clone()));
    }
}

#[test]
fn large_blocks_that_come_go_or_move_merge() {
    for base in [distinct(), mostly_repeated()] {
        merges_with_an_append(base.clone(), |lines| drop(lines.drain(20_000..60_000)));
        merges_with_an_append(base.clone(), |lines| lines[10_000..90_000].rotate_left(30_000));
        let block = base[..40_000].iter().map(|line| line.replace("id", "new").replace(',', ";"));
        merges_with_an_append(base.clone(), |lines| drop(lines.splice(50_000..50_000, block)));
    }
}

#[test]
fn edits_all_through_a_file_merge() {
    merges_with_an_append(distinct(), |lines| lines.iter_mut().step_by(2).for_each(|line| line.insert(0, '+')));
    merges_with_an_append(mostly_repeated(), |lines| {
        lines.iter_mut().skip(1).step_by(8).for_each(|line| *line = "field 3\n".into());
    });
}

#[test]
fn insertions_alone_merge_however_many_they_are() {
    let base = all_repeated();
    let head: Lines = base.chunks(2).flat_map(|pair| [&base[7], &pair[0], &pair[1]]).cloned().collect();
    assert!(merge(TextKind::Records, &bytes(&base), &bytes(&head), &appended(&base)).unwrap() == appended(&head));
}

#[test]
fn a_large_file_that_was_reordered_does_not_merge() {
    let reversed = distinct().into_iter().rev().collect();
    for (base, head) in
        [(distinct(), sorted(distinct())), (distinct(), reversed), (all_repeated(), sorted(all_repeated()))]
    {
        let (base, head, ours) = (bytes(&base), bytes(&head), appended(&base));
        assert!(merge_with(Repeats::Keep, TextKind::Records, &base, &head, &ours).is_none());
        assert!(merge_with(Repeats::Drop, TextKind::Records, &base, &ours, &head).is_none());
    }
}

#[test]
fn a_small_file_that_was_sorted_still_merges() {
    let base = distinct()[..20_000].to_vec();
    let head = sorted(base.clone());
    assert!(merge(TextKind::Records, &bytes(&base), &bytes(&head), &appended(&base)).unwrap() == appended(&head));
}

#[test]
fn past_the_bound_no_reader_of_a_diff_is_misled() {
    let (old, new) = (bytes(&distinct()), bytes(&sorted(distinct())));
    assert_eq!(distance(&old, &new), usize::MAX);
    assert!(undoes(&old, &new, &appended(&sorted(distinct())), false));
    assert!(unified::format(&old, &new) == unified::NOT_SHOWN.as_bytes());
    let [old, new] = [old, new].map(|text| String::from_utf8(text).unwrap());
    assert!(line_ends::like(&old, &new.replace('\n', "\r\n")) == new);
}
