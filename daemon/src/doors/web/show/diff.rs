//! The differences between two versions of a file: of its text, a document's text, or two pictures.

use std::ops::Range;

use anyhow::Result;
use maud::{Markup, html};
use ws_shared::document::may_have_text;
use ws_shared::git::Version;
use ws_shared::merge::MAX_MERGE_BYTES;
use ws_shared::merge::unified::{self, Line};
use ws_shared::path::WsPath;
use ws_shared::settings::rounded_size;
use ws_shared::text::{decode, truncate};

use super::{extracted, preview};
use crate::doors::web::download::image_type;
use crate::doors::web::layout;
use crate::doors::web::page_request::{PageRequest, with};

const LINES_AT_FIRST: usize = 500;
const LINES_A_PAGE: usize = 10_000;
const MAX_LINE_BYTES: usize = 5000;

pub struct Side {
    pub path: WsPath,
    pub version: Option<Version>,
    /// The change after which it is so.
    pub at: u64,
}

/// How much to show. Each has the URL of the page with all of it.
pub enum Extent {
    Start(String),
    Page(usize, String),
}

#[derive(Default)]
struct Content {
    size: u64,
    /// With its own line ends. None if it has no text, or too much.
    text: Option<String>,
    is_extracted: bool,
}

pub fn clipped(line: &str) -> Markup {
    let start = truncate(line, MAX_LINE_BYTES);
    html! { (start) @if start.len() < line.len() { span .quiet { " … and " (rounded_size((line.len() - start.len()) as u64)) " more on this line" } } }
}

async fn content(request: &PageRequest, Side { path, version, .. }: &Side) -> Result<Content> {
    let Some(version) = *version else { return Ok(Content { text: Some(String::new()), ..Content::default() }) };
    let own = preview(request, path.clone(), version, MAX_MERGE_BYTES).await?;
    if own.text.is_some() || !may_have_text(path) {
        return Ok(Content {
            size: own.size,
            text: own.whole_text().map(|bytes| decode(bytes).into()),
            is_extracted: false,
        });
    }
    let text = extracted(request, path, version, MAX_MERGE_BYTES)
        .await?
        .and_then(|(_, text)| Some(decode(text.whole_text()?).split_once('\n')?.1.to_owned()));
    Ok(Content { size: own.size, text, is_extracted: true })
}

fn picture(request: &PageRequest, side: &Side, label: &str) -> Option<Markup> {
    let url = with(&request.url("raw", side.path.as_str()), "at", side.at);
    image_type(&side.path)
        .and(side.version)
        .map(|_| html! { figure .picture { img src=(url) alt=(label); figcaption .quiet { (label) } } })
}

fn line_ends(text: &str) -> &'static str {
    match (text.matches("\r\n").count(), text.matches('\n').count(), text.contains('\r')) {
        (0, 0, true) => "CR",
        (0, ..) => "LF",
        (both, all, _) if both == all => "CRLF",
        _ => "mixed",
    }
}

fn with_plain_ends(text: &str) -> String {
    let plain = text.replace("\r\n", "\n").replace('\r', "\n");
    if plain.is_empty() || plain.ends_with('\n') { plain } else { plain + "\n" }
}

/// For two versions with the same lines.
fn what_else_differs([old, new]: [&str; 2], is_extracted: bool) -> String {
    match (line_ends(old), line_ends(new)) {
        _ if old.is_empty() && new.is_empty() => "It is empty.".into(),
        _ if is_extracted => {
            "Its text is the same. Something else in it differs, such as its layout or a picture.".into()
        }
        _ if old == new => "Only its encoding differs.".into(),
        (before, after) if before != after => format!("Only its line ends differ: {before} before, {after} after."),
        _ => "Only its line ends differ.".into(),
    }
}

/// Gives `show` the lines that differ and those around them, with None between two runs. Otherwise says why there are none.
async fn compared<T: Send + 'static>(
    contents: [Content; 2],
    show: impl FnOnce(&[Option<&Line>]) -> T + Send + 'static,
) -> Result<Result<T, String>> {
    let compare = move || {
        let [Some(old), Some(new)] = contents.each_ref().map(|own| own.text.as_deref()) else {
            let [old, new] = contents.each_ref().map(|own| rounded_size(own.size));
            return Err(format!("There is no text to compare, or too much: {old} and {new}."));
        };
        let plain = [old, new].map(with_plain_ends);
        let aligned = unified::try_align(plain[0].as_bytes(), plain[1].as_bytes()).ok_or(unified::NOT_SHOWN)?;
        let sections = unified::sections(&aligned);
        let rows = Vec::from_iter(
            sections.iter().flat_map(|section| [None].into_iter().chain(section.iter().map(Some))).skip(1),
        );
        if rows.is_empty() { Err(what_else_differs([old, new], contents[1].is_extracted)) } else { Ok(show(&rows)) }
    };
    Ok(tokio::task::spawn_blocking(compare).await?)
}

