//! Following a page's drawing commands to where each letter goes.
//!
//! `pdf_oxide` reads the file, its fonts and its commands. Its own layout reads every page twice and interleaves close
//! columns, so it gets only the pages that are not plain.

use std::collections::HashMap;
use std::rc::Rc;

use pdf_oxide::PdfDocument;
use pdf_oxide::content::parser::parse_content_stream_paths_only;
use pdf_oxide::content::{Matrix, Operator, TextElement, parse_and_execute_text_only, parse_content_stream};
use pdf_oxide::object::Object;

use super::cipher::Cipher;
use super::entry;
use super::fonts::{Font, Fonts};
use super::layout::{Glyph, Layout};
use super::ruled::{MAX_RULES, Rule};

/// Past this the library's streaming parser only guesses where text is, and loses some.
const MAX_STREAMED_BYTES: usize = 256 * 1024;
const MAX_FORM_DEPTH: usize = 8;
/// A page with more unknown letters than one in so many is not plain. Fewer are bullets and boxes.
const LETTERS_AN_UNKNOWN: usize = 50;
/// In ems. Wider letter spacing sets words or cells apart, but a longer run is a heading up to a whole em.
const WIDE_SPACING: f32 = 0.3;
const SHORT_RUN: usize = 3;
/// In points. A filled box that is thinner is a rule.
const THIN: f32 = 3.0;

#[derive(Clone)]
struct State {
    transform: Matrix,
    font: Option<Rc<Font>>,
    size: f32,
    letter_spacing: f32,
    word_spacing: f32,
    stretch: f32,
    leading: f32,
}

struct Pen<'a> {
    document: &'a PdfDocument,
    cipher: &'a Cipher,
    fonts: &'a mut Fonts,
    layout: Layout,
    state: State,
    saved: Vec<State>,
    line: Matrix,
    /// How far the text has come along the line.
    advance: f32,
    /// The straight parts of the path that is being made, each with whether filling it draws a rule.
    path: Vec<(Rule, bool)>,
    /// Where the path began, and where it is.
    ends: Rule,
    /// It follows the commands a second time, for the lines that they draw. That takes as long as the text.
    is_tracing: bool,
    letters: usize,
    unknown: usize,
}

/// None for a page that is not plain.
pub fn plain_text(document: &PdfDocument, cipher: &Cipher, fonts: &mut Fonts, page: usize) -> Option<String> {
    let own = document.get_page(page).ok()?;

    let state = State {
        transform: Matrix::identity(),
        font: None,
        size: 0.0,
        letter_spacing: 0.0,
        word_spacing: 0.0,
        stretch: 1.0,
        leading: 0.0,
    };
    let mut pen = Pen {
        document,
        cipher,
        fonts,
        layout: Layout::default(),
        state,
        saved: Vec::new(),
        line: Matrix::identity(),
        advance: 0.0,
        path: Vec::new(),
        ends: Rule::default(),
        is_tracing: false,
        letters: 0,
        unknown: 0,
    };
    let (commands, resources) = (document.get_page_content_data(page).ok()?, entry(document, &own, "Resources")?);
    pen.follow(&commands, &resources, 0)?;
    if pen.layout.may_have_table() {
        (pen.state.transform, pen.is_tracing) = (Matrix::identity(), true);
        pen.saved.clear();
        pen.follow(&commands, &resources, 0);
    }
    (pen.unknown * LETTERS_AN_UNKNOWN <= pen.letters).then(|| pen.layout.finish())
}

fn matrix(numbers: &Object) -> Option<Matrix> {
    let number = |number: &Object| {
        number.as_real().or(number.as_integer().map(|whole| whole as f64)).map(|number| number as f32)
    };
    let [a, b, c, d, e, f] = numbers.as_array()?.iter().map(number).collect::<Option<Vec<_>>>()?.try_into().ok()?;
    Some(Matrix { a, b, c, d, e, f })
}

