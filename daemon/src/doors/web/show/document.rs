//! A document: its text with real tables, and for a PDF also the browser's own viewer.

use anyhow::Result;
use maud::{Markup, html};
use ws_shared::document::{MARK_START, is_mark, page_opened_by, status};
use ws_shared::git::Version;
use ws_shared::path::WsPath;
use ws_shared::settings::rounded_size;
use ws_shared::text::decode;

use super::table::{self, MAX_ROWS, Row};
use super::{MAX_SHOWN_BYTES, extracted};
use crate::doors::web::layout;
use crate::doors::web::page_request::{PageRequest, with};

/// As much as the parser writes by default.
const MAX_TEXT_BYTES: u64 = 32 << 20;

pub fn no_preview(raw: &str, size: u64) -> Markup {
    layout::empty(
        "No preview for this kind of file",
        html! { a href=(raw) { "Download it" } " (" (rounded_size(size)) ")." },
    )
}

fn words_of(mark: &str) -> &str {
    mark.trim_start_matches(MARK_START).trim_end_matches("-->").trim()
}

pub async fn view(request: &PageRequest, path: &WsPath, version: Version, size: u64) -> Result<Markup> {
    let raw = request.url_here("raw", &request.path);
    let Some((description, preview)) = extracted(request, path, version, MAX_TEXT_BYTES).await? else {
        return Ok(no_preview(&raw, size));
    };
    let download = html! { a href=(raw) { "Download the original" } " (" (rounded_size(size)) ")." };
    let text = match (preview.text.as_deref().map(decode), description.is_pending(), request.options.at) {
        (Some(text), ..) => html! {
         p .notice { "This is its text, without pictures or layout. " @if !description.reason.is_empty() { "Note: " (description.reason) ". " } (download) }
         (sections(request, &text))
        },
        _ if description.status == status::UNSUPPORTED => no_preview(&raw, size),
        (_, true, None) => {
            html! { div data-incomplete { (layout::empty("Its text is being read", html! { "Reload in a moment. " (download) })) } }
        }
        (_, true, Some(_)) => layout::empty("No text for this version", download),
        (_, false, _) => layout::empty("No text to show", html! { "Why: " (description.reason) ". " (download) }),
    };
    let is_pdf = path.has_extension_among(&["pdf"]) && (description.is_pending() || description.format == "pdf");
    let viewer = format!("{}#page={}&navpanes=0", with(&raw, "inline", true), request.options.page.max(1));
    Ok(html! {
     @if is_pdf {
      iframe .panel.viewer src=(viewer) title=(path.name()) loading="lazy" {}
      p .centered.opener { a .button href=(viewer) { "Open its pages" } }
     }
     div data-live="text" { (text) }
    })
}

/// As many as fit, from the page that is asked for if the whole does not.
fn sections(request: &PageRequest, text: &str) -> Markup {
    let lines = Vec::from_iter(text.lines().skip(1));
    let all = Vec::from_iter(lines.chunk_by(|_, next| page_opened_by(next).is_none()));
    let bytes = |section: &&[&str]| section.iter().take(MAX_ROWS).map(|line| line.len() as u64).sum::<u64>();
    let asked = all
        .iter()
        .position(|section| page_opened_by(section[0]).is_some_and(|page| page as usize == request.options.page));
    let first = asked.filter(|_| all.iter().map(bytes).sum::<u64>() > MAX_SHOWN_BYTES).unwrap_or(0);
    let mut room = MAX_SHOWN_BYTES;
    let shown = Vec::from_iter(all[first..].iter().take_while(|section| {
        let has_room = room > 0;
        room = room.saturating_sub(bytes(section));
        has_room
    }));
    let link = |section: &[&str]| {
        let page = page_opened_by(section[0]).unwrap_or(1);
        format!("{}#page-{page}", with(&request.url_here("files", &request.path), "page", page))
    };
    let sheets =
        Vec::from_iter(all.iter().filter_map(|section| {
            Some((words_of(section[0]).strip_prefix("sheet ")?.split_once(": ")?.1, link(section)))
        }));
    html! {
     @if sheets.len() > 1 { nav .tools.sheets aria-label="Sheets" { @for (name, url) in &sheets { a .button href=(url) { (name) } } } }
     @for section in &shown {
      @let page = page_opened_by(section[0]);
      @let own = &section[usize::from(page.is_some())..];
      @if own.iter().any(|line| !line.trim().is_empty()) { section .panel.page id=[page.map(|number| format!("page-{number}"))] {
       @if page.is_some() { h2 .quiet { (words_of(section[0])) } }
       (blocks(&own[..own.len().min(MAX_ROWS)]))
       @if own.len() > MAX_ROWS { p .notice { "These are only its first " (MAX_ROWS) " lines." } }
      } }
     }
     (layout::pager((first > 0).then(|| ("From the start", link(all[0]))), all.get(first + shown.len()).map(|next| ("The rest", link(next)))))
    }
}

fn row(line: &str) -> Option<Row> {
    let cells = line.strip_prefix("| ").and_then(|line| line.strip_suffix(" |"));
    let remark = || line.starts_with("[Comment").then(|| Row::Remark(line.into()));
    cells.map(|cells| Row::Cells(cells.split(" | ").map(String::from).collect())).or_else(remark)
}

fn blocks(lines: &[&str]) -> Markup {
    let is_alone = |line: &str| is_mark(line) || line.starts_with('#') && line.trim_start_matches('#').starts_with(' ');
    let is_same =
        |one: &&str, next: &&str| !is_alone(one) && !is_alone(next) && row(one).is_some() == row(next).is_some();
    html! { @for block in lines.chunk_by(is_same) {
     @if is_mark(block[0]) { p .quiet.mark { (words_of(block[0])) } }
     @else if is_alone(block[0]) { h3 { (block[0].trim_start_matches('#')) } }
     @else if block[0].starts_with("| ") && row(block[0]).is_some() { (table::render(&Vec::from_iter(block.iter().filter_map(|line| row(line))))) }
     @else if block.iter().any(|line| !line.is_empty()) { p .remark[row(block[0]).is_some()] { (block.join("\n").trim_matches('\n')) } }
    } }
}
