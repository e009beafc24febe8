//! The buttons that change files: move, delete, restore and revert.

use anyhow::Result;
use axum::Form;
use axum::extract::Path;
use axum::response::Redirect;
use maud::{Markup, html};
use serde::Deserialize;
use ws_shared::problem::Problem;
use ws_shared::proto::{Restore, UndoRequest, Undone};
use ws_shared::rebase::Edit;

use super::layout::Failure;
use super::page_request::{PageRequest, parse_path};
use crate::project::edit::{Brought, Editing, Instruction, OnConflict, refusal};
use crate::project::read::files;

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

impl PageRequest {
    pub fn admit(&self, fields: &Fields) -> Result<(), Problem> {
        self.person.check_csrf(&fields.csrf).and_then(|()| self.ticket.require_write())
    }

    /// The edits are of the files as the form's page showed them, and merge with what happened since.
    pub async fn write(
        &self,
        fields: &Fields,
        edits: Vec<Edit>,
        brought: Brought,
        on_conflict: OnConflict,
    ) -> Result<Undone> {
        let (session, at) = (self.person.session(), fields.at);
        let repeats = self.web.replica.repeats_since(&self.ticket, &session, at).await?;
        let instruction = Instruction::Write { at, edits, repeats };
        let editing = Editing {
            instruction,
            brought,
            on_conflict,
            is_dry_run: false,
            message: fields.message.trim().into(),
            session,
        };
        unless_stopped(self.web.replica.edit(&self.ticket, editing).await?)
    }

    pub fn after(&self, outcome: &Undone, view: &str, path: &str) -> Redirect {
        Redirect::to(&format!("{}?saved={}", self.url(view, path), outcome.change))
    }

    async fn undo(&self, wanted: UndoRequest) -> Result<Undone> {
        unless_stopped(
            self.web.replica.undo(&self.ticket, UndoRequest { session: self.person.session(), ..wanted }).await?,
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

pub fn move_and_delete(request: &PageRequest) -> Markup {
    html! {
     details .menu #move {
      summary .button { "Move" }
      form .stack method="post" action=(request.url("move", &request.path)) {
       (request.fields(request.at()))
       label for="name" { "New path, from the top of the project" }
       input #name name="name" value=(request.path) required;
       button .primary { "Move" }
      }
     }
     details .menu #delete {
      summary .button { "Delete" }
      form .stack method="post" action=(request.url("delete", &request.path)) {
       (request.fields(request.at()))
       p { "This deletes it for everyone. The timeline can bring it back." }
       button .danger { "Delete" }
      }
     }
    }
}

pub async fn rename(request: PageRequest, Form(mut fields): Form<Fields>) -> Result<Redirect, Failure> {
    request.admit(&fields)?;
    fields.at = request.record.head.change;
    if fields.name.ends_with('/') {
        fields.name += parse_path(&request.path)?.name();
    }
    let target = parse_path(fields.name.trim_matches('/'))?;
    let edits = request.web.replica.edits_to_move(&request.record, parse_path(&request.path)?, &target).await?;
    Ok(request.after(
        &request.write(&fields, edits, Brought::default(), OnConflict::ChangeNothing).await?,
        "files",
        target.as_str(),
    ))
}

pub async fn delete(request: PageRequest, Form(fields): Form<Fields>) -> Result<Redirect, Failure> {
    request.admit(&fields)?;
    let edits = request.web.replica.edits_to_delete(&request.record, fields.at, parse_path(&request.path)?).await?;
    let outcome = request.write(&fields, edits, Brought::default(), OnConflict::ChangeNothing).await?;
    // Its folder goes with its last file.
    let (tree, folder) =
        (request.web.replica.readable(&request.ticket.project_id).await?.head.tree_id()?, request.folder().to_owned());
    let is_left = request.with_files(move |objects, _| Ok(files::find(objects, tree, &folder, 0).is_ok())).await?;
    Ok(request.after(&outcome, "files", if is_left { request.folder() } else { "" }))
}

pub async fn restore(request: PageRequest, Form(fields): Form<Fields>) -> Result<Redirect, Failure> {
    request.admit(&fields)?;
    let restore = Some(Restore { path: request.path.clone(), at: fields.at, exact: false });
    Ok(request.after(&request.undo(UndoRequest { restore, ..UndoRequest::default() }).await?, "files", &request.path))
}

pub async fn revert(
    request: PageRequest,
    Path((_, number)): Path<(String, u64)>,
    Form(fields): Form<Fields>,
) -> Result<Redirect, Failure> {
    request.admit(&fields)?;
    Ok(request.after(
        &request.undo(UndoRequest { changes: vec![number], ..UndoRequest::default() }).await?,
        "history",
        "",
    ))
}
