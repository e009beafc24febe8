//! Whom a text is about: the runs of capitalised words in its opening that the rest of it uses as names.

use std::collections::HashMap;

use super::{OPENING_BYTES, is_filler};
use crate::document::is_mark;
use crate::text::truncate;

/// By then it is plain which names recur.
const COUNTED_BYTES: usize = 200_000;
const MAX_WORDS: usize = 4;
const MAX_NAMES: usize = 5;
const FEWEST_MENTIONS: f32 = 3.0;
/// They have capitals, and name nobody.
const NO_NAMES: [&str; 30] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
    "inc",
    "ltd",
    "llc",
    "plc",
    "co",
    "corp",
    "corporation",
    "gmbh",
    "table",
    "contents",
    "page",
];
const ARTICLES: [&str; 7] = ["the", "this", "our", "a", "an", "its", "these"];

#[derive(Clone, Debug, PartialEq)]
pub struct Name {
    pub words: String,
    /// Each weighed by how surely it is of a name.
    pub mentions: f32,
}

#[derive(Default)]
struct Tally<'a> {
    written: &'a str,
    capitalised: f32,
    in_lower_case: f32,
    /// As in "the Company" and "Section 4".
    as_a_kind: f32,
    as_a_name: f32,
}

/// Words, and each mark that ends a name. A space, a hyphen and an ampersand do not.
fn pieces(line: &str) -> Vec<(usize, &str)> {
    let (mut pieces, mut start) = (Vec::new(), None);
    for (at, c) in line.char_indices().chain([(line.len(), ' ')]) {
        if c.is_alphanumeric() {
            start.get_or_insert(at);
            continue;
        }
        pieces.extend(start.take().map(|start| (start, &line[start..at])));
        if !matches!(c, ' ' | '-' | '&') || line[at..].starts_with("  ") {
            pieces.push((at, &line[at..at + c.len_utf8()]));
        }
    }
    pieces
}

fn is_capitalised(word: &str) -> bool {
    word.len() > 1
        && word.contains(char::is_uppercase)
        && !is_filler(word)
        && !NO_NAMES.iter().any(|other| other.eq_ignore_ascii_case(word))
}

/// From each piece on, calls `each` for ever longer runs, until it returns false. It gets the run in lower case and as
/// it is written, and the pieces before, in and after it.
fn runs<'a>(line: &'a str, mut each: impl FnMut(&str, &'a str, [&[(usize, &'a str)]; 3]) -> bool) {
    let (pieces, mut key) = (pieces(line), String::new());
    for start in 0..pieces.len() {
        key.clear();
        for end in start..pieces.len().min(start + MAX_WORDS) {
            let (at, word) = pieces[end];
            key.extend(word.chars().flat_map(char::to_lowercase).chain([' ']));
            if !each(
                &key,
                &line[pieces[start].0..at + word.len()],
                [&pieces[..start], &pieces[start..=end], &pieces[end + 1..]],
            ) {
                break;
            }
        }
    }
}

/// A table's cells and a comment's label have capitals of their own.
fn is_prose(line: &str) -> bool {
    !is_mark(line) && !line.starts_with(['[', '|'])
}

/// The most mentioned first.
pub fn names(title: &str, text: &str) -> Vec<Name> {
    let mut tallies = HashMap::<String, Tally>::new();
    let word = |piece: Option<&(usize, &'_ str)>| piece.is_some_and(|(_, word)| is_capitalised(word));
    for line in truncate(text, OPENING_BYTES).lines().chain([title]).filter(|line| is_prose(line)) {
        runs(line, |key, written, [before, own, _]| {
            let is_name = !word(before.last()) && word(own.last());
            if is_name {
                tallies.entry(key.into()).or_insert(Tally { written, ..Tally::default() });
            }
            is_name
        });
    }
    for line in truncate(text, COUNTED_BYTES).lines().filter(|line| !is_mark(line)) {
        runs(line, |key, written, around| tallies.get_mut(key).map(|tally| tally.count(written, around)).is_some());
    }
    let mut all = Vec::from_iter(
        tallies.iter().map(|(key, tally)| (tally.mentions(key.matches(' ').count()), key, tally.written)),
    );
    all.retain(|(mentions, ..)| *mentions >= FEWEST_MENTIONS);
    all.sort_by(|one, other| other.0.total_cmp(&one.0).then(one.1.cmp(other.1)));
    let mut chosen = Vec::<(f32, &String, &str)>::new();
    for one in all {
        if chosen.len() < MAX_NAMES
            && !chosen.iter().any(|(_, longer, _)| format!(" {longer}").contains(&format!(" {}", one.1)))
        {
            chosen.push(one);
        }
    }
    chosen.into_iter().map(|(mentions, _, written)| Name { words: written.into(), mentions }).collect()
}

impl<'a> Tally<'a> {
    fn count(&mut self, written: &'a str, [before, own, after]: [&[(usize, &str)]; 3]) {
        let word = |pieces: &[(usize, &'_ str)], at: usize| {
            pieces.get(at).map_or(String::new(), |(_, word)| (*word).to_owned())
        };
        let (last, next) = (word(before, before.len().wrapping_sub(1)), word(after, 0));
        if !own.iter().all(|(_, word)| is_capitalised(word)) {
            self.in_lower_case += 1.0;
            return;
        } else if is_capitalised(&last) {
            return;
        }
        self.capitalised += 1.0;
        if !self.written.contains(char::is_lowercase) && last.starts_with(char::is_lowercase) {
            self.written = written;
        }
        if ARTICLES.iter().any(|article| article.eq_ignore_ascii_case(&last))
            || next.starts_with(|c: char| c.is_ascii_digit()) && next.len() != 4
        {
            self.as_a_kind += 1.0;
        } else if matches!(next.as_str(), "'" | "’") && word(after, 1) == "s" {
            self.as_a_name += 10.0;
        } else if is_capitalised(&next) {
            self.as_a_name += 0.5;
        } else {
            // Any word has a capital at the start of a sentence.
            self.as_a_name += if last.starts_with(char::is_lowercase) { 3.0 } else { 1.0 };
        }
    }

    fn mentions(&self, words: usize) -> f32 {
        let all = self.capitalised.max(1.0);
        self.as_a_name
            * (1.0 - self.as_a_kind / all)
            * (all / (all + 5.0 * self.in_lower_case)).powi(2)
            * (1 + words) as f32
            / 2.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_told_from_a_heading_a_defined_term_and_a_reference() {
        let text = "ANNUAL REPORT\nLARK & SPUR, INC.\nSection 1\nFees rose in March. The Company paid the fees, says Section 2.\n\
            Lark & Spur's boats serve the Company. This annual report was written by Lark & Spur for the Company.\n";
        assert_eq!(Vec::from_iter(names("", text).into_iter().map(|name| name.words)), ["Lark & Spur"]);
    }
}
