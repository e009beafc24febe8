//! Excel's workbooks since 2007. `office_oxide` reads them, and IronCalc gives the results that they do not store.

use std::io::Cursor;
use std::time::Duration;

use ironcalc::base::Model;
use office_oxide::xlsx::{Cell, CellRef, CellValue, SheetState, Worksheet, XlsxDocument};

use super::calculate::{Outcome, calculate};
use super::display::{Formats, Value, built_in_code};
use super::{Sheet, write};
use crate::Refusal;
use crate::package::{Package, all, attribute, edited, parse};
use crate::text::{Comment, Margin, Text, brief};

pub fn read(bytes: &[u8], patience: Duration, text: &mut Text) -> Result<(), Refusal> {
    let mut book = XlsxDocument::from_reader(Cursor::new(bytes)).map_err(Refusal::damaged)?;
    book.ensure_styles();
    let mut formats = Formats::new(book.workbook.date1904);
    let mut sheets = Vec::from_iter(book.worksheets.iter().map(|own| sheet(&book, own, &mut formats)));
    if let Some(last) = sheets.iter_mut().rfind(|sheet| !sheet.is_hidden) {
        let is_placed =
            |chart: &&String| book.worksheets.iter().any(|own| own.chart_text.iter().any(|one| **one == ***chart));
        last.drawn
            .extend(book.chart_text.iter().filter(|chart| !is_placed(chart)).map(|chart| format!("[Chart] {chart}")));
    }
    if needs_calculation(&book, bytes)? {
        recalculate(&book, bytes, patience, &mut formats, &mut sheets);
    }
    let damaged = book.worksheets.iter().filter(|own| own.damage.is_some()).map(|own| (&own.name, own.damage.as_ref()));
    for (name, cause) in book.unreadable_sheets.iter().map(|(name, cause)| (name, Some(cause))).chain(damaged) {
        text.lacks(format!(
            "the sheet '{}' is not read in full: {}",
            brief(name),
            brief(cause.map_or("", String::as_str))
        ));
    }
    drop(book);
    write(sheets, text);
    Ok(())
}

fn shown(book: &XlsxDocument, value: &Value, style: Option<u32>, formats: &mut Formats) -> String {
    let (styles, style) = (book.styles.as_ref(), style.unwrap_or(0));
    let built_in = || styles?.number_format_id_for(style).map(built_in_code);
    let code = styles.and_then(|styles| styles.number_format_override_for(style)).or_else(built_in);
    formats.show(value, code.unwrap_or_default())
}

fn sheet(book: &XlsxDocument, own: &Worksheet, formats: &mut Formats) -> Sheet {
    let mut sheet = Sheet { name: own.name.clone(), is_hidden: own.state != SheetState::Visible, ..Sheet::default() };
    for cell in own.rows.iter().flat_map(|row| &row.cells) {
        let words = match cell.value {
            CellValue::Empty => continue,
            CellValue::Number(number) => shown(book, &Value::Number(number), cell.style_index, formats),
            _ => book.format_cell_value(cell),
        };
        sheet.set((cell.reference.row, cell.reference.col), words);
    }
    for comment in own.comments.iter() {
        let (place, author) = (CellRef::parse(&comment.cell_ref), comment.author.as_deref().unwrap_or_default());
        let comment = Comment { author: author.into(), words: comment.text.clone() };
        sheet.comments.push((place.map_or((0, 0), |place| (place.row, place.col)), comment));
    }
    let margins = [[Margin::Header; 3], [Margin::Footer; 3]].concat().into_iter().zip(own.header_footer.active(""));
    sheet.margins.extend(margins.filter_map(|(margin, words)| Some((margin, words?))));
    sheet.drawn.extend(own.text_shapes.iter().map(|shape| shape.text.clone()));
    sheet.drawn.extend(own.chart_text.iter().map(|chart| format!("[Chart] {chart}")));
    sheet
}

fn formulas(sheet: &Worksheet) -> impl Iterator<Item = &Cell> {
    sheet.rows.iter().flat_map(|row| &row.cells).filter(|cell| cell.formula().is_some())
}

/// A program that cannot calculate stores no result, or 0. Most then ask for a calculation when the file is opened.
fn needs_calculation(book: &XlsxDocument, bytes: &[u8]) -> Result<bool, Refusal> {
    let cells = || book.worksheets.iter().flat_map(formulas);
    if cells().next().is_none() {
        return Ok(false);
    }
    let settings = Package::open(bytes)?.part("xl/workbook.xml")?;
    let is_asked =
        all(parse(&settings)?.root(), "calcPr").any(|own| matches!(attribute(own, "fullCalcOnLoad"), "1" | "true"));
    Ok(is_asked
        || cells().any(|cell| matches!(cell.value, CellValue::Empty))
        || cells().all(|cell| matches!(cell.value, CellValue::Number(0.0))))
}

/// The engine fails on the link to them as openpyxl writes it.
fn without_comments(bytes: &[u8]) -> Result<Vec<u8>, Refusal> {
    let (mut package, mut parts) = (Package::open(bytes)?, Vec::new());
    let names = package.names_starting("xl/worksheets/_rels/");
    for name in &names {
        let xml = package.part(name)?;
        let links = parse(&xml)?;
        let comments = all(links.root(), "Relationship").filter(|link| attribute(*link, "Type").ends_with("comments"));
        parts.push((name.as_str(), edited(&xml, comments.map(|link| (link.range(), String::new())))));
    }
    package.with(&parts)
}

fn recalculate(book: &XlsxDocument, bytes: &[u8], patience: Duration, formats: &mut Formats, sheets: &mut [Sheet]) {
    // The engine knows only dates that count from 1900.
    let load = || {
        let loaded = ironcalc::import::load_from_xlsx_bytes(&without_comments(bytes).ok()?, "", "en", "UTC")
            .ok()
            .filter(|_| !book.workbook.date1904);
        Model::from_workbook(loaded?, "en").ok()
    };
    let mut results = calculate(load, patience);
    for (own, sheet) in book.worksheets.iter().zip(sheets) {
        let mut outcomes = results.remove(&own.name).unwrap_or_default();
        for cell in own.rows.iter().flat_map(|row| &row.cells) {
            let place = (cell.reference.row, cell.reference.col);
            match (outcomes.remove(&place), cell.formula()) {
                (Some(Outcome::Known(value)), _) => sheet.set(place, shown(book, &value, cell.style_index, formats)),
                (None, None) => {}
                (_, formula) => {
                    let (formula, stored) =
                        (formula.map(|own| format!("={own}")).unwrap_or_default(), sheet.get(place));
                    let is_placeholder = stored.is_empty() || matches!(cell.value, CellValue::Number(0.0));
                    let stored = if is_placeholder { String::new() } else { format!(" [stored: {stored}]") };
                    sheet.set_uncalculated(place, &(formula + &stored));
                }
            }
        }
        // What an array spills into cells that the file does not have.
        for (place, outcome) in outcomes {
            if let Outcome::Known(value) = outcome {
                sheet.set(place, formats.show(&value, ""));
            }
        }
    }
}
