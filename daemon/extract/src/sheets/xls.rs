//! Excel's binary workbooks. `office_oxide` reads all but their headers, footers and formulas.

use std::collections::HashMap;
use std::io::Cursor;

use encoding_rs::{UTF_16LE, WINDOWS_1252};
use office_oxide::xls::{CellValue, XlsDocument};
use office_oxide::xlsx::worksheet::SheetHeaderFooter;

use super::display::{Formats, Value, built_in_code};
use super::{Place, Sheet, write};
use crate::Refusal;
use crate::package::{number, stream};
use crate::text::{Comment, Margin, Text};

/// The record types of [MS-XLS].
const FORMULA: usize = 0x06;
const END: usize = 0x0a;
const HEADER: usize = 0x14;
const FOOTER: usize = 0x15;
const DATES_FROM_1904: usize = 0x22;
const PASSWORD: usize = 0x2f;
const SHEET: usize = 0x85;
const STYLE: usize = 0xe0;
const FORMAT: usize = 0x41e;
/// A formula's result, if that is the empty text.
const NO_RESULT: [u8; 8] = [3, 0, 0, 0, 0, 0, 0xff, 0xff];

/// Up to the end of the part that starts at `at`.
fn records(book: &[u8], mut at: usize) -> impl Iterator<Item = (usize, &[u8])> {
    let mut depth = 0;
    std::iter::from_fn(move || {
        let (kind, content) = (number::<2>(book, at)?, book.get(at + 4..)?.get(..number::<2>(book, at + 2)?)?);
        at += 4 + content.len();
        depth += i32::from(kind == 0x809) - i32::from(kind == END);
        (depth > 0).then_some((kind, content))
    })
}

/// After its length, a flag says whether its characters have two bytes.
fn string(flagged: &[u8]) -> Option<String> {
    let (flag, words) = flagged.split_first()?;
    Some(if flag & 1 == 1 { UTF_16LE } else { WINDOWS_1252 }.decode_without_bom_handling(words).0.into_owned())
}

pub fn read(bytes: &[u8], text: &mut Text) -> Result<(), Refusal> {
    let raw =
        [stream(bytes, "Workbook"), stream(bytes, "Book")].into_iter().find(|raw| !raw.is_empty()).unwrap_or_default();
    let has = |wanted| records(&raw, 0).find(|(kind, _)| *kind == wanted).map(|(_, content)| content);
    let book = XlsDocument::from_reader(Cursor::new(bytes))
        .map_err(|error| if has(PASSWORD).is_some() { Refusal::Encrypted } else { Refusal::damaged(error) })?;
    let mut formats = Formats::new(has(DATES_FROM_1904).is_some_and(|flag| flag.first() == Some(&1)));
    // Older files write their records in other ways.
    let raw = if number::<2>(&raw, 4) == Some(0x600) { &raw[..] } else { &[] };
    let codes = format_codes(raw);
    let mut sheets = Vec::from_iter(book.sheets.iter().map(|own| sheet(own, &codes, &mut formats)));
    let (mut blank, mut has_results) = (Vec::<(usize, Place)>::new(), false);
    for (_, entry) in records(raw, 0).filter(|(kind, _)| *kind == SHEET) {
        let name = entry.get(7..).and_then(string);
        let at = sheets.iter().position(|sheet| Some(&sheet.name) == name.as_ref());
        let Some((at, start)) = at.zip(number::<4>(entry, 0)) else { continue };
        for (kind, content) in records(raw, start) {
            match (kind, number::<2>(content, 0).zip(number::<2>(content, 2))) {
                (HEADER | FOOTER, _) => {
                    let words = SheetHeaderFooter::text(&content.get(2..).and_then(string).unwrap_or_default(), "");
                    sheets[at].margins.push((if kind == HEADER { Margin::Header } else { Margin::Footer }, words));
                }
                (FORMULA, Some((row, column))) if content.get(6..14) == Some(&NO_RESULT) => {
                    blank.push((at, (row as u32, column as u32)));
                }
                (FORMULA, _) => has_results = true,
                _ => {}
            }
        }
    }
    // So a program writes them that cannot calculate.
    if !has_results {
        blank.into_iter().for_each(|(at, place)| sheets[at].set_uncalculated(place, ""));
    }
    if book.truncated() {
        text.lacks("it is damaged, and some of its cells are missing".into());
    }
    write(sheets, text);
    Ok(())
}

/// Of each style.
fn format_codes(book: &[u8]) -> Vec<String> {
    let of = |wanted| records(book, 0).filter(move |(kind, _)| *kind == wanted).map(|(_, content)| content);
    let own: HashMap<_, _> =
        of(FORMAT).filter_map(|one| Some((number::<2>(one, 0)?, string(one.get(4..)?)?))).collect();
    let code = |id: usize| own.get(&id).map_or(built_in_code(id as u32), String::as_str).to_owned();
    of(STYLE).map(|style| code(number::<2>(style, 2).unwrap_or(0))).collect()
}

fn sheet(own: &office_oxide::xls::Sheet, codes: &[String], formats: &mut Formats) -> Sheet {
    let mut sheet = Sheet { name: own.name.clone(), is_hidden: own.hidden, ..Sheet::default() };
    for (row, cells) in own.rows.iter().enumerate() {
        for (column, value) in cells.iter().enumerate() {
            let code = own.xf.get(row).and_then(|styles| codes.get(usize::from(*styles.get(column)?)));
            let shown = match value {
                CellValue::Number(number) if !codes.is_empty() => {
                    formats.show(&Value::Number(*number), code.map_or("", String::as_str))
                }
                _ => own.display_text(row, column).unwrap_or_default().into_owned(),
            };
            sheet.set((row as u32, column as u32), shown);
        }
    }
    for comment in &own.comments {
        let (place, author) = ((comment.row.into(), comment.col.into()), comment.author.clone().unwrap_or_default());
        sheet.comments.push((place, Comment { author, words: comment.text.clone() }));
    }
    sheet.drawn.extend(own.chart_text.iter().map(|chart| format!("[Chart] {chart}")));
    sheet
}
