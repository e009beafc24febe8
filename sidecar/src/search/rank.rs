//! A file's score adds up its path, title and opening, BM25 over the whole of it, and BM25 of its best passage.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use anyhow::Result;
use tantivy::query::Bm25StatisticsProvider;
use tantivy::{DocAddress, Term};
use ws_shared::path::{WsPath, is_within};

use super::Hit;
use super::corpus::Corpus;
use super::index::{File, Index};
use super::question::Question;

/// What each kind of evidence counts for.
const NAME: f32 = 3.0;
const TITLE: f32 = 0.3;
const OPENING: f32 = 0.2;
const WHOLE: f32 = 0.4;
const PASSAGE: f32 = 0.4;
/// Taken from a matching name for each year of its age, up to a limit, and for each of its words.
const A_YEAR: f32 = 0.6;
const MAX_AGE: u32 = 10;
const A_NAME_WORD: f32 = 0.3;
const SHORT_QUESTION_TERMS: f32 = 4.0;
const SNIPPETS: usize = 3;

#[derive(Default)]
struct Evidence {
    name: f32,
    title: f32,
    opening: f32,
    whole: f32,
    /// Best first.
    passages: Vec<(f32, DocAddress)>,
}

pub struct Ranked {
    path: WsPath,
    passages: Vec<DocAddress>,
    /// Of each term, among passages.
    rarities: Rc<BTreeMap<String, f32>>,
}

fn rarity(having: usize, all: usize) -> f32 {
    (1.0 + (all.saturating_sub(having) as f32 + 0.5) / (having as f32 + 0.5)).ln()
}

/// BM25 with its usual constants; `length` is relative to the mean.
fn saturated(frequency: f32, length: f32) -> f32 {
    frequency * 2.2 / (frequency + 1.2 * (0.25 + 0.75 * length))
}

pub fn best(index: &Index, question: &Question, limit: usize, within: &str) -> Result<Vec<Ranked>> {
    let (mut evidence, fields) = (HashMap::<u64, Evidence>::new(), index.fields);
    let mut weigh_field = |field, terms: &BTreeMap<String, f32>, part: fn(&mut Evidence) -> &mut f32| -> Result<()> {
        for (term, weight) in terms {
            let postings = index.postings(Term::from_field_text(field, term))?;
            let score = weight * rarity(postings.len(), index.files.len());
            postings.iter().for_each(|posting| *part(evidence.entry(posting.file).or_default()) += score);
        }
        Ok(())
    };
    weigh_field(fields.name, &question.name_terms, |evidence| &mut evidence.name)?;
    weigh_field(fields.title, &question.terms, |evidence| &mut evidence.title)?;
    weigh_field(fields.opening, &question.terms, |evidence| &mut evidence.opening)?;
    let rarities = Rc::new(weigh_bodies(index, question, &mut evidence)?);

    let newest = index.files.values().filter_map(|file| file.year).max().filter(|_| !question.has_year);

    let score = |file: &File, evidence: &Evidence| {
        let passage = evidence.passages.first().map_or(0.0, |(score, _)| *score);
        // The many words of a long question are found all over a long text. Its few names must still count.
        let text = (OPENING * evidence.opening + WHOLE * evidence.whole + PASSAGE * passage)
            / (question.terms.len() as f32 / SHORT_QUESTION_TERMS).max(1.0).sqrt();
        let age = newest.zip(file.year).map_or(0, |(newest, year)| (newest - year).min(MAX_AGE));
        let name = NAME * evidence.name - A_YEAR * age as f32 - A_NAME_WORD * file.name_words as f32;
        name.max(0.0) + TITLE * evidence.title + text
    };
    let known = evidence.iter().filter_map(|(number, evidence)| Some((index.files.get(number)?, evidence)));
    let mut scored: Vec<_> = known
        .filter(|(file, _)| is_within(file.path.as_str(), within))
        .map(|(file, evidence)| (score(file, evidence), file, evidence))
        .collect();
    scored.sort_unstable_by(|left, right| right.0.total_cmp(&left.0).then_with(|| left.1.path.cmp(&right.1.path)));
    let ranked = |(_, file, evidence): (_, &File, &Evidence)| Ranked {
        path: file.path.clone(),
        passages: evidence.passages.iter().map(|(_, entry)| *entry).collect(),
        rarities: rarities.clone(),
    };
    Ok(scored.into_iter().take(limit).map(ranked).collect())
}

/// Returns each term's rarity among passages.
fn weigh_bodies(
    index: &Index,
    question: &Question,
    evidence: &mut HashMap<u64, Evidence>,
) -> Result<BTreeMap<String, f32>> {
    let (searcher, body, mut rarities) = (index.searcher(), index.fields.body, BTreeMap::new());
    let passages = index.files.values().map(|file| file.passages).sum::<usize>().max(1);
    let words_a_passage = (searcher.total_num_tokens(body)? as f32 / passages as f32).max(1.0);
    let passages_a_file = passages as f32 / index.files.len().max(1) as f32;
    let mut scores: Vec<_> =
        searcher.segment_readers().iter().map(|segment| vec![(0, 0.0); segment.max_doc() as usize]).collect();
    for (term, weight) in &question.terms {
        let postings = index.postings(Term::from_field_text(body, term))?;
        let files: Vec<_> = postings.chunk_by(|left, right| left.file == right.file).collect();
        let (among_passages, among_files) =
            (weight * rarity(postings.len(), passages), weight * rarity(files.len(), index.files.len()));
        rarities.insert(term.clone(), among_passages);
        for own in files {
            let length = index.files.get(&own[0].file).map_or(1.0, |file| file.passages as f32 / passages_a_file);
            let frequency = own.iter().map(|posting| posting.frequency).sum::<u32>();
            evidence.entry(own[0].file).or_default().whole += among_files * saturated(frequency as f32, length);
        }
        for posting in &postings {
            let (file, score) = &mut scores[posting.entry.segment_ord as usize][posting.entry.doc_id as usize];
            *file = posting.file;
            *score += among_passages * saturated(posting.frequency as f32, posting.length as f32 / words_a_passage);
        }
    }
    for (segment, scores) in (0..).zip(scores) {
        for (entry, (file, score)) in (0..).zip(scores).filter(|(_, (_, score))| *score > 0.0) {
            let best = &mut evidence.entry(file).or_default().passages;
            best.insert(best.partition_point(|(other, _)| *other >= score), (score, DocAddress::new(segment, entry)));
            best.truncate(SNIPPETS);
        }
    }
    Ok(rarities)
}

impl Ranked {
    pub fn hit(&self, corpus: &Corpus, index: &Index) -> Result<Hit> {
        let (text, mut snippets) = (corpus.text(&self.path), Vec::new());
        for entry in &self.passages {
            snippets.extend(text.snippet(&index.passage(*entry)?, &self.rarities));
        }
        Ok(Hit { path: self.path.to_string(), snippets, text: text.extracted_at })
    }
}
