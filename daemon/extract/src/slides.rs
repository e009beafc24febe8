//! Presentations. `anydoc` reads them all but does not say where a slide ends.

use std::io::{Cursor, Read, Write};

use anydoc::Format;
use anydoc::model::{Block, inlines_to_plain_text};
use office_oxide::ppt::{PptDocument, TextType};
use office_oxide::pptx::PptxDocument;
use zip::result::ZipResult;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::Refusal;
use super::office::{Writer, first_heading};
use super::text::Text;

const DIVIDER: &str = "\u{e000}slide\u{e000}";
const CONTENT: &str = "content.xml";

fn open_slide(text: &mut Text) {
    let number = *text.pages.insert(text.pages.unwrap_or(0) + 1);
    text.gap();
    text.mark(&format!("slide {number}"));
}

pub fn read(format: Format, bytes: Vec<u8>, text: &mut Text) -> Result<(), Refusal> {
    // It also tells an encrypted or inflating file from a damaged one.
    text.title = first_heading(&anydoc::to_document(&bytes, format)?.blocks);
    match format {
        Format::Pptx => {
            let deck = PptxDocument::from_reader(Cursor::new(bytes)).map_err(Refusal::damaged)?;
            for slide in (0..).map_while(|at| deck.slide_plain_text(at)) {
                open_slide(text);
                text.lines(&slide);
            }
        }
        Format::Ppt => {
            for slide in &PptDocument::from_reader(Cursor::new(bytes)).map_err(Refusal::damaged)?.slides {
                open_slide(text);
                let (notes, shown): (Vec<_>, Vec<_>) =
                    slide.text_runs.iter().partition(|run| run.text_type == TextType::Notes);
                shown.iter().for_each(|run| text.lines(&run.text));
                for row in slide.tables.iter().flat_map(|table| &table.rows) {
                    let cells = row
                        .iter()
                        .map(|runs| Vec::from_iter(runs.iter().flat_map(|run| run.text.split_whitespace())).join(" "));
                    text.lines(&Vec::from_iter(cells).join("\t"));
                }
                notes.iter().for_each(|run| text.lines(&format!("\n[Notes]\n{}", run.text)));
            }
        }
        _ => {
            let document = anydoc::to_document(&with_dividers(&bytes).map_err(Refusal::damaged)?, format)?;
            let is_divider =
                |block: &Block| matches!(block, Block::Paragraph(words) if inlines_to_plain_text(words) == DIVIDER);
            let slides: Vec<_> = document.blocks.split(is_divider).collect();
            for slide in &slides[usize::from(slides.len() > 1)..] {
                open_slide(text);
                Writer(&document).blocks(slide, "", text);
            }
        }
    }
    Ok(())
}

/// An OpenDocument presentation with a slide that says `DIVIDER` before each of its own.
fn with_dividers(bytes: &[u8]) -> ZipResult<Vec<u8>> {
    let (mut old, mut new) = (ZipArchive::new(Cursor::new(bytes))?, ZipWriter::new(Cursor::new(Vec::new())));
    let mut content = String::new();
    old.by_name(CONTENT)?.read_to_string(&mut content)?;
    for at in 0..old.len() {
        let part = old.by_index_raw(at)?;
        if part.name() != CONTENT {
            new.raw_copy_file(part)?;
        }
    }
    let divider = format!(
        "<draw:page><draw:frame><draw:text-box><text:p>{DIVIDER}</text:p></draw:text-box></draw:frame></draw:page>"
    );
    let content =
        content.replace("<draw:page>", "<draw:page >").replace("<draw:page ", &format!("{divider}<draw:page "));
    new.start_file(CONTENT, SimpleFileOptions::default().compression_method(CompressionMethod::Stored))?;
    new.write_all(content.as_bytes())?;
    Ok(new.finish()?.into_inner())
}
