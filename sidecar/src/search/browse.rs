//! The explorer's tools besides search. Each answer is short enough for a model to read.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use regex::RegexBuilder;
use ws_search::{Hit, Passage, Snippet, around};
use ws_shared::problem::{Code, Problem};
use ws_shared::text::{count, one_line, truncate};

use super::corpus::Corpus;

const ANSWER_BYTES: usize = 6000;
const MAX_MATCHES: usize = 30;
const MATCHES_A_FILE: usize = 5;
const MAX_PATTERN_BYTES: usize = 1 << 20;
const MAX_QUOTE_BYTES: usize = 4000;

fn shortened(lines: impl Iterator<Item = String>) -> String {
    let mut answer = String::new();
    for line in lines {
        if !answer.is_empty() && answer.len() + line.len() > ANSWER_BYTES {
            return answer + "[there is more]\n";
        }
        answer += &format!("{}\n", truncate(&line, ANSWER_BYTES));
    }
    answer
}

pub fn list(corpus: &Corpus, folder: &str) -> String {
    let mut entries = BTreeMap::<_, usize>::new();
    for path in corpus.within(folder).map(|path| path.as_str()) {
        let below = path[folder.len()..].trim_start_matches('/');
        *entries
            .entry(below.find('/').map_or(path, |slash| &path[..=path.len() - below.len() + slash]))
            .or_default() += 1;
    }

    let line = |(path, files): (&str, usize)| match path.ends_with('/') {
        true => format!("{} ({})", one_line(path), count(files, "file")),
        false => one_line(path).into(),
    };
    shortened(entries.into_iter().map(line))
}

pub fn manifest(corpus: &Corpus, within: &str) -> String {
    shortened(corpus.within(within).filter_map(|path| serde_json::to_string(corpus.large(path)?).ok()))
}

/// Out of time it fails, as a part of the matches would pass for all.
pub fn grep(corpus: &Corpus, pattern: &str, within: &str, time: Duration) -> Result<Vec<Hit>, Problem> {
    let built = RegexBuilder::new(pattern).case_insensitive(true).size_limit(MAX_PATTERN_BYTES).build();
    let pattern = built.map_err(|error| Problem::invalid(error.to_string(), "give a regular expression"))?;
    let (mut hits, mut room, started) = (Vec::new(), MAX_MATCHES, Instant::now());
    for path in corpus.within(within) {
        let text = corpus.text_of(path);
        let matches = text.lines().take_while(|_| started.elapsed() < time).filter_map(|line| {
            let words = text.content[line.bytes].trim_end();
            Some(Snippet { line: line.line, page: line.page, text: around(words, pattern.find(words)?.start()).into() })
        });
        let snippets: Vec<_> =
            matches.take(if path.as_str() == within { room } else { room.min(MATCHES_A_FILE) }).collect();
        if started.elapsed() >= time {
            return Err(Problem::invalid(
                "that grep takes too long",
                "give a path or a simpler pattern, or use search",
            ));
        }
        room -= snippets.len();
        hits.extend((!snippets.is_empty()).then(|| Hit { path: path.to_string(), snippets, text: text.extracted_at }));
        if room == 0 {
            break;
        }
    }
    Ok(hits)
}

/// Numbered lines from a line or a page on, and the first of them as a hit.
pub fn read(corpus: &Corpus, path: &str, line: Option<usize>, page: Option<u32>) -> Result<(String, Hit), Problem> {
    let path = corpus.find(path)?;
    let text = corpus.text_of(path);
    let snippet =
        |own: Passage| Snippet { line: own.line, page: own.page, text: text.content[own.bytes].trim().into() };
    let from =
        text.lines().skip_while(|own| line.map_or(own.page < page && own.page.is_some(), |line| own.line < line));
    let mut lines = from.map(snippet).filter(|own| !own.text.is_empty()).peekable();
    let nothing = || {
        Problem::new(Code::NotFound, format!("'{path}' has no text there"), "see the manifest, or read an earlier part")
    };
    let first =
        lines.peek().map(|first| Snippet { text: around(&first.text, 0).into(), ..*first }).ok_or_else(nothing)?;
    let mut last_page = None;
    let shown = shortened(lines.map(|own| {
        let mark =
            own.page.filter(|page| last_page.replace(*page) != Some(*page)).map(|page| format!("[page {page}]\n"));
        format!("{}{}: {}", mark.unwrap_or_default(), own.line, own.text)
    }));
    Ok((shown, Hit { path: path.to_string(), snippets: vec![first], text: text.extracted_at.clone() }))
}

/// The snippet is the file's own text, not the quote.
pub fn locate(corpus: &Corpus, path: &str, quote: &str) -> Result<Hit, Problem> {
    let path = corpus.find(path)?;
    let (text, words) =
        (corpus.text_of(path), Vec::from_iter(truncate(quote, MAX_QUOTE_BYTES).split_whitespace().map(regex::escape)));
    let pattern = RegexBuilder::new(&words.join(r"\s+")).build().ok().filter(|_| !words.is_empty());
    let snippet = pattern.and_then(|pattern| pattern.find(&text.content)).and_then(|found| {
        let line = text.lines().find(|line| line.bytes.contains(&found.start()))?;
        Some(Snippet { line: line.line, page: line.page, text: found.as_str().replace("\r\n", "\n") })
    });
    let absent = || {
        Problem::new(
            Code::NotFound,
            format!("'{path}' does not say {:?}", truncate(quote, 100)),
            "copy the words exactly, without line numbers",
        )
    };
    Ok(Hit { path: path.to_string(), snippets: vec![snippet.ok_or_else(absent)?], text: text.extracted_at })
}
