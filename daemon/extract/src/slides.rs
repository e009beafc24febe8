//! Presentations. `anydoc` reads them all but does not say where a slide ends.

use std::io::Cursor;

use anydoc::Format;
use anydoc::model::{Block, inlines_to_plain_text};
use encoding_rs::UTF_16LE;
use office_oxide::ppt::{PptDocument, TextRun, TextType};
use office_oxide::pptx::{PptxDocument, Shape, TextContent};

use crate::Refusal;
use crate::blocks::{EMBEDDED, Writer, first_heading};
use crate::open_document::{self, CONTENT};
use crate::package::{Package, all, edited, number, parse, stream};
use crate::text::{Comment, Margin, Text};

const SLIDE: &str = "slide";
const DIVIDER: &str = "\u{e000}slide\u{e000}";

pub fn read(format: Format, bytes: Vec<u8>, text: &mut Text) -> Result<(), Refusal> {
    // It also tells an encrypted or inflating file from a damaged one.
    let document = anydoc::to_document(&bytes, format)?;
    text.title = first_heading(&document.blocks);
    text.lacks_all(document.assets.len(), EMBEDDED);
    drop(document);
    match format {
        Format::Pptx => read_pptx(bytes, text),
        Format::Ppt => read_ppt(&bytes, text),
        _ => read_odp(&bytes, text),
    }
}

fn read_pptx(bytes: Vec<u8>, text: &mut Text) -> Result<(), Refusal> {
    let mut deck = PptxDocument::from_reader(Cursor::new(bytes)).map_err(Refusal::damaged)?;
    deck.master_static_text().iter().for_each(|words| text.margin(Margin::Master, words));
    let mut comments = Vec::new();
    for slide in &mut deck.slides {
        comments.push(std::mem::take(&mut slide.comment_parts));
        slide.shapes.retain(|shape| {
            let Shape::AutoShape(shape) = shape else { return true };
            let margin = match shape.placeholder.as_ref().and_then(|own| own.ph_type.as_deref()) {
                Some("hdr") => Margin::Header,
                Some("ftr" | "dt" | "sldNum") => Margin::Footer,
                _ => return true,
            };
            let parts = shape.text_body.iter().flat_map(|body| &body.paragraphs).flat_map(|paragraph| {
                let words = paragraph.content.iter().map(|part| match part {
                    TextContent::Run(run) => run.text.as_str(),
                    _ => " ",
                });
                words.chain([" "])
            });
            text.margin(margin, &String::from_iter(parts));
            false
        });
    }
    for (at, parts) in comments.iter().enumerate() {
        text.open(SLIDE, None);
        text.lines(&deck.slide_plain_text(at).unwrap_or_default());
        for one in parts.iter().flat_map(|part| part.iter()) {
            text.comment(&Comment { author: one.author.clone().unwrap_or_default(), words: one.text.clone() }, None);
        }
        if deck.slides[at].parse_error.is_some() {
            text.lacks(format!("slide {} is damaged", at + 1));
        }
    }
    Ok(())
}

fn read_ppt(bytes: &[u8], text: &mut Text) -> Result<(), Refusal> {
    let deck = PptDocument::from_reader(Cursor::new(bytes)).map_err(Refusal::damaged)?;
    let mut parts = Parts::default();
    parts.gather(&stream(bytes, "PowerPoint Document"), 0);
    parts.footers.iter().for_each(|footer| text.margin(Margin::Footer, footer));
    let masters = deck.master_text.iter().filter(|run| !parts.footers.contains(&run.text));
    masters.for_each(|run| text.margin(Margin::Master, &run.text));
    // A file that was saved by appending has older versions of its slides too.
    let mut comments =
        if parts.slides.len() == deck.slides.len() { std::mem::take(&mut parts.slides) } else { Vec::new() };
    for (at, slide) in deck.slides.iter().enumerate() {
        text.open(SLIDE, None);
        let is_footer = |run: &TextRun| run.text_type == TextType::Other && parts.footers.contains(&run.text);
        let (notes, shown): (Vec<_>, Vec<_>) = slide.text_runs.iter().partition(|run| run.text_type == TextType::Notes);
        shown.iter().filter(|run| !is_footer(run)).for_each(|run| text.lines(&run.text));
        for row in slide.tables.iter().flat_map(|table| &table.rows) {
            let cells = row
                .iter()
                .map(|runs| Vec::from_iter(runs.iter().flat_map(|run| run.text.split_whitespace())).join(" "));
            text.lines(&Vec::from_iter(cells).join("\t"));
        }
        notes.iter().for_each(|run| text.lines(&format!("\n[Notes]\n{}", run.text)));
        comments.get_mut(at).into_iter().flatten().for_each(|comment| text.comment(comment, None));
    }
    text.loose_comments(parts.slides.into_iter().flatten());
    if !deck.text_complete() {
        text.lacks("it is damaged, and some of its text is missing".into());
    }
    Ok(())
}

