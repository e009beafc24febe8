//! Files from a browser. Each streams to scratch space, and all become one change.

use anyhow::Result;
use axum::Json;
use axum::extract::Multipart;
use axum::extract::multipart::{Field, MultipartError};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;
use maud::{Markup, html};
use sha2::{Digest, Sha256};
use ws_shared::content::seems_secret;
use ws_shared::git::tree::Snapshot;
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;
use ws_shared::settings::rounded_size;
use ws_shared::text::{count, one_line};

use super::failure::Failure;
use super::form::{Fields, Step, Writing};
use super::frame::Tab;
use super::layout::{self, MOST_LISTED};
use super::page_request::{PageRequest, parse_path};
use crate::project::edit::OnConflict;
use crate::project::edit::intake::Intake;
use crate::project::read::files;

const MAX_FIELD_BYTES: usize = 1024;

fn broken(error: MultipartError) -> Problem {
    Problem::invalid(format!("the upload broke off: {}", error.body_text()), "nothing was changed; send it again")
}

pub fn form(request: &PageRequest, is_confirmed: bool) -> Markup {
    let url = |view| request.in_place(request.url(view, &request.path));
    html! { form .stack method="post" action=(url("upload")) enctype="multipart/form-data" data-check=[(!is_confirmed).then(|| url("check-upload"))] {
     (request.fields(request.head()))
     @if is_confirmed { input type="hidden" name="confirmed" value="true"; }
     label for="files" { (if is_confirmed { "To go on, choose the same files again" } else { "Files to add to this folder" }) }
     input #files type="file" name="files" multiple required;
     button .primary { (if is_confirmed { "Upload anyway" } else { "Upload" }) }
     p .quiet data-with-script hidden { "Or drop them on the page, or " label .link { "choose a folder" input .unseen type="file" webkitdirectory; } "." }
    } }
}

/// The head's files that something else would take the place of.
pub async fn replaced(request: &PageRequest, paths: &[WsPath]) -> Result<Markup> {
    let (replica, mut lines) = (&request.web.replica, Vec::new());
    let (changes, _) =
        replica.last_changes(&request.record, paths.iter().take(MOST_LISTED).map(WsPath::to_string)).await;
    for (path, number) in paths.iter().zip(changes) {
        let version = request.find(request.head(), path.as_str()).await?.file();
        let size = request
            .with_files(move |objects, _| version.map(|version| files::size_of(objects, version)).transpose())
            .await?;
        let change = replica.find_change(&request.ticket.project_id, number.unwrap_or(0)).await?;
        lines.push(html! {
         a href=(request.url("files", path.as_str())) target="_blank" { code { (one_line(path.as_str())) } }
         span .quiet { " " (size.map(rounded_size).unwrap_or_default()) @if let Some(change) = change { " · " (layout::author(&change.actor())) " · " (layout::when(change.time)) } }
        });
    }
    lines.resize(paths.len(), html! {});
    Ok(html! { @if !paths.is_empty() {
     p .notice.warn { "This replaces " (count(paths.len(), "file")) ". The timeline keeps what is replaced." }
     (layout::some_of(lines))
    } })
}

/// None if there is nothing to ask about.
async fn warnings(request: &PageRequest, existing: &[WsPath], all: &[WsPath]) -> Result<Option<Markup>> {
    let secrets = Vec::from_iter(
        all.iter().filter(|path| seems_secret(path)).map(|path| html! { code { (one_line(path.as_str())) } }),
    );
    let is_needed = !existing.is_empty() || !secrets.is_empty();
    let markup = html! {
     (replaced(request, existing).await?)
     @if !secrets.is_empty() {
      p .notice.bad { "This looks like a secret. Every person and agent in the project would get it, and it would stay in the history." }
      (layout::some_of(secrets))
     }
    };
    Ok(is_needed.then_some(markup))
}

