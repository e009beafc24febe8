//! Writing text in the browser. A save that fails shows the text again, so that nothing typed is lost.
//!
//! The editor's URL names the change that it started from, and its draft. After the back button a browser loads that
//! URL again, and may put back what was typed. Either way the text is the draft's as it was last saved.

use anyhow::Result;
use axum::Form;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use ws_shared::merge::Repeats;
use ws_shared::path::WsPath;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::op;
use ws_shared::{attributes, random};

use super::failure::{self, Failure};
use super::form::{Fields, Step, Writing};
use super::frame::Tab;
use super::layout::Page;
use super::page_request::{PageRequest, parse_path, with};
use crate::project::edit::OnConflict;
use crate::project::edit::typing::Typed;

/// None for a form that names no draft.
async fn typed_over(
    request: &PageRequest,
    path: &WsPath,
    fields: &Fields,
    opened: Option<Typed>,
) -> Result<(Option<Typed>, Option<Repeats>)> {
    if fields.draft.is_empty() {
        return Ok((opened, None));
    }
    let (typed, repeats) = request
        .web
        .replica
        .last_typed(&request.ticket, &request.record, (&fields.draft, path, fields.at), opened)
        .await?;
    Ok((typed, Some(repeats)))
}

/// The fields of the draft that the URL names, or else the way to a new one.
fn draft(request: &PageRequest, view: &str) -> Result<Result<Fields, Response>> {
    request.ticket.require_write()?;
    Ok(match request.options.base.zip(request.options.draft.clone()) {
        Some((at, draft)) => Ok(Fields { at, draft, ..Fields::default() }),
        None => {
            let url =
                with(&with(&request.url(view, &request.path), "base", request.head()), "draft", random::hex::<8>()?);
            Err(Redirect::to(&url).into_response())
        }
    })
}

pub async fn page(request: PageRequest) -> Result<Response, Failure> {
    let (draft, path) = (draft(&request, "edit")?, parse_path(&request.path)?);
    let opened =
        request.web.replica.typed_at(&request.record, &path, request.options.base.unwrap_or(request.head())).await?;
    let gone = || {
        Problem::new(
            Code::NotFound,
            format!("there is no file '{path}'"),
            "it may have been moved or deleted: see the timeline",
        )
    };
    let (opened, fields) = match (opened.ok_or_else(gone)?, draft) {
        (opened, Ok(fields)) => (opened, fields),
        (_, Err(redirect)) => return Ok(redirect),
    };
    let text = typed_over(&request, &path, &fields, Some(opened)).await?.0.map(|typed| typed.text).unwrap_or_default();
    let fields = Fields { text: text.trim_start_matches('\u{feff}').into(), ..fields };
    Ok(form(&request, false, &fields, None).await?.into_response())
}

pub async fn new_page(request: PageRequest) -> Result<Response, Failure> {
    Ok(match draft(&request, "new")? {
        Ok(fields) => form(&request, true, &fields, None).await?.into_response(),
        Err(redirect) => redirect,
    })
}

pub fn text_area(text: &str, has_focus: bool) -> Markup {
    // A browser drops the first line break after the tag.
    html! { textarea name="text" aria-label="Text" rows="22" spellcheck="false" autofocus[has_focus] { "\n" (text) } }
}

async fn form(
    request: &PageRequest,
    is_new: bool,
    fields: &Fields,
    problem: Option<&Problem>,
) -> Result<Page, Failure> {
    request.page(Tab::Files, if is_new { "New file" } else { &request.path }, html! {
     div .row { (request.crumbs("files")) }
     @if let Some(problem) = problem { (failure::notice(problem)) }
     form .stack #editor method="post" action=(request.url(if is_new { "new" } else { "edit" }, &request.path)) {
      (request.fields(fields.at))
      input type="hidden" name="draft" value=(fields.draft);
      @if is_new {
       label for="name" { "Name" }
       input #name name="name" value=(fields.name) placeholder="notes.md, or folder/notes.md" required autofocus;
      }
      (text_area(&fields.text, !is_new))
      div .row {
       input .grows name="message" value=(fields.message) aria-label="What you changed" placeholder="What you changed (optional)";
       div .tools { button .primary { "Save" } a .button href=(request.url("files", &request.path)) { "Cancel" } }
      }
     }
    }).await
}

pub async fn save(request: PageRequest, Form(fields): Form<Fields>) -> Result<Response, Failure> {
    store(&request, fields, false).await
}

pub async fn create(request: PageRequest, Form(fields): Form<Fields>) -> Result<Response, Failure> {
    store(&request, fields, true).await
}

/// To say "Saved" again would be untrue once someone has undone it.
async fn require_as_saved(request: &PageRequest, path: &str, saved: u64) -> Result<()> {
    if request.find(saved, path).await.ok() == request.find(request.head().max(saved), path).await.ok() {
        return Ok(());
    }
    let message =
        format!("nothing new was saved: you saved this text as change {saved}, and the file has changed since");
    Err(Problem::new(Code::PreconditionFailed, message, "open the file again to edit it as it is now").into())
}

async fn store(request: &PageRequest, fields: Fields, is_new: bool) -> Result<Response, Failure> {
    request.ticket.require_write()?;
    // Only the draft's last save can be this one again. To come back to an earlier text is a new save.
    let last = request.web.replica.last_save(&request.ticket, &fields.draft, fields.at).await?;
    let fields = &Fields { seen: last.map(|last| last - 1), ..fields };
    let (replica, named) =
        (&request.web.replica, if is_new { request.inside(fields.name.trim()) } else { request.path.clone() });
    let step = request.once(fields, async {
        let path = parse_path(&named)?;
        // Without the version that it started from, the text is still kept, as a conflict copy.
        let opened =
            if is_new { None } else { replica.typed_at(&request.record, &path, fields.at).await.unwrap_or_default() };
        let (original, repeats) = typed_over(request, &path, fields, opened).await?;
        let on_conflict = if is_new && original.is_none() {
            request.require_free(&path).await?;
            OnConflict::ChangeNothing
        } else {
            OnConflict::KeepBoth
        };
        let (edits, brought) = replica.edits_to_save_text(&request.record, path, original, fields.text.clone()).await?;
        request
            .write(fields, fields.at, Writing { brought, on_conflict, repeats, ..edits.into() })
            .await
            .map(Step::Done)
    });
    let step = match (step.await, last) {
        (Ok(Step::Done(outcome)), Some(last)) if outcome.change <= last => {
            require_as_saved(request, &named, last).await.map(|()| Step::Done(outcome))
        }
        (step, _) => step,
    };
    Ok(match step {
        Ok(step) => step.then(|outcome| {
            // The edit follows a file that was moved meanwhile.
            let edited = outcome.paths.iter().find(|one| one.op == op::MODIFY && one.path != attributes::FILE);
            request.url("files", edited.map_or(&named, |one| &one.path))
        }),
        Err(error) => {
            let Failure(problem) = error.into();
            (failure::status(&problem), form(request, is_new, fields, Some(&problem)).await?).into_response()
        }
    })
}
