//! Reverting changes and sessions, and restoring earlier versions. Whatever replaces or leaves out anything is shown first.

use anyhow::Result;
use axum::Form;
use axum::extract::Path;
use axum::response::Response;
use maud::{Markup, html};
use ws_shared::change_name::ChangeName;
use ws_shared::problem::Problem;
use ws_shared::proto::{Change, LogRequest, Restore, UndoRequest, Undone};
use ws_shared::text::{count, one_line};

use super::failure::Failure;
use super::form::{Fields, Step, Writing, or_ask_again};
use super::frame::Tab;
use super::layout::{self, MOST_LISTED, Page};
use super::page_request::{PageRequest, with};
use super::show::patch;

/// What the URL names.
fn reverted(request: &PageRequest) -> UndoRequest {
    let options = &request.options;
    UndoRequest {
        changes: Vec::from_iter(options.change),
        of_session: options.session.clone(),
        ..UndoRequest::default()
    }
}

async fn dry_run(request: &PageRequest, wanted: UndoRequest) -> Result<Undone> {
    request.web.replica.undo(&request.ticket, UndoRequest { dry_run: true, skip_conflicts: true, ..wanted }).await
}

/// With `fields.confirmed`, the person has seen what stays.
async fn undo(request: &PageRequest, fields: &Fields, wanted: UndoRequest, preview: &str) -> Result<Step> {
    let wanted = UndoRequest { session: request.person.session(), skip_conflicts: fields.confirmed, ..wanted };
    let safeguards = request.safeguards(fields, fields.confirmed.then(Vec::new))?;
    Ok(match or_ask_again(request.web.replica.undo_with(&request.ticket, wanted, safeguards).await, preview)? {
        Step::Done(outcome) if outcome.change == 0 && !(outcome.conflicts.is_empty() && outcome.gone.is_empty()) => {
            Step::Ask(preview.into())
        }
        step => step,
    })
}

fn to_timeline(request: &PageRequest, step: Step) -> Response {
    step.then(|outcome| match outcome.conflicts.len() + outcome.gone.len() {
        0 => request.url("history", ""),
        left => with(&request.url("history", ""), "left", left),
    })
}

pub async fn revert_at_once(
    request: PageRequest,
    Path((_, number)): Path<(String, u64)>,
    Form(fields): Form<Fields>,
) -> Result<Response, Failure> {
    let (wanted, preview) = (
        UndoRequest { changes: vec![number], ..UndoRequest::default() },
        with(&request.url("undo", ""), "change", number),
    );
    let step = request.once(&fields, async {
        if !dry_run(&request, wanted.clone()).await?.gone.is_empty() {
            return Ok(Step::Ask(preview.clone()));
        }
        undo(&request, &fields, wanted, &preview).await
    });
    Ok(to_timeline(&request, step.await?))
}

pub async fn revert(request: PageRequest, Form(fields): Form<Fields>) -> Result<Response, Failure> {
    let step = request.once(&fields, undo(&request, &fields, reverted(&request), &request.address)).await?;
    Ok(to_timeline(&request, step))
}

/// The last to touch the path that is not being undone.
async fn later_change(request: &PageRequest, path: &str) -> Result<Option<Change>> {
    let filter = LogRequest {
        path: path.into(),
        limit: 100,
        since: request.options.change.unwrap_or(0),
        ..LogRequest::default()
    };
    let changes =
        request.web.replica.log(&request.ticket.project_id, &request.ticket.actor, filter).await?.all().await?;
    Ok(changes
        .into_iter()
        .find(|change| request.options.session.is_empty() || change.session != request.options.session))
}

