mod cipher;
mod drawing;
mod fonts;
mod layout;
pub mod ocr;
mod reflow;

use std::panic::{AssertUnwindSafe, catch_unwind};

use pdf_oxide::PdfDocument;
use pdf_oxide::converters::ConversionOptions;
use pdf_oxide::editor::DocumentInfo;
use ws_shared::text::count;

use super::text::Text;
use super::{Limits, Refusal, SOURCE_FILE};
use cipher::Cipher;
use fonts::Fonts;
use reflow::reflowed;

pub fn read(limits: &Limits, text: &mut Text) -> Result<(), Refusal> {
    let document = PdfDocument::open(SOURCE_FILE).map_err(Refusal::damaged)?;
    if document.is_encrypted() && !document.is_authenticated() {
        return Err(Refusal::Encrypted);
    }
    let pages = document.page_count().map_err(Refusal::damaged)?;
    (text.title, text.pages) = (title(&document).unwrap_or_default(), u32::try_from(pages).ok());
    let (cipher, mut fonts, mut damaged, mut blank) = (Cipher::of(&document), Fonts::default(), 0, 0);
    for number in 1..=pages {
        text.gap();
        text.mark(&format!("page {number}"));
        match catch_unwind(AssertUnwindSafe(|| page_text(&document, cipher.as_ref(), &mut fonts, number - 1))) {
            Ok(Some(words)) if words.contains(char::is_alphanumeric) => text.lines(&reflowed(&words)),
            Ok(Some(_)) => {
                match limits.ocr.then(|| ocr::page(limits, number)).transpose().map_err(Refusal::Machine)?.flatten() {
                    Some(words) => text.lines(&reflowed(&words)),
                    None => blank += 1,
                }
            }
            _ => damaged += 1,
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
    } else if blank > 0 && limits.ocr {
        text.reason = format!("OCR failed on {}", count(blank, "page"));
    } else if blank * 2 > pages {
        text.reason =
            format!("no text on {blank} of {}, as in a scan; the server reads scans with --ocr", count(pages, "page"));
    }
    Ok(())
}

fn page_text(document: &PdfDocument, cipher: Option<&Cipher>, fonts: &mut Fonts, page: usize) -> Option<String> {
    let options = ConversionOptions { extract_tables: false, ..ConversionOptions::default() };
    let plain = cipher.and_then(|cipher| drawing::plain_text(document, cipher, fonts, page));
    plain.or_else(|| document.extract_text_with_options(page, &options).ok())
}

fn title(document: &PdfDocument) -> Option<String> {
    let info = document.resolve_references(document.trailer().as_dict()?.get("Info")?, 2).ok()?;
    DocumentInfo::from_object(&info).title
}