/// The script asks with each file's name and size, so that nothing is sent in vain.
pub async fn check(request: PageRequest, Json(files): Json<Vec<(String, u64)>>) -> Result<Response, Failure> {
    request.ticket.require_write()?;
    let (intake, mut paths) = (Intake::new(&request.web.replica, &request.record), Vec::new());
    for (name, size) in files {
        let path = parse_path(&request.inside(&name))?;
        intake.check_size(&path, size)?;
        paths.push(path);
    }
    let (mut head, all) = (Snapshot::new(request.record.head.tree_id()?), paths.clone());
    let existing = request.with_files(move |objects, _| {
        let found = paths
            .into_iter()
            .filter_map(|path| head.file(objects, path.as_str()).map(|file| file.map(|_| path)).transpose());
        Ok(found.collect::<Result<Vec<_>, _>>()?)
    });
    let warnings = warnings(&request, &existing.await?, &all).await?;
    Ok(Json(serde_json::json!({"at": request.head(), "warnings": warnings.map(Markup::into_string)})).into_response())
}

pub async fn receive(request: PageRequest, mut form: Multipart) -> Result<Response, Failure> {
    let (mut fields, mut intake) = (Fields::default(), Intake::new(&request.web.replica, &request.record));
    while let Some(mut field) = form.next_field().await.map_err(broken)? {
        match (field.name(), field.file_name()) {
            (Some("csrf"), None) => fields.csrf = short_text(&mut field).await?,
            (Some("at"), None) => fields.at = short_text(&mut field).await?.parse().unwrap_or(0),
            (Some("confirmed"), None) => fields.confirmed = short_text(&mut field).await? == "true",
            (_, Some(name)) if !name.is_empty() => {
                // The sign-in's secret comes first in the form, so no file is taken without it.
                request.admit(&fields)?;
                let path = parse_path(&request.inside(&name.replace("%22", "\"")))?;
                intake.take(path, field.map_err(broken)).await?;
            }
            _ => {}
        }
    }
    let ((written, brought), replica) = (intake.finish().await?, &request.web.replica);
    let digest =
        written.iter().fold(Sha256::new(), |digest, (path, blob)| digest.chain_update(format!("{path}\0{blob}")));
    fields.text = hex::encode(digest.finalize());
    let mut asked = None;
    let step = request.once(&fields, async {
        if !fields.confirmed {
            let mut edits =
                replica.edits_to_write(&request.record, request.record.head.tree_id()?, written.clone()).await?;
            edits.retain(|edit| edit.from != edit.to);
            let existing =
                Vec::from_iter(edits.iter().filter(|edit| edit.from.is_some()).map(|edit| edit.path.clone()));
            asked = warnings(&request, &existing, &Vec::from_iter(edits.into_iter().map(|edit| edit.path))).await?;
            if asked.is_some() {
                return Ok(Step::Ask(String::new()));
            }
        }
        let edits = replica.edits_to_write(&request.record, request.tree(fields.at).await?, written).await?;
        request
            .write(&fields, fields.at, Writing { brought, on_conflict: OnConflict::KeepBoth, ..edits.into() })
            .await
            .map(Step::Done)
    });
    Ok(match (step.await?, asked) {
        (Step::Ask(_), Some(warnings)) => {
            let content = html! { section .narrow { h2 { "Nothing was uploaded yet" } div data-warnings { (warnings) } (self::form(&request, true)) } };
            (StatusCode::CONFLICT, request.page(Tab::Files, "Upload", content).await?).into_response()
        }
        (step, _) => step.then(|_| request.in_place(request.url("files", &request.path))),
    })
}

async fn short_text(field: &mut Field<'_>) -> Result<String, Problem> {
    let mut bytes = Vec::new();
    while let Some(piece) = field.chunk().await.map_err(broken)?.filter(|_| bytes.len() < MAX_FIELD_BYTES) {
        bytes.extend(piece);
    }
    Ok(String::from_utf8_lossy(&bytes).into())
}
