//! Telling a page whose substance is a scan, a picture or a chart from one that is only nearly blank.

use pdf_oxide::PdfDocument;
use pdf_oxide::content::{Operator, parse_content_stream};

/// A page with more is a page of text, whatever else is on it.
const FEW_LETTERS: usize = 300;
/// In square points: about an eighth of a page. A logo is smaller.
const LARGE_AREA: f32 = 60_000.0;
/// Lines, curves and boxes. Rules and frames take fewer.
const MANY_STROKES: usize = 30;
/// Filled ones that are round or tall, as a chart's slices and bars.
const MANY_SHAPES: usize = 3;
/// In points. A table's shaded row is lower.
const TALL: f32 = 40.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Picture {
    /// It may hold words that OCR can read.
    Scan,
    /// Drawn with lines, and with its labels as text.
    Chart,
}

impl Picture {
    pub fn on(document: &PdfDocument, page: usize, words: &str) -> Option<Self> {
        let letters = words.chars().filter(|c| c.is_alphabetic()).take(FEW_LETTERS).count();
        if letters == FEW_LETTERS {
            return None;
        }
        let (mut scale, mut saved, mut strokes, mut area) = (1.0, Vec::new(), 0, 0.0);
        let (mut has_object, mut is_shape, mut shapes) = (false, false, 0);
        for command in parse_content_stream(&document.get_page_content_data(page).ok()?).ok()? {
            match command {
                Operator::SaveState => saved.push(scale),
                Operator::RestoreState => scale = saved.pop().unwrap_or(scale),
                Operator::Cm { a, b, c, d, .. } => scale *= (a * d - b * c).abs(),
                // A picture fills the unit square.
                Operator::Do { .. } | Operator::InlineImage { .. } => (area, has_object) = (area + scale, true),
                Operator::LineTo { .. } => strokes += 1,
                Operator::Rectangle { width, height, .. } => {
                    (strokes, is_shape) = (
                        strokes + 1,
                        height.abs() * scale.sqrt() > TALL
                            && width.abs() < 2.0 * height.abs()
                            && width.abs() * scale.sqrt() > TALL / 8.0,
                    );
                }
                Operator::CurveTo { .. } => (strokes, is_shape) = (strokes + 1, true),
                Operator::Fill | Operator::FillEvenOdd | Operator::FillStroke | Operator::FillStrokeEvenOdd => {
                    shapes += usize::from(std::mem::take(&mut is_shape));
                }
                _ => {}
            }
        }
        let has_words = words.contains(char::is_alphanumeric);
        // The rules of a table of figures are no chart.
        let is_table = words.lines().filter(|line| line.matches(crate::text::GAP).count() > 1).count() > 2;
        if area > LARGE_AREA || !has_words && (has_object || strokes > 2) {
            Some(Self::Scan)
        } else {
            ((strokes > MANY_STROKES || shapes >= MANY_SHAPES) && !is_table).then_some(Self::Chart)
        }
    }
}
