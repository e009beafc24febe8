//! Bytes in, text out: the words of documents, mail, notebooks and web pages, and previews of data and large text.
//!
//! A document can make a parser take any time and memory, or crash. The server therefore calls `extract` only in a
//! child process with limits.
//!
//! This crate is a part of `wsd`. It is not offered as a library, and any release may change it.

mod attachments;
mod blocks;
mod data;
mod html;
mod kind;
mod mail;
mod notebook;
mod open_document;
mod outlook;
mod package;
mod pdf;
mod profile;
mod sheets;
mod slides;
mod text;
mod word;

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use anydoc::Format;
use encoding_rs::{Encoding, UTF_8};
use ws_shared::content::is_binary;
use ws_shared::document::{Markup, PLAIN_TEXT, status};
use ws_shared::proto::Description;
use ws_shared::settings::rounded_size;
use ws_shared::text::decode;

use kind::{Kind, without_bom};
pub use kind::{is_data, seems_document};
pub use pdf::ocr::check as check_ocr;
use text::Text;

pub const PREVIEW_BYTES: u64 = 64 * 1024;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub max_text_bytes: u64,
    /// After this long, a workbook gets its formulas in place of their results.
    pub calculation_time: Duration,
    /// Tesseract's, such as eng+deu. Without them, scanned pages are not read.
    pub ocr_languages: Option<&'a str>,
    /// What its name says that it is, if it is text.
    pub markup: Option<Markup>,
    /// The file is data with a hole in its middle: only its two ends were fetched.
    pub has_only_ends: bool,
}

#[derive(Default)]
pub struct Extracted {
    pub description: Description,
    /// None if there are no words, and then the description says why.
    pub text: Option<String>,
    pub has_unread_scans: bool,
    pub is_cut: bool,
}

impl From<Description> for Extracted {
    fn from(description: Description) -> Self {
        Self { description, ..Self::default() }
    }
}

/// Why a document gives no text at all.
enum Refusal {
    Encrypted,
    Unknown,
    /// Past a limit that no flag raises, which it names.
    Inflating(String),
    OutOfMemory,
    Damaged(String),
    /// Not the document's fault.
    Machine(io::Error),
}

impl Refusal {
    fn damaged(error: impl std::fmt::Display) -> Self {
        let cause = error.to_string();
        if cause.contains("out of memory") { Self::OutOfMemory } else { Self::Damaged(cause) }
    }

    /// None if it ran out of memory.
    fn describe(self) -> io::Result<Option<Description>> {
        Ok(Some(match self {
            Self::Encrypted => Description::new(status::ENCRYPTED, "it needs a password; add a copy without one"),
            Self::Unknown => Description::unsupported(),
            Self::Inflating(limit) => Description::new(
                status::FAILED,
                format!("it inflates or nests beyond what the parser reads: {}", text::brief(&limit)),
            ),
            Self::Damaged(cause) => Description::new(status::FAILED, format!("it is damaged: {}", text::brief(&cause))),
            Self::OutOfMemory => return Ok(None),
            Self::Machine(error) => return Err(error),
        }))
    }
}

fn is_text(start: &[u8]) -> bool {
    !is_binary(start) || Encoding::for_bom(start).is_some()
}

/// For a file that is no document, from its first bytes.
pub fn preview(start: &[u8], size: u64) -> Extracted {
    if !is_text(start) {
        return Description::unsupported().into();
    }
    let (content, is_cut) = (decode(start), size > start.len() as u64);
    let part = format!("the first {} of {}", rounded_size(PREVIEW_BYTES), rounded_size(size));
    let mut text = Text::new(u64::MAX);
    if is_cut {
        text.mark(&format!("preview: {part}; hydrate the file for the rest"));
        text.lacks(format!("a preview: {part}"));
    }
    text.verbatim(
        content
            .rfind('\n')
            .filter(|last| is_cut && *last > content.len() / 2)
            .map_or(&content, |last| &content[..=last]),
    );
    text.finish(PLAIN_TEXT)
}

/// The bytes are in a file, as SQLite and the programs for OCR need one. None if a parser ran out of memory.
/// An error is the machine's fault: what is wrong with the document goes into its description.
pub fn extract(source: &Path, options: &Options) -> io::Result<Option<Extracted>> {
    let (kind, mut text) = (Kind::of(source, options)?, Text::new(options.max_text_bytes));
    Ok(match read(source, kind, options, &mut text) {
        Ok(()) => Some(text.finish(kind.name())),
        Err(refusal) => refusal.describe()?.map(|own| Description { format: kind.name().into(), ..own }.into()),
    })
}

fn read(source: &Path, kind: Kind, options: &Options, text: &mut Text) -> Result<(), Refusal> {
    let bytes = || fs::read(source).map_err(Refusal::damaged);
    match kind {
        Kind::Document(Format::Pdf) => pdf::read(source, options.ocr_languages, text),
        Kind::Document(Format::Excel) => sheets::read_xlsx(&bytes()?, options.calculation_time, text),
        Kind::Document(Format::Ods) => sheets::read_ods(&bytes()?, options.calculation_time, text),
        Kind::Xls => sheets::read_xls(&bytes()?, text),
        Kind::Document(format @ (Format::Pptx | Format::Ppt | Format::Odp)) => slides::read(format, bytes()?, text),
        Kind::Document(format) => word::read(format, without_bom(&bytes()?), text),
        Kind::Markup(Markup::Html) => bytes().map(|bytes| html::read_file(&bytes, text)),
        Kind::Markup(Markup::Notebook) => notebook::read(&UTF_8.decode(&bytes()?).0, text),
        Kind::Markup(Markup::Mail) => mail::read_eml(&bytes()?, options, text),
        Kind::Outlook => outlook::read(&bytes()?, options, text),
        Kind::Parquet => data::parquet::read(source, options.has_only_ends, text),
        Kind::Sqlite => data::sqlite::read(source, options.has_only_ends, text),
        Kind::Zip => data::zip::read(source, text),
        Kind::Text => bytes().map(|bytes| text.verbatim(&decode(&bytes))),
        Kind::TooLarge => Err(Refusal::OutOfMemory),
        Kind::Encrypted => Err(Refusal::Encrypted),
        Kind::Unknown => Err(Refusal::Unknown),
    }
}
