//! Writing text in the browser. A save that fails shows the text again, so that nothing typed is lost.

use anyhow::Result;
use axum::Form;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use maud::html;
use ws_shared::git::Version;
use ws_shared::git::tree::Snapshot;
use ws_shared::path::WsPath;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{Undone, op};

use super::actions::Fields;
use super::file::{MAX_SHOWN_BYTES, decode};
use super::layout::{self, Failure, Page};
use super::page_request::{PageRequest, Tab, parse_path};
use crate::doors::failure;
use crate::project::edit::OnConflict;
use crate::project::read::files::Preview;

/// A browser would change the bytes of any other encoding.
pub fn editable_text(preview: &Preview, version: Version) -> Option<&str> {
    str::from_utf8(preview.whole_text()?).ok().filter(|text| !version.is_link() && !text.contains('\0'))
}

/// The file after a change, if there was one.
async fn original(request: &PageRequest, path: &WsPath, at: u64) -> Result<Option<(Version, String)>> {
    let (tree, path) = (request.tree(at).await?, path.clone());
    request
        .with_files(move |objects, large| {
            let Some(version) = Snapshot::new(tree).file(objects, path.as_str())? else { return Ok(None) };
            let preview = Preview::of(objects, large, &path, version, MAX_SHOWN_BYTES)?;
            let not_text = || {
                Problem::invalid(
                    "only UTF-8 text of up to 1 MiB can be edited here",
                    "download it, and upload it again",
                )
            };
            Ok(Some((version, editable_text(&preview, version).ok_or_else(not_text)?.to_owned())))
        })
        .await
}

pub async fn page(request: PageRequest) -> Result<Page, Failure> {
    request.ticket.require_write()?;
    let (at, path) = (request.record.head.change, parse_path(&request.path)?);
    let gone = || {
        Problem::new(
            Code::NotFound,
            format!("there is no file '{path}'"),
            "it may have been moved or deleted: see the timeline",
        )
    };
    let (_, text) = original(&request, &path, at).await?.ok_or_else(gone)?;
    form(&request, false, &Fields { at, text: decode(text.as_bytes()), ..Fields::default() }, None).await
}

pub async fn new_page(request: PageRequest) -> Result<Page, Failure> {
    request.ticket.require_write()?;
    form(&request, true, &Fields { at: request.record.head.change, ..Fields::default() }, None).await
}

async fn form(request: &PageRequest, is_new: bool, fields: &Fields, problem: Option<Problem>) -> Result<Page, Failure> {
    request.page(Tab::Files, if is_new { "New file" } else { &request.path }, html! {
  div .row { (request.crumbs("files")) }
  @if let Some(problem) = problem { (layout::notice(&problem)) }
  form .stack #editor method="post" action=(request.url(if is_new { "new" } else { "edit" }, &request.path)) {
   (request.fields(fields.at))
   @if is_new {
    label for="name" { "Name" }
    input #name name="name" value=(fields.name) placeholder="notes.md, or folder/notes.md" required autofocus;
   }
   // A browser drops the first line break after the tag.
   textarea name="text" aria-label="Text" rows="22" spellcheck="false" autofocus[!is_new] { "\n" (fields.text) }
   div .row {
    input .grows name="message" value=(fields.message) aria-label="What you changed" placeholder="What you changed (optional)";
    div .tools { button .primary { "Save" } a .button href=(request.url("files", &request.path)) { "Cancel" } }
   }
  }
 }).await
}

pub async fn save(request: PageRequest, Form(fields): Form<Fields>) -> Result<Response, Failure> {
    request.ticket.require_write()?;
    let saved = async {
        request.admit(&fields)?;
        let path = parse_path(&request.path)?;
        // Without the version that it started from, the text is still kept, as a conflict copy.
        let original = original(&request, &path, fields.at).await.unwrap_or_default();
        store(&request, &fields, path, original, OnConflict::KeepBoth).await
    }
    .await;
    conclude(&request, false, &fields, saved).await
}

pub async fn create(request: PageRequest, Form(fields): Form<Fields>) -> Result<Response, Failure> {
    request.ticket.require_write()?;
    let saved = async {
        request.admit(&fields)?;
        store(&request, &fields, parse_path(&request.inside(fields.name.trim()))?, None, OnConflict::ChangeNothing)
            .await
    }
    .await;
    conclude(&request, true, &fields, saved).await
}

async fn store(
    request: &PageRequest,
    fields: &Fields,
    path: WsPath,
    original: Option<(Version, String)>,
    on_conflict: OnConflict,
) -> Result<(WsPath, Undone)> {
    let (replica, text) = (&request.web.replica, fields.text.clone());
    let (edits, brought) = replica.edits_to_save_text(&request.record, path.clone(), original, text).await?;
    Ok((path, request.write(fields, edits, brought, on_conflict).await?))
}

async fn conclude(
    request: &PageRequest,
    is_new: bool,
    fields: &Fields,
    saved: Result<(WsPath, Undone)>,
) -> Result<Response, Failure> {
    Ok(match saved {
        Ok((path, outcome)) => {
            // The edit follows a file that was moved meanwhile.
            let edited =
                outcome.paths.iter().find(|one| one.op == op::MODIFY && one.path != ws_shared::attributes::FILE);
            request.after(&outcome, "files", edited.map_or(path.as_str(), |one| &one.path)).into_response()
        }
        Err(error) => {
            let problem = failure::problem(error);
            let status =
                if problem.code == Code::Forbidden { StatusCode::FORBIDDEN } else { StatusCode::UNPROCESSABLE_ENTITY };
            (status, form(request, is_new, fields, Some(problem)).await?).into_response()
        }
    })
}
