//! Word's binary format. `office_oxide` gives its comments but not their places, which are the characters 5 in the text.

use std::io::Cursor;

use anydoc::model::{Block, CellSlot, Document, Inline, inlines_to_plain_text};
use encoding_rs::{UTF_16LE, WINDOWS_1252};
use office_oxide::DocumentFormat;
use office_oxide::ir::{DocumentIR, Element, Section};

use crate::Refusal;
use crate::blocks::anchor;
use crate::package::{number, stream};
use crate::text::{Comment, Margin, Text};

const COMMENT: char = '\u{5}';

fn words(elements: &[Element]) -> String {
    let sections = vec![Section { elements: elements.to_vec(), ..Section::default() }];
    DocumentIR { sections, ..DocumentIR::default() }.plain_text()
}

pub fn prepare(bytes: &[u8], document: &mut Document, text: &mut Text) -> Result<Vec<Comment>, Refusal> {
    let file = office_oxide::Document::from_reader(Cursor::new(bytes.to_vec()), DocumentFormat::Doc);
    let mut comments = Vec::new();
    for section in file.map_err(Refusal::damaged)?.to_ir().sections {
        for (margin, parts) in [
            (Margin::Header, [section.first_page_header, section.header, section.even_page_header]),
            (Margin::Footer, [section.first_page_footer, section.footer, section.even_page_footer]),
        ] {
            parts.into_iter().flatten().for_each(|part| text.margin(margin, &words(&part.content)));
        }
        comments.extend(section.elements.iter().filter_map(|element| match element {
            Element::Endnote(note) if note.marker.as_deref() == Some("comment") => {
                Some(Comment { author: note.author.clone().unwrap_or_default(), words: words(&note.content) })
            }
            _ => None,
        }));
    }
    // If the two do not agree, no comment gets a place, as one might get the wrong one.
    let body = body(bytes).filter(|body| body.matches(COMMENT).count() == comments.len()).unwrap_or_default();
    let paragraphs = body.split(['\r', '\u{7}']).map(|own| (letters(own), own.matches(COMMENT).count()));
    let paragraphs = Vec::from_iter(paragraphs.filter(|(letters, comments)| !letters.is_empty() || *comments > 0));
    place(&mut document.blocks, &mut paragraphs.as_slice(), &mut 0);
    Ok(comments)
}

/// Without fields' instructions, and all that two readers may show differently.
fn letters(paragraph: &str) -> String {
    let shown = paragraph.split('\u{13}').enumerate().map(|(at, part)| match at {
        0 => part,
        _ => part.split_once(['\u{14}', '\u{15}']).map_or("", |(_, shown)| shown),
    });
    shown.flat_map(str::chars).filter(char::is_ascii_alphanumeric).collect()
}

/// Goes through the blocks and the paragraphs together. `placed` counts the comments that were passed.
fn place(blocks: &mut [Block], paragraphs: &mut &[(String, usize)], placed: &mut usize) {
    /// How many paragraphs a block may skip.
    const REACH: usize = 20;
    for block in blocks {
        match block {
            Block::Heading { content, .. } | Block::Paragraph(content) => {
                let own = letters(&inlines_to_plain_text(content));
                let Some(at) = paragraphs.iter().take(REACH).position(|(letters, _)| *letters == own) else { continue };
                let before = *placed;
                *placed += paragraphs[..=at].iter().map(|(_, comments)| comments).sum::<usize>();
                content.extend((before..*placed).map(|number| Inline::plain(anchor(number))));
                *paragraphs = &paragraphs[at + 1..];
            }
            Block::List(list) => list.items.iter_mut().for_each(|item| place(&mut item.blocks, paragraphs, placed)),
            Block::BlockQuote(quoted) => place(quoted, paragraphs, placed),
            Block::Table(table) => {
                for slot in table.grid.iter_mut().flatten() {
                    if let CellSlot::Origin(cell) = slot {
                        place(&mut cell.blocks, paragraphs, placed);
                    }
                }
            }
            _ => {}
        }
    }
}

/// The main text with its control characters, put together from the pieces that [MS-DOC] 2.4.1 describes.
fn body(bytes: &[u8]) -> Option<String> {
    let main = stream(bytes, "WordDocument");
    let table = stream(bytes, if number::<2>(&main, 0x0a)? & 0x200 == 0 { "0Table" } else { "1Table" });
    let (length, mut at) = (number::<4>(&main, 0x4c)?.min(main.len()), number::<4>(&main, 0x1a2)?);
    while *table.get(at)? == 1 {
        at += 3 + number::<2>(&table, at + 1)?;
    }
    let (count, list, mut body) = (number::<4>(&table, at + 1)? / 12, table.get(at + 5..)?, String::new());
    let mut start = 0;
    for piece in 0..count {
        let end = number::<4>(list, 4 * piece + 4)?.clamp(start, length);
        let (place, size) =
            (number::<4>(list, 4 * count + 4 + 8 * piece + 2)?, end - std::mem::replace(&mut start, end));
        body += &match place & 1 << 30 {
            0 => UTF_16LE.decode_without_bom_handling(main.get(place..place + 2 * size)?).0,
            bit => WINDOWS_1252.decode_without_bom_handling(main.get((place - bit) / 2..)?.get(..size)?).0,
        };
    }
    Some(body)
}
