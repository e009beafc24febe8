//! Writing text in the browser. A save that fails shows the text again, so that nothing typed is lost.

use anyhow::Result;
use axum::Form;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use maud::html;
use ws_shared::git::tree::Snapshot;
use ws_shared::git::{Kind, Memory, Mode, Version};
use ws_shared::merge::line_ends;
use ws_shared::path::WsPath;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{Undone, op};
use ws_shared::rebase::Contents;
use ws_shared::settings::Settings;

use super::actions::{Fields, edit};
use super::file::{MAX_SHOWN_BYTES, decode};
use super::layout::{self, Failure, Page};
use super::place::{Place, Tab, parse_path};
use crate::failure;
use crate::git::edit::OnConflict;
use crate::git::files::Preview;

/// A browser would change the bytes of any other encoding.
pub fn editable_text(preview: &Preview, version: Version) -> Option<&str> {
    str::from_utf8(preview.whole_text()?).ok().filter(|text| !version.is_link() && !text.contains('\0'))
}

/// The file after a change, if there was one.
async fn original(place: &Place, path: &WsPath, at: u64) -> Result<Option<(Version, String)>> {
    let (tree, path) = (place.tree(at).await?, path.clone());
    place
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

pub async fn page(place: Place) -> Result<Page, Failure> {
    place.ticket.require_write()?;
    let (at, path) = (place.record.head.change, parse_path(&place.path)?);
    let gone = || {
        Problem::new(
            Code::NotFound,
            format!("there is no file '{path}'"),
            "it may have been moved or deleted: see the timeline",
        )
    };
    let (_, text) = original(&place, &path, at).await?.ok_or_else(gone)?;
    form(&place, false, &Fields { at, text: decode(text.as_bytes()), ..Fields::default() }, None).await
}

pub async fn new_page(place: Place) -> Result<Page, Failure> {
    place.ticket.require_write()?;
    form(&place, true, &Fields { at: place.record.head.change, ..Fields::default() }, None).await
}

async fn form(place: &Place, is_new: bool, fields: &Fields, problem: Option<Problem>) -> Result<Page, Failure> {
    place.page(Tab::Files, if is_new { "New file" } else { &place.path }, html! {
  div .row { (place.crumbs("files")) }
  @if let Some(problem) = problem { (layout::notice(&problem)) }
  form .stack #editor method="post" action=(place.url(if is_new { "new" } else { "edit" }, &place.path)) {
   (place.fields(fields.at))
   @if is_new {
    label for="name" { "Name" }
    input #name name="name" value=(fields.name) placeholder="notes.md, or folder/notes.md" required autofocus;
   }
   // A browser drops the first line break after the tag.
   textarea name="text" aria-label="Text" rows="22" spellcheck="false" autofocus[!is_new] { "\n" (fields.text) }
   div .row {
    input .grows name="message" value=(fields.message) aria-label="What you changed" placeholder="What you changed (optional)";
    div .tools { button .primary { "Save" } a .button href=(place.url("files", &place.path)) { "Cancel" } }
   }
  }
 }).await
}

pub async fn save(place: Place, Form(fields): Form<Fields>) -> Result<Response, Failure> {
    place.ticket.require_write()?;
    let saved = async {
        place.admit(&fields)?;
        let path = parse_path(&place.path)?;
        // Without the version that it started from, the text is still kept, as a conflict copy.
        let original = original(&place, &path, fields.at).await.unwrap_or_default();
        store(&place, &fields, path, original, OnConflict::KeepBoth).await
    }
    .await;
    conclude(&place, false, &fields, saved).await
}

pub async fn create(place: Place, Form(fields): Form<Fields>) -> Result<Response, Failure> {
    place.ticket.require_write()?;
    let saved = async {
        place.admit(&fields)?;
        store(&place, &fields, parse_path(&place.inside(fields.name.trim()))?, None, OnConflict::ChangeNothing).await
    }
    .await;
    conclude(&place, true, &fields, saved).await
}

async fn store(
    place: &Place,
    fields: &Fields,
    path: WsPath,
    original: Option<(Version, String)>,
    on_conflict: OnConflict,
) -> Result<(WsPath, Undone)> {
    let (from, old_text) = original.unzip();
    let (text, settings, own_path) = (fields.text.clone(), Settings::of(&place.record.project), path.clone());
    let stored = place.with_files(move |_, large| {
        let (mut blob, mut blobs) =
            (line_ends::like(&old_text.unwrap_or_default(), &text).into_bytes(), Memory::default());
        if settings.wants_lfs(&own_path, blob.len() as u64, &blob) {
            let pointer = large.store(&mut blob.as_slice())?;
            large.keep(pointer)?;
            blob = pointer.encode();
        }
        Ok((blobs.write(Kind::Blob, blob)?, blobs))
    });
    let (id, blobs) = stored.await?;
    let to = Version { mode: from.map_or(Mode::File, |from| from.mode), id };
    let edits = (from != Some(to)).then(|| edit(path.clone(), from, Some(to)));
    Ok((path, place.write(fields, Vec::from_iter(edits), blobs, on_conflict).await?))
}

async fn conclude(
    place: &Place,
    is_new: bool,
    fields: &Fields,
    saved: Result<(WsPath, Undone)>,
) -> Result<Response, Failure> {
    Ok(match saved {
        Ok((path, outcome)) => {
            // The edit follows a file that was moved meanwhile.
            let edited =
                outcome.paths.iter().find(|one| one.op == op::MODIFY && one.path != ws_shared::attributes::FILE);
            place.after(&outcome, "files", edited.map_or(path.as_str(), |one| &one.path)).into_response()
        }
        Err(error) => {
            let problem = failure::problem(error);
            let status =
                if problem.code == Code::Forbidden { StatusCode::FORBIDDEN } else { StatusCode::UNPROCESSABLE_ENTITY };
            (status, form(place, is_new, fields, Some(problem)).await?).into_response()
        }
    })
}
