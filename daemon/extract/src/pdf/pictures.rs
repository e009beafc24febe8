//! Telling a page whose substance is a scan, a picture or a chart from one that is only nearly blank.

use pdf_oxide::PdfDocument;
use pdf_oxide::content::{Operator, parse_content_stream};

/// A page with more is a page of text, whatever else is on it.
const FEW_LETTERS: usize = 300;
/// In square points: about an eighth of a page. A logo is smaller.
const LARGE_AREA: f32 = 60_000.0;
/// Lines, curves and boxes. Rules and frames take fewer.
const MANY_STROKES: usize = 30;
/// Filled shapes that are no boxes, as a pie's slices.
const MANY_SHAPES: usize = 3;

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
        let (mut has_object, mut is_curved, mut shapes) = (false, false, 0);
        for command in parse_content_stream(&document.get_page_content_data(page).ok()?).ok()? {
            match command {
                Operator::SaveState => saved.push(scale),
                Operator::RestoreState => scale = saved.pop().unwrap_or(scale),
                Operator::Cm { a, b, c, d, .. } => scale *= (a * d - b * c).abs(),
                // A picture fills the unit square.
                Operator::Do { .. } | Operator::InlineImage { .. } => (area, has_object) = (area + scale, true),
                Operator::LineTo { .. } | Operator::Rectangle { .. } => strokes += 1,
                Operator::CurveTo { .. } => (strokes, is_curved) = (strokes + 1, true),
                Operator::Fill | Operator::FillEvenOdd | Operator::FillStroke | Operator::FillStrokeEvenOdd => {
                    shapes += usize::from(std::mem::take(&mut is_curved));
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
