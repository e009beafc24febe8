//! Word processors' files, spreadsheets and books. Markdown's escapes and emphasis would break phrases for grep, so
//! only headings, lists and tables keep their form.

use anydoc::model::{Block, CellSlot, Document, Inline, LinkTarget, Table, TableKind, inlines_to_plain_text};
use anydoc::{ConvertError, Format};

use super::text::Text;
use super::{OLE, Refusal};

impl From<ConvertError> for Refusal {
    fn from(error: ConvertError) -> Self {
        match error {
            ConvertError::Encrypted => Self::Encrypted,
            ConvertError::ResourceLimit { .. } => Self::Inflating,
            other => Self::damaged(other),
        }
    }
}

/// An encrypted Office file does not say what it holds.
pub fn why_unknown(bytes: &[u8]) -> Refusal {
    match bytes.starts_with(OLE).then(|| anydoc::to_document(bytes, Format::Docx)) {
        Some(Err(ConvertError::Encrypted)) => Refusal::Encrypted,
        _ => Refusal::Unknown,
    }
}

pub fn read(format: Format, bytes: &[u8], text: &mut Text) -> Result<(), Refusal> {
    let document = anydoc::to_document(bytes, format)?;
    let writer = Writer(&document);
    if matches!(format, Format::Excel | Format::Ods) {
        writer.sheets(text);
    } else {
        text.title = first_heading(&document.blocks);
        writer.blocks(&document.blocks, "", text);
    }
    for (number, note) in (1..).zip(&document.notes) {
        text.lines(&format!("[^{number}]: {}", writer.on_one_line(&note.blocks)));
    }
    Ok(())
}

pub fn first_heading(blocks: &[Block]) -> String {
    let heading = |block: &Block| match block {
        Block::Heading { content, .. } => Some(inlines_to_plain_text(content)),
        _ => None,
    };
    blocks.iter().find_map(heading).unwrap_or_default()
}

pub struct Writer<'a>(pub &'a Document);

impl Writer<'_> {
    /// Only a workbook with several sheets has their names, as headings.
    fn sheets(&self, text: &mut Text) {
        for block in &self.0.blocks {
            let name = matches!(block, Block::Heading { .. }).then(|| self.on_one_line(std::slice::from_ref(block)));
            if name.is_some() || text.pages.is_none() {
                let number = *text.pages.insert(text.pages.unwrap_or(0) + 1);
                text.gap();
                text.mark(&name.as_ref().map_or(format!("sheet {number}"), |name| format!("sheet {number}: {name}")));
            }
            if name.is_none() {
                self.blocks(std::slice::from_ref(block), "", text);
            }
        }
    }

    pub fn blocks(&self, blocks: &[Block], indent: &str, text: &mut Text) {
        for block in blocks {
            match block {
                Block::Heading { level, content, .. } => {
                    text.lines(&format!("{} {}", "#".repeat(usize::from(*level)), self.inlines(content)));
                }
                Block::Paragraph(content) => text.lines(&format!("{indent}{}", self.inlines(content))),
                Block::List(list) => {
                    for (at, item) in (0..).zip(&list.items) {
                        let label = item
                            .marker_label
                            .clone()
                            .unwrap_or_else(|| list.marker.label(list.start.saturating_add(at)));
                        let (first, rest) = item.blocks.split_at(item.blocks.len().min(1));
                        text.lines(&format!("{indent}{label} {}", self.on_one_line(first)));
                        self.blocks(rest, "  ", text);
                    }
                }
                Block::Table(table) if table.kind == TableKind::Layout || table.is_single_cell() => {
                    table.grid.iter().flatten().for_each(|slot| self.blocks(content_of(slot), indent, text));
                }
                Block::Table(table) => self.rows(table).for_each(|row| text.lines(&format!("| {row} |"))),
                Block::BlockQuote(quoted) => self.blocks(quoted, "> ", text),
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

    fn on_one_line(&self, blocks: &[Block]) -> String {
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
                    line.extend(self.0.notes.iter().position(|note| note.id == *id).map(|at| format!("[^{}]", at + 1)));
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
