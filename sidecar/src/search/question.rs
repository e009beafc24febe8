//! A question in plain words, as weighted terms.

use std::collections::BTreeMap;

use tantivy::tokenizer::Token;
use ws_shared::problem::Problem;
use ws_shared::text::is_unspaced;

use super::words::tokens;

const MAX_BYTES: usize = 4096;
const FILLERS: &str = "a about an and any are as at be been but by can could did do does for from had has have how i if \
    in is it its me my of on or our please should so than that the their there these they this to was we were what when \
    where which who why will with would you your";
/// A character of unspaced text says less than a pair.
const LONE_CHARACTER: f32 = 0.2;
/// A report is named for the last year that it covers.
const EARLIER_YEAR: f32 = 0.3;

pub struct Question {
    pub terms: BTreeMap<String, f32>,
    /// For paths, where "Best Buy" may be one word.
    pub name_terms: BTreeMap<String, f32>,
    pub has_year: bool,
}

pub fn year_in(term: &str) -> Option<u32> {
    term.parse().ok().filter(|year| term.len() == 4 && (1900..2100).contains(year))
}

impl Question {
    pub fn new(query: &str) -> Result<Self, Problem> {
        let all = if query.len() <= MAX_BYTES {
            tokens(query)
        } else {
            return Err(Problem::invalid(
                format!("the query is longer than {MAX_BYTES} bytes"),
                "keep its most telling words",
            ));
        };
        if all.is_empty() {
            return Err(Problem::invalid("the query has no words", "give some; to find punctuation, use grep"));
        }
        let typed = |token: &Token| query[token.offset_from..token.offset_to].to_lowercase();
        let is_filler = |token: &&Token| FILLERS.split(' ').any(|filler| filler == typed(token));
        let has_substance = !all.iter().all(|token| is_filler(&token));
        let weighed = |token: &Token| {
            let is_lone = token.text.chars().count() == 1 && token.text.contains(is_unspaced);
            (token.text.clone(), if is_lone { LONE_CHARACTER } else { 1.0 })
        };
        let mut terms: BTreeMap<_, _> =
            all.iter().filter(|token| !has_substance || !is_filler(token)).map(weighed).collect();
        for pair in all.windows(2).filter(|pair| pair[0].offset_to == pair[1].offset_from) {
            // As in "FY24".
            if ["fy", "cy"].contains(&pair[0].text.as_str()) && pair[1].text.len() == 2 {
                terms.insert(format!("20{}", pair[1].text), 1.0);
            }
        }
        let last_year = terms.keys().filter_map(|term| year_in(term)).max();
        let mut name_terms = terms.clone();
        for (term, weight) in &mut name_terms {
            if year_in(term).is_some_and(|year| Some(year) < last_year) {
                *weight = EARLIER_YEAR;
            }
        }
        for run in all.windows(2).chain(all.windows(3)) {
            if let [joined] = &tokens(&run.iter().map(typed).collect::<String>())[..] {
                name_terms.entry(joined.text.clone()).or_insert(1.0);
            }
        }
        Ok(Self { terms, name_terms, has_year: last_year.is_some() })
    }
}
