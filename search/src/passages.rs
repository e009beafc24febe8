//! A text as lines with their places, as passages to rank, and as snippets to show.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};
use ws_shared::content::{SNIFF_BYTES, is_binary};
use ws_shared::document::{ATTACHMENT, MARK_START, is_mark, page_opened_by};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::text::decode;

use crate::Snippet;
use crate::words::analyzer;

/// About a printed page.
const PASSAGE_BYTES: usize = 4000;
const SNIPPET_BYTES: usize = 300;
/// Of a file that is its own text.
const MAX_OWN_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Text {
    pub content: String,
    /// Where a folder has it, if it was extracted. Only then does it have marks.
    pub extracted_at: Option<String>,
    /// The document's own.
    pub title: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Passage {
    pub bytes: Range<usize>,
    /// Where it starts.
    pub line: usize,
    pub page: Option<u32>,
}

impl Text {
    /// None for a pointer, and for what is binary.
    pub fn own(file: impl Read) -> Option<Self> {
        let (mut file, mut bytes) = (file.take(MAX_OWN_BYTES), Vec::new());
        file.by_ref().take(SNIFF_BYTES as u64).read_to_end(&mut bytes).ok()?;
        if is_binary(&bytes) && Encoding::for_bom(&bytes).is_none() || Pointer::parse(&bytes).is_some() {
            return None;
        }
        file.read_to_end(&mut bytes).ok()?;
        Some(Self { content: decode(&bytes).into_owned(), ..Self::default() })
    }

    pub fn extracted(bytes: &[u8], place: String, title: String) -> Self {
        Self { content: UTF_8.decode(bytes).0.into_owned(), extracted_at: Some(place), title }
    }

    /// Each line but the marks, with its line end.
    pub fn lines(&self) -> impl Iterator<Item = Passage> {
        let (mut end, mut page) = (0, None);
        (1..).zip(self.content.split_inclusive('\n')).filter_map(move |(line, words)| {
            end += words.len();
            if self.extracted_at.is_some() && is_mark(words.trim_end()) {
                page = page_opened_by(words).or(page.filter(|_| !words[MARK_START.len()..].starts_with(ATTACHMENT)));
                return None;
            }
            Some(Passage { bytes: end - words.len()..end, line, page })
        })
    }

    /// None spans a mark. Only a line that is too long for one is cut.
    pub(crate) fn passages(&self) -> Vec<Passage> {
        let mut passages = Vec::<Passage>::new();
        for mut line in self.lines() {
            while line.bytes.len() > PASSAGE_BYTES {
                let start = line.bytes.start;
                let most = &self.content[start..self.content.floor_char_boundary(start + PASSAGE_BYTES)];
                line.bytes.start +=
                    most.trim_end_matches(char::is_alphanumeric).len().max(most.ceil_char_boundary(most.len() / 2));
                passages.push(Passage { bytes: start..line.bytes.start, ..line });
            }
            match passages.last_mut() {
                Some(last)
                    if last.bytes.end == line.bytes.start && line.bytes.end - last.bytes.start <= PASSAGE_BYTES =>
                {
                    last.bytes.end = line.bytes.end
                }
                _ => passages.push(line),
            }
        }
        passages
    }

    /// The passage's line with the most weight of terms. None if it has no term, as after a write.
    pub(crate) fn snippet(&self, passage: &Passage, weights: &BTreeMap<String, f32>) -> Option<Snippet> {
        let (mut analyzer, mut best) = (analyzer(), None::<(f32, Snippet)>);
        for (line, words) in (passage.line..).zip(self.content.get(passage.bytes.clone())?.lines()) {
            let (mut seen, mut weight, mut rarest) = (BTreeSet::new(), 0.0, (0.0, 0));
            analyzer.token_stream(words).process(&mut |token| {
                if let Some((_, own)) = weights.get_key_value(&token.text).filter(|(term, _)| seen.insert(*term)) {
                    weight += own;
                    rarest = if *own > rarest.0 { (*own, token.offset_from) } else { rarest };
                }
            });
            if weight > best.as_ref().map_or(0.0, |(most, _)| *most) {
                best = Some((weight, Snippet { line, page: passage.page, text: around(words, rarest.1).into() }));
            }
        }
        best.map(|(_, snippet)| snippet)
    }
}

/// The part of a line that shows a place in it.
pub fn around(line: &str, at: usize) -> &str {
    let start = at.saturating_sub(SNIPPET_BYTES / 3).min(line.len().saturating_sub(SNIPPET_BYTES));
    line[line.floor_char_boundary(start)..line.floor_char_boundary(start + SNIPPET_BYTES)].trim()
}
