//! The tantivy index in `.ws`. A file is one entry for its names and one for each passage.

use std::collections::{BTreeMap, HashMap};
use std::fs;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tantivy::directory::MmapDirectory;
use tantivy::postings::Postings;
use tantivy::schema::{FAST, Field, INDEXED, IndexRecordOption, STORED, Schema, TextFieldIndexing, TextOptions, Value};
use tantivy::{
    DocAddress, DocSet, IndexReader, IndexWriter, ReloadPolicy, Searcher, TERMINATED, TantivyDocument, Term, doc,
};
use ws_shared::path::WsPath;
use ws_shared::text::truncate;

use super::corpus::Corpus;
use super::passages::Passage;
use super::question::year_in;
use super::words::{analyzer, words};
use crate::folder::{Folder, Stamp};

/// Its number is the format's. An index of another is removed, and built again.
const FOLDER: &str = "1";
const ANALYZER: &str = "words";
const FILE: &str = "file";
const WRITER_BYTES: usize = 32 << 20;
/// A cover page, or a first paragraph, says what a file is about.
const OPENING_BYTES: usize = 3000;

#[derive(Clone, Serialize, Deserialize)]
pub struct File {
    pub path: WsPath,
    stamp: Option<Stamp>,
    pub passages: usize,
    pub name_words: usize,
    /// The last in its path.
    pub year: Option<u32>,
}

#[derive(Clone, Copy)]
pub struct Fields {
    file: Field,
    /// JSON: a `File`, or where a passage is.
    about: Field,
    is_file: Field,
    pub name: Field,
    pub title: Field,
    pub opening: Field,
    pub body: Field,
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
    pub fields: Fields,
    pub files: HashMap<u64, File>,
    numbers: BTreeMap<WsPath, u64>,
}

fn schema() -> (Schema, Fields) {
    let indexing = TextFieldIndexing::default().set_tokenizer(ANALYZER).set_index_option(IndexRecordOption::WithFreqs);
    let mut schema = Schema::builder();
    let [name, title, opening, body] = ["name", "title", "opening", "body"]
        .map(|field| schema.add_text_field(field, TextOptions::default().set_indexing_options(indexing.clone())));
    let (file, about) = (schema.add_u64_field(FILE, FAST | INDEXED), schema.add_text_field("about", STORED));
    let is_file = schema.add_bool_field("is_file", INDEXED);
    (schema.build(), Fields { file, about, is_file, name, title, opening, body })
}

impl Index {
    pub fn open(folder: &Folder, is_anew: bool) -> Result<Self> {
        let all = folder.private_folder("search")?;
        for entry in fs::read_dir(&all)?.flatten().filter(|entry| is_anew || entry.file_name() != FOLDER) {
            fs::remove_dir_all(entry.path())?;
        }
        fs::create_dir_all(all.join(FOLDER))?;
        let (schema, fields) = schema();
        let index = tantivy::Index::open_or_create(MmapDirectory::open(all.join(FOLDER))?, schema)?;
        index.tokenizers().register(ANALYZER, analyzer());
        let reader = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?;
        let mut opened = Self { index, reader, fields, files: HashMap::new(), numbers: BTreeMap::new() };
        for Posting { file: number, entry, .. } in opened.postings(Term::from_field_bool(fields.is_file, true))? {
            let file: File = opened.about(entry)?;
            opened.numbers.insert(file.path.clone(), number);
            opened.files.insert(number, file);
        }
        Ok(opened)
    }

    pub fn searcher(&self) -> Searcher {
        self.reader.searcher()
    }

    fn about<T: serde::de::DeserializeOwned>(&self, entry: DocAddress) -> Result<T> {
        let stored: TantivyDocument = self.searcher().doc(entry)?;
        Ok(serde_json::from_str(
            stored.get_first(self.fields.about).and_then(|value| value.as_str()).context("an entry is incomplete")?,
        )?)
    }

    pub fn passage(&self, entry: DocAddress) -> Result<Passage> {
        self.about(entry).map(|(bytes, line, page)| Passage { bytes, line, page })
    }

    /// A file's are together.
    pub fn postings(&self, term: Term) -> Result<Vec<Posting>> {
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
    pub fn update(&mut self, corpus: &Corpus) -> Result<()> {
        let (mut known, mut outdated, mut new) = (self.numbers.iter().peekable(), Vec::new(), Vec::new());
        for file @ (path, stamp) in corpus.files() {
            outdated.extend(std::iter::from_fn(|| known.next_if(|(old, _)| *old < path)).map(|(_, number)| *number));
            let old = known.next_if(|(old, _)| *old == path).map(|(_, number)| *number);
            if stamp.is_none() || old.and_then(|number| self.files.get(&number)?.stamp) != *stamp {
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
            self.files.insert(number, self.add(&writer, corpus, number, path, *stamp)?);
            self.numbers.insert(path.clone(), number);
        }
        writer.commit()?;
        writer.wait_merging_threads()?;
        Ok(self.reader.reload()?)
    }

    fn add(
        &self,
        writer: &IndexWriter,
        corpus: &Corpus,
        number: u64,
        path: &WsPath,
        stamp: Option<Stamp>,
    ) -> Result<File> {
        let (fields, text, name) = (self.fields, corpus.text(path), path.as_str());
        let (passages, name_words) = (text.passages(), words(name));
        let year = name_words.iter().filter_map(|word| year_in(&name[word.clone()])).max();
        let file = File { path: path.clone(), stamp, passages: passages.len(), name_words: name_words.len(), year };
        let opening: String = passages.iter().take(3).map(|passage| &text.content[passage.bytes.clone()]).collect();
        let heading = || opening.lines().find(|line| !line.trim().is_empty())?.strip_prefix("# ");
        let title = corpus.large(path).and_then(|line| line.title.as_deref()).or_else(heading).unwrap_or_default();
        writer.add_document(doc!(
            fields.file => number,
            fields.is_file => true,
            fields.about => serde_json::to_string(&file)?,
            fields.name => name,
            fields.title => title,
            fields.opening => truncate(&opening, OPENING_BYTES),
        ))?;
        for Passage { bytes, line, page } in passages {
            let about = serde_json::to_string(&(&bytes, line, page))?;
            writer.add_document(
                doc!(fields.file => number, fields.about => about, fields.body => &text.content[bytes]),
            )?;
        }
        Ok(file)
    }
}
