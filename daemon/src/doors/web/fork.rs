//! What a fork would bring into its source.

use anyhow::Result;
use axum::Form;
use axum::response::Response;
use maud::html;
use ws_shared::proto::{MergeRequest, Undone};
use ws_shared::text::{count, one_line};

use super::failure::Failure;
use super::form::{Fields, Step, or_ask_again};
use super::frame::Tab;
use super::layout::{self, Page};
use super::page_request::PageRequest;
use super::show::patch;

/// It goes on if the browser leaves, so that its lease is given back.
async fn run(request: &PageRequest, wanted: MergeRequest, seen: u64) -> Result<Undone> {
    let (web, ticket, session) = (request.web.clone(), request.ticket.clone(), request.person.session());
    tokio::spawn(
        async move { web.replica.merge_as_seen(&ticket, MergeRequest { session, ..wanted }, Some(seen)).await },
    )
    .await?
}

fn source(request: &PageRequest) -> &str {
    request.record.project.forked_from.as_ref().map_or("", |origin| &origin.project)
}

pub async fn page(request: PageRequest) -> Result<Page, Failure> {
    let outcome = run(&request, MergeRequest { dry_run: true, ..MergeRequest::default() }, request.head()).await?;
    let (source, has_conflicts) = (source(&request), !outcome.conflicts.is_empty());
    let may_merge = request
        .record
        .project
        .forked_from
        .as_ref()
        .is_some_and(|origin| request.ticket.for_source(origin).is_ok_and(|own| own.require_write().is_ok()));
    request.page(Tab::Merge, "Merge", html! {
     @if outcome.path_count == 0 && !has_conflicts {
      (layout::empty("Nothing to merge", html! { a href={ "/p/" (source) } { (source) } " has all of this fork's work." }))
     } @else {
      div .row {
       p { "Merging would change " (count(outcome.path_count as usize + outcome.conflicts.len(), "file")) " in " a href={ "/p/" (source) } { (source) } "." }
       @if may_merge { form method="post" action=(request.url("merge", "")) {
        (request.fields(request.head()))
        button .primary name="keeps_copy" value=(has_conflicts) { "Merge into " (source) @if has_conflicts { ", keeping both versions" } }
       } }
      }
      @if has_conflicts { div .notice.warn {
       strong { "These clash with work in " (source) ":" }
       (layout::some_of(outcome.conflicts.iter().map(|one| html! { a href=(request.url("files", &one.path)) { code { (one_line(&one.path)) } } ": " (one.reason) }).collect()))
      } }
      (patch::render(&outcome))
     }
    }).await
}

pub async fn merge(request: PageRequest, Form(fields): Form<Fields>) -> Result<Response, Failure> {
    request.person.check_csrf(&fields.csrf)?;
    let (preview, source) = (request.url("merge", ""), source(&request));
    let wanted = MergeRequest { keep_both: fields.keeps_copy, ..MergeRequest::default() };
    let step = match or_ask_again(run(&request, wanted, fields.at).await, &preview)? {
        Step::Done(outcome) if outcome.change == 0 && !outcome.conflicts.is_empty() => {
            Step::Ask(preview + "?changed=true")
        }
        // A double click finds it merged.
        Step::Done(outcome) if outcome.change == 0 => Step::Done(Undone {
            change: request.web.replica.merge_of(&request.record, fields.at).await?.unwrap_or(0),
            ..outcome
        }),
        step => step,
    };
    Ok(step.then(|_| format!("/p/{source}/history")))
}
