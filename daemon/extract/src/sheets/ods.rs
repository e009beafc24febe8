//! OpenDocument spreadsheets, read as a stream, since a cell takes a hundred bytes of XML. A cell stores what it shows.

use std::collections::{HashMap, HashSet};
use std::io::BufReader;
use std::time::Duration;

use ironcalc::base::Model;
use office_oxide::xlsx::cell::{MAX_COL, MAX_ROWS};
use quick_xml::Reader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};

use super::calculate::{Outcome, calculate};
use super::display::Formats;
use super::{Place, Sheet, write};
use crate::Refusal;
use crate::open_document::{self, CONTENT};
use crate::package::Package;
use crate::text::{Comment, Text};

/// A few bytes can repeat a cell over a whole sheet.
const MAX_CELLS: usize = 10_000_000;

#[derive(Clone, Default)]
struct Cell {
    shown: String,
    /// Even an empty one is a result.
    has_paragraph: bool,
    /// For a cell without a paragraph.
    stored: String,
    /// What a formula gets from it, unless that is its words.
    number: Option<f64>,
    formula: Option<String>,
    comment: Option<Comment>,
}

#[derive(Default)]
struct Book {
    sheets: Vec<Sheet>,
    /// By the sheet.
    numbers: Vec<(usize, Place, Option<f64>)>,
    formulas: Vec<(usize, Place, String)>,
    lacks_result: bool,
    has_result: bool,
    hidden_styles: HashSet<String>,
    style: String,
    /// The elements that are open.
    path: Vec<String>,
    next: Place,
    repeats: (u32, u32),
    row: Vec<(u32, Cell)>,
    cell: Cell,
    cells: usize,
}

pub fn read(bytes: &[u8], patience: Duration, text: &mut Text) -> Result<(), Refusal> {
    let mut package = Package::open(bytes)?;
    if package.part("META-INF/manifest.xml")?.contains(":encryption-data") {
        return Err(Refusal::Encrypted);
    }
    open_document::write_margins(&mut package, text)?;
    let mut xml = Reader::from_reader(BufReader::new(package.0.by_name(CONTENT).map_err(Refusal::damaged)?));
    xml.config_mut().expand_empty_elements = true;
    let (mut book, mut buffer) = (Book::default(), Vec::new());
    while book.cells <= MAX_CELLS {
        match xml.read_event_into(&mut buffer).map_err(Refusal::damaged)? {
            Event::Start(element) => book.open(&element),
            Event::End(_) => book.close(),
            Event::Text(words) => book.add(&words),
            Event::CData(words) => book.add(&words),
            Event::GeneralRef(name) => match name.resolve_char_ref().map_err(Refusal::damaged)? {
                Some(letter) => book.add(&letter.to_string()),
                None => book.add(resolve_xml_entity(&name).unwrap_or_default()),
            },
            Event::Eof => break,
            _ => {}
        }
        buffer.clear();
    }
    let is_whole = book.cells <= MAX_CELLS;
    if !is_whole {
        text.lacks(format!("only its first {MAX_CELLS} cells are read"));
    }
    if !book.formulas.is_empty() && (book.lacks_result || !book.has_result) {
        book.recalculate(is_whole, patience);
    }
    write(book.sheets, text);
    Ok(())
}

/// As Excel writes it: `of:=SUM([$Costs.B1:.B9];2)` is `=SUM(Costs!B1:B9,2)`.
fn in_excel_syntax(formula: &str) -> String {
    let reference = |own: &str| {
        let ends = own.split(':').enumerate().map(|(at, end)| match end.rsplit_once('.') {
            Some((sheet, cell)) if sheet.is_empty() || at > 0 && own.starts_with(&format!("{sheet}.")) => {
                cell.to_owned()
            }
            Some((sheet, cell)) => format!("{}!{cell}", sheet.trim_start_matches('$')),
            None => end.to_owned(),
        });
        Vec::from_iter(ends).join(":")
    };
    let unquoted = |part: &str| {
        String::from_iter(part.split(['[', ']']).enumerate().map(|(at, own)| match at % 2 {
            0 => own.replace(';', ",").replace("COM.MICROSOFT.", ""),
            _ => reference(own),
        }))
    };
    let body =
        formula.split_once(":=").filter(|(prefix, _)| !prefix.contains(['"', '='])).map_or(formula, |(_, body)| body);
    let parts = body.trim_start_matches('=').split('"').enumerate();
    format!(
        "={}",
        Vec::from_iter(parts.map(|(at, part)| if at % 2 == 0 { unquoted(part) } else { part.into() })).join("\"")
    )
}

impl Book {
    fn open(&mut self, element: &BytesStart) {
        let own: HashMap<String, String> = (element.attributes().flatten())
            .filter_map(|one| {
                Some((
                    one.key.local_name().as_ref().to_owned(),
                    one.normalized_value(Default::default()).ok()?.into_owned(),
                ))
            })
            .collect();
        let get = |name: &str| own.get(name).map_or("", String::as_str);
        let times = |name: &str| get(name).parse().unwrap_or(1);
        let name = element.local_name().as_ref().to_owned();
        match name.as_str() {
            "style" => self.style = get("name").into(),
            "table-properties" if get("display") == "false" => drop(self.hidden_styles.insert(self.style.clone())),
            "table" => {
                let is_hidden = self.hidden_styles.contains(get("style-name"));
                self.sheets.push(Sheet { name: get("name").into(), is_hidden, ..Sheet::default() });
                self.next = (0, 0);
            }
            "table-row" => (self.repeats.0, self.next.1) = (times("number-rows-repeated"), 0),
            "table-cell" | "covered-table-cell" => {
                self.repeats.1 = times("number-columns-repeated");
                let formula = own.get("formula").map(|formula| in_excel_syntax(formula));
                self.cell = Cell { number: get("value").parse().ok(), formula, ..Cell::default() };
                if self.cell.number.is_none() && !matches!(get("value-type"), "" | "string") {
                    // A date or the like, which the engine would take for words.
                    self.cell.number = Some(f64::NAN);
                }
                self.cell.stored =
                    ["value", "date-value", "time-value", "boolean-value", "string-value"].map(get).concat();
            }
            "annotation" => self.cell.comment = Some(Comment { author: String::new(), words: String::new() }),
            _ => {}
        }
        let is_space = matches!(name.as_str(), "p" | "s" | "tab" | "line-break");
        self.path.push(name);
        if is_space {
            self.add(" ");
        }
    }