/// What `office_oxide` does not tell of a binary presentation. The numbers are the record types of [MS-PPT].
#[derive(Default)]
struct Parts {
    /// Each one's comments, in the order of the file.
    slides: Vec<Vec<Comment>>,
    footers: Vec<String>,
}

/// Each with its first two bytes, which hold its version and instance, its type, and its content.
fn records(mut rest: &[u8]) -> impl Iterator<Item = (usize, usize, &[u8])> {
    std::iter::from_fn(move || {
        let (start, kind) = (number::<2>(rest, 0)?, number::<2>(rest, 2)?);
        let (content, after) = rest.get(8..)?.split_at_checked(number::<4>(rest, 4)?)?;
        rest = after;
        Some((start, kind, content))
    })
}

impl Parts {
    fn gather(&mut self, bytes: &[u8], depth: usize) {
        const MAX_DEPTH: usize = 8;
        const STRING: usize = 0x0fba;
        for (start, kind, content) in records(bytes) {
            let string = |instance| {
                let found = records(content).find(|(start, kind, _)| (*start >> 4, *kind) == (instance, STRING));
                found.map(|(.., words)| UTF_16LE.decode(words).0.into_owned()).unwrap_or_default()
            };
            match kind {
                0x03ee => self.slides.push(Vec::new()),
                0x0fd9 if number::<2>(content, 10).is_some_and(|shown| shown & 0x20 != 0) => {
                    self.footers.push(string(2))
                }
                0x2ee0 => {
                    let comment = Comment { author: string(0), words: string(1) };
                    self.slides.last_mut().into_iter().zip([comment]).for_each(|(slide, comment)| slide.push(comment));
                }
                _ => {}
            }
            if (start & 0xf == 0xf || kind == 0x138b) && depth < MAX_DEPTH {
                self.gather(content, depth + 1);
            }
        }
    }
}

/// It is read with a slide that says `DIVIDER` before each of its own.
fn read_odp(bytes: &[u8], text: &mut Text) -> Result<(), Refusal> {
    let mut package = Package::open(bytes)?;
    open_document::write_margins(&mut package, text)?;
    let xml = package.part(CONTENT)?;
    let content = parse(&xml)?;
    for (name, margin) in [("header-decl", Margin::Header), ("footer-decl", Margin::Footer)] {
        all(content.root(), name).for_each(|node| text.margin(margin, node.text().unwrap_or_default()));
    }
    text.lacks_all(all(content.root(), "object").count(), "embedded chart or table");
    let divider = format!(
        "<draw:page><draw:frame><draw:text-box><text:p>{DIVIDER}</text:p></draw:text-box></draw:frame></draw:page>"
    );
    let pages = Vec::from_iter(all(content.root(), "page"));
    let divided = edited(&xml, pages.iter().map(|page| (page.range().start..page.range().start, divider.clone())));
    let document = anydoc::to_document(&package.with(&[(CONTENT, divided)])?, Format::Odp)?;
    let is_divider =
        |block: &Block| matches!(block, Block::Paragraph(words) if inlines_to_plain_text(words) == DIVIDER);
    let mut writer = Writer::new(&document, Vec::new());
    for (page, slide) in pages.into_iter().zip(document.blocks.split(is_divider).skip(1)) {
        text.open(SLIDE, None);
        writer.blocks(slide, "", text);
        all(page, "annotation").for_each(|node| text.comment(&open_document::comment(node), None));
    }
    Ok(())
}
