//! What a file holds, by its content.

use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::Path;

use anydoc::{ConvertError, Format};
use ws_shared::content::{SNIFF_BYTES, is_binary};
use ws_shared::document::{Markup, PLAIN_TEXT, ZIP};
use zip::ZipArchive;

use crate::{Options, is_text};

const OLE: &[u8] = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1";
const ZIPS: [&[u8]; 2] = [b"PK\x03\x04", b"PK\x05\x06"];
const SQLITE: &[u8] = b"SQLite format 3\0";
const PARQUET: &[u8] = b"PAR1";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Document(Format),
    Xls,
    Markup(Markup),
    Outlook,
    Parquet,
    Sqlite,
    Zip,
    Text,
    /// A document of which only the ends are here.
    TooLarge,
    /// An encrypted Office file does not say what it holds.
    Encrypted,
    Unknown,
}

pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(ws_shared::lfs::pointer::BOM).unwrap_or(bytes)
}

fn is_zip(start: &[u8]) -> bool {
    ZIPS.iter().any(|magic| start.starts_with(magic))
}

fn is_parquet(start: &[u8]) -> bool {
    start.starts_with(PARQUET) && is_binary(start)
}

/// Whether its two ends may be enough for a preview.
pub fn is_data(start: &[u8]) -> bool {
    is_zip(start) || is_parquet(start) || start.starts_with(SQLITE)
}

pub fn seems_document(start: &[u8], markup: Option<Markup>) -> bool {
    // Readers accept junk before a PDF's header, but a text file may well mention one.
    let is_pdf = |at: usize| start[at..].starts_with(b"%PDF-") && (at < 8 || is_binary(start));
    is_data(start)
        || start.starts_with(OLE)
        || markup.is_some() && is_text(start)
        || without_bom(start).starts_with(b"{\\rtf")
        || (0..start.len().min(1024)).any(is_pdf)
}

impl Kind {
    pub fn of(source: &Path, options: &Options) -> io::Result<Self> {
        let mut start = Vec::new();
        File::open(source)?.take(SNIFF_BYTES as u64).read_to_end(&mut start)?;
        let document = || fs::read(source).map(|bytes| Format::from_bytes(without_bom(&bytes)).map(Self::Document));
        Ok(if !seems_document(&start, None) {
            if is_text(&start) { options.markup.map_or(Self::Text, Self::Markup) } else { Self::Unknown }
        } else if start.starts_with(SQLITE) {
            Self::Sqlite
        } else if is_parquet(&start) {
            Self::Parquet
        } else if start.starts_with(OLE) {
            Self::of_compound(&fs::read(source)?)
        } else if is_zip(&start) {
            let marks = ["[Content_Types].xml", "mimetype", "word/document.xml", "META-INF/container.xml"];
            let archive = ZipArchive::new(File::open(source)?);
            match archive.is_ok_and(|archive| marks.iter().any(|name| archive.index_for_name(name).is_some())) {
                true if options.has_only_ends => Self::TooLarge,
                true => document()?.unwrap_or(Self::Zip),
                false => Self::Zip,
            }
        } else {
            document()?.unwrap_or(Self::Unknown)
        })
    }

    fn of_compound(bytes: &[u8]) -> Self {
        let is_mail =
            || cfb::CompoundFile::open(Cursor::new(bytes)).is_ok_and(|file| file.exists("__properties_version1.0"));
        match Format::from_bytes(bytes) {
            Some(Format::Excel) => Self::Xls,
            Some(format) => Self::Document(format),
            None if is_mail() => Self::Outlook,
            None if matches!(anydoc::to_document(bytes, Format::Docx), Err(ConvertError::Encrypted)) => Self::Encrypted,
            None => Self::Unknown,
        }
    }

    /// Its usual extension.
    pub fn name(self) -> &'static str {
        match self {
            Self::Document(Format::Pdf) => "pdf",
            Self::Document(Format::Doc) => "doc",
            Self::Document(Format::Docx) => "docx",
            Self::Document(Format::Excel) => "xlsx",
            Self::Document(Format::Ppt) => "ppt",
            Self::Document(Format::Pptx) => "pptx",
            Self::Document(Format::Odt) => "odt",
            Self::Document(Format::Ods) => "ods",
            Self::Document(Format::Odp) => "odp",
            Self::Document(Format::Rtf) => "rtf",
            Self::Document(Format::Epub) => "epub",
            Self::Document(Format::Csv) | Self::Text => PLAIN_TEXT,
            Self::Xls => "xls",
            Self::Markup(markup) => markup.name(),
            Self::Outlook => "msg",
            Self::Parquet => "parquet",
            Self::Sqlite => "sqlite",
            Self::Zip => ZIP,
            Self::TooLarge | Self::Encrypted | Self::Unknown => "",
        }
    }
}
