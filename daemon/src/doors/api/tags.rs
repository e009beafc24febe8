use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::Value;
use ws_shared::change_name::ChangeName;
use ws_shared::proto::{Tag, TagRequest};

use super::{Answer, InBody, InPath, created_or_found, whole_list};
use crate::access::ticket::Ticket;
use crate::project::Replica;

pub async fn list(State(replica): State<Arc<Replica>>, Extension(ticket): Extension<Ticket>) -> Answer {
    Ok(whole_list(replica.tags(&ticket.project_id).await?.iter().map(Tag::to_json)))
}

pub async fn show(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InPath((_, name)): InPath<(String, String)>,
) -> Answer {
    Ok(Json(replica.tag(&ticket.project_id, &name).await?.to_json()))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tagging {
    at: Option<ChangeName>,
}

pub async fn create(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InPath((_, name)): InPath<(String, String)>,
    InBody(Tagging { at }): InBody<Tagging>,
) -> Answer<(StatusCode, Json<Value>)> {
    let at = replica.number_if_given(&ticket.project_id, at).await?;
    // It goes on if the caller loses patience, so that its lease is given back.
    let (tag, is_new) =
        tokio::spawn(async move { replica.create_tag(&ticket, TagRequest { name, at }).await }).await??;
    Ok((created_or_found(is_new), Json(tag.to_json())))
}

pub async fn delete(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InPath((_, name)): InPath<(String, String)>,
) -> Answer<StatusCode> {
    replica.delete_tag(&ticket, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}