    fn add(&mut self, words: &str) {
        let is_in = |name: &str| self.path.iter().rev().take(16).any(|open| open == name);
        match self.cell.comment.as_mut().filter(|_| is_in("annotation")) {
            Some(comment) if is_in("creator") => comment.author += words,
            Some(comment) if is_in("p") => comment.words += words,
            None if is_in("p") && is_in("frame") => {
                self.sheets.last_mut().into_iter().for_each(|sheet| sheet.drawn.push(words.into()))
            }
            None if is_in("p") => {
                self.cell.shown += words;
                self.cell.has_paragraph = true;
            }
            _ => {}
        }
    }

    fn close(&mut self) {
        match self.path.pop().as_deref() {
            Some("table-cell" | "covered-table-cell") => {
                let mut cell = std::mem::take(&mut self.cell);
                cell.shown = Some(cell.shown.trim()).filter(|shown| !shown.is_empty()).unwrap_or(&cell.stored).into();
                let columns = self.next.1..self.next.1.saturating_add(self.repeats.1).min(MAX_COL + 1);
                self.next.1 = columns.end;
                if !cell.shown.is_empty() || cell.formula.is_some() || cell.comment.is_some() {
                    self.row.extend(columns.map(|column| (column, cell.clone())));
                }
            }
            Some("table-row") => {
                let (rows, cells) = (
                    self.next.0..self.next.0.saturating_add(self.repeats.0).min(MAX_ROWS),
                    std::mem::take(&mut self.row),
                );
                self.next.0 = rows.end;
                for row in rows.take_while(|_| !cells.is_empty()).take(MAX_CELLS / cells.len().max(1) + 1) {
                    cells.iter().for_each(|(column, cell)| self.keep((row, *column), cell.clone()));
                }
            }
            _ => {}
        }
    }

    fn keep(&mut self, place: Place, Cell { shown, has_paragraph, number, formula, comment, .. }: Cell) {
        let at = self.sheets.len().saturating_sub(1);
        let Some(sheet) = self.sheets.last_mut() else { return };
        self.cells += 1;
        if let Some(formula) = formula {
            self.lacks_result |= shown.is_empty() && !has_paragraph;
            self.has_result |= !shown.is_empty() && number != Some(0.0);
            self.formulas.push((at, place, formula));
        } else if !shown.is_empty() {
            self.numbers.push((at, place, number));
        }
        sheet.comments.extend(comment.map(|comment| (place, comment)));
        sheet.set(place, shown);
    }

    fn model(&self) -> Result<Model<'static>, String> {
        let mut model = Model::new_empty("", "en", "UTC", "en")?;
        for (at, sheet) in self.sheets.iter().enumerate() {
            if at == 0 { model.rename_sheet_by_index(0, &sheet.name) } else { model.add_sheet(&sheet.name) }?;
        }
        let spot = |at: usize, (row, column): Place| (at as u32, row.cast_signed() + 1, column.cast_signed() + 1);
        for &(at, place, number) in &self.numbers {
            let (sheet, row, column) = spot(at, place);
            match number {
                Some(number) if number.is_finite() => model.update_cell_with_number(sheet, row, column, number),
                // Nothing that reads it gets a result.
                Some(_) => model.update_cell_with_formula(sheet, row, column, "=NOW()".into()),
                None => model.update_cell_with_text(sheet, row, column, self.sheets[at].get(place)),
            }?;
        }
        for (at, place, formula) in &self.formulas {
            let (sheet, row, column) = spot(*at, *place);
            model.update_cell_with_formula(sheet, row, column, formula.clone())?;
        }
        Ok(model)
    }

    fn recalculate(&mut self, is_whole: bool, patience: Duration) {
        let (mut results, mut formats) =
            (calculate(|| self.model().ok().filter(|_| is_whole), patience), Formats::new(false));
        for (at, place, formula) in &self.formulas {
            let sheet = &mut self.sheets[*at];
            match results.get_mut(&sheet.name).and_then(|own| own.remove(place)) {
                Some(Outcome::Known(value)) => sheet.set(*place, formats.show(&value, "")),
                _ => sheet.set_uncalculated(*place, formula),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_formula_is_written_as_in_excel() {
        for (own, excel) in [
            ("of:=SUM([$Costs.B1:.B9];2)", "=SUM(Costs!B1:B9,2)"),
            ("of:=[$'A b'.$A$1:$'A b'.A2]&\"[x];y\"", "='A b'!$A$1:A2&\"[x];y\""),
            ("=SUM(B1:B2)", "=SUM(B1:B2)"),
        ] {
            assert_eq!(in_excel_syntax(own), excel);
        }
    }
}
