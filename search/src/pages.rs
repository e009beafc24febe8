//! Which passages of a file to show. Once the file is chosen, what a passage is headed counts more than what it mentions.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use tantivy::{DocAddress, Term};

use crate::index::{Index, Posting};
use crate::question::Question;
use crate::rank::{rarity, saturated};
use crate::terms::is_pair;
use crate::{Snippet, Text};

const SNIPPETS: usize = 3;
/// What a term in a label counts for, and a pair of them, beside a term in the text.
const LABEL: f32 = 1.0;
const PAIR: f32 = 0.5;
/// A long question's rarest words are its wording, not its subject.
const MAX_RARITY: f32 = 4.0;
/// For a term that is in no label anywhere.
const UNLABELLED: f32 = 0.02;
/// What a passage that is all table gains, if the question asks for a figure.
const TABLE: f32 = 1.5;

pub struct Pages {
    /// By the file.
    scores: HashMap<u64, HashMap<DocAddress, f32>>,
    /// Of each term.
    weights: BTreeMap<String, f32>,
    wants_figure: bool,
}

impl Pages {
    pub fn of(index: &Index, question: &Question, files: &[u64]) -> Result<Self> {
        let (passages, mean_length) = index.passage_sizes()?;
        let mut scores: HashMap<_, HashMap<_, _>> = files.iter().map(|file| (*file, HashMap::new())).collect();
        let mut add = |postings: &[Posting], score: &dyn Fn(&Posting) -> f32| {
            for own in postings.chunk_by(|one, next| one.file == next.file) {
                if let Some(entries) = scores.get_mut(&own[0].file) {
                    own.iter().for_each(|posting| *entries.entry(posting.entry).or_default() += score(posting));
                }
            }
        };
        let labelled = |term: &str| index.postings(Term::from_field_text(index.fields.labels, term));
        let mut weights = BTreeMap::new();
        for (term, weight) in &question.terms {
            let (found, labels) = (index.postings(Term::from_field_text(index.fields.body, term))?, labelled(term)?);
            // A word that labels things names something that can be looked up.
            let share = labels.len() as f32 / found.len().max(1) as f32;
            let weight = weight * rarity(found.len(), passages).min(MAX_RARITY) * (share + UNLABELLED).sqrt();
            add(&found, &|posting| weight * saturated(posting.frequency as f32, posting.length as f32 / mean_length));
            add(&labels, &|_| weight * LABEL);
            weights.insert(term.clone(), weight);
        }
        for pair in question.pairs.iter().filter(|term| is_pair(term)) {
            let labels = labelled(pair)?;
            let weight = PAIR * rarity(labels.len(), passages).min(MAX_RARITY);
            add(&labels, &|_| weight);
        }
        Ok(Self { scores, weights, wants_figure: question.wants_figure })
    }

    /// Best first, and each from another page.
    pub fn snippets(&self, index: &Index, file: u64, text: &Text) -> Result<Vec<Snippet>> {
        let (mut best, mut snippets) = (Vec::new(), Vec::<Snippet>::new());
        for (entry, score) in self.scores.get(&file).into_iter().flatten() {
            let table = if self.wants_figure { index.table_share(*entry) } else { 0.0 };
            best.push((score * (1.0 + TABLE * table), *entry));
        }
        best.sort_unstable_by(|one, other| other.0.total_cmp(&one.0).then(one.1.cmp(&other.1)));
        let mut later = Vec::new();
        for (_, entry) in best.into_iter().take(4 * SNIPPETS) {
            let passage = index.passage(entry)?;
            if passage.page.is_some() && snippets.iter().any(|shown| shown.page == passage.page) {
                later.push(passage);
            } else if snippets.len() < SNIPPETS {
                snippets.extend(text.snippet(&passage, &self.weights));
            }
        }
        let room = SNIPPETS - snippets.len();
        snippets.extend(later.iter().filter_map(|passage| text.snippet(passage, &self.weights)).take(room));
        Ok(snippets)
    }
}
