//! Terms that are made of several words, in the same way for a text and for a question.

use std::collections::BTreeMap;

use tantivy::tokenizer::{TextAnalyzer, TokenStream};
use ws_shared::profile::{Name, is_filler};

use crate::words::tokens;

/// A name that is as prominent as can be is in the index so many times.
pub const NAME_STEPS: f32 = 10.0;
/// A text that mentions a name less is not plainly about it.
const SURE_MENTIONS: f32 = 20.0;

/// A line's terms, and one for each two that are neighbours. Their order does not count, so that "income statement"
/// meets "Statements of Income".
pub fn with_pairs(analyzer: &mut TextAnalyzer, line: &str, mut each: impl FnMut(&str)) {
    let mut last = String::new();
    analyzer.token_stream(line).process(&mut |token| {
        if !is_filler(&line[token.offset_from..token.offset_to]) && token.text.contains(char::is_alphabetic) {
            each(&token.text);
            if !last.is_empty() {
                each(&format!("{}+{}", last.as_str().min(&token.text), last.as_str().max(&token.text)));
            }
            token.text.clone_into(&mut last);
        }
    });
}

pub fn is_pair(term: &str) -> bool {
    term.contains('+')
}

/// "JPM" meets "JPMorgan", "AMD" "Advanced Micro Devices", and "JnJ" "Johnson & Johnson".
pub fn initials(capitals: impl Iterator<Item = char>) -> Option<String> {
    Some(format!("^{}", String::from_iter(capitals.filter(|c| c.is_uppercase())))).filter(|all| all.chars().count() > 2)
}

/// The terms of those whom a text is about, each as often as its name is prominent.
pub fn of_names(names: &[Name]) -> String {
    let (most, mut weights) = (names.first().map_or(0.0, |name| name.mentions).max(SURE_MENTIONS), BTreeMap::new());
    for Name { words, mentions } in names {
        let parts = Vec::from_iter(words.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty()));
        let plain = tokens(words).into_iter().chain(tokens(&parts.concat().to_lowercase())).map(|token| token.text);
        let mixed = parts.iter().filter(|part| part.contains(char::is_lowercase)).map(|part| initials(part.chars()));
        let first_letters = initials(parts.iter().filter_map(|part| part.chars().next()));
        for term in plain.chain(mixed.chain([first_letters]).flatten()) {
            weights.entry(term).or_insert(((mentions / most).sqrt() * NAME_STEPS).round() as usize);
        }
    }
    weights.into_iter().map(|(term, times)| (term + " ").repeat(times)).collect()
}
