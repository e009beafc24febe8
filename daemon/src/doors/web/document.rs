//! A document's text, in place of the document.

use maud::{Markup, html};
use tokio_util::io::StreamReader;
use ws_shared::document::{is_mark, page_opened_by};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;
use ws_shared::settings::rounded_size;

use super::file::{MAX_SHOWN_BYTES, decode};
use super::layout::{self, Failure};
use super::page_request::PageRequest;

pub async fn view(request: &PageRequest, path: &WsPath, source: Pointer) -> Result<Markup, Failure> {
    let (replica, id) = (&request.web.replica, &request.ticket.project_id);
    let description = replica.description(id, source).await?.named(path);
    let download = html! { a href=(request.url_here("raw", &request.path)) { "Download the original" } " (" (rounded_size(source.size)) ")." };
    let Some(stored) = description.text_pointer() else {
        return Ok(match (description.is_pending(), request.options.at) {
            (true, None) => layout::empty("Its text is being read", html! { "Reload in a moment. " (download) }),
            (true, Some(_)) => layout::empty("No text for this version", download),
            (false, _) => layout::empty("No text to show", html! { "Why: " (description.reason) ". " (download) }),
        });
    };
    let mut bytes = Vec::new();
    tokio::io::copy_buf(&mut StreamReader::new(replica.read_text(id, source, MAX_SHOWN_BYTES).await?), &mut bytes)
        .await?;
    let text = decode(&bytes);
    let lines: Vec<_> = text.lines().collect();
    Ok(html! {
        p .notice {
            @if stored.size > MAX_SHOWN_BYTES { "This is the start of its text" } @else { "This is its text" }
            ", without pictures or layout. "
            @if !description.reason.is_empty() { "Note: " (description.reason) ". " }
            (download)
        }
        @for page in lines.chunk_by(|_, next| !is_mark(next)) {
            @let words = page[1..].join("\n");
            @if !words.trim().is_empty() {
                section .panel.page id=[page_opened_by(page[0]).map(|number| format!("page-{number}"))] {
                    @if page_opened_by(page[0]).is_some() { h2 .quiet { (page[0].trim_start_matches("<!--").trim_end_matches("-->").trim()) } }
                    p { (words.trim_end()) }
                }
            }
        }
    })
}
