//! Results go to standard output, progress and errors to standard error.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use ws_shared::text::one_line;

use crate::lfs::transfer::Progress;

#[derive(Clone, Copy)]
pub struct Output {
    pub is_json: bool,
}

impl Output {
    pub fn show<T: Serialize + ?Sized>(self, value: &T, text: impl FnOnce(&T) -> String) {
        let text = if self.is_json { serde_json::to_string(value).unwrap_or_default() } else { text(value) };
        if !text.is_empty() {
            print(format!("{}\n", text.trim_end()));
        }
    }
}

/// Ends the program once the reader is gone, as after `| head`.
pub fn print(text: impl AsRef<[u8]>) {
    if let Err(error) = io::stdout().write_all(text.as_ref()).and_then(|()| io::stdout().flush()) {
        if error.kind() != io::ErrorKind::BrokenPipe {
            warn(&format!("error: cannot write the result: {error}"));
        }
        std::process::exit(if error.kind() == io::ErrorKind::BrokenPipe { 141 } else { 1 });
    }
}

/// Exactly, unless it could drive a terminal.
pub fn print_content(bytes: &[u8]) {
    if !io::stdout().is_terminal() {
        return print(bytes);
    }
    let mut shown = String::new();
    for c in String::from_utf8_lossy(bytes).replace("\r\n", "\n").chars() {
        if matches!(c, '\n' | '\t') { shown.push(c) } else { shown += &one_line(c.encode_utf8(&mut [0; 4])) }
    }
    print(shown);
}

/// One JSON array, printed as its items come.
#[derive(Default)]
pub struct JsonList {
    has_begun: bool,
}

impl JsonList {
    pub fn push(&mut self, item: &serde_json::Value) {
        print(format!("{}{item}", if std::mem::replace(&mut self.has_begun, true) { ',' } else { '[' }));
    }

    pub fn end(self) {
        print(if self.has_begun { "]\n" } else { "[]\n" });
    }
}

pub fn warn(text: &str) {
    if !text.is_empty() {
        writeln!(io::stderr(), "{}", text.trim_end()).ok();
    }
}

/// Columns as wide as their widest cell.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line =
        |row: &Vec<String>| row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>();
    rows.iter().map(|row| format!("{}\n", line(row).trim_end())).collect()
}

/// It draws only on a terminal, and leaves nothing behind.
pub struct Bar(ProgressBar);

impl Bar {
    pub fn new(doing: &'static str) -> Self {
        let bar = ProgressBar::new_spinner().with_message(doing);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(120));
        }
        Self(bar)
    }

    pub fn show(&self, progress: Progress) {
        if let (None, Ok(style)) = (
            self.0.length(),
            ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}"),
        ) {
            self.0.set_style(style);
        }
        self.0.set_length(progress.total);
        self.0.set_position(progress.done);
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

pub fn heading(names: &str) -> impl Iterator<Item = Vec<String>> {
    std::iter::once(names.split(' ').map(str::to_owned).collect())
}
