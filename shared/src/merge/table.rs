//! Merging CSV and TSV by cell. A cell keeps the bytes that it has on the side that it comes from.

use std::borrow::Cow;
use std::collections::HashMap;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder, Terminator};

use super::pairs::{Pairs, shared_parts, sorted};
use super::sequence::{self, BASE, HEAD, Nature, OURS, Origin};
use super::{Repeats, Versions, digest, uncontested};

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
    let has_new_columns = [HEAD, OURS].into_iter().any(|side| are_other_columns(&names[BASE], &names[side]))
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
    let columns = if has_new_columns { Some(Columns::merge(&names)?) } else { None };
    Table { rows, columns, splitter: splitter.into(), separator }.merge(repeats).or(by_lines)
}

/// A first row that only has other values may be no header at all.
fn are_other_columns(base: &[Cow<[u8]>], side: &[Cow<[u8]>]) -> bool {
    let is_name =
        |name: &Cow<[u8]>| name.is_empty() || name.iter().any(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii());
    let as_set = |names: &[Cow<[u8]>]| sorted(names.iter().map(digest));
    base.len() != side.len() || base != side && base.iter().all(is_name) && as_set(base) == as_set(side)
}

struct Splitter {
    reader: Reader,
    /// For the values, which are not used.
    scratch: [u8; 256],
}

impl Splitter {
    fn new(separator: u8) -> Self {
        Self {
            reader: ReaderBuilder::new().delimiter(separator).terminator(Terminator::Any(b'\n')).build(),
            scratch: [0; 256],
        }
    }

    /// The length of the first cell with the byte that ends it, and whether that ends its row.
    fn first_cell(&mut self, text: &[u8]) -> (usize, bool) {
        let mut length = 0;
        loop {
            let (result, read, _) = self.reader.read_field(&text[length..], &mut self.scratch);
            length += read;
            match result {
                ReadFieldResult::Field { record_end } => return (length, record_end),
                ReadFieldResult::End => return (length, true),
                ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => {}
            }
        }
    }

    /// Each with its line end, and with how many cells it has.
    fn rows<'a>(&mut self, mut text: &'a [u8]) -> impl Iterator<Item = (&'a [u8], usize)> {
        self.reader.reset();
        std::iter::from_fn(move || {
            // The reader would pass over a blank line.
            let (mut length, mut width, mut is_over) =
                if *text.first()? == b'\n' { (1, 1, true) } else { (0, 0, false) };
            while !is_over {
                let (more, ends_row) = self.first_cell(&text[length..]);
                (length, width, is_over) = (length + more, width + 1, ends_row);
            }
            Some((text.split_off(..length)?, width))
        })
    }

    fn cells<'a>(&mut self, row: &'a [u8]) -> Vec<&'a [u8]> {
        self.reader.reset();
        let (mut rest, mut cells) = (without_end(row), Vec::new());
        loop {
            let (length, is_last) = self.first_cell(rest);
            cells.push(&rest[..length - usize::from(!is_last)]);
            rest = &rest[length..];
            if is_last {
                return cells;
            }
        }
    }
}

fn without_end(row: &[u8]) -> &[u8] {
    row.strip_suffix(b"\r\n").or(row.strip_suffix(b"\n")).unwrap_or(row)
}

/// The same for every way to quote it.
fn value(cell: &[u8]) -> Cow<'_, [u8]> {
    let Some(inside) = cell.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")) else { return cell.into() };
    let mut is_second = false;
    let is_kept = |byte: &u8| {
        is_second ^= *byte == b'"';
        *byte != b'"' || is_second
    };
    inside.iter().copied().filter(is_kept).collect()
}

/// For a table to which a side has added columns, or in which it has removed or moved some.
struct Columns {
    merged: Vec<Origin>,
    /// For the head and for us, the columns that the side has from the base: each one's position there and here.
    inherited: [Vec<(usize, usize)>; 2],
}

impl Columns {
    fn merge(names: &[Vec<Cow<[u8]>>; 3]) -> Option<Self> {
        let pairs = [HEAD, OURS].map(|side| {
            Pairs::none(names[BASE].len(), names[side].len()).by_key(|at| names[BASE].get(at), |at| names[side].get(at))
        });
        // Where the columns are the same, a name that differs was only edited.
        let mut sides =
            [HEAD, OURS].into_iter().map(|side| usize::from(!are_other_columns(&names[BASE], &names[side])));
        let pairs = pairs.map(|pairs| sides.next().map(|is_same| pairs.by_place(|_, _| is_same)));
        let [head, ours] = pairs;
        let (pairs, identity) = ([head?, ours?], |side: usize, at: usize| digest(&names[side][at]));
        let merged = sequence::merge(Nature::Named, names[BASE].len(), pairs.each_ref(), identity, |_, _, _| true)?;
        let inherited =
            pairs.map(|pairs| pairs.bases.into_iter().zip(0..).filter_map(|(base, at)| Some((base?, at))).collect());
        inherited.iter().all(|columns: &Vec<_>| !columns.is_empty()).then_some(Self { merged, inherited })
    }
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
    fn shared_values(&self, side: usize, version: usize, row: usize) -> Vec<u64> {
        let cells = self.cells(version, row);
        let Some(columns) = &self.columns else { return cells.into_iter().map(|cell| digest(value(cell))).collect() };
        let positions =
            columns.inherited[side - 1].iter().map(|(base, own)| if version == BASE { *base } else { *own });
        positions.map(|at| digest(value(cells.get(at).copied().unwrap_or_default()))).collect()
    }

    fn pairs(&self, side: usize) -> Option<Pairs> {
        let (old, new) = (|at| self.shared_values(side, BASE, at), |at| self.shared_values(side, side, at));
        let mut pairs = Pairs::none(self.rows[BASE].len(), self.rows[side].len())
            .by_diff(|at| digest(old(at)), |at| digest(new(at)))?
            .by_key(|at| Some(old(at)), |at| Some(new(at)));
        let likeness = |base, at| {
            let [old, new] = [old(base), new(at)].map(|values| sorted(values.into_iter().enumerate().map(digest)));
            shared_parts(&old, &new)
        };
        // The first cell usually names the row. But if the rest of it is another row's, they may have been renumbered.
        let rest = |values: Vec<u64>| (values.len() > 2).then(|| digest(&values[1..]));
        let by_rest = pairs.unique(|at| rest(old(at)), |at| rest(new(at)));
        let by_name = pairs.unique(|at| old(at).first().copied(), |at| new(at).first().copied());
        let (bases, sides): (HashMap<_, _>, HashMap<_, _>) =
            by_name.iter().map(|&(base, at)| ((base, at), (at, base))).unzip();
        if by_rest.iter().any(|(base, at)| bases.get(base).map_or(sides.contains_key(at), |named| named != at)) {
            return Some(pairs);
        }
        by_name.into_iter().filter(|(base, at)| likeness(*base, *at) > 0).for_each(|(base, at)| pairs.pair(base, at));
        Some(pairs.by_place(likeness))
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
