//! Letters into lines. Programs draw text in its reading order, column by column and row by row, so that order stands;
//! places only decide what shares a line. Distances are in ems.

use unicode_normalization::char::compose;
use ws_shared::text::is_unspaced;

use super::ruled::{self, Rule};
use super::wrapped;
use crate::text::{GAP, would_join};

/// Between two words, and between two cells.
const WORD_GAP: f32 = 0.14;
const CELL_GAP: f32 = 1.2;
/// Off the baseline: for a footnote's number, and for cells that are centred beside two lines.
const RAISED: f32 = 0.5;
const CENTRED: f32 = 0.7;
/// For what is drawn later, as italics may be. Columns are further apart.
const SAME_HEIGHT: f32 = 0.2;
const ADJACENT: f32 = 0.45;
const PARAGRAPH_GAP: f32 = 1.9;
/// Beside much smaller text, a large letter counts as only so many times its size.
const LARGER: f32 = 1.6;
/// How far an accent that is drawn apart lies over its letter.
const ACCENT_OVERLAP: f32 = 0.15;
const BULLET_BYTES: usize = 3;
/// How many lines back, and cells in each, a late part may look for its own.
const REACH: usize = 200;

/// Where a letter is, or a run of them.
#[derive(Clone, Copy)]
pub struct Glyph {
    pub direction: [i8; 2],
    pub start: f32,
    pub end: f32,
    pub height: f32,
    pub em: f32,
}

impl Glyph {
    fn em_with(&self, other: &Self) -> f32 {
        self.em.max(other.em).min(LARGER * self.em.min(other.em))
    }

    fn is_level_with(&self, other: &Self, tolerance: f32) -> bool {
        self.direction == other.direction && (self.height - other.height).abs() <= tolerance * self.em_with(other)
    }

    /// Negative where they overlap.
    fn gap_to(&self, other: &Self) -> f32 {
        (other.start - self.end).max(self.start - other.end) / self.em_with(other)
    }
}

fn accented(letter: char, accent: char) -> Option<char> {
    let marks = "\u{300}\u{301}\u{302}\u{303}\u{304}\u{306}\u{307}\u{308}\u{30a}\u{30b}\u{30c}\u{327}\u{328}";
    let (_, mark) = "`´ˆ˜¯˘˙¨˚˝ˇ¸˛".chars().zip(marks.chars()).find(|(own, _)| *own == accent)?;
    compose(if letter == 'ı' { 'i' } else { letter }, mark)
}

/// A run of letters on one line, up to a wide gap.
#[derive(Clone)]
pub struct Cell {
    pub place: Glyph,
    pub text: String,
    /// Its gaps that are wider than a space: where the text goes on, in bytes and on the page.
    pub gaps: Vec<(usize, f32)>,
}

impl Cell {
    /// Cut at each gap whose two sides `divides` tells apart.
    pub fn divided(mut self, divides: impl Fn(&Glyph, &Glyph) -> bool) -> Vec<Self> {
        let mut parts = Vec::new();
        while let Some((at, start)) = self.gaps.pop() {
            let next = Glyph { start, ..self.place };
            if divides(
                &Glyph { start: self.gaps.last().map_or(self.place.start, |(_, start)| *start), ..self.place },
                &next,
            ) {
                parts.push(Self { place: next, text: self.text.split_off(at), gaps: Vec::new() });
                self.text.pop();
                self.place.end = start - ADJACENT * next.em;
            }
        }
        parts.push(self);
        parts.reverse();
        parts
    }

    pub fn is_figure(&self) -> bool {
        !self.text.contains(char::is_alphabetic)
    }

    /// The lines of a table's cell as one, at the height of its row. It has no width, so it stays apart from the next.
    pub fn joined(lines: &[Self], height: f32) -> Option<Self> {
        let mut text = String::new();
        for line in lines {
            let is_bound = text.ends_with(|c| c == '-' || is_unspaced(c)) && line.text.starts_with(char::is_alphabetic);
            text.extend([if text.is_empty() || is_bound { "" } else { " " }, &line.text]);
        }
        let first = lines.first()?.place;
        Some(Self { place: Glyph { end: first.start, height, ..first }, text, gaps: Vec::new() })
    }
}

#[derive(Default)]
pub struct Layout {
    /// In the order in which they are drawn.
    drawn: Vec<Cell>,
    pub rules: Vec<Rule>,
    /// Each has a cell.
    lines: Vec<Vec<Cell>>,
    /// The line that took the last cell.
    current: usize,
    /// The cell being drawn, and where its last letter starts.
    open: Option<(Cell, f32)>,
    has_space: bool,
    is_raised: bool,
}

