//! Bytes in, text out: the words of PDFs and Office files, and the start of large text files.
//!
//! A document can make a parser take any time and memory, or crash. The server therefore calls `extract` only in a
//! child process with limits.
//!
//! This crate is a part of `wsd`. It is not offered as a library, and any release may change it.

mod office;
mod pdf;
mod slides;
mod text;

use std::path::Path;
use std::{fs, io};

use anydoc::Format;
use encoding_rs::{Encoding, UTF_8};
use ws_shared::content::is_binary;
use ws_shared::document::{PLAIN_TEXT, status};
use ws_shared::proto::Description;
use ws_shared::settings::rounded_size;

pub use pdf::ocr::check as check_ocr;
use text::Text;

pub const PREVIEW_BYTES: u64 = 64 * 1024;
const OLE: &[u8] = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1";

pub struct Options<'a> {
    pub max_text_bytes: u64,
    /// Tesseract's, such as eng+deu. Without them, scanned pages are not read.
    pub ocr_languages: Option<&'a str>,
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
    Inflating,
    Damaged(String),
    /// Not the document's fault.
    Machine(io::Error),
}

impl Refusal {
    fn damaged(error: impl std::fmt::Display) -> Self {
        Self::Damaged(error.to_string())
    }
}

pub fn seems_document(start: &[u8]) -> bool {
    // Readers accept junk before a PDF's header, but a text file may well mention one.
    let is_pdf = |at: usize| start[at..].starts_with(b"%PDF-") && (at < 8 || is_binary(start));
    [OLE, b"PK\x03\x04"].iter().any(|magic| start.starts_with(magic))
        || without_bom(start).starts_with(b"{\\rtf")
        || (0..start.len().min(1024)).any(is_pdf)
}

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(ws_shared::lfs::pointer::BOM).unwrap_or(bytes)
}

/// For a file that is no document, from its first bytes.
pub fn preview(start: &[u8], size: u64) -> Extracted {
    if is_binary(start) && Encoding::for_bom(start).is_none() {
        return Description::unsupported().into();
    }
    let (content, is_cut) = (UTF_8.decode(start).0, size > start.len() as u64);
    let part = format!("the first {} of {}", rounded_size(PREVIEW_BYTES), rounded_size(size));
    let mut text = Text::new(u64::MAX);
    if is_cut {
        text.mark(&format!("preview: {part}; hydrate the file for the rest"));
    }
    text.verbatim(
        content
            .rfind('\n')
            .filter(|last| is_cut && *last > content.len() / 2)
            .map_or(&content, |last| &content[..=last]),
    );
    text.reason = if is_cut { format!("a preview: {part}") } else { String::new() };
    text.finish(PLAIN_TEXT)
}

/// The bytes are in a file, as the programs for OCR need one. None if a parser ran out of memory.
/// An error is the machine's fault: what is wrong with the document goes into its description.
pub fn extract(source: &Path, options: &Options) -> io::Result<Option<Extracted>> {
    let (bytes, mut text) = (fs::read(source)?, Text::new(options.max_text_bytes));
    let format = Format::from_bytes(without_bom(&bytes));
    let name = format.map_or("", |format| name_of(format, &bytes));
    let read = match format {
        Some(Format::Pdf) => {
            drop(bytes);
            pdf::read(source, options.ocr_languages, &mut text)
        }
        Some(format @ (Format::Pptx | Format::Ppt | Format::Odp)) => slides::read(format, bytes, &mut text),
        Some(format) => office::read(format, without_bom(&bytes), &mut text),
        None => Err(office::why_unknown(&bytes)),
    };
    let refused = |status, reason: &str| Description { format: name.into(), ..Description::new(status, reason) }.into();
    Ok(Some(match read {
        Ok(()) => text.finish(name),
        Err(Refusal::Encrypted) => refused(status::ENCRYPTED, "it needs a password; add a copy without one"),
        Err(Refusal::Unknown) => Description::unsupported().into(),
        Err(Refusal::Inflating) => refused(status::FAILED, "it inflates or nests beyond what the parser reads"),
        Err(Refusal::Damaged(cause)) if cause.contains("out of memory") => return Ok(None),
        Err(Refusal::Damaged(cause)) => refused(status::FAILED, &format!("it is damaged: {}", text::brief(&cause))),
        Err(Refusal::Machine(error)) => return Err(error),
    }))
}

fn name_of(format: Format, bytes: &[u8]) -> &'static str {
    match format {
        Format::Pdf => "pdf",
        Format::Doc => "doc",
        Format::Docx => "docx",
        Format::Excel if bytes.starts_with(OLE) => "xls",
        Format::Excel => "xlsx",
        Format::Ppt => "ppt",
        Format::Pptx => "pptx",
        Format::Odt => "odt",
        Format::Ods => "ods",
        Format::Odp => "odp",
        Format::Rtf => "rtf",
        Format::Epub => "epub",
        Format::Csv => PLAIN_TEXT,
    }
}
