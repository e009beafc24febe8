//! A file's score adds up its path, whom it is about, its title and opening, BM25 over the whole of it, and BM25 of its
//! best passage. All but the path count more if the file is about the question's year.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use tantivy::Term;
use ws_shared::path::is_within;

use crate::index::{File, Index};
use crate::question::Question;
use crate::terms::NAME_STEPS;

/// What each kind of evidence counts for.
const NAME: f32 = 3.0;
const SUBJECT: f32 = 3.0;
const TITLE: f32 = 0.3;
const OPENING: f32 = 0.2;
const WHOLE: f32 = 0.4;
const PASSAGE: f32 = 0.4;
/// Gained by being about the question's year, and again by mentioning it as often as any other.
const PERIOD: f32 = 0.2;
/// Taken from a matching name or subject for each year of its age, up to a limit, and from a name for each of its words.
const A_YEAR: f32 = 0.6;
const MAX_AGE: u32 = 10;
const A_NAME_WORD: f32 = 0.3;
const SHORT_QUESTION_TERMS: f32 = 4.0;

#[derive(Default)]
struct Evidence {
    name: f32,
    subject: f32,
    title: f32,
    opening: f32,
    whole: f32,
    passage: f32,
}

pub fn rarity(having: usize, all: usize) -> f32 {
    (1.0 + (all.saturating_sub(having) as f32 + 0.5) / (having as f32 + 0.5)).ln()
}

/// BM25 with its usual constants; `length` is relative to the mean.
pub fn saturated(frequency: f32, length: f32) -> f32 {
    frequency * 2.2 / (frequency + 1.2 * (0.25 + 0.75 * length))
}

/// The numbers of all files that match, best first.
pub fn best(index: &Index, question: &Question, within: &str) -> Result<Vec<u64>> {
    let (mut evidence, fields) = (HashMap::<u64, Evidence>::new(), index.fields);
    let mut weigh_field = |field, terms: &BTreeMap<String, f32>, note: fn(&mut Evidence, f32, u32)| -> Result<()> {
        for (term, weight) in terms {
            let postings = index.postings(Term::from_field_text(field, term))?;
            let score = weight * rarity(postings.len(), index.files.len());
            postings.iter().for_each(|one| note(evidence.entry(one.file).or_default(), score, one.frequency));
        }
        Ok(())
    };
    weigh_field(fields.name, &question.name_terms, |own, score, _| own.name += score)?;
    weigh_field(fields.title, &question.terms, |own, score, _| own.title += score)?;
    weigh_field(fields.opening, &question.terms, |own, score, _| own.opening += score)?;
    weigh_field(fields.subject, &question.name_terms, |own, score, steps| {
        own.subject = own.subject.max(score * steps as f32 / NAME_STEPS);
    })?;
    weigh_bodies(index, question, &mut evidence)?;

    let newest = |year: fn(&File) -> Option<u32>| {
        let newest = index.files.values().filter_map(year).max().filter(|_| question.year.is_none());
        move |file: &File| A_YEAR * newest.zip(year(file)).map_or(0, |(newest, own)| (newest - own).min(MAX_AGE)) as f32
    };
    let (name_age, age) = (newest(|file| file.name_year), newest(|file| file.year));
    let score = |file: &File, own: &Evidence| {
        // The many words of a long question are found all over a long text. Its few names must still count.
        let text = (OPENING * own.opening + WHOLE * own.whole + PASSAGE * own.passage)
            / (question.terms.len() as f32 / SHORT_QUESTION_TERMS).max(1.0).sqrt();
        let name = NAME * own.name - name_age(file) - A_NAME_WORD * file.name_words as f32;
        let mentions =
            file.years.iter().find(|(year, _)| Some(*year) == question.year).map_or(0.0, |(_, share)| *share);
        // A year in its path is surer than any guess, and has counted as a word of its name.
        let is_about = question.year.is_some() && file.year == question.year;
        let period = if file.name_year.is_some() { 0.0 } else { mentions + f32::from(is_about) };
        name.max(0.0)
            + ((SUBJECT * own.subject - age(file)).max(0.0) + TITLE * own.title + text) * (1.0 + PERIOD * period)
    };
    let known = evidence.iter().filter_map(|(number, evidence)| Some((*number, index.files.get(number)?, evidence)));
    let mut scored: Vec<_> = known
        .filter(|(_, file, _)| is_within(file.path.as_str(), within))
        .map(|(number, file, evidence)| (score(file, evidence), &file.path, number))
        .collect();
    scored.sort_unstable_by(|left, right| right.0.total_cmp(&left.0).then_with(|| left.1.cmp(right.1)));
    Ok(scored.into_iter().map(|(.., number)| number).collect())
}

fn weigh_bodies(index: &Index, question: &Question, evidence: &mut HashMap<u64, Evidence>) -> Result<()> {
    let (passages, mean_length) = index.passage_sizes()?;
    let passages_a_file = passages as f32 / index.files.len().max(1) as f32;
    let mut scores: Vec<_> =
        index.searcher().segment_readers().iter().map(|segment| vec![(0, 0.0); segment.max_doc() as usize]).collect();
    for (term, weight) in &question.terms {
        let postings = index.postings(Term::from_field_text(index.fields.body, term))?;
        let files: Vec<_> = postings.chunk_by(|left, right| left.file == right.file).collect();
        let (among_passages, among_files) =
            (weight * rarity(postings.len(), passages), weight * rarity(files.len(), index.files.len()));
        for own in files {
            let length = index.files.get(&own[0].file).map_or(1.0, |file| file.passages as f32 / passages_a_file);
            let frequency = own.iter().map(|posting| posting.frequency).sum::<u32>();
            evidence.entry(own[0].file).or_default().whole += among_files * saturated(frequency as f32, length);
        }
        for posting in &postings {
            let (file, score) = &mut scores[posting.entry.segment_ord as usize][posting.entry.doc_id as usize];
            *file = posting.file;
            *score += among_passages * saturated(posting.frequency as f32, posting.length as f32 / mean_length);
        }
    }
    for (file, score) in scores.into_iter().flatten().filter(|(_, score)| *score > 0.0) {
        let best = &mut evidence.entry(file).or_default().passage;
        *best = best.max(score);
    }
    Ok(())
}
