//! One file, in the way that suits its kind.

use anyhow::Result;
use maud::{Markup, html};
use ws_shared::document::{Markup as Source, may_have_text};
use ws_shared::git::Version;
use ws_shared::path::WsPath;
use ws_shared::settings::rounded_size;
use ws_shared::text::{decode, one_line};

use super::{MAX_SHOWN_BYTES, code, document, markdown, notebook, preview, table};
use crate::doors::web::download::image_type;
use crate::doors::web::layout;
use crate::doors::web::page_request::{PageRequest, parse_path, with};
use crate::project::edit::typing::editable_text;

/// Most of a notebook is its pictures.
const MAX_NOTEBOOK_BYTES: u64 = 32 << 20;

/// A way to show a text other than line by line.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Markdown,
    Table,
    Notebook,
    Extracted,
}

impl Form {
    fn of(path: &WsPath) -> Option<Self> {
        match Source::of(path) {
            Some(Source::Notebook) => Some(Self::Notebook),
            Some(Source::Html | Source::Mail) => Some(Self::Extracted),
            None if path.has_extension_among(&["md", "markdown"]) => Some(Self::Markdown),
            None => path.has_extension_among(&["csv", "tsv"]).then_some(Self::Table),
        }
    }
}

/// Its buttons, and its content.
pub async fn view(request: &PageRequest, version: Version) -> Result<(Markup, Markup)> {
    let (path, raw) = (parse_path(&request.path)?, request.url_here("raw", &request.path));
    let preview = preview(request, path.clone(), version, MAX_SHOWN_BYTES).await?;
    let (text, size) = (preview.text.as_deref().map(decode), rounded_size(preview.size));
    let form = Form::of(&path).filter(|_| text.is_some() && !version.is_link());
    let tools = html! {
     @if request.is_editable() && editable_text(&preview, version).is_some() { a .button.primary href=(request.url("edit", &request.path)) { "Edit" } }
     @if form.is_some() { a .button href=(with(&request.url_here("files", &request.path), "source", !request.options.source)) { (if request.options.source { "Formatted" } else { "Source" }) } }
     a .button href=(raw) { "Download" }
    };
    let body = match (text, form.filter(|_| !request.options.source)) {
        (Some(target), _) if version.is_link() => {
            layout::empty("A link", html! { "It points to " code { (one_line(&target)) } "." })
        }
        _ if image_type(&path).is_some() => {
            html! { figure .panel.picture { img src=(raw) alt=(path.name()); figcaption .quiet { (size) } } }
        }
        (Some(text), _) if text.is_empty() => layout::empty("This file is empty", html! {}),
        (None, _) if !may_have_text(&path) => document::no_preview(&raw, preview.size),
        (None, _) | (_, Some(Form::Extracted)) => document::view(request, &path, version, preview.size).await?,
        (Some(_), Some(Form::Notebook)) if let Some(cells) = notebook_view(request, &path, version).await? => cells,
        (Some(text), form) => {
            let (text, name, links) = (text.into_owned(), path.clone(), markdown::Links::of(request, request.folder()));
            let render = move || match form {
                Some(Form::Markdown) => {
                    (html! { article .panel.prose { (markdown::with_links(&links, &text)) } }, true)
                }
                Some(Form::Table) => table::separated(&text, name.has_extension_among(&["tsv"])),
                _ => code::numbered(&text, name.extension().unwrap_or(name.name())),
            };
            let (content, is_whole) = tokio::task::spawn_blocking(render).await?;
            html! {
             @if !is_whole || preview.whole_text().is_none() { p .notice { "This is only its start. " a href=(raw) { "Download all " (size) } "." } }
             (content)
            }
        }
    };
    Ok((tools, body))
}

/// None if it is too large, or no notebook.
async fn notebook_view(request: &PageRequest, path: &WsPath, version: Version) -> Result<Option<Markup>> {
    let (whole, links) = (
        preview(request, path.clone(), version, MAX_NOTEBOOK_BYTES).await?,
        markdown::Links::of(request, request.folder()),
    );
    Ok(tokio::task::spawn_blocking(move || notebook::render(&links, &decode(whole.whole_text()?))).await?)
}
