//! The buttons that change files: move, delete, restore and revert.

use anyhow::Result;
use axum::Form;
use axum::extract::Path;
use axum::response::Redirect;
use maud::{Markup, html};
use serde::Deserialize;

use ws_shared::git::{Memory, Version};
use ws_shared::merge::Repeats;
use ws_shared::path::{WsPath, is_within};
use ws_shared::problem::Problem;
use ws_shared::proto::{LogRequest, Restore, UndoRequest, Undone};
use ws_shared::rebase::Edit;

use super::layout::Failure;
use super::place::{Place, parse_path};
use crate::git::edit::{Editing, Intent, OnConflict, refusal};
use crate::git::files;
use crate::ticket::Ticket;

/// Of any form. Paths that exist travel in the URL instead, where a browser leaves line breaks alone.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    pub csrf: String,
    pub at: u64,
    pub name: String,
    pub text: String,
    pub message: String,
    pub keeps_copy: bool,
}

pub fn edit(path: WsPath, from: Option<Version>, to: Option<Version>) -> Edit {
    Edit { path, from, to, landed: None }
}

impl Place {
    pub fn admit(&self, fields: &Fields) -> Result<(), Problem> {
        self.person.check_csrf(&fields.csrf).and_then(|()| self.ticket.require_write())
    }

    /// The edits are of the files as the form's page showed them, and merge with what happened since.
    pub async fn write(
        &self,
        fields: &Fields,
        edits: Vec<Edit>,
        blobs: Memory,
        on_conflict: OnConflict,
    ) -> Result<Undone> {
        let (session, Ticket { project_id, actor, .. }) = (self.person.session(), &self.ticket);
        // A form that is sent again, as after the back button, holds the lines that it added before.
        let own_since = LogRequest { session: session.clone(), since: fields.at, limit: 1, ..LogRequest::default() };
        let is_first = self.web.replica.log(project_id, actor, own_since).await?.next_page().await?.is_empty();
        let intent =
            Intent::Write { at: fields.at, edits, repeats: if is_first { Repeats::Keep } else { Repeats::Drop } };
        let editing =
            Editing { intent, blobs, on_conflict, is_dry_run: false, message: fields.message.trim().into(), session };
        unless_stopped(self.web.replica.edit(&self.ticket, editing).await?)
    }

    pub fn after(&self, outcome: &Undone, view: &str, path: &str) -> Redirect {
        Redirect::to(&format!("{}?saved={}", self.url(view, path), outcome.change))
    }

    /// The file at this path, or all in this folder.
    async fn files_at(&self, at: u64) -> Result<Vec<(WsPath, Version)>> {
        let (tree, path) = (self.tree(at).await?, parse_path(&self.path)?);
        self.with_files(move |objects, _| files::all_at(objects, files::find(objects, tree, path.as_str(), at)?, &path))
            .await
    }

    async fn undo(&self, request: UndoRequest) -> Result<Undone> {
        unless_stopped(
            self.web.replica.undo(&self.ticket, UndoRequest { session: self.person.session(), ..request }).await?,
        )
    }
}

fn unless_stopped(outcome: Undone) -> Result<Undone> {
    if let (0, Some(path)) = (outcome.change, outcome.gone.first()) {
        return Err(Problem::invalid(
            format!("nothing was changed: {path} is no longer there"),
            "its history shows where it went",
        )
        .into());
    }
    if outcome.change > 0 || outcome.conflicts.is_empty() {
        return Ok(outcome);
    }
    Err(Problem { hint: "look at that file as it is now, and at its history".into(), ..refusal(&outcome.conflicts) }
        .into())
}

pub fn move_and_delete(place: &Place) -> Markup {
    html! {
     details .menu #move {
      summary .button { "Move" }
      form .stack method="post" action=(place.url("move", &place.path)) {
       (place.fields(place.at()))
       label for="name" { "New path, from the top of the project" }
       input #name name="name" value=(place.path) required;
       button .primary { "Move" }
      }
     }
     details .menu #delete {
      summary .button { "Delete" }
      form .stack method="post" action=(place.url("delete", &place.path)) {
       (place.fields(place.at()))
       p { "This deletes it for everyone. The timeline can bring it back." }
       button .danger { "Delete" }
      }
     }
    }
}

pub async fn rename(place: Place, Form(mut fields): Form<Fields>) -> Result<Redirect, Failure> {
    place.admit(&fields)?;
    // What is there now moves, so that a folder's newer files do not stay behind.
    fields.at = place.record.head.change;
    if fields.name.ends_with('/') {
        fields.name += parse_path(&place.path)?.name();
    }
    let (target, mut edits) = (parse_path(fields.name.trim_matches('/'))?, Vec::new());
    if is_within(target.as_str(), &place.path) {
        return Err(Problem::invalid("it cannot be moved onto or into itself", "give another path").into());
    }
    for (path, version) in place.files_at(fields.at).await? {
        edits.push(edit(parse_path(&format!("{target}{}", &path.as_str()[place.path.len()..]))?, None, Some(version)));
        edits.push(edit(path, Some(version), None));
    }
    Ok(place.after(
        &place.write(&fields, edits, Memory::default(), OnConflict::ChangeNothing).await?,
        "files",
        target.as_str(),
    ))
}

pub async fn delete(place: Place, Form(fields): Form<Fields>) -> Result<Redirect, Failure> {
    place.admit(&fields)?;
    let edits =
        place.files_at(fields.at).await?.into_iter().map(|(path, version)| edit(path, Some(version), None)).collect();
    let outcome = place.write(&fields, edits, Memory::default(), OnConflict::ChangeNothing).await?;
    // Its folder goes with its last file.
    let (tree, folder) =
        (place.web.replica.readable(&place.ticket.project_id).await?.head.tree_id()?, place.folder().to_owned());
    let is_left = place.with_files(move |objects, _| Ok(files::find(objects, tree, &folder, 0).is_ok())).await?;
    Ok(place.after(&outcome, "files", if is_left { place.folder() } else { "" }))
}

pub async fn restore(place: Place, Form(fields): Form<Fields>) -> Result<Redirect, Failure> {
    place.admit(&fields)?;
    let restore = Some(Restore { path: place.path.clone(), at: fields.at, exact: false });
    Ok(place.after(&place.undo(UndoRequest { restore, ..UndoRequest::default() }).await?, "files", &place.path))
}

pub async fn revert(
    place: Place,
    Path((_, number)): Path<(String, u64)>,
    Form(fields): Form<Fields>,
) -> Result<Redirect, Failure> {
    place.admit(&fields)?;
    Ok(place.after(&place.undo(UndoRequest { changes: vec![number], ..UndoRequest::default() }).await?, "history", ""))
}
