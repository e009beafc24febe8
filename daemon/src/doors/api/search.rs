use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::json;
use ws_search::{DEFAULT_RESULTS, Found};
use ws_shared::proto::SearchRequest;

use super::{Answer, InQuery, page_size};
use crate::access::ticket::Ticket;
use crate::project::Replica;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Searching {
    q: String,
    limit: Option<usize>,
    #[serde(default)]
    path: String,
}

pub async fn search(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InQuery(Searching { q, limit, path }): InQuery<Searching>,
) -> Answer {
    let request = SearchRequest { query: q, limit: page_size(limit.or(Some(DEFAULT_RESULTS)))? as u32, within: path };
    let Found { hits, without_text } = replica.search(&ticket.project_id, request).await?;
    Ok(Json(json!({"items": hits, "next": null, "without_text": without_text})))
}
