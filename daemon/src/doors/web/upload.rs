//! Files from a browser. Each streams to scratch space, and all become one change.

use anyhow::Result;
use axum::extract::Multipart;
use axum::extract::multipart::{Field, MultipartError};
use axum::response::Redirect;
use futures_util::TryStreamExt;
use ws_shared::problem::Problem;

use super::actions::Fields;
use super::layout::Failure;
use super::page_request::{PageRequest, parse_path};
use crate::project::edit::OnConflict;
use crate::project::edit::intake::Intake;

const MAX_FIELD_BYTES: usize = 1024;

fn broken(error: MultipartError) -> Problem {
    Problem::invalid(format!("the upload broke off: {}", error.body_text()), "nothing was changed; send it again")
}

pub async fn receive(request: PageRequest, mut form: Multipart) -> Result<Redirect, Failure> {
    let (mut fields, mut intake) = (Fields::default(), Intake::new(&request.web.replica, &request.record));
    while let Some(mut field) = form.next_field().await.map_err(broken)? {
        match (field.name(), field.file_name()) {
            (Some("csrf"), None) => fields.csrf = short_text(&mut field).await?,
            (Some("at"), None) => fields.at = short_text(&mut field).await?.parse().unwrap_or(0),
            (_, Some(name)) if !name.is_empty() => {
                // The session's secret comes first in the form, so no file is taken without it.
                request.admit(&fields)?;
                let path = parse_path(&request.inside(&name.replace("%22", "\"")))?;
                intake.take(path, field.map_err(broken)).await?;
            }
            _ => {}
        }
    }
    request.admit(&fields)?;
    let (written, brought) = intake.finish().await?;
    let edits = request.web.replica.edits_to_write(&request.record, request.tree(fields.at).await?, written).await?;
    Ok(request.after(&request.write(&fields, edits, brought, OnConflict::KeepBoth).await?, "files", &request.path))
}

async fn short_text(field: &mut Field<'_>) -> Result<String, Problem> {
    let mut bytes = Vec::new();
    while let Some(piece) = field.chunk().await.map_err(broken)?.filter(|_| bytes.len() < MAX_FIELD_BYTES) {
        bytes.extend(piece);
    }
    Ok(String::from_utf8_lossy(&bytes).into())
}
