//! The lines of a text that label something: headings, and the rows of tables.

use std::collections::HashMap;

use super::is_filler;
use crate::document::{is_mark, page_opened_by};

const HEADING_BYTES: usize = 80;
const ROW_BYTES: usize = 200;
/// How many lines a caption may stand above its table's first row of figures.
const CAPTION_REACH: usize = 8;
/// A heading that comes more often runs across the pages.
const MOST_REPEATS: usize = 3;
const FEWEST_ROWS: usize = 5;

/// It is marked as one, or is short, capitalised, and no sentence.
pub fn is_heading(line: &str) -> bool {
    let line = line.trim_end();
    let mut long =
        line.split(|c: char| !c.is_alphabetic()).filter(|word| word.len() > 3 && !is_filler(word)).peekable();
    line.starts_with('#') && line.trim_start_matches('#').starts_with(' ')
        || line.len() <= HEADING_BYTES
            && line.starts_with(|c: char| c.is_alphanumeric() || matches!(c, '☒' | '☑'))
            && !line.contains("  ")
            && !line.ends_with(['.', ',', ';'])
            && long.peek().is_some()
            && long.all(|word| word.starts_with(char::is_uppercase))
}

/// Of a table with figures.
pub fn is_row(line: &str) -> bool {
    let line = line.trim();
    line.len() < ROW_BYTES
        && (line.contains("  ") || line.starts_with("| "))
        && line.matches(|c: char| c.is_ascii_digit()).nth(2).is_some()
}

fn bare(heading: &str) -> &str {
    heading.trim_start_matches(['#', '☒', '☑']).trim()
}

/// The first ones, which tell what kind of text it is. If some are marked as headings, only those count.
pub fn headings(text: &str, most: usize) -> Vec<&str> {
    let has_marked = text.lines().any(|line| line.starts_with("# ") || line.starts_with("## "));
    let mut found = Vec::new();
    for line in text.lines().filter(|line| (!has_marked || line.starts_with('#')) && is_heading(line)).map(bare) {
        if found.len() == most {
            break;
        } else if !found.contains(&line) {
            found.push(line);
        }
    }
    found
}

/// Of the largest tables, in their order, each with its page.
pub fn captions(text: &str, most: usize) -> Vec<(&str, Option<u32>)> {
    let mut repeats = HashMap::<_, usize>::new();
    text.lines().filter(|line| is_heading(line)).for_each(|line| *repeats.entry(line).or_default() += 1);
    // Between it and the figures come dates, units and the table's own headings.
    let is_caption = |line: &&str| {
        repeats.get(line).is_some_and(|times| *times <= MOST_REPEATS)
            && (line.starts_with('#') || line.contains(' '))
            && !line.ends_with(':')
            && (!line.contains(|c: char| c.is_ascii_digit()) || line.starts_with("Table "))
    };
    let (mut tables, mut page, mut above) = (Vec::<(usize, &str, Option<u32>)>::new(), None, Vec::new());
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        if is_mark(line) {
            (page, above) = (page_opened_by(line).or(page), Vec::new());
        } else if !is_row(line) {
            above.push(line);
        } else {
            let is_same = above.len() <= 3 && tables.last().is_some_and(|(.., own)| *own == page);
            let caption = above.drain(..).rev().take(CAPTION_REACH).filter(is_caption).max_by_key(|line| line.len());
            match tables.last_mut().filter(|_| is_same) {
                Some((rows, ..)) => *rows += 1,
                None => tables.push((1, caption.map_or("", bare), page)),
            }
        }
    }
    let mut largest = Vec::from_iter(
        tables.into_iter().enumerate().filter(|(_, (rows, caption, _))| *rows >= FEWEST_ROWS && !caption.is_empty()),
    );
    largest.sort_by_key(|(_, (rows, ..))| std::cmp::Reverse(*rows));
    let mut chosen = Vec::<(usize, &str, Option<u32>)>::new();
    for (at, (_, caption, page)) in largest {
        if chosen.len() < most && chosen.iter().all(|(_, other, _)| *other != caption) {
            chosen.push((at, caption, page));
        }
    }
    chosen.sort_unstable();
    chosen.into_iter().map(|(_, caption, page)| (caption, page)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headings_and_captions_are_found_by_their_looks() {
        let rows = "Berths  120  130\n".repeat(5);
        let text = format!(
            "<!-- page 1 -->\nANNUAL REPORT\nFees Rose Again.\n<!-- page 2 -->\nStatement of Fees\nAt March 31\n(in euros)\n{rows}"
        );
        assert_eq!(headings(&text, 2), ["ANNUAL REPORT", "Statement of Fees"]);
        assert_eq!(captions(&text, 3), [("Statement of Fees", Some(2))]);
        assert_eq!(headings("Dear Reader\n## The fees\n", 9), ["The fees"]);
    }
}
