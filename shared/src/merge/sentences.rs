//! Merging prose in which both sides changed one line, which is often a whole paragraph.

use unicode_segmentation::UnicodeSegmentation;

use super::pairs::{Pairs, shared_parts, sorted};
use super::sequence::{self, BASE, HEAD, Nature, OURS};
use super::{Versions, digest, uncontested};
use crate::text::is_unspaced;

/// Each text is empty or ends in a newline.
pub fn merge(texts: Versions) -> Option<Vec<u8>> {
    let [base, head, ours] =
        texts.map(|text| Some(str::from_utf8(text).ok()?.split_inclusive('\n').collect::<Vec<_>>()));
    let lines = [base?, head?, ours?];
    let parts = |line: &str| sorted(sentences(line).into_iter().map(|sentence| digest(sentence.trim_end())));
    let [head, ours] = [HEAD, OURS].map(|side| {
        let (old, new) = (&lines[BASE], &lines[side]);
        let same = Pairs::none(old.len(), new.len()).by_diff(|at| digest(old[at]), |at| digest(new[at]))?;
        Some(same.by_place(|base, at| shared_parts(&parts(old[base]), &parts(new[at]))))
    });
    let (identity, is_unchanged) = (
        |side: usize, at: usize| digest(lines[side][at]),
        |side: usize, base: usize, at: usize| lines[BASE][base] == lines[side][at],
    );
    let mut merged = String::new();
    for origin in sequence::merge(Nature::Parts, lines[BASE].len(), [&head?, &ours?], identity, is_unchanged)? {
        match [BASE, HEAD, OURS].map(|side| origin[side].map(|at| lines[side][at])) {
            [Some(base), Some(head), Some(ours)] => match uncontested([base, head, ours]) {
                Some(line) => merged += line,
                None => merged += &merge_line([base, head, ours])?,
            },
            [_, head, ours] => merged += head.or(ours)?,
        }
    }
    Some(merged.into())
}

/// Each with the space after it, but for the last.
fn sentences(line: &str) -> Vec<&str> {
    line.trim_end().split_sentence_bounds().collect()
}

fn merge_line(lines: [&str; 3]) -> Option<String> {
    let all = lines.map(sentences);
    let identity = |side: usize, at: usize| digest(all[side][at].trim_end());
    let [head, ours] = [HEAD, OURS].map(|side| {
        Pairs::none(all[BASE].len(), all[side].len()).by_diff(|at| identity(BASE, at), |at| identity(side, at))
    });
    let mut merged = String::new();
    for origin in sequence::merge(Nature::Parts, all[BASE].len(), [&head?, &ours?], identity, |_, _, _| true)? {
        let forms = [HEAD, OURS]
            .into_iter()
            .filter_map(|side| Some((all[side][origin[side]?], origin[side]? + 1 == all[side].len())));
        let (sentence, was_last) = forms.min_by_key(|(_, was_last)| *was_last)?;
        merged += sentence;
        merged.extend((was_last && !sentence.chars().any(is_unspaced)).then_some(' '));
    }
    let ends = lines.map(|line| &line[line.trim_end().len()..]);
    Some([merged.trim_end(), uncontested(ends).unwrap_or(ends[HEAD])].concat())
}
