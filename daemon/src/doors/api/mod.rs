//! The JSON API, version 1. `openapi.json` describes it.

mod claims;
mod conditions;
mod files;
mod history;
mod projects;
mod search;
mod tags;
mod tokens;

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::middleware::from_fn;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Extension, Json, Router};
use futures_util::{Stream, StreamExt, TryStreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use tonic::Status;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::Token;

use super::credentials::credential;
use super::failure::HttpFailure;
use super::request_body;
use crate::access::Control;
use crate::project::Replica;

const MAX_BODY_BYTES: u64 = 16 << 20;
const DEFAULT_PAGE: usize = 100;
const LARGEST_PAGE: usize = 200;
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const SEE_DESCRIPTION: &str = "see /api/v1/openapi.json";

type Answer<T = Json<Value>> = Result<T, HttpFailure>;

pub fn control_routes(control: Arc<Control>) -> Router {
    let description = async || ([(header::CONTENT_TYPE, "application/json")], include_str!("openapi.json"));
    let project = get(projects::show).patch(projects::set).delete(projects::delete);
    let project = project.route_layer(from_fn(conditions::refuse_on_writes)).put(projects::create);
    Router::new()
        .route("/api/v1/openapi.json", get(description))
        .route("/api/v1/projects", get(projects::list))
        .route("/api/v1/tokens", get(tokens::list).post(tokens::create))
        .route("/api/v1/tokens/{id}", get(tokens::show).delete(tokens::revoke))
        .route_layer(from_fn(conditions::refuse_on_writes))
        .route("/api/v1/projects/{project}", project)
        .method_not_allowed_fallback(wrong_method)
        .with_state(control)
}

/// They need the request's ticket among its extensions.
pub fn project_routes(replica: Arc<Replica>, stopping: CancellationToken) -> Router {
    Router::new()
        .route("/api/v1/projects/{project}/tree", get(files::list))
        .route("/api/v1/projects/{project}/changes", get(history::log).post(files::change))
        .route("/api/v1/projects/{project}/changes/{number}", get(history::show))
        .route("/api/v1/projects/{project}/events", get(history::events))
        .route("/api/v1/projects/{project}/diff", get(history::diff))
        .route("/api/v1/projects/{project}/revert", post(history::revert))
        .route("/api/v1/projects/{project}/restore", post(history::restore))
        .route("/api/v1/projects/{project}/fork", post(history::fork))
        .route("/api/v1/projects/{project}/merge", post(history::merge))
        .route("/api/v1/projects/{project}/archive", get(files::archive))
        .route("/api/v1/projects/{project}/usage", get(files::usage))
        .route("/api/v1/projects/{project}/search", get(search::search))
        .route("/api/v1/projects/{project}/who", get(claims::who))
        .route("/api/v1/projects/{project}/claims", get(claims::list).post(claims::take))
        .route("/api/v1/projects/{project}/claims/{*name}", put(claims::renew).delete(claims::release))
        .route("/api/v1/projects/{project}/tags", get(tags::list))
        .route("/api/v1/projects/{project}/tags/{name}", get(tags::show).put(tags::create).delete(tags::delete))
        .route_layer(Extension(stopping))
        .route_layer(from_fn(conditions::refuse_on_writes))
        .route("/api/v1/projects/{project}/files/{*path}", get(files::read).put(files::write).delete(files::delete))
        .method_not_allowed_fallback(wrong_method)
        .with_state(replica)
}

async fn wrong_method() -> (StatusCode, Json<Problem>) {
    (StatusCode::METHOD_NOT_ALLOWED, Json(Problem::invalid("that route does not take this method", SEE_DESCRIPTION)))
}

fn malformed(why: impl std::fmt::Display) -> HttpFailure {
    HttpFailure(Problem::invalid(format!("the request is not valid: {why}"), SEE_DESCRIPTION))
}

fn page_size(limit: Option<usize>) -> Answer<usize> {
    let size = Some(limit.unwrap_or(DEFAULT_PAGE)).filter(|size| (1..=LARGEST_PAGE).contains(size));
    size.ok_or_else(|| malformed(format!("limit is from 1 to {LARGEST_PAGE}")))
}

fn page(items: impl IntoIterator<Item = Value>, next: Option<impl Serialize>) -> Json<Value> {
    Json(json!({"items": Vec::from_iter(items), "next": next}))
}

/// For a list that has a limit of its own.
fn whole_list(items: impl IntoIterator<Item = Value>) -> Json<Value> {
    page(items, None::<()>)
}

fn wait_time(seconds: f64) -> Answer<Duration> {
    let time = Duration::try_from_secs_f64(seconds).ok().filter(|time| *time <= LONGEST_WAIT);
    time.ok_or_else(|| malformed(format!("a wait is from 0 to {} seconds", LONGEST_WAIT.as_secs())))
}

/// A refusal comes before any of the bytes, and gets a status of its own.
async fn streamed(
    mut pieces: impl Stream<Item = Result<Bytes, Status>> + Unpin + Send + 'static,
    kind: &str,
) -> Answer<Response> {
    let first = pieces
        .try_next()
        .await
        .map_err(|status| Problem::in_status(&status).map_or(status.into(), anyhow::Error::from))?;
    let headers = [(header::CONTENT_TYPE, kind), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((headers, Body::from_stream(tokio_stream::iter(first.map(Ok)).chain(pieces))).into_response())
}

fn created_or_found(is_new: bool) -> StatusCode {
    if is_new { StatusCode::CREATED } else { StatusCode::OK }
}

struct Caller(Token);

impl FromRequestParts<Arc<Control>> for Caller {
    type Rejection = HttpFailure;

    async fn from_request_parts(parts: &mut Parts, control: &Arc<Control>) -> Answer<Self> {
        Ok(Self(control.authenticate(&credential(&parts.headers)?).await?))
    }
}

/// These three are axum's own, with failures in the API's shape.
struct InPath<T>(T);
struct InQuery<T>(T);
struct InBody<T>(T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for InPath<T> {
    type Rejection = HttpFailure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        Ok(Self(Path::from_request_parts(parts, state).await.map_err(|error| malformed(error.body_text()))?.0))
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for InQuery<T> {
    type Rejection = HttpFailure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        Ok(Self(Query::try_from_uri(&parts.uri).map_err(|error| malformed(error.body_text()))?.0))
    }
}

/// Whatever its content type says. No body is an empty object.
impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for InBody<T> {
    type Rejection = HttpFailure;

    async fn from_request(request: Request, _: &S) -> Answer<Self> {
        let check = |size: u64| {
            let message = format!("the body is larger than {}MiB", MAX_BODY_BYTES >> 20);
            let hint = "send each large file by itself, with PUT, and the rest in several requests";
            if size > MAX_BODY_BYTES { Err(Problem::new(Code::TooLarge, message, hint)) } else { Ok(()) }
        };
        check(request.body().size_hint().lower())?;
        let (mut pieces, mut bytes) = (request_body::pieces(request.into_body()), Vec::new());
        while let Some(piece) = pieces.try_next().await? {
            check((bytes.len() + piece.len()) as u64)?;
            bytes.extend_from_slice(&piece);
        }
        let json = if bytes.is_empty() { b"{}" } else { &bytes[..] };
        Ok(Self(Json::from_bytes(json).map_err(|error| malformed(error.body_text()))?.0))
    }
}
