//! The tantivy index. A file is one entry for its names and one for each passage.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tantivy::columnar::Column;
use tantivy::directory::MmapDirectory;
use tantivy::postings::Postings;
use tantivy::query::Bm25StatisticsProvider;
use tantivy::schema::{FAST, Field, INDEXED, IndexRecordOption, STORED, Schema, TextFieldIndexing, TextOptions, Value};
use tantivy::{
    DocAddress, DocSet, IndexReader, IndexWriter, ReloadPolicy, Searcher, TERMINATED, TantivyDocument, Term, doc,
};
use ws_shared::content::TextKind;
use ws_shared::path::WsPath;
use ws_shared::profile::{OPENING_BYTES, Years, is_heading, is_row, names, year_in};
use ws_shared::text::truncate;

use crate::words::{analyzer, words};
use crate::{Files, Passage, Text, terms};

/// The name of its folder. An index of another is removed, and built again.
pub const FORMAT: &str = "2";
const ANALYZER: &str = "words";
const FILE: &str = "file";
const WRITER_BYTES: usize = 32 << 20;
const TABLE: &str = "table";

#[derive(Clone, Serialize, Deserialize)]
pub struct File {
    pub path: WsPath,
    stamp: Option<u64>,
    pub passages: usize,
    pub name_words: usize,
    /// The last in its path.
    pub name_year: Option<u32>,
    /// The one that its text is about, and those that it mentions much.
    pub year: Option<u32>,
    pub years: Vec<(u32, f32)>,
}

#[derive(Clone, Copy)]
pub struct Fields {
    file: Field,
    /// JSON: a `File`, or where a passage is.
    about: Field,
    is_file: Field,
    /// The percentage of a passage's lines that are rows of figures.
    table: Field,
    pub name: Field,
    pub subject: Field,
    pub title: Field,
    pub opening: Field,
    pub body: Field,
    /// The words of a passage's headings and rows.
    pub labels: Field,
}

pub struct Posting {
    pub file: u64,
    pub entry: DocAddress,
    pub frequency: u32,
    /// Of the field, in words.
    pub length: u32,
}

pub struct Index {
    index: tantivy::Index,
    reader: IndexReader,
    /// By the segment.
    tables: Vec<Column<u64>>,
    pub(crate) fields: Fields,
    pub(crate) files: HashMap<u64, File>,
    numbers: BTreeMap<WsPath, u64>,
}

fn schema() -> (Schema, Fields) {
    let mut schema = Schema::builder();
    let mut text = |field, analyzer| {
        let indexing =
            TextFieldIndexing::default().set_tokenizer(analyzer).set_index_option(IndexRecordOption::WithFreqs);
        schema.add_text_field(field, TextOptions::default().set_indexing_options(indexing))
    };
    let [name, title, opening, body] = ["name", "title", "opening", "body"].map(|field| text(field, ANALYZER));
    let [subject, labels] = ["subject", "labels"].map(|field| text(field, "whitespace"));
    let table = schema.add_u64_field(TABLE, FAST);
    let (file, about) = (schema.add_u64_field(FILE, FAST | INDEXED), schema.add_text_field("about", STORED));
    let is_file = schema.add_bool_field("is_file", INDEXED);
    (schema.build(), Fields { file, about, is_file, table, name, subject, title, opening, body, labels })
}

impl Index {
    /// All in the folder is its own.
    pub fn open(folder: &Path, is_anew: bool) -> Result<Self> {
        fs::create_dir_all(folder)?;
        for entry in fs::read_dir(folder)?.flatten().filter(|entry| is_anew || entry.file_name() != FORMAT) {
            fs::remove_dir_all(entry.path())?;
        }
        fs::create_dir_all(folder.join(FORMAT))?;
        let (schema, fields) = schema();
        let index = tantivy::Index::open_or_create(MmapDirectory::open(folder.join(FORMAT))?, schema)?;
        index.tokenizers().register(ANALYZER, analyzer());
        let reader = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?;
        let mut opened =
            Self { index, reader, tables: Vec::new(), fields, files: HashMap::new(), numbers: BTreeMap::new() };
        for Posting { file: number, entry, .. } in opened.postings(Term::from_field_bool(fields.is_file, true))? {
            let file: File = opened.about(entry)?;
            opened.numbers.insert(file.path.clone(), number);
            opened.files.insert(number, file);
        }
        opened.reload().map(|()| opened)
    }

    pub(crate) fn searcher(&self) -> Searcher {
        self.reader.searcher()
    }

    fn about<T: serde::de::DeserializeOwned>(&self, entry: DocAddress) -> Result<T> {
        let stored: TantivyDocument = self.searcher().doc(entry)?;
        Ok(serde_json::from_str(
            stored.get_first(self.fields.about).and_then(|value| value.as_str()).context("an entry is incomplete")?,
        )?)
    }

    pub(crate) fn passage(&self, entry: DocAddress) -> Result<Passage> {
        self.about(entry).map(|(bytes, line, page)| Passage { bytes, line, page })
    }

    /// From 0 to 1.
    pub(crate) fn table_share(&self, entry: DocAddress) -> f32 {
        self.tables.get(entry.segment_ord as usize).and_then(|own| own.first(entry.doc_id)).unwrap_or(0) as f32 / 100.0
    }

