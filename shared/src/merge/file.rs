//! Choosing how a file is merged. Lines come first, and then what its type is made of: keys, cells or sentences.

use super::structure::{self, Format};
use super::{Repeats, Versions, changed_side, merge_with, sentences, table, within_frames};
use crate::content::TextKind;
use crate::path::WsPath;

const FENCE: &[u8] = b"---\n";

/// None if the two sides conflict.
pub fn merge(path: &WsPath, repeats: Repeats, texts @ [base, head, ours]: [&[u8]; 3]) -> Option<Vec<u8>> {
    if base == head || base == ours {
        return Some(if base == head { ours } else { head }.to_vec());
    }
    let kind = TextKind::of(path);
    with_plain_line_ends(texts, |texts| {
        within_frames(texts, |texts @ [base, head, ours]| {
            let by_lines = merge_with(repeats, kind, base, head, ours);
            match Format::of(path) {
                Some(format) => structure::merge(format, texts, by_lines),
                None if path.has_extension_among(&["csv"]) => table::merge(b",;\t|", repeats, texts, by_lines),
                None if path.has_extension_among(&["tsv"]) => table::merge(b"\t", repeats, texts, by_lines),
                None if kind == TextKind::Prose => match texts.map(front_matter_and_body) {
                    [Some(base), Some(head), Some(ours)] => with_front_matter(repeats, [base, head, ours]),
                    _ => by_lines.or_else(|| sentences::merge(texts)),
                },
                None => by_lines,
            }
        })
    })
}

/// The YAML between two fences at the top of a text, and what follows them.
fn front_matter_and_body(text: &[u8]) -> Option<[&[u8]; 2]> {
    let rest = text.strip_prefix(FENCE)?;
    let lines = rest.split_inclusive(|byte| *byte == b'\n');
    let (front, rest) = rest.split_at(lines.take_while(|line| *line != FENCE).map(<[u8]>::len).sum());
    Some([front, rest.strip_prefix(FENCE)?])
}

fn with_front_matter(repeats: Repeats, texts: [[&[u8]; 2]; 3]) -> Option<Vec<u8>> {
    let by_lines = |[base, head, ours]: Versions| merge_with(repeats, TextKind::Prose, base, head, ours);
    let [fronts, bodies] = [0, 1].map(|part| texts.map(|text| text[part]));
    let front = structure::merge(Format::Yaml, fronts, by_lines(fronts))?;
    let body = by_lines(bodies).or_else(|| sentences::merge(bodies))?;
    Some([FENCE, &front, FENCE, &body].concat())
}

/// So that a side that only changed the line ends has changed no line. Mixed ones are left as they are.
fn with_plain_line_ends(texts: Versions, merge: impl FnOnce(Versions) -> Option<Vec<u8>>) -> Option<Vec<u8>> {
    let has = |text: &[u8], is_crlf| {
        let mut lines = text.split_inclusive(|byte| *byte == b'\n');
        lines.any(|line| line.ends_with(b"\n") && line.ends_with(b"\r\n") == is_crlf)
    };
    let [base, head, ours] = texts.map(|text| (has(text, true), has(text, false)));
    if [base, head, ours].contains(&(true, true)) || !(base.0 || head.0 || ours.0) {
        return merge(texts);
    }
    let plain = texts.map(|text| with_line_ends(text, b"\r\n", b"\n"));
    let merged = merge(plain.each_ref().map(Vec::as_slice))?;
    // A text of one line shows no preference.
    let is_crlf = |(crlf, lf): (bool, bool)| crlf || !lf && base.0;
    let wants_crlf = changed_side(base.0, is_crlf(head), is_crlf(ours));
    Some(if wants_crlf { with_line_ends(&merged, b"\n", b"\r\n") } else { merged })
}

fn with_line_ends(text: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let lines = text.split_inclusive(|byte| *byte == b'\n');
    let parts = lines.flat_map(|line| line.strip_suffix(old).map_or([line, b""], |body| [body, new]));
    parts.flatten().copied().collect()
}
