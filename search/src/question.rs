//! A question in plain words, as weighted terms.

use std::collections::{BTreeMap, BTreeSet};

use tantivy::tokenizer::Token;
use ws_shared::problem::Problem;
use ws_shared::profile::{is_filler, year_in};
use ws_shared::text::is_unspaced;

use crate::terms::{initials, with_pairs};
use crate::words::{analyzer, tokens};

const MAX_BYTES: usize = 4096;
/// A character of unspaced text says less than a pair.
const LONE_CHARACTER: f32 = 0.2;
/// A report is named for the last year that it covers.
const EARLIER_YEAR: f32 = 0.3;

pub struct Question {
    pub(crate) terms: BTreeMap<String, f32>,
    /// For paths and names, where "North Star" may be one word, or its initials.
    pub(crate) name_terms: BTreeMap<String, f32>,
    /// For labels: its terms, and its pairs of them.
    pub(crate) pairs: BTreeSet<String>,
    /// The latest in it.
    pub(crate) year: Option<u32>,
    pub(crate) wants_figure: bool,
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
        let is_filler = |token: &&Token| is_filler(&typed(token));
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
        name_terms.extend(
            all.iter().filter_map(|token| Some((initials(query[token.offset_from..token.offset_to].chars())?, 1.0))),
        );
        let mut pairs = BTreeSet::new();
        with_pairs(&mut analyzer(), query, |term| pairs.extend([term.to_owned()]));
        let asks_how_much =
            all.windows(2).any(|pair| typed(&pair[0]) == "how" && ["much", "many"].contains(&typed(&pair[1]).as_str()));
        Ok(Self { terms, name_terms, pairs, year: last_year, wants_figure: last_year.is_some() || asks_how_much })
    }
}
