use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures_util::{StreamExt, TryStreamExt};
use serde::Deserialize;
use serde_json::{Value, json};
use ws_shared::problem::Problem;
use ws_shared::proto::{Change, DiffRequest, ForkRequest, LogRequest, PathChange, Restore, UndoRequest, Undone};

use super::{Answer, InBody, InPath, InQuery, page, page_size, projects};
use crate::access::ticket::Ticket;
use crate::doors::reply_stream;
use crate::project::Replica;
use crate::project::edit::refusal;

/// What became of a write or an undo.
pub(super) fn outcome(undone: Undone, may_skip: bool) -> Response {
    let conflicts =
        undone.conflicts.iter().map(|one| json!({"path": one.path, "reason": one.reason, "hint": one.hint}));
    let conflicts = Vec::from_iter(conflicts);
    if undone.change == 0 && !conflicts.is_empty() && !may_skip {
        let Problem { message, hint, .. } = refusal(&undone.conflicts);
        let (status, code) = match undone.conflicts.iter().all(|one| one.rule == "conflict") {
            true => (StatusCode::CONFLICT, "conflict"),
            false => (StatusCode::UNPROCESSABLE_ENTITY, "invalid"),
        };
        return (status, Json(json!({"code": code, "message": message, "hint": hint, "conflicts": conflicts})))
            .into_response();
    }
    let shown = json!({
        "change": Some(undone.change).filter(|change| *change > 0),
        "paths": Vec::from_iter(undone.paths.iter().map(PathChange::to_json)),
        "path_count": undone.path_count,
        "conflicts": conflicts,
        "gone": undone.gone,
    });
    Json(shown).into_response()
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    path: String,
    since: u64,
    before: u64,
    user: String,
    agent: String,
    session: String,
    limit: Option<usize>,
}

pub async fn log(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InQuery(Filter { path, since, before, user, agent, session, limit }): InQuery<Filter>,
) -> Answer {
    let size = page_size(limit)?;
    let filter = LogRequest { path, since, before, user, agent, session, limit: size as u64 + 1, by_others: false };
    let changes = replica.log(&ticket.project_id, &ticket.actor, filter).await?.all().await?;
    let next = (changes.len() > size).then(|| changes[size - 1].number);
    Ok(page(changes.iter().take(size).map(Change::to_json), next))
}

pub async fn show(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InPath((_, number)): InPath<(String, u64)>,
) -> Answer {
    Ok(Json(replica.change(&ticket.project_id, number).await?.to_json()))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cursor {
    after: u64,
    limit: Option<usize>,
}

pub async fn events(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InQuery(Cursor { after, limit }): InQuery<Cursor>,
) -> Answer {
    let (changes, next) = replica.events_page(&ticket.project_id, after, page_size(limit)? as u64).await?;
    Ok(page(changes.iter().map(Change::to_json), next))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Span {
    from: u64,
    to: Option<u64>,
    #[serde(default)]
    path: String,
}

pub async fn diff(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InQuery(Span { from, to, path }): InQuery<Span>,
) -> Answer<Response> {
    let request = DiffRequest { from, to, path };
    let parts =
        reply_stream::spawn(|replies| async move { replica.send_diff(&ticket.project_id, request, replies).await });
    let mut patch = parts.into_inner().map_ok(|part| part.patch);
    // A refusal comes before any of the patch, and gets a status of its own.
    let first = patch
        .try_next()
        .await
        .map_err(|status| Problem::in_status(&status).map_or(status.into(), anyhow::Error::from))?;
    let kind = [(header::CONTENT_TYPE, "text/x-diff"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((kind, Body::from_stream(tokio_stream::iter(first.map(Ok)).chain(patch))).into_response())
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Reverting {
    changes: Vec<u64>,
    of_session: String,
    skip_conflicts: bool,
    message: String,
    session: String,
}

pub async fn revert(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InBody(Reverting { changes, of_session, skip_conflicts, message, session }): InBody<Reverting>,
) -> Answer<Response> {
    let request = UndoRequest { changes, of_session, skip_conflicts, message, session, ..UndoRequest::default() };
    Ok(outcome(replica.undo(&ticket, request).await?, skip_conflicts))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Restoring {
    path: String,
    at: u64,
    #[serde(default)]
    exact: bool,
    #[serde(default)]
    message: String,
    #[serde(default)]
    session: String,
}

pub async fn restore(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InBody(Restoring { path, at, exact, message, session }): InBody<Restoring>,
) -> Answer<Response> {
    let request =
        UndoRequest { restore: Some(Restore { path, at, exact }), message, session, ..UndoRequest::default() };
    Ok(outcome(replica.undo(&ticket, request).await?, false))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Forking {
    name: String,
    at: Option<u64>,
}

pub async fn fork(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InBody(Forking { name, at }): InBody<Forking>,
) -> Answer<(StatusCode, Json<Value>)> {
    // It goes on if the caller loses patience.
    let forked = tokio::spawn(async move { replica.fork(&ticket, ForkRequest { name, at }).await });
    Ok((StatusCode::CREATED, Json(projects::shown(forked.await??))))
}
