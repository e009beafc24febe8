//! What `anydoc` reads, as lines. Markdown's escapes and emphasis would break phrases for grep, so only headings, lists
//! and tables keep their form.

use anydoc::ConvertError;
use anydoc::model::{Block, CellSlot, Document, Inline, LinkTarget, Table, TableKind, inlines_to_plain_text};

use crate::Refusal;
use crate::text::{Comment, Text};

pub const EMBEDDED: &str = "embedded picture or file";
/// Of Unicode's private use, and in no font.
const ANCHOR: char = '\u{10fffd}';

impl From<ConvertError> for Refusal {
    fn from(error: ConvertError) -> Self {
        match error {
            ConvertError::Encrypted => Self::Encrypted,
            ConvertError::ResourceLimit { detail, .. } => Self::Inflating(detail),
            other => Self::damaged(other),
        }
    }
}

/// Stands in a paragraph for the comment with this number.
pub fn anchor(number: usize) -> String {
    format!("{ANCHOR}{number}{ANCHOR}")
}

pub fn first_heading(blocks: &[Block]) -> String {
    let heading = |block: &Block| match block {
        Block::Heading { content, .. } => Some(inlines_to_plain_text(content)),
        _ => None,
    };
    blocks.iter().find_map(heading).unwrap_or_default()
}

pub struct Writer<'a> {
    document: &'a Document,
    /// Those that are not written yet.
    comments: Vec<Option<Comment>>,
}

impl<'a> Writer<'a> {
    pub fn new(document: &'a Document, comments: Vec<Comment>) -> Self {
        Self { document, comments: comments.into_iter().map(Some).collect() }
    }

    /// Footnotes come last, and then any comment whose place is not known.
    pub fn finish(mut self, text: &mut Text) {
        for (number, note) in (1..).zip(&self.document.notes) {
            self.line(&format!("[^{number}]: {}", self.on_one_line(&note.blocks)), text);
        }
        text.gap();
        text.loose_comments(self.comments.into_iter().flatten());
    }

    /// With the comments that are anchored in it.
    fn line(&mut self, line: &str, text: &mut Text) {
        text.lines(&String::from_iter(line.split(ANCHOR).step_by(2)));
        let numbers = line.split(ANCHOR).skip(1).step_by(2).filter_map(|number| number.parse::<usize>().ok());
        for comment in numbers.filter_map(|number| self.comments.get_mut(number)?.take()) {
            text.comment(&comment, None);
        }
    }

    pub fn blocks(&mut self, blocks: &[Block], indent: &str, text: &mut Text) {
        for block in blocks {
            match block {
                Block::Heading { level, content, .. } => {
                    self.line(&format!("{} {}", "#".repeat(usize::from(*level)), self.inlines(content)), text);
                }
                Block::Paragraph(content) => self.line(&format!("{indent}{}", self.inlines(content)), text),
                Block::List(list) => {
                    for (at, item) in (0..).zip(&list.items) {
                        let label = item
                            .marker_label
                            .clone()
                            .unwrap_or_else(|| list.marker.label(list.start.saturating_add(at)));
                        let (first, rest) = item.blocks.split_at(item.blocks.len().min(1));
                        self.line(&format!("{indent}{label} {}", self.on_one_line(first)), text);
                        self.blocks(rest, "  ", text);
                    }
                }
                Block::Table(table) if table.kind == TableKind::Layout || table.is_single_cell() => {
                    table.grid.iter().flatten().for_each(|slot| self.blocks(content_of(slot), indent, text));
                }
                Block::Table(table) => {
                    Vec::from_iter(self.rows(table)).iter().for_each(|row| self.line(&format!("| {row} |"), text))
                }
                Block::BlockQuote(quoted) => self.blocks(quoted, "> ", text),
                Block::CodeBlock { text: code, .. } if code.contains(ANCHOR) => self.line(code, text),
                Block::CodeBlock { text: code, .. } | Block::Math(code) => text.verbatim(code),
                Block::Rule => {}
            }
            if indent.is_empty() {
                text.gap();
            }
        }
    }

    fn rows(&self, table: &Table) -> impl Iterator<Item = String> {
        table.grid.iter().filter_map(|row| {
            let cells: Vec<_> = row.iter().map(|slot| self.on_one_line(content_of(slot))).collect();
            Some(cells[..=cells.iter().rposition(|cell| !cell.is_empty())?].join(" | "))
        })
    }

    pub fn on_one_line(&self, blocks: &[Block]) -> String {
        let flat = |block: &Block| match block {
            Block::Heading { content, .. } | Block::Paragraph(content) => self.inlines(content),
            Block::List(list) => {
                Vec::from_iter(list.items.iter().map(|item| self.on_one_line(&item.blocks))).join("; ")
            }
            Block::Table(table) => Vec::from_iter(self.rows(table)).join("; "),
            Block::BlockQuote(quoted) => self.on_one_line(quoted),
            Block::CodeBlock { text, .. } | Block::Math(text) => text.clone(),
            Block::Rule => String::new(),
        };
        let parts: Vec<_> = blocks.iter().map(flat).collect();
        Vec::from_iter(parts.iter().flat_map(|part| part.split_whitespace())).join(" ")
    }

    /// Links' targets go last, so that they split no sentence.
    fn inlines(&self, inlines: &[Inline]) -> String {
        let (mut line, mut targets) = (String::new(), String::new());
        for inline in inlines {
            let words = inlines_to_plain_text(std::slice::from_ref(inline));
            match inline {
                Inline::NoteRef(id) => {
                    line.extend(
                        self.document.notes.iter().position(|note| note.id == *id).map(|at| format!("[^{}]", at + 1)),
                    );
                }
                Inline::Link { target: LinkTarget::External(url), .. } if !words.contains(url) => {
                    targets += &format!(" <{url}>")
                }
                _ => {}
            }
            line += &words;
        }
        line.replace('\t', " ") + &targets
    }
}

fn content_of(slot: &CellSlot) -> &[Block] {
    match slot {
        CellSlot::Origin(cell) => &cell.blocks,
        CellSlot::Covered { .. } => &[],
    }
}
