//! What each code of a font says, and how wide it is.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;

use pdf_oxide::PdfDocument;
use pdf_oxide::fonts::FontInfo;
use pdf_oxide::object::{Object, ObjectRef};

pub struct Shape {
    /// None if the font does not say.
    pub text: Option<String>,
    /// In ems.
    pub width: f32,
    pub needs_care: bool,
}

const THOUSANDTH: f32 = 0.001;

type Block = Box<[OnceCell<Shape>; 256]>;

pub struct Font {
    info: FontInfo,
    /// Of its widths, in ems.
    unit: f32,
    pub code_bytes: usize,
    shapes: [OnceCell<Block>; 256],
}

/// Scripts that run from the right or reorder their letters.
fn needs_care(c: char) -> bool {
    matches!(c, '\u{590}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}')
}

impl Font {
    /// None for vertical writing, and for codes of varying length.
    fn load(document: &PdfDocument, font: &Object) -> Option<Self> {
        let font = document.resolve_object(font).ok()?;
        let info = FontInfo::from_dict(&font, document).ok()?;
        // A font of drawings has units of its own, which are often no ems.
        let is_drawn = info.subtype == "Type3";
        let unit = Some(if is_drawn { info.font_matrix_a } else { THOUSANDTH })
            .filter(|unit| (0.0..=2.0 * THOUSANDTH).contains(unit))?;
        let code_bytes = match (info.subtype.as_str(), font.as_dict()?.get("Encoding").and_then(Object::as_name)) {
            ("Type0", Some("Identity-H")) => 2,
            ("Type0", _) => return None,
            _ => 1,
        };
        Some(Self { info, unit, code_bytes, shapes: std::array::from_fn(|_| OnceCell::new()) })
    }

    pub fn shape(&self, code: u16) -> &Shape {
        let [high, low] = code.to_be_bytes().map(usize::from);
        self.shapes[high].get_or_init(|| Box::new(std::array::from_fn(|_| OnceCell::new())))[low].get_or_init(|| {
            let text =
                self.info.char_to_unicode(code.into()).filter(|text| !text.contains(char::REPLACEMENT_CHARACTER));
            Shape {
                needs_care: text.as_ref().is_some_and(|text| text.contains(needs_care)),
                text,
                width: self.info.get_glyph_width(code) * self.unit,
            }
        })
    }
}

/// A document's, each loaded once.
#[derive(Default)]
pub struct Fonts(HashMap<ObjectRef, Option<Rc<Font>>>);

impl Fonts {
    pub fn get(&mut self, document: &PdfDocument, font: &Object) -> Option<Rc<Font>> {
        let load = || Font::load(document, font).map(Rc::new);
        match font.as_reference() {
            Some(reference) => self.0.entry(reference).or_insert_with(load).clone(),
            None => load(),
        }
    }
}
