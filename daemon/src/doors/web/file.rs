//! Reading and downloading one file.

use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use ws_shared::content::is_document;
use ws_shared::git::{Objects, Version};
use ws_shared::path::WsPath;
use ws_shared::settings::rounded_size;
use ws_shared::text::one_line;

use super::layout::{self, Failure};
use super::page_request::{PageRequest, encoded, parse_path};
use super::{document, editor, markdown};
use crate::doors::ranges;
use crate::project::read::files::Preview;

pub const MAX_SHOWN_BYTES: u64 = 1 << 20;
const MAX_SHOWN_LINES: usize = 10_000;
const IMAGES: [(&str, &str); 8] = [
    ("png", "image/png"),
    ("jpg", "image/jpeg"),
    ("jpeg", "image/jpeg"),
    ("gif", "image/gif"),
    ("webp", "image/webp"),
    ("avif", "image/avif"),
    ("bmp", "image/bmp"),
    ("svg", "image/svg+xml"),
];
/// Should a browser open a file as a page after all, it gets no script and an origin of its own.
const FILE_POLICY: &str = "sandbox; default-src 'none'; style-src 'unsafe-inline'";

pub fn image_type(path: &WsPath) -> Option<&'static str> {
    IMAGES.into_iter().find(|(extension, _)| path.has_extension_among(&[extension])).map(|(_, kind)| kind)
}

pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// Its buttons, and its content.
pub async fn view(request: &PageRequest, version: Version) -> Result<(Markup, Markup), Failure> {
    let (path, own) = (parse_path(&request.path)?, parse_path(&request.path)?);
    let (preview, pointer) = request
        .with_files(move |objects, large| {
            Ok((Preview::of(objects, large, &own, version, MAX_SHOWN_BYTES)?, objects.pointer(version)?))
        })
        .await?;
    let (text, raw) = (preview.text.as_deref().map(decode), request.url_here("raw", &request.path));
    let is_markdown = path.has_extension_among(&["md", "markdown"]) && text.is_some() && !version.is_link();
    let other_view = format!(
        "{}{}source={}",
        request.url_here("files", &request.path),
        if request.options.at.is_some() { '&' } else { '?' },
        !request.options.source
    );
    let tools = html! {
     @if request.is_editable() && editor::editable_text(&preview, version).is_some() { a .button.primary href=(request.url("edit", &request.path)) { "Edit" } }
     @if is_markdown { a .button href=(other_view) { (if request.options.source { "Formatted" } else { "Source" }) } }
     a .button href=(raw) { "Download" }
    };
    let size = rounded_size(preview.size);
    let body = match text {
        Some(target) if version.is_link() => {
            layout::empty("A link", html! { "It points to " code { (one_line(&target)) } "." })
        }
        _ if image_type(&path).is_some() => {
            html! { figure .panel.picture { img src=(raw) alt=(path.name()); figcaption .quiet { (size) } } }
        }
        None if let Some(source) = pointer.filter(|_| is_document(&path)) => {
            document::view(request, &path, source).await?
        }
        None => {
            layout::empty("No preview for this kind of file", html! { a href=(raw) { "Download it" } " (" (size) ")." })
        }
        Some(text) if text.is_empty() => layout::empty("This file is empty", html! {}),
        Some(text) => html! {
         @let is_formatted = is_markdown && !request.options.source;
         @if preview.whole_text().is_none() || !is_formatted && text.lines().nth(MAX_SHOWN_LINES).is_some() {
          p .notice { "This is only its start. " a href=(raw) { "Download all " (size) } "." }
         }
         @if is_formatted { (markdown::render(request, request.folder(), &text)) } @else { (numbered(&text)) }
        },
    };
    Ok((tools, body))
}

fn numbered(text: &str) -> Markup {
    html! { div .panel.scrolls tabindex="0" { table .code {
     @for (number, line) in (1..=MAX_SHOWN_LINES).zip(text.lines()) { tr id={ "L" (number) } { td .number { (number) } td { (line) } } }
    } } }
}

pub async fn download(request: PageRequest, asked: HeaderMap) -> Result<Response, Failure> {
    let (at, path, own) = (request.at(), parse_path(&request.path)?, request.path.clone());
    let tree = request.tree(at).await?;
    let file = request.web.replica.open_file(&request.ticket.project_id, tree, own, at).await?;
    let headers = [
        (header::CONTENT_TYPE, image_type(&path).unwrap_or("application/octet-stream").to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{}", encoded(path.name()))),
        (header::CONTENT_SECURITY_POLICY, FILE_POLICY.into()),
        (header::ETAG, ranges::entity_tag(file.id)),
    ];
    Ok((headers, ranges::respond(&asked, file.size(), Some(file.id), |range| file.read(range)).await?).into_response())
}
