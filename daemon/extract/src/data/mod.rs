//! Previews of data: enough to tell whether to fetch the file, and how to ask it.

pub mod parquet;
pub mod sqlite;
pub mod zip;

use ws_shared::text::truncate;

use crate::text::Text;

const FIRST_ROWS: usize = 20;
const CELL_BYTES: usize = 200;

fn begin(shown: &str, text: &mut Text) {
    text.mark(&format!("preview: {shown}; hydrate the file for the rest"));
    text.lacks(format!("a preview: {shown}"));
}

fn shortened(cell: &str) -> String {
    let start = truncate(cell, CELL_BYTES);
    format!("{start}{}", if start.len() < cell.len() { "…" } else { "" })
}
