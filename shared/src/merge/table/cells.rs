//! Cutting a table into rows and cells, which keep their bytes.

use std::borrow::Cow;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder, Terminator};

pub struct Splitter {
    reader: Reader,
    /// For the values, which are not used.
    scratch: [u8; 256],
}

impl Splitter {
    pub fn new(separator: u8) -> Self {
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
    pub fn rows<'a>(&mut self, mut text: &'a [u8]) -> impl Iterator<Item = (&'a [u8], usize)> {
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

    pub fn cells<'a>(&mut self, row: &'a [u8]) -> Vec<&'a [u8]> {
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

pub fn without_end(row: &[u8]) -> &[u8] {
    row.strip_suffix(b"\r\n").or(row.strip_suffix(b"\n")).unwrap_or(row)
}

/// The same for every way to quote it.
pub fn value(cell: &[u8]) -> Cow<'_, [u8]> {
    let Some(inside) = cell.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")) else { return cell.into() };
    let mut is_second = false;
    let is_kept = |byte: &u8| {
        is_second ^= *byte == b'"';
        *byte != b'"' || is_second
    };
    inside.iter().copied().filter(is_kept).collect()
}

/// As opposed to a number or a date.
pub fn has_letters(value: &[u8]) -> bool {
    value.iter().any(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii())
}