impl Layout {
    pub fn add(&mut self, glyph: Glyph, text: &str) {
        if text.chars().all(char::is_whitespace) {
            self.has_space = true;
            return;
        }
        let has_space = std::mem::take(&mut self.has_space);
        if let Some((cell, last)) = self.open.as_mut().filter(|(cell, _)| cell.place.is_level_with(&glyph, RAISED)) {
            let em = cell.place.em_with(&glyph);
            let (gap, step) = ((glyph.start - cell.place.end) / em, (glyph.start - *last) / em);
            // Drawn twice, to look bold.
            if step.abs() < 0.08 && glyph.end > glyph.start && cell.text.ends_with(text) {
                return;
            } else if gap < -ACCENT_OVERLAP
                && step > -1.0
                && let Some((old, new)) = cell.text.chars().next_back().zip(text.parse().ok())
                && let Some(whole) = accented(old, new).or(accented(new, old))
            {
                cell.text.pop();
                cell.text.push(whole);
                cell.place.end = cell.place.end.max(glyph.end);
                return;
            } else if step > -0.1 && gap < CELL_GAP {
                cell.text.extend((gap > WORD_GAP || has_space && gap > 0.02).then_some(' '));
                let is_raised = glyph.em < cell.place.em
                    && !cell.place.is_level_with(&glyph, SAME_HEIGHT)
                    && glyph.height > cell.place.height;
                let was_raised = std::mem::replace(&mut self.is_raised, is_raised);
                cell.text.extend((is_raised && !was_raised && would_join(&cell.text, text)).then_some('^'));
                cell.gaps.extend((gap > ADJACENT).then_some((cell.text.len(), glyph.start)));
                cell.text += text;
                (cell.place.end, *last) = (glyph.end, glyph.start);
                return;
            }
        }
        self.close();
        self.is_raised = false;
        self.open = Some((Cell { place: glyph, text: text.into(), gaps: Vec::new() }, glyph.start));
    }

    /// Whether words stand side by side on it, more than once.
    pub fn may_have_table(&self) -> bool {
        let is_beside = |[cell, next]: &&[Cell; 2]| next.place.start > cell.place.end && cell.text.len() > BULLET_BYTES;
        self.drawn.array_windows().filter(is_beside).nth(1).is_some()
    }

    fn close(&mut self) {
        self.drawn.extend(self.open.take().map(|(cell, _)| cell));
    }

    fn place(&mut self, cell: Cell) {
        let before = self.current;
        self.current = self.line_for(&cell).unwrap_or(self.lines.len());
        match self.lines.get_mut(self.current) {
            Some(line) => line.push(cell),
            None => self.lines.push(vec![cell]),
        }
        if self.current != before {
            self.bridge();
        }
    }

    /// A late cell between two parts of a row makes them one.
    fn bridge(&mut self) {
        let Some([first, .., late]) = self.lines.get(self.current).map(Vec::as_slice) else { return };
        let (first, late) = (first.place, late.place);
        let is_beyond = |other: &Glyph| {
            other.is_level_with(&late, SAME_HEIGHT) && (other.start < late.start) != (first.start < late.start)
        };
        if let Some(earlier) = (0..self.current).rev().take(REACH).find(|at| is_beyond(&self.lines[*at][0].place)) {
            let rest = self.lines.remove(std::mem::replace(&mut self.current, earlier));
            self.lines[earlier].extend(rest);
        }
    }

    fn line_for(&self, Cell { place, text, .. }: &Cell) -> Option<usize> {
        let last = self.lines.get(self.current)?.last()?;
        if last.place.is_level_with(place, if place.start > last.place.end { CENTRED } else { SAME_HEIGHT }) {
            return Some(self.current);
        }
        // A figure belongs to the row at its height, unless it ends the sentence above it.
        let is_wrapped = (last.place.start - place.start).abs() < place.em && last.text.contains(char::is_alphabetic);
        let is_figure = !is_wrapped && !text.contains(char::is_alphabetic);
        let fits = |line: &Vec<Cell>| {
            let gap = || line.iter().take(REACH).map(|cell| cell.place.gap_to(place)).fold(f32::MAX, f32::min);
            line[0].place.is_level_with(place, SAME_HEIGHT)
                && line[0].place.em <= LARGER * place.em
                && (is_figure && gap() > 0.0 || gap() < ADJACENT)
        };
        (0..self.lines.len()).rev().take(REACH).find(|at| fits(&self.lines[*at]))
    }

