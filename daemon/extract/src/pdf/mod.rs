mod annotations;
mod cipher;
mod drawing;
mod fonts;
mod layout;
pub mod ocr;
mod reflow;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use pdf_oxide::PdfDocument;
use pdf_oxide::converters::ConversionOptions;
use pdf_oxide::editor::DocumentInfo;
use pdf_oxide::object::Object;
use ws_shared::text::count;

use super::Refusal;
use super::text::Text;
use annotations::Annotations;
use cipher::Cipher;
use fonts::Fonts;
use reflow::reflowed;

pub fn read(source: &Path, ocr_languages: Option<&str>, text: &mut Text) -> Result<(), Refusal> {
    // The library would drop the rest of a crowded page without a word. Time and memory have limits of their own.
    pdf_oxide::content::parser::set_max_ops_per_stream(Some(usize::MAX));
    let document = PdfDocument::open(source).map_err(Refusal::damaged)?;
    if document.is_encrypted() && !document.is_authenticated() {
        return Err(Refusal::Encrypted);
    }
    let pages = document.page_count().map_err(Refusal::damaged)?;
    (text.title, text.pages) = (title(&document).unwrap_or_default(), u32::try_from(pages).ok());
    let (cipher, mut fonts, mut damaged, mut blank) = (Cipher::of(&document), Fonts::default(), 0, 0);
    for number in 1..=pages {
        text.gap();
        text.mark(&format!("page {number}"));
        let page = catch_unwind(AssertUnwindSafe(|| page_text(&document, cipher.as_ref(), &mut fonts, number - 1)));
        let (words, comments) = page.unwrap_or_default();
        match words {
            Some(words) if words.contains(char::is_alphanumeric) => text.lines(&reflowed(&words)),
            Some(_) => {
                let scanned = ocr_languages.map(|languages| ocr::page(source, number, languages));
                match scanned.transpose().map_err(Refusal::Machine)?.flatten() {
                    Some(words) => text.lines(&reflowed(&words)),
                    None => blank += 1,
                }
            }
            None => damaged += 1,
        }
        for comment in comments {
            text.gap();
            text.lines(&comment);
        }
        if text.is_full() {
            break;
        }
    }
    if damaged == pages {
        return Err(Refusal::damaged("none of its pages can be read"));
    }
    text.has_unread_scans = blank > 0;
    if damaged > 0 {
        text.reason = format!("it is damaged: {} cannot be read", count(damaged, "page"));
    } else if blank > 0 && ocr_languages.is_some() {
        text.reason = format!("OCR failed on {}", count(blank, "page"));
    } else if blank * 2 > pages {
        text.reason =
            format!("no text on {blank} of {}, as in a scan; the server reads scans with --ocr", count(pages, "page"));
    }
    Ok(())
}

/// Its own words, unless it is damaged, and the comments that those lack.
fn page_text(
    document: &PdfDocument,
    cipher: Option<&Cipher>,
    fonts: &mut Fonts,
    page: usize,
) -> (Option<String>, Vec<String>) {
    let Annotations { mut comments, has_filled_field } = Annotations::of(document, page);
    // The library puts a field's value beside its label.
    let plain =
        cipher.filter(|_| !has_filled_field).and_then(|cipher| drawing::plain_text(document, cipher, fonts, page));
    let options = ConversionOptions { extract_tables: false, ..ConversionOptions::default() };
    let words = plain.or_else(|| {
        let words = document.extract_text_with_options(page, &options).ok()?;
        comments.retain(|comment| !words.contains(comment));
        Some(words)
    });
    (words, comments)
}

fn title(document: &PdfDocument) -> Option<String> {
    let info = document.resolve_references(document.trailer().as_dict()?.get("Info")?, 2).ok()?;
    DocumentInfo::from_object(&info).title
}

fn entry(document: &PdfDocument, object: &Object, key: &str) -> Option<Object> {
    let loaded = object.as_reference().and_then(|reference| document.load_object(reference).ok());
    document.resolve_object(loaded.as_ref().unwrap_or(object).as_dict()?.get(key)?).ok()
}
