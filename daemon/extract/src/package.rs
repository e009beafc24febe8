//! The parts of a document that is a zip of XML, or a compound file.

use std::io::{Cursor, Read, Write};
use std::ops::Range;

use encoding_rs::UTF_8;
use roxmltree::{Document, Node, ParsingOptions};
use ws_shared::settings::rounded_size;
use zip::result::ZipResult;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::Refusal;

/// For a part that is read whole.
const MAX_PART_BYTES: u64 = 128 << 20;

pub struct Package<'a>(pub ZipArchive<Cursor<&'a [u8]>>);

impl<'a> Package<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self, Refusal> {
        ZipArchive::new(Cursor::new(bytes)).map(Self).map_err(Refusal::damaged)
    }

    /// In order.
    pub fn names_starting(&self, start: &str) -> Vec<String> {
        let mut names = Vec::from_iter(self.0.file_names().filter(|name| name.starts_with(start)).map(String::from));
        names.sort_unstable();
        names
    }

    /// Empty if there is no such part.
    pub fn part(&mut self, name: &str) -> Result<String, Refusal> {
        let mut bytes = Vec::new();
        if let Ok(part) = self.0.by_name(name) {
            part.take(MAX_PART_BYTES + 1).read_to_end(&mut bytes).map_err(Refusal::damaged)?;
        }
        if bytes.len() as u64 > MAX_PART_BYTES {
            return Err(Refusal::Inflating(format!("a part may have {}", rounded_size(MAX_PART_BYTES))));
        }
        Ok(UTF_8.decode(&bytes).0.into_owned())
    }

    /// The whole package, with other content in some parts.
    pub fn with(mut self, parts: &[(&str, String)]) -> Result<Vec<u8>, Refusal> {
        let mut new = ZipWriter::new(Cursor::new(Vec::new()));
        let mut write = || -> ZipResult<()> {
            for at in 0..self.0.len() {
                let old = self.0.by_index_raw(at)?;
                match parts.iter().find(|(name, _)| *name == old.name()) {
                    Some((name, content)) => {
                        new.start_file(
                            name,
                            SimpleFileOptions::default().compression_method(CompressionMethod::Stored),
                        )?;
                        new.write_all(content.as_bytes())?;
                    }
                    None => new.raw_copy_file(old)?,
                }
            }
            Ok(())
        };
        write().and_then(|()| new.finish()).map(Cursor::into_inner).map_err(Refusal::damaged)
    }
}

/// An absent part is one without elements.
pub fn parse(xml: &str) -> Result<Document<'_>, Refusal> {
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    Document::parse_with_options(if xml.trim().is_empty() { "<none/>" } else { xml }, options).map_err(Refusal::damaged)
}

/// By its name without the prefix, which each program chooses for itself.
pub fn all<'a, 'x>(under: Node<'a, 'x>, name: &str) -> impl Iterator<Item = Node<'a, 'x>> {
    under.descendants().filter(move |node| node.tag_name().name() == name)
}

pub fn attribute<'a>(node: Node<'a, '_>, name: &str) -> &'a str {
    node.attributes().find(|one| one.name() == name).map_or("", |one| one.value())
}

/// The edits are in order. One that lies inside the one before is dropped.
pub fn edited(xml: &str, edits: impl IntoIterator<Item = (Range<usize>, String)>) -> String {
    let (mut new, mut done) = (String::with_capacity(xml.len()), 0);
    for (range, replacement) in edits {
        if range.start >= done {
            new.extend([&xml[done..range.start], &replacement]);
            done = range.end;
        }
    }
    new + &xml[done..]
}

/// Of a compound file, as the older Office formats are. Empty if there is no such stream.
pub fn stream(bytes: &[u8], name: &str) -> Vec<u8> {
    let mut content = Vec::new();
    let file = cfb::CompoundFile::open(Cursor::new(bytes));
    file.and_then(|mut file| file.open_stream(name)?.read_to_end(&mut content)).ok();
    content
}

/// The little-endian number of `N` bytes at a place.
pub fn number<const N: usize>(bytes: &[u8], at: usize) -> Option<usize> {
    Some(bytes.get(at..at.checked_add(N)?)?.iter().rev().fold(0, |number, byte| number << 8 | usize::from(*byte)))
}
