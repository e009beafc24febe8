use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures_util::TryStreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use ws_shared::change_name::ChangeName;
use ws_shared::problem::Problem;
use ws_shared::proto::{
    Change, DiffRequest, ForkRequest, LogRequest, MergeRequest, PathChange, Restore, UndoRequest, Undone,
};

use super::{Answer, InBody, InPath, InQuery, page, page_size, projects, streamed, wait_time};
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
        "patch": Some(undone.patch).filter(|patch| !patch.is_empty()),
    });
    Json(shown).into_response()
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    path: String,
    since: ChangeName,
    before: ChangeName,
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
    let (size, id) = (page_size(limit)?, &ticket.project_id);
    let (since, before) = (replica.number_of(id, since).await?, replica.number_of(id, before).await?);
    let filter = LogRequest { path, since, before, user, agent, session, limit: size as u64 + 1, by_others: false };
    let changes = replica.log(&ticket.project_id, &ticket.actor, filter).await?.all().await?;
    let next = (changes.len() > size).then(|| changes[size - 1].number);
    Ok(page(changes.iter().take(size).map(Change::to_json), next))
}

pub async fn show(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InPath((_, name)): InPath<(String, ChangeName)>,
) -> Answer {
    Ok(Json(replica.named_change(&ticket.project_id, name).await?.to_json()))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cursor {
    after: ChangeName,
    limit: Option<usize>,
    /// In seconds.
    wait: f64,
}

pub async fn events(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    Extension(stopping): Extension<CancellationToken>,
    InQuery(Cursor { after, limit, wait }): InQuery<Cursor>,
) -> Answer {
    let (size, wait, after) =
        (page_size(limit)?, wait_time(wait)?, replica.number_of(&ticket.project_id, after).await?);
    if !wait.is_zero() {
        // However the wait ends, the page tells what there is.
        stopping
            .run_until_cancelled(tokio::time::timeout(wait, replica.until_change_after(&ticket.project_id, after)))
            .await;
    }
    let (changes, next) = replica.events_page(&ticket.project_id, after, size as u64).await?;
    Ok(page(changes.iter().map(Change::to_json), next))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Span {
    from: ChangeName,
    to: Option<ChangeName>,
    #[serde(default)]
    path: String,
}

pub async fn diff(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InQuery(Span { from, to, path }): InQuery<Span>,
) -> Answer<Response> {
    let (from, to) =
        (replica.number_of(&ticket.project_id, from).await?, replica.number_if_given(&ticket.project_id, to).await?);
    let request = DiffRequest { from, to, path };
    let parts =
        reply_stream::spawn(|replies| async move { replica.send_diff(&ticket.project_id, request, replies).await });
    streamed(parts.into_inner().map_ok(|part| part.patch), "text/x-diff").await
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Reverting {
    changes: Vec<ChangeName>,
    of_session: String,
    of_agent: String,
    since: ChangeName,
    skip_conflicts: bool,
    message: String,
    session: String,
}

pub async fn revert(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InBody(Reverting { changes: named, of_session, of_agent, since, skip_conflicts, message, session }): InBody<
        Reverting,
    >,
) -> Answer<Response> {
    let (since, mut changes) = (replica.number_of(&ticket.project_id, since).await?, Vec::new());
    for name in named {
        changes.push(replica.number_of(&ticket.project_id, name).await?);
    }
    let request = UndoRequest {
        changes,
        of_session,
        of_agent,
        since,
        skip_conflicts,
        message,
        session,
        ..UndoRequest::default()
    };
    Ok(outcome(replica.undo(&ticket, request).await?, skip_conflicts))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Restoring {
    path: String,
    at: ChangeName,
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
    let at = replica.number_of(&ticket.project_id, at).await?;
    let request =
        UndoRequest { restore: Some(Restore { path, at, exact }), message, session, ..UndoRequest::default() };
    Ok(outcome(replica.undo(&ticket, request).await?, false))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Forking {
    name: String,
    at: Option<ChangeName>,
}

pub async fn fork(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InBody(Forking { name, at }): InBody<Forking>,
) -> Answer<(StatusCode, Json<Value>)> {
    let at = replica.number_if_given(&ticket.project_id, at).await?;
    // It goes on if the caller loses patience.
    let forked = tokio::spawn(async move { replica.fork(&ticket, ForkRequest { name, at }).await });
    Ok((StatusCode::CREATED, Json(projects::shown(forked.await??))))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Merging {
    dry_run: bool,
    keep_both: bool,
    message: String,
    session: String,
}

pub async fn merge(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InBody(Merging { dry_run, keep_both, message, session }): InBody<Merging>,
) -> Answer<Response> {
    let request = MergeRequest { dry_run, keep_both, message, session };
    // It goes on if the caller loses patience.
    Ok(outcome(tokio::spawn(async move { replica.merge(&ticket, request).await }).await??, keep_both || dry_run))
}