    pub fn finish(mut self) -> String {
        self.close();
        let mut done = Vec::new();
        for (is_ruled, cells) in ruled::tables_among(std::mem::take(&mut self.drawn), &self.rules) {
            if is_ruled {
                let rows = cells.chunk_by(|one, next| one.place.height == next.place.height).map(<[Cell]>::to_vec);
                done.append(&mut self.lines);
                done.extend(rows);
            } else {
                wrapped::unwrapped(&cells).into_iter().for_each(|cell| self.place(cell));
            }
        }
        let (mut text, mut above) = (String::new(), None::<Glyph>);
        for mut line in done.into_iter().chain(self.lines) {
            text.extend(
                above
                    .replace(line[0].place)
                    .map(|above| if above.is_level_with(&line[0].place, PARAGRAPH_GAP) { "\n" } else { "\n\n" }),
            );
            line.sort_by(|left, right| left.place.start.total_cmp(&right.place.start));
            line.dedup_by(|next, cell| {
                next.text == cell.text && next.place.start - cell.place.start < SAME_HEIGHT * cell.place.em
            });
            text += &line[0].text;
            for [cell, next] in line.array_windows() {
                let gap = cell.place.gap_to(&next.place).abs();
                text.extend([
                    if gap >= CELL_GAP {
                        GAP
                    } else if gap > WORD_GAP {
                        " "
                    } else {
                        ""
                    },
                    &next.text,
                ]);
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each piece starts at a column and a line, and each letter is 0.4 em wide.
    fn laid_out(pieces: &[(u8, u8, &str)]) -> String {
        let mut layout = Layout::default();
        for (column, line, text) in pieces {
            for (column, letter) in (*column..).zip(text.chars()) {
                let start = f32::from(column) * 4.0;
                layout.add(
                    Glyph { direction: [8, 0], start, end: start + 4.0, height: f32::from(*line) * -12.0, em: 10.0 },
                    &letter.to_string(),
                );
            }
        }
        layout.finish()
    }

    #[test]
    fn columns_stay_apart_and_a_row_is_one_line_however_it_was_drawn() {
        assert_eq!(
            laid_out(&[(0, 0, "one two"), (0, 1, "three"), (9, 0, "four in"), (9, 1, "2020.")]),
            "one two\nthree\nfour in\n2020."
        );
        assert_eq!(laid_out(&[(0, 0, "Fees"), (0, 1, "Tolls"), (20, 0, "12"), (20, 1, "34")]), "Fees  12\nTolls  34");
        assert_eq!(
            laid_out(&[(0, 0, "Fees"), (0, 1, "Tolls"), (30, 0, "due"), (20, 1, "34"), (20, 0, "12")]),
            "Fees  12  due\nTolls  34"
        );
        assert_eq!(
            laid_out(&[(0, 0, "a      c"), (0, 1, "next"), (2, 0, "late"), (0, 4, "bold"), (0, 4, "bold")]),
            "a late c\nnext\n\nbold"
        );
    }

    #[test]
    fn a_row_whose_cells_wrap_is_one_line() {
        let heading = (0, 0, "Berths");
        assert_eq!(
            laid_out(&[
                heading,
                (0, 1, "North"),
                (0, 2, "Quay"),
                (12, 1, "Shut in"),
                (12, 2, "April"),
                (24, 1, "12"),
                (0, 3, "Mole"),
                (12, 3, "Open")
            ]),
            "Berths\nNorth Quay  Shut in April  12\n\nMole  Open"
        );
        assert_eq!(laid_out(&[heading, (0, 1, "Quay"), (12, 1, "12"), (12, 2, "34")]), "Berths\nQuay  12\n34");
    }

    #[test]
    fn an_exponent_is_no_digit_of_its_base() {
        let mut layout = Layout::default();
        for (start, height, em, text) in
            [(0.0, 0.0, 10.0, "1"), (4.0, 0.0, 10.0, "0"), (8.0, 4.0, 7.0, "1"), (12.0, 4.0, 7.0, "2")]
        {
            layout.add(Glyph { direction: [8, 0], start, end: start + 4.0, height, em }, text);
        }
        assert_eq!(layout.finish(), "10^12");
    }

    #[test]
    fn an_accent_joins_the_letter_under_it_and_a_large_letter_joins_no_lines() {
        assert_eq!(laid_out(&[(0, 0, "tr`"), (2, 0, "es c"), (5, 0, "¸a ´e")]), "très ça ´e");
        let mut layout = Layout::default();
        for (start, height, em, text) in [
            (0.0, -24.0, 40.0, "BIG"),
            (24.0, 0.0, 10.0, "one"),
            (24.0, -12.0, 10.0, "two"),
            (24.0, -24.0, 10.0, "three"),
        ] {
            layout.add(Glyph { direction: [8, 0], start, end: start + 20.0, height, em }, text);
        }
        assert_eq!(Vec::from_iter(layout.finish().split_whitespace()), ["BIG", "one", "two", "three"]);
    }
}
