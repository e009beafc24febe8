//! What is attached to a page, and not drawn by it.

use pdf_oxide::PdfDocument;
use pdf_oxide::object::Object;
use pdf_oxide::optional_content::decode_pdf_text_string;

use super::entry;
use crate::text::Comment;

#[derive(Default)]
pub struct Annotations {
    pub comments: Vec<Comment>,
    pub has_filled_field: bool,
}

impl Annotations {
    pub fn of(document: &PdfDocument, page: usize) -> Self {
        let (listed, mut found) =
            (document.get_page(page).ok().and_then(|page| entry(document, &page, "Annots")), Self::default());
        for annotation in listed.iter().filter_map(Object::as_array).flatten() {
            let own = |key| entry(document, annotation, key);
            let value = own("V").or_else(|| entry(document, &own("Parent")?, "V"));
            // A signature's value is a dictionary.
            found.has_filled_field |=
                value.is_some_and(|value| value.as_dict().is_none() && value.as_name() != Some("Off"));
            if own("Subtype").is_some_and(|kind| !matches!(kind.as_name(), Some("Link" | "Popup"))) {
                let string = |key| own(key).as_ref().and_then(Object::as_string).map(decode_pdf_text_string);
                // A field's T is its name.
                let author = string("T").filter(|_| own("FT").is_none()).unwrap_or_default();
                let words = string("Contents").filter(|words| !words.trim().is_empty());
                found.comments.extend(words.map(|words| Comment { author, words }));
            }
        }
        found
    }
}
