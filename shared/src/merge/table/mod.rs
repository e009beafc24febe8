//! Merging CSV and TSV by cell. A cell keeps the bytes that it has on the side that it comes from.

mod cells;
mod columns;
mod rows;

use std::borrow::Cow;

use super::pairs::Pairs;
use super::sequence::{self, BASE, HEAD, Nature, OURS, Origin};
use super::{Repeats, Versions, digest, uncontested};
use cells::{Splitter, value, without_end};
use columns::{Columns, FirstRow};

/// Each text is empty or ends in a newline. `separators` are those that its type may have.
pub fn merge(separators: &[u8], repeats: Repeats, texts: Versions, by_lines: Option<Vec<u8>>) -> Option<Vec<u8>> {
    let width = |text: &[u8], separator| Splitter::new(separator).rows(text).next().map_or(0, |(_, width)| width);
    let [separator, others @ ..] =
        texts.map(|text| separators.iter().copied().rev().max_by_key(|separator| width(text, *separator)));
    let (separator, is_changed) = (separator?, |(other, text): (&Option<u8>, &[u8])| {
        *other != separator && other.is_some_and(|other| width(text, other) > 1)
    });
    // The other side's new rows would have the old one.
    if width(texts[BASE], separator) > 1 && others.iter().zip([texts[HEAD], texts[OURS]]).any(is_changed) {
        return None;
    }
    let mut splitter = Splitter::new(separator);
    let headers = texts.map(|text| splitter.rows(text).next().map(|(row, _)| row).unwrap_or_default());
    let names = headers.map(|header| splitter.cells(header).into_iter().map(value).collect::<Vec<_>>());
    let mut has_other_columns = [false; 3];
    for side in [HEAD, OURS] {
        let [old, new] = [BASE, side].map(|at| FirstRow::new(texts[at], headers[at], &names[at]));
        has_other_columns[side] = columns::have_changed(&old, &new)?;
    }
    let has_new_columns = has_other_columns.contains(&true)
        && texts.into_iter().zip(&names).all(|(text, names)| {
            splitter.rows(text).all(|(row, width)| width == names.len() || row.trim_ascii().is_empty())
                && !text.is_empty()
        });
    let is_appended = texts.iter().all(|text| text.starts_with(texts[BASE]));
    let has_rows_of_one_line =
        |text: &&[u8]| !text.contains(&b'"') || splitter.rows(text).all(|(row, _)| !without_end(row).contains(&b'\n'));
    // By lines, a row that one side added would lack what the other did to the columns.
    let by_lines = by_lines.filter(|_| !has_new_columns);
    if by_lines.is_some() && (is_appended || texts.iter().all(has_rows_of_one_line)) {
        return by_lines;
    }
    let rows = texts.map(|text| splitter.rows(text).map(|(row, _)| row).collect());
    let columns = if has_new_columns { Some(Columns::merge(&names, has_other_columns)?) } else { None };
    Table { rows, columns, splitter: splitter.into(), separator }.merge(repeats).or(by_lines)
}

struct Table<'a> {
    rows: [Vec<&'a [u8]>; 3],
    columns: Option<Columns>,
    splitter: std::cell::RefCell<Splitter>,
    separator: u8,
}

impl<'a> Table<'a> {
    fn cells(&self, side: usize, row: usize) -> Vec<&'a [u8]> {
        self.splitter.borrow_mut().cells(self.rows[side][row])
    }

    /// The values of a row of `version`, which is `side` or the base, in the columns that those two share.
    fn shared_values(&self, side: usize, version: usize, row: usize) -> Vec<Cow<'a, [u8]>> {
        let cells = self.cells(version, row);
        let Some(columns) = &self.columns else { return cells.into_iter().map(value).collect() };
        let positions =
            columns.inherited[side - 1].iter().map(|(base, own)| if version == BASE { *base } else { *own });
        positions.map(|at| value(cells.get(at).copied().unwrap_or_default())).collect()
    }

    fn pairs(&self, side: usize) -> Option<Pairs> {
        let (old, new) = (|at| self.shared_values(side, BASE, at), |at| self.shared_values(side, side, at));
        rows::pair([self.rows[BASE].len(), self.rows[side].len()], &old, &new)
    }

    fn merge(&self, repeats: Repeats) -> Option<Vec<u8>> {
        let values = |side, at| digest(self.cells(side, at).into_iter().map(value).collect::<Vec<_>>());
        let nature = if repeats == Repeats::Keep { Nature::Records } else { Nature::Parts };
        let is_unchanged = |side, base, at| values(BASE, base) == values(side, at);
        let mut merged = Vec::new();
        let sides = [&self.pairs(HEAD)?, &self.pairs(OURS)?];
        for origin in sequence::merge(nature, self.rows[BASE].len(), sides, values, is_unchanged)? {
            let rows = [BASE, HEAD, OURS].map(|side| origin[side].map(|at| self.rows[side][at]));
            let is_whole = |row: &&[u8]| self.columns.is_none() || row.trim_ascii().is_empty();
            match uncontested(rows).flatten().filter(is_whole) {
                Some(row) => merged.extend(row),
                None => {
                    merged.extend(self.merge_cells(origin)?.join(&self.separator));
                    merged.extend(rows[HEAD].or(rows[OURS]).map(|row| &row[without_end(row).len()..])?);
                }
            }
        }
        Some(merged)
    }

    fn merge_cells(&self, row: Origin) -> Option<Vec<&'a [u8]>> {
        let cells = [BASE, HEAD, OURS].map(|side| row[side].map(|at| self.cells(side, at)));
        let cell = |side: usize, column: Option<usize>| cells[side].as_ref()?.get(column?).copied();
        let Some(Columns { merged, inherited }) = &self.columns else {
            let width = cells[HEAD].as_ref()?.len();
            let is_even = cells.iter().flatten().all(|cells| cells.len() == width);
            return (0..width)
                .map(|at| merge_cell([BASE, HEAD, OURS].map(|side| cell(side, Some(at)))).filter(|_| is_even))
                .collect();
        };
        for (side, columns) in [HEAD, OURS].into_iter().zip(inherited) {
            let removed = columns.iter().filter(|(base, _)| merged.iter().all(|column| column[BASE] != Some(*base)));
            let value = |side, at| value(cell(side, Some(at)).unwrap_or_default());
            if row[side].is_some() && removed.into_iter().any(|(base, own)| value(BASE, *base) != value(side, *own)) {
                return None;
            }
        }
        merged.iter().map(|column| merge_cell([BASE, HEAD, OURS].map(|side| cell(side, column[side])))).collect()
    }
}

/// A side that lacks the row or the column has no say.
fn merge_cell([base, head, ours]: [Option<&[u8]>; 3]) -> Option<&[u8]> {
    let base = base.unwrap_or_default();
    let cells @ [_, head, ours] = [base, head.unwrap_or(base), ours.unwrap_or(base)];
    uncontested(cells)
        .or_else(|| uncontested(cells.map(value)).map(|merged| if merged == value(head) { head } else { ours }))
}
