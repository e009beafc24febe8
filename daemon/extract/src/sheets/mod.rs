//! Spreadsheets: each sheet as rows of the values that it shows.

mod calculate;
mod display;
mod ods;
mod reach;
mod trust;
mod xls;
mod xlsx;

use std::collections::BTreeMap;

use office_oxide::xlsx::CellRef;
use ws_shared::text::count;

use crate::text::{Comment, Margin, Text, brief};
pub use ods::read as read_ods;
pub use xls::read as read_xls;
pub use xlsx::read as read_xlsx;

/// A row and a column, from 0.
type Place = (u32, u32);

/// Its cells that are not empty, by column.
type Row = Vec<(u32, String)>;

#[derive(Default)]
struct Sheet {
    name: String,
    is_hidden: bool,
    rows: BTreeMap<u32, Row>,
    comments: Vec<(Place, Comment)>,
    margins: Vec<(Margin, String)>,
    /// The words of its charts and text boxes.
    drawn: Vec<String>,
    uncalculated: usize,
}

impl Sheet {
    fn set(&mut self, (row, column): Place, shown: String) {
        if shown.is_empty() && !self.rows.contains_key(&row) {
            return;
        }
        let cells = self.rows.entry(row).or_default();
        match cells.binary_search_by_key(&column, |(own, _)| *own) {
            Ok(at) => cells[at].1 = shown,
            Err(_) if shown.is_empty() => {}
            Err(at) => cells.insert(at, (column, shown)),
        }
    }

    fn get(&self, (row, column): Place) -> &str {
        let cells = self.rows.get(&row).map_or(&[][..], Vec::as_slice);
        cells.binary_search_by_key(&column, |(own, _)| *own).map_or("", |at| &cells[at].1)
    }

    /// The formula is empty if it is not known.
    fn set_uncalculated(&mut self, place: Place, formula: &str) {
        self.set(place, format!("{formula} [not calculated]"));
        self.uncalculated += 1;
    }

    fn is_blank(&self) -> bool {
        self.rows.is_empty() && self.comments.is_empty() && self.drawn.is_empty()
    }

    fn write(mut self, is_named: bool, text: &mut Text) {
        text.open("sheet", is_named.then_some(&self.name));
        self.margins.iter().for_each(|(margin, words)| text.margin(*margin, words));
        self.comments.sort_by_key(|(place, _)| *place);
        let first = self.rows.values().filter_map(|cells| Some(cells.first()?.0)).min().unwrap_or(0);
        let mut comments = self.comments.iter().peekable();
        for (number, cells) in self.rows.iter().chain([(&u32::MAX, &Vec::new())]) {
            while let Some(((row, col), comment)) = comments.next_if(|((row, _), _)| row < number) {
                text.comment(comment, Some(&CellRef { col: *col, row: *row }.to_string()));
            }
            let mut shown = Vec::new();
            for (column, cell) in cells {
                shown.resize((column - first) as usize, "");
                shown.push(cell);
            }
            text.row(shown);
            if text.is_full() {
                return;
            }
        }
        text.gap();
        self.drawn.iter().for_each(|words| text.lines(words));
    }
}

/// Only a workbook with several sheets has their names.
fn write(sheets: Vec<Sheet>, text: &mut Text) {
    let (hidden, shown): (Vec<_>, Vec<_>) = sheets.into_iter().partition(|sheet| sheet.is_hidden);
    let (is_named, uncalculated) = (shown.len() > 1, shown.iter().map(|sheet| sheet.uncalculated).sum());
    shown.into_iter().filter(|sheet| !sheet.is_blank()).for_each(|sheet| sheet.write(is_named, text));
    if uncalculated > 0 {
        text.lacks(format!("no result for {}: see the mark [not calculated]", count(uncalculated, "formula")));
    }
    let hidden = Vec::from_iter(hidden.into_iter().filter(|sheet| !sheet.is_blank()).map(|sheet| sheet.name));
    if !hidden.is_empty() {
        text.lacks(format!("left out: {} ({})", count(hidden.len(), "hidden sheet"), brief(&hidden.join(", "))));
    }
}