fn class(line: &Line) -> &'static str {
    match (line.old, line.new) {
        (None, _) => "added",
        (_, None) => "removed",
        _ => "same",
    }
}

fn words(line: &Line) -> Markup {
    clipped(String::from_utf8_lossy(line.text).trim_end_matches('\n'))
}

fn number(number: Option<usize>) -> Markup {
    html! { td .number { @if let Some(number) = number { (number) } } }
}

pub async fn render(request: &PageRequest, sides: [Side; 2], extent: Extent) -> Result<Markup> {
    if let pictures @ ([Some(_), _] | [_, Some(_)]) =
        [picture(request, &sides[0], "Before"), picture(request, &sides[1], "After")]
    {
        return Ok(html! { div .sides { @for one in pictures.into_iter().flatten() { (one) } } });
    }
    let contents = [content(request, &sides[0]).await?, content(request, &sides[1]).await?];
    let ends =
        contents.each_ref().map(|own| own.text.as_deref().filter(|text| text.contains(['\r', '\n'])).map(line_ends));
    let is_extracted = contents.iter().any(|own| own.is_extracted);
    let show = move |rows: &[Option<&Line>]| {
        let (range, more): (Range<usize>, _) = match &extent {
            Extent::Page(page, url) => layout::paged(rows.len(), LINES_A_PAGE, *page, url),
            Extent::Start(url) => (
                0..rows.len().min(LINES_AT_FIRST),
                html! { @if rows.len() > LINES_AT_FIRST {
                 p .padded { "And " (rows.len() - LINES_AT_FIRST) " more lines. " a href=(url) { "Show all" } "." }
                } },
            ),
        };
        html! {
         @if is_extracted { p .quiet.padded { "These are the differences in its text." } }
         @if let [Some(before), Some(after)] = ends { @if before != after { p .quiet.padded { "Its line ends differ too: " (before) " before, " (after) " after." } } }
         div .scrolls tabindex="0" { table .code { @for row in &rows[range] { @match row {
          Some(line) => tr .(class(line)) { (number(line.old)) (number(line.new)) td .line { (words(line)) } },
          None => tr .gap { td colspan="3" { "⋯" } },
         } } } }
         (more)
        }
    };
    Ok(compared(contents, show).await?.unwrap_or_else(|why| html! { p .quiet.padded { (why) } }))
}

/// For each side, the lines that differ and those around them.
pub async fn side_by_side(request: &PageRequest, sides: [Side; 2]) -> Result<[Markup; 2]> {
    let contents = [content(request, &sides[0]).await?, content(request, &sides[1]).await?];
    let show = |rows: &[Option<&Line>]| {
        [0, 1].map(|side| {
        let own = Vec::from_iter(rows.iter().filter(|row| row.is_none_or(|line| [line.old, line.new][side].is_some())));
        html! {
         div .scrolls tabindex="0" { table .code.wraps { @for row in own.iter().take(LINES_A_PAGE) { @match row {
          Some(line) => tr .differs[class(line) != "same"] { (number([line.old, line.new][side])) td { (words(line)) } },
          None => tr .gap { td colspan="2" { "⋯" } },
         } } } }
         @if own.len() > LINES_A_PAGE { p .notice.warn { (own.len() - LINES_A_PAGE) " more lines of the differences are not shown. Download both to compare them." } }
        }
    })
    };
    let texts =
        compared(contents, show).await?.unwrap_or_else(|why| [(); 2].map(|()| html! { p .quiet.padded { (why) } }));
    let mut texts = texts.into_iter();
    Ok(sides.map(|side| match (texts.next(), picture(request, &side, side.path.name())) {
        _ if side.version.is_none() => html! { p .quiet.padded { "There is no such file now." } },
        (text, picture) => picture.or(text).unwrap_or_default(),
    }))
}
