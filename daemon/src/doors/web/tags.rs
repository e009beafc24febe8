//! Naming a state, and the way back to it.

use anyhow::Result;
use axum::Form;
use axum::response::Redirect;
use maud::{Markup, html};
use ws_shared::proto::TagRequest;

use super::failure::Failure;
use super::form::Fields;
use super::layout;
use super::page_request::{PageRequest, with};

pub fn form(request: &PageRequest, at: u64, label: &str) -> Markup {
    html! { form .stack method="post" action=(request.url("tags", "")) {
     (request.fields(at))
     label for="tag" { (label) }
     input #tag name="name" required placeholder="before-cleanup" pattern="[A-Za-z0-9][A-Za-z0-9._\\-]*" title="Letters, digits, dots and dashes, and no spaces";
     button .primary { "Add the tag" }
    } }
}

pub async fn menu(request: &PageRequest) -> Result<Markup> {
    let mut tags = request.web.replica.tags(&request.ticket.project_id).await?;
    tags.sort_by_key(|tag| std::cmp::Reverse(tag.change));
    let may_tag = request.may_write() && request.head() > 0;
    Ok(html! { @if may_tag || !tags.is_empty() { details .menu #tags name="menu" {
     summary .button { "Tags" }
     div .stack {
      @for tag in &tags { div .row {
       span .grows { a href=(with(&request.url("files", ""), "at", &tag.name)) { strong { (tag.name) } } br; span .quiet { (tag.user) " · " (layout::when(tag.time)) } }
       @if request.may_write() { a .button href=(with(&with(&request.url("restore", ""), "at", &tag.name), "exact", true)) { "Go back to it" } }
      } }
      @if may_tag { (form(request, request.head(), "Tag the files as they are now")) }
     }
    } } })
}

pub async fn create(request: PageRequest, Form(fields): Form<Fields>) -> Result<Redirect, Failure> {
    request.admit(&fields)?;
    let (wanted, url) =
        (TagRequest { name: fields.name.trim().into(), at: Some(fields.at) }, request.change_url(fields.at));
    // It goes on if the browser leaves, so that its lease is given back.
    tokio::spawn(async move { request.web.replica.create_tag(&request.ticket, wanted).await }).await??;
    Ok(Redirect::to(&url))
}
