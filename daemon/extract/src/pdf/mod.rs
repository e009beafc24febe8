mod annotations;
mod cipher;
mod drawing;
mod fonts;
mod layout;
pub mod ocr;
mod pictures;
mod reflow;
mod ruled;
mod wrapped;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use pdf_oxide::PdfDocument;
use pdf_oxide::converters::ConversionOptions;
use pdf_oxide::editor::DocumentInfo;
use pdf_oxide::object::Object;
use ws_shared::text::count;

use super::Refusal;
use super::text::{Comment, Text};
use annotations::Annotations;
use cipher::Cipher;
use fonts::Fonts;
use pictures::Picture;
use reflow::reflowed;

pub fn read(source: &Path, ocr_languages: Option<&str>, text: &mut Text) -> Result<(), Refusal> {
    // The library would drop the rest of a crowded page without a word. Time and memory have limits of their own.
    pdf_oxide::content::parser::set_max_ops_per_stream(Some(usize::MAX));
    let document = PdfDocument::open(source).map_err(Refusal::damaged)?;
    if document.is_encrypted() && !document.is_authenticated() {
        return Err(Refusal::Encrypted);
    }
    let pages = document.page_count().map_err(Refusal::damaged)?;
    text.title = title(&document).unwrap_or_default();
    let (cipher, mut fonts) = (Cipher::of(&document), Fonts::default());
    let (mut damaged, mut pictured) = (Vec::new(), Vec::new());
    for number in 1..=pages {
        text.open("page", None);
        let page = catch_unwind(AssertUnwindSafe(|| {
            let (words, comments) = page_text(&document, cipher.as_ref(), &mut fonts, number - 1);
            (words.map(|words| (Picture::on(&document, number - 1, &words), words)), comments)
        }));
        let (words, comments) = page.unwrap_or_default();
        match words {
            Some((None, words)) => text.lines(&reflowed(&words)),
            Some((Some(picture), words)) => {
                let languages = ocr_languages.filter(|_| picture != Picture::Chart);
                let scanned = languages.map(|languages| ocr::page(source, number, languages));
                let scanned = scanned.transpose().map_err(Refusal::Machine)?.flatten();
                let scanned = scanned.filter(|scanned| scanned.trim().len() > words.trim().len());
                text.lines(&reflowed(scanned.as_ref().unwrap_or(&words)));
                if scanned.is_none() {
                    text.mark("a scan, picture or chart, which is not read; see this page of the original");
                    text.has_unread_scans |= picture != Picture::Chart;
                    pictured.push(number);
                }
            }
            None => {
                text.mark("this page is damaged, and is not read");
                damaged.push(number);
            }
        }
        comments.iter().for_each(|comment| text.comment(comment, None));
        if text.is_full() {
            break;
        }
    }
    text.pages = u32::try_from(pages).ok();
    if damaged.len() == pages {
        return Err(Refusal::damaged("none of its pages can be read"));
    } else if !damaged.is_empty() {
        text.lacks(format!("it is damaged: {} cannot be read", listed(&damaged)));
    }
    if !pictured.is_empty() {
        let hint =
            if text.has_unread_scans && ocr_languages.is_none() { "; the server reads scans with --ocr" } else { "" };
        text.lacks(format!("not read: a scan, picture or chart on {}{hint}", listed(&pictured)));
    }
    Ok(())
}

fn listed(pages: &[usize]) -> String {
    const MOST: usize = 10;
    match pages.len() {
        1 => format!("page {}", pages[0]),
        ..=MOST => format!("pages {}", Vec::from_iter(pages.iter().map(usize::to_string)).join(", ")),
        all => count(all, "page"),
    }
}

/// Its own words, unless it is damaged, and the comments that those lack.
fn page_text(
    document: &PdfDocument,
    cipher: Option<&Cipher>,
    fonts: &mut Fonts,
    page: usize,
) -> (Option<String>, Vec<Comment>) {
    let Annotations { mut comments, has_filled_field } = Annotations::of(document, page);
    // The library puts a field's value beside its label.
    let plain =
        cipher.filter(|_| !has_filled_field).and_then(|cipher| drawing::plain_text(document, cipher, fonts, page));
    let options = ConversionOptions { extract_tables: false, ..ConversionOptions::default() };
    let words = plain.or_else(|| {
        let words = document.extract_text_with_options(page, &options).ok()?;
        comments.retain(|comment| !words.contains(&comment.words));
        Some(words)
    });
    (words, comments)
}

fn title(document: &PdfDocument) -> Option<String> {
    let info = document.resolve_references(document.trailer().as_dict()?.get("Info")?, 2).ok()?;
    // Programs write these where none was given.
    DocumentInfo::from_object(&info)
        .title
        .filter(|title| !matches!(title.to_lowercase().as_str(), "untitled" | "(anonymous)"))
}

fn entry(document: &PdfDocument, object: &Object, key: &str) -> Option<Object> {
    let loaded = object.as_reference().and_then(|reference| document.load_object(reference).ok());
    document.resolve_object(loaded.as_ref().unwrap_or(object).as_dict()?.get(key)?).ok()
}