pub async fn revert_page(request: PageRequest) -> Result<Page, Failure> {
    let (outcome, mut staying) = (dry_run(&request, reverted(&request)).await?, Vec::new());
    let conflicts = outcome.conflicts.iter().map(|one| (one.path.as_str(), one.reason.as_str()));
    for (path, reason) in
        conflicts.chain(outcome.gone.iter().map(|path| (path.as_str(), "it was moved or deleted since")))
    {
        let later = if staying.len() < MOST_LISTED { later_change(&request, path).await? } else { None };
        staying.push(html! {
         code { (one_line(path)) } ": " (reason)
         @if let Some(change) = later { ", in " a href=(request.change_url(change.number)) { "change " (change.number) } " by " (layout::author(&change.actor())) " (" (one_line(change.subject())) ")" }
        });
    }
    let (title, label) = match request.options.change {
        Some(number) => (format!("Revert change {number}"), "Revert"),
        None => (format!("Undo the session {}", one_line(&request.options.session)), "Undo the session"),
    };
    let label = if staying.is_empty() { label } else { "Undo the rest" };
    request.page(Tab::History, &title, html! {
     h2 .subject { (title) }
     @if !staying.is_empty() {
      div .notice.warn { strong { (count(staying.len(), "file")) " cannot be undone, and would stay as is:" } (layout::some_of(staying)) }
     }
     (preview(&request, &outcome, request.head(), label, &request.url("history", "")))
    }).await
}

fn preview(request: &PageRequest, outcome: &Undone, at: u64, label: &str, back: &str) -> Markup {
    html! { @if outcome.path_count == 0 {
     (layout::empty("Nothing would change", html! { a href=(back) { "Go back" } }))
    } @else {
     div .row { p { "Nothing is changed yet. This would change " (count(outcome.path_count as usize, "file")) ":" } (request.confirmation(&request.address, at, label, back, html! {})) }
     (patch::render(outcome))
    } }
}

/// To go back to a tag also deletes what was added since.
fn going_back(request: &PageRequest, at: u64) -> Option<UndoRequest> {
    let Some(ChangeName::Tag(tag)) = request.options.named_at.as_ref().filter(|_| request.options.exact) else {
        return None;
    };
    let restore = Some(Restore { path: request.path.clone(), at, exact: true });
    Some(UndoRequest { restore, message: format!("Go back to the tag {tag}"), ..UndoRequest::default() })
}

pub async fn restore_page(request: PageRequest) -> Result<Page, Failure> {
    let at = request.options.at.ok_or_else(|| Problem::invalid("no version is named", "choose one in the timeline"))?;
    let (title, outcome) = match going_back(&request, at) {
        Some(wanted) => (wanted.message.clone(), dry_run(&request, wanted).await?),
        None => {
            let edits = request.web.replica.edits_to_restore(&request.record, &request.path, at).await?;
            let writing = Writing { is_dry_run: true, ..edits.into() };
            (
                subject(&request, at),
                request.write(&Fields { at: request.head(), ..Fields::default() }, request.head(), writing).await?,
            )
        }
    };
    let label = if request.options.exact { "Go back" } else { "Restore and replace" };
    request
        .page(
            Tab::History,
            &title,
            html! {
             h2 .subject { (title) }
             @if outcome.path_count > 0 { p .notice.warn { "This replaces later work, which the timeline keeps." } }
             (preview(&request, &outcome, at, label, &request.url("history", "")))
            },
        )
        .await
}

fn subject(request: &PageRequest, at: u64) -> String {
    format!(
        "Restore {} as of change {at}",
        if request.path.is_empty() { "all files".into() } else { one_line(&request.path) }
    )
}

pub async fn restore(request: PageRequest, Form(mut fields): Form<Fields>) -> Result<Response, Failure> {
    fields.message = subject(&request, fields.at);
    let step = request.once(&fields, async {
        if let Some(wanted) = going_back(&request, fields.at).filter(|_| fields.confirmed) {
            return undo(&request, &fields, wanted, &request.address).await;
        }
        let edits = request.web.replica.edits_to_restore(&request.record, &request.path, fields.at).await?;
        let preview = with(&request.url("restore", &request.path), "at", fields.at);
        if !fields.confirmed && edits.iter().any(|edit| edit.from.is_some()) {
            return Ok(Step::Ask(preview));
        }
        let as_seen = fields.confirmed.then(Vec::new);
        or_ask_again(request.write(&fields, request.head(), Writing { as_seen, ..edits.into() }).await, &preview)
    });
    let step = step.await?;
    let is_there = request.is_there_now(&request.path).await?;
    Ok(step.then(|_| if is_there { request.url("files", &request.path) } else { request.url("history", "") }))
}
