//! What a text is, judged from itself: whom it is about, its year, its headings and its tables. Search ranks by these,
//! and the manifest lists them. They are guesses from capitals, repetition and layout, and know no subject matter.

mod names;
mod outline;

use std::collections::BTreeMap;

pub use names::{Name, names};
pub use outline::{captions, headings, is_heading, is_row};

/// A cover page, or a first paragraph, says what a file is about.
pub const OPENING_BYTES: usize = 3000;
/// Of the most mentioned year's mentions. A report compares its year with those before about as often as it names it.
const NEARLY_AS_OFTEN: f32 = 0.7;
const RARELY: f32 = 0.1;

/// English words that say nothing of a subject, in any case.
pub fn is_filler(word: &str) -> bool {
    const FILLERS: [&str; 61] = [
        "a", "about", "an", "and", "any", "are", "as", "at", "be", "been", "but", "by", "can", "could", "did", "do",
        "does", "for", "from", "had", "has", "have", "how", "i", "if", "in", "is", "it", "its", "me", "my", "of", "on",
        "or", "our", "please", "should", "so", "than", "that", "the", "their", "there", "these", "they", "this", "to",
        "was", "we", "were", "what", "when", "where", "which", "who", "why", "will", "with", "would", "you", "your",
    ];
    FILLERS.binary_search_by(|filler| filler.bytes().cmp(word.bytes().map(|byte| byte.to_ascii_lowercase()))).is_ok()
}

pub fn year_in(word: &str) -> Option<u32> {
    (word.len() == 4).then(|| word.parse().ok())?.filter(|year| (1900..2100).contains(year))
}

/// The years that a text mentions much, in order, each with its mentions as a share of the most.
#[derive(Default)]
pub struct Years(pub Vec<(u32, f32)>);

impl Years {
    pub fn of(text: &str) -> Self {
        let mut mentions = BTreeMap::<_, f32>::new();
        // A part of a longer figure is no year.
        let numbers = text.split(|c: char| !c.is_ascii_digit() && c != '.').map(|number| number.trim_matches('.'));
        numbers.filter_map(year_in).for_each(|year| *mentions.entry(year).or_default() += 1.0);
        let most = mentions.values().copied().fold(0.0, f32::max);
        let years = Vec::from_iter(
            mentions.into_iter().map(|(year, own)| (year, own / most)).filter(|(_, share)| *share >= RARELY),
        );
        // So many are a column of figures, or a history.
        Self(if years.len() > 20 { Vec::new() } else { years })
    }

    /// The one that it is about.
    pub fn main(&self) -> Option<u32> {
        self.0.iter().rfind(|(_, share)| *share >= NEARLY_AS_OFTEN).map(|(year, _)| *year)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_about_the_latest_year_that_it_mentions_much() {
        let year = |text: &str| Years::of(text).main();
        assert_eq!(
            year("In 2024, against 2023. 2023 2024 2023 FY2024 2023. Due in 2031; 0.2050 and 20251."),
            Some(2024)
        );
        assert_eq!(year(&String::from_iter((1950..2000).map(|number| format!("{number} ")))), None);
        assert!(is_filler("The") && is_filler("your") && !is_filler("tide"));
    }
}
