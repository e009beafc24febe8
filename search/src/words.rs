//! Cutting text into the terms of the index.

use std::ops::Range;

use tantivy::tokenizer::{AsciiFoldingFilter, LowerCaser, Stemmer, TextAnalyzer, Token, TokenStream, Tokenizer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use ws_shared::text::is_unspaced;

const MAX_WORD_BYTES: usize = 64;

/// Part of the character before it: an accent, a soft hyphen, a kana's voicing mark, or the end of a Korean syllable.
fn is_attached(c: char) -> bool {
    !c.is_ascii() && (is_combining_mark(c) || matches!(c, '\u{ad}' | '\u{ff9e}' | '\u{ff9f}' | '\u{1160}'..='\u{11ff}'))
}

/// One spelling for what is composed or not, wide or narrow, and accented or not.
fn normalized(word: &str) -> impl Iterator<Item = char> {
    let is_optional = |c: &char| *c == '\u{ad}' || *c < '\u{700}' && is_combining_mark(*c);
    word.nfkd().filter(move |c| !is_optional(c)).map(|c| if c == 'ς' { 'σ' } else { c }).nfc()
}

/// Unspaced text gives each character and each pair. A word in camel case also gives its parts.
pub fn words(text: &str) -> Vec<Range<usize>> {
    let (mut words, mut start, mut last_unspaced) = (Vec::new(), None, None);
    let mut characters = text.char_indices().filter(|(_, c)| !is_attached(*c)).chain([(text.len(), ' ')]).peekable();
    while let Some((at, c)) = characters.next() {
        let is_wide = (is_unspaced(c) || ('\u{1100}'..'\u{1160}').contains(&c)) && c.is_alphanumeric();
        if c.is_alphanumeric() && !is_wide {
            start.get_or_insert(at);
        } else if let Some(start) = start.take().filter(|start| at - start <= MAX_WORD_BYTES) {
            let is_possessive = &text[start..at] == "s" && text[..start].ends_with(['\'', '’']);
            if !is_possessive {
                split(text, start..at, &mut words);
            }
        }
        let before = std::mem::replace(&mut last_unspaced, is_wide.then_some(at));
        if let Some((end, _)) = characters.peek().filter(|_| is_wide) {
            words.extend(before.into_iter().chain([at]).map(|start| start..*end));
        }
    }
    words
}

/// "report2024" is two words, "3M" and "Q2" are one, and "2024Q2" is "2024" and "Q2".
fn split(text: &str, word: Range<usize>, words: &mut Vec<Range<usize>>) {
    let mut start = word.start;
    let mut runs =
        text.as_bytes()[word].chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit()).peekable();
    while let Some(run) = runs.next() {
        let is_code = |next: &&[u8]| match run[0].is_ascii_digit() {
            true => run.len() <= 2 && next.len() == 1,
            false => run.len() == 1 && next.len() <= 2,
        };
        let end = start + run.len() + runs.next_if(is_code).map_or(0, <[u8]>::len);
        words.push(start..end);
        let is_hump =
            |at: &usize| text.as_bytes()[at - 1].is_ascii_lowercase() && text.as_bytes()[*at].is_ascii_uppercase();
        let mut part = start;
        for at in (start + 1..end).filter(is_hump) {
            words.push(std::mem::replace(&mut part, at)..at);
        }
        words.extend((part > start).then_some(part..end));
        start = end;
    }
}

#[derive(Clone, Default)]
struct Words(Token);

struct WordStream<'a> {
    text: &'a str,
    words: std::vec::IntoIter<Range<usize>>,
    token: &'a mut Token,
}

impl Tokenizer for Words {
    type TokenStream<'a> = WordStream<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> WordStream<'a> {
        self.0.reset();
        WordStream { text, words: words(text).into_iter(), token: &mut self.0 }
    }
}

impl TokenStream for WordStream<'_> {
    fn advance(&mut self) -> bool {
        let Some(word) = self.words.next() else { return false };
        (self.token.offset_from, self.token.offset_to) = (word.start, word.end);
        self.token.position = self.token.position.wrapping_add(1);
        match &self.text[word] {
            plain if plain.is_ascii() => plain.clone_into(&mut self.token.text),
            other => self.token.text = normalized(other).collect(),
        }
        true
    }

    fn token(&self) -> &Token {
        self.token
    }

    fn token_mut(&mut self) -> &mut Token {
        self.token
    }
}

/// Case, accents and English endings make no difference.
pub fn analyzer() -> TextAnalyzer {
    TextAnalyzer::builder(Words::default())
        .filter(LowerCaser)
        .filter(AsciiFoldingFilter)
        .filter(Stemmer::default())
        .build()
}

pub fn tokens(text: &str) -> Vec<Token> {
    let mut tokens = Vec::new();
    analyzer().token_stream(text).process(&mut |token| tokens.push(token.clone()));
    tokens
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_codes_and_unspaced_text_fall_into_words() {
        let cut = |text: &str| Vec::from_iter(words(text).into_iter().map(|word| &text[word])).join(" ");
        assert_eq!(cut("3M's report2024_2024Q2.pdf"), "3M report 2024 2024 Q2 pdf");
        assert_eq!(cut("parseConfig(é)"), "parseConfig parse Config é");
        assert_eq!(cut("东京都、a猫"), "东 东京 京 京都 都 a 猫");
    }

    #[test]
    fn each_spelling_of_a_word_gives_the_same_terms() {
        let terms = |text: &str| Vec::from_iter(tokens(text).into_iter().map(|token| token.text));
        for text in ["Zürich résumé", "ガイド", "한국어"] {
            assert_eq!(terms(&text.nfd().collect::<String>()), terms(text));
        }
        assert_eq!(terms("ｶﾞｲﾄﾞ ＡＢＣ Αθήνα"), terms("ガイド abc αθηνα"));
        assert_eq!(terms("ΟΔΟΣ שָׁלוֹם co\u{ad}operation"), terms("οδός שלום cooperation"));
        assert_ne!(terms("ガイド"), terms("カイト"));
    }
}
