//! Rows as a table, whose first row is its header.

use maud::{Markup, html};

pub const MAX_ROWS: usize = 5000;
const MAX_COLUMNS: usize = 200;

pub enum Row {
    Cells(Vec<String>),
    /// A comment, across the whole width.
    Remark(String),
}

fn is_figure(cell: &str) -> bool {
    cell.contains(|c: char| c.is_ascii_digit())
        && cell.chars().all(|c| c.is_ascii_digit() || " +-−.,%()$£€¥".contains(c))
}

pub fn render(rows: &[Row]) -> Markup {
    let cells = || rows.iter().filter_map(|row| if let Row::Cells(cells) = row { Some(cells) } else { None });
    let width = cells().map(Vec::len).max().unwrap_or(1).min(MAX_COLUMNS);
    let figures = Vec::from_iter((0..width).map(|at| {
        let mut filled = cells().skip(1).filter_map(|row| row.get(at)).filter(|cell| !cell.is_empty()).peekable();
        filled.peek().is_some() && filled.all(|cell| is_figure(cell))
    }));
    let row = |row: &Row, is_header: bool| {
        html! { tr { @match row {
         Row::Remark(words) => td .remark colspan=(width) { (words) },
         Row::Cells(cells) => { @for (at, is_figure) in figures.iter().enumerate() {
          @let cell = cells.get(at).map_or("", String::as_str);
          @if is_header { th .figure[*is_figure] scope="col" { (cell) } } @else { td .figure[*is_figure] { (cell) } }
         } },
        } } }
    };
    html! { div .scrolls.sheet tabindex="0" { table {
     @if let Some((first, rest)) = rows.split_first() { thead { (row(first, true)) } tbody { @for one in rest { (row(one, false)) } } }
    } } }
}

/// From CSV, with the separator that its first line has most of. Also returns whether it shows all.
pub fn separated(text: &str, has_tabs: bool) -> (Markup, bool) {
    let first = String::from_iter(text.lines().next().unwrap_or_default().split('"').step_by(2));
    let most = b"|\t;,".iter().copied().max_by_key(|separator| first.bytes().filter(|byte| byte == separator).count());
    let mut reader = csv::ReaderBuilder::new();
    reader.has_headers(false).flexible(true).delimiter(most.filter(|_| !has_tabs).unwrap_or(b'\t'));
    let records = Vec::from_iter(reader.from_reader(text.as_bytes()).into_records().flatten().take(MAX_ROWS + 1));
    let rows = Vec::from_iter(
        records.iter().take(MAX_ROWS).map(|record| Row::Cells(record.iter().map(String::from).collect())),
    );
    (
        html! { div .panel { (render(&rows)) } },
        records.len() <= MAX_ROWS && records.iter().all(|record| record.len() <= MAX_COLUMNS),
    )
}