impl Pen<'_> {
    fn follow(&mut self, commands: &[u8], resources: &Object, depth: usize) -> Option<()> {
        let (fonts, forms) = (entry(self.document, resources, "Font"), entry(self.document, resources, "XObject"));
        let (mut named, mut is_plain, is_tracing) = (HashMap::new(), Some(()), self.is_tracing);
        let mut each = |command| {
            is_plain = is_plain.and_then(|()| match command {
                Operator::Tf { font, size } => {
                    let load = |name: &String| self.fonts.get(self.document, fonts.as_ref()?.as_dict()?.get(name)?);
                    self.state.font = named.entry(font).or_insert_with_key(load).clone();
                    self.state.size = size;
                    Some(())
                }
                Operator::Do { name } => self.draw(forms.as_ref()?.as_dict()?.get(&name)?, resources, depth),
                other => self.obey(other),
            });
            Ok(())
        };
        let parsed = match commands.len() {
            _ if is_tracing => {
                parse_content_stream_paths_only(commands).and_then(|all| all.into_iter().try_for_each(&mut each))
            }
            ..=MAX_STREAMED_BYTES => parse_and_execute_text_only(commands, each),
            _ => parse_content_stream(commands).and_then(|all| all.into_iter().try_for_each(&mut each)),
        };
        parsed.ok().and(is_plain)
    }

    /// A picture, or a form: commands of its own.
    fn draw(&mut self, object: &Object, outer: &Object, depth: usize) -> Option<()> {
        let (document, form) = (self.document, self.document.resolve_object(object).ok()?);
        if entry(document, &form, "Subtype")?.as_name() != Some("Form") {
            return Some(());
        } else if depth == MAX_FORM_DEPTH {
            return None;
        }
        let (before, saved) = (self.state.clone(), std::mem::take(&mut self.saved));
        if let Some(own) = entry(document, &form, "Matrix") {
            self.state.transform = matrix(&own)?.multiply(&before.transform);
        }
        self.follow(
            &self.cipher.decode(&form, object.as_reference()?)?,
            entry(document, &form, "Resources").as_ref().unwrap_or(outer),
            depth + 1,
        )?;
        (self.state, self.saved) = (before, saved);
        Some(())
    }

    fn obey(&mut self, command: Operator) -> Option<()> {
        let state = &mut self.state;
        match command {
            Operator::SaveState => self.saved.push(state.clone()),
            Operator::RestoreState => self.saved.pop().into_iter().for_each(|saved| *state = saved),
            Operator::Cm { a, b, c, d, e, f } => {
                state.transform = Matrix { a, b, c, d, e, f }.multiply(&state.transform)
            }
            Operator::Tc { char_space } => state.letter_spacing = char_space,
            Operator::Tw { word_space } => state.word_spacing = word_space,
            Operator::Tz { scale } => state.stretch = scale / 100.0,
            Operator::TL { leading } => state.leading = leading,
            Operator::BeginText => (self.line, self.advance) = (Matrix::identity(), 0.0),
            Operator::Tm { a, b, c, d, e, f } => (self.line, self.advance) = (Matrix { a, b, c, d, e, f }, 0.0),
            Operator::Td { tx, ty } => self.move_line(tx, ty),
            Operator::TD { tx, ty } => {
                state.leading = -ty;
                self.move_line(tx, ty);
            }
            Operator::TStar => self.move_line(0.0, -self.state.leading),
            Operator::Tj { text } => self.show(&text)?,
            Operator::Quote { text } => self.obey(Operator::TStar).and_then(|()| self.show(&text))?,
            Operator::DoubleQuote { word_space, char_space, text } => {
                (state.word_spacing, state.letter_spacing) = (word_space, char_space);
                self.obey(Operator::Quote { text })?;
            }
            Operator::TJ { array } => {
                for element in array {
                    match element {
                        TextElement::String(text) => self.show(&text)?,
                        TextElement::Offset(back) => {
                            self.advance -= back / 1000.0 * self.state.size * self.state.stretch
                        }
                    }
                }
            }
            other if self.is_tracing => self.trace(&other),
            _ => {}
        }
        Some(())
    }

    fn trace(&mut self, command: &Operator) {
        let Matrix { a, b, c, d, e, f } = self.state.transform;
        let point = |x: f32, y: f32| (x * a + y * c + e, x * b + y * d + f);
        let mut paint = |is_stroked: bool| {
            let rules = self.path.drain(..).filter(|(_, is_thin)| is_stroked || *is_thin).map(|(rule, _)| rule);
            self.layout.rules.extend(rules.take(MAX_RULES - self.layout.rules.len()));
        };
        match *command {
            Operator::Stroke | Operator::FillStroke | Operator::FillStrokeEvenOdd => paint(true),
            Operator::CloseFillStroke | Operator::CloseFillStrokeEvenOdd => paint(true),
            Operator::Fill | Operator::FillEvenOdd => paint(false),
            Operator::EndPath => self.path.clear(),
            Operator::MoveTo { x, y } => self.ends = [point(x, y); 2],
            Operator::LineTo { x, y } => {
                self.path.push(([std::mem::replace(&mut self.ends[1], point(x, y)), point(x, y)], false))
            }
            Operator::ClosePath => self.path.push((self.ends, false)),
            Operator::Rectangle { x, y, width, height } => {
                let corners = [point(x, y), point(x + width, y), point(x + width, y + height), point(x, y + height)];
                let is_thin = (width * a.hypot(b)).abs().min((height * c.hypot(d)).abs()) < THIN;
                self.path
                    .extend((0..if is_thin { 2 } else { 4 }).map(|at| ([corners[at], corners[(at + 1) % 4]], is_thin)));
            }
            _ => {}
        }
    }

    fn move_line(&mut self, right: f32, up: f32) {
        (self.line, self.advance) = (Matrix::translation(right, up).multiply(&self.line), 0.0);
    }

    /// Places are measured along and across the direction of writing, so turned text reads like any other.
    fn show(&mut self, codes: &[u8]) -> Option<()> {
        if self.is_tracing {
            return Some(());
        }
        let State { size, letter_spacing, word_spacing, stretch, .. } = self.state;
        let (font, Matrix { a, b, c, d, e, f }) =
            (self.state.font.as_ref()?, self.line.multiply(&self.state.transform));
        let scale = (a * a + b * b).sqrt();
        if !(size * stretch * scale).is_normal() || size < 0.0 || stretch < 0.0 {
            return None;
        }
        let (x, y) = (a / scale, b / scale);
        let (origin, height, rise) = (e * x + f * y, f * x - e * y, d * x - c * y);
        let (direction, em) = ([x, y].map(|part| (part * 8.0).round() as i8), size * rise.abs());
        let widest = if codes.len() > SHORT_RUN * font.code_bytes { size } else { WIDE_SPACING * size };
        for code in codes.chunks_exact(font.code_bytes) {
            let shape = font.shape(code.iter().fold(0, |code, byte| code << 8 | u16::from(*byte)));
            if shape.needs_care {
                return None;
            }
            let (start, width) = (origin + self.advance * scale, shape.width * size);
            let own = width + if letter_spacing < widest { letter_spacing } else { 0.0 };
            self.advance += (width + letter_spacing + if code == b" " { word_spacing } else { 0.0 }) * stretch;
            (self.letters, self.unknown) = (self.letters + 1, self.unknown + usize::from(shape.text.is_none()));
            let glyph = Glyph { direction, start, end: start + own * stretch * scale, height, em };
            self.layout.add(glyph, shape.text.as_deref().unwrap_or(" "));
        }
        Some(())
    }
}