    /// How many passages there are, and their mean length in words.
    pub(crate) fn passage_sizes(&self) -> Result<(usize, f32)> {
        let passages = self.files.values().map(|file| file.passages).sum::<usize>().max(1);
        Ok((passages, (self.searcher().total_num_tokens(self.fields.body)? as f32 / passages as f32).max(1.0)))
    }

    fn reload(&mut self) -> Result<()> {
        self.reader.reload()?;
        self.tables = self
            .searcher()
            .segment_readers()
            .iter()
            .map(|own| own.fast_fields().u64(TABLE))
            .collect::<Result<_, _>>()?;
        Ok(())
    }

    /// A file's are together.
    pub(crate) fn postings(&self, term: Term) -> Result<Vec<Posting>> {
        let mut all = Vec::new();
        for (number, segment) in (0..).zip(self.searcher().segment_readers()) {
            let found = segment.inverted_index(term.field())?.read_postings(&term, IndexRecordOption::WithFreqs)?;
            let Some(mut postings) = found else { continue };
            let files = segment.fast_fields().u64(FILE)?.first_or_default_col(0);
            let lengths = segment.fieldnorms_readers().get_field(term.field())?;
            while postings.doc() != TERMINATED {
                let entry = postings.doc();
                all.extend((!segment.is_deleted(entry)).then(|| Posting {
                    file: files.get_val(entry),
                    entry: DocAddress::new(number, entry),
                    frequency: postings.term_freq(),
                    length: lengths.as_ref().map_or(1, |lengths| lengths.fieldnorm(entry)),
                }));
                postings.advance();
            }
        }
        Ok(all)
    }

    /// Reads only what changed. After an error the index must be opened again.
    pub fn update(&mut self, files: &impl Files) -> Result<()> {
        let (mut known, mut outdated, mut new) = (self.numbers.iter().peekable(), Vec::new(), Vec::new());
        for file @ (path, stamp) in files.stamps() {
            outdated.extend(std::iter::from_fn(|| known.next_if(|(old, _)| *old < path)).map(|(_, number)| *number));
            let old = known.next_if(|(old, _)| *old == path).map(|(_, number)| *number);
            if stamp.is_none() || old.and_then(|number| self.files.get(&number)?.stamp) != stamp {
                outdated.extend(old);
                new.push(file);
            }
        }
        outdated.extend(known.map(|(_, number)| number));
        if outdated.is_empty() && new.is_empty() {
            return Ok(());
        }
        let mut writer: IndexWriter = self.index.writer_with_num_threads(1, WRITER_BYTES)?;
        let first = self.files.keys().max().map_or(0, |last| last + 1);
        for number in outdated {
            writer.delete_term(Term::from_field_u64(self.fields.file, number));
            self.files.remove(&number).and_then(|file| self.numbers.remove(&file.path));
        }
        for (number, (path, stamp)) in (first..).zip(new) {
            self.files.insert(number, self.add(&writer, &files.text(path)?, number, path, stamp)?);
            self.numbers.insert(path.clone(), number);
        }
        writer.commit()?;
        writer.wait_merging_threads()?;
        self.reload()
    }

    fn add(&self, writer: &IndexWriter, text: &Text, number: u64, path: &WsPath, stamp: Option<u64>) -> Result<File> {
        let (fields, name, years) = (self.fields, path.as_str(), Years::of(&text.content));
        let (passages, name_words) = (text.passages(), words(name));
        let name_year = name_words.iter().filter_map(|word| year_in(&name[word.clone()])).max();
        let (year, years) = (years.main(), years.0);
        let file = File {
            path: path.clone(),
            stamp,
            passages: passages.len(),
            name_words: name_words.len(),
            name_year,
            year,
            years,
        };
        let opening: String = passages.iter().take(3).map(|passage| &text.content[passage.bytes.clone()]).collect();
        let heading = || opening.lines().find(|line| !line.trim().is_empty())?.strip_prefix("# ");
        let title = Some(text.title.as_str()).filter(|title| !title.is_empty()).or_else(heading).unwrap_or_default();
        // Capitals in code and records name nobody.
        let is_prose = text.extracted_at.is_some() || TextKind::of(path) == TextKind::Prose;
        writer.add_document(doc!(
            fields.file => number,
            fields.is_file => true,
            fields.about => serde_json::to_string(&file)?,
            fields.name => name,
            fields.subject => if is_prose { terms::of_names(&names(title, &text.content)) } else { String::new() },
            fields.title => title,
            fields.opening => truncate(&opening, OPENING_BYTES),
        ))?;
        let mut analyzer = analyzer();
        for Passage { bytes, line, page } in passages {
            let (about, body) = (serde_json::to_string(&(&bytes, line, page))?, &text.content[bytes]);
            let (mut labels, mut lines, mut rows) = (String::new(), 0, 0);
            for line in body.lines().filter(|line| is_prose && !line.trim().is_empty()) {
                let is_row = is_row(line);
                (lines, rows) = (lines + 1, rows + u64::from(is_row));
                if is_row || is_heading(line) {
                    terms::with_pairs(&mut analyzer, line, |term| labels.extend([term, " "]));
                }
            }
            writer.add_document(doc!(
                fields.file => number,
                fields.about => about,
                fields.body => body,
                fields.labels => labels,
                fields.table => 100 * rows / lines.max(1),
            ))?;
        }
        Ok(file)
    }
}
