//! What every role does with every request: it gets an id, a check of its protocol's version, and a line in the log.

use std::time::Instant;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Uri, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use tracing::Instrument;
use ws_shared::problem::Problem;
use ws_shared::proto::{VERSION, VERSION_HEADER};

use super::unread;
use crate::doors::route::Route;

const REQUEST_ID: &str = "x-request-id";
const OLDEST_VERSION: u32 = 1;

pub fn around(routes: Router, is_tls: bool) -> Router {
    routes.layer(middleware::from_fn_with_state(is_tls, observe))
}

async fn observe(State(is_tls): State<bool>, request: Request, next: Next) -> Response {
    let mut request = unread::discard_when_dropped(request);
    let (started, uri, method) = (Instant::now(), request.uri().clone(), request.method().clone());
    let (route, id) = (Route::of(uri.path()), request_id(request.headers()));
    let span = tracing::error_span!("request", request_id = id.to_str().unwrap_or_default());
    note_origin(request.headers_mut(), &uri, is_tls);
    request.headers_mut().insert(REQUEST_ID, id.clone());
    let mut response = match check_version(request.headers()) {
        Ok(()) => next.run(request).instrument(span.clone()).await,
        Err(mismatch) => route.refuse(mismatch),
    };
    response.headers_mut().insert(REQUEST_ID, id);
    let (status, ms) = (response.status(), started.elapsed().as_micros() as f64 / 1000.0);
    let grpc_status = response.headers().get("grpc-status").and_then(|code| code.to_str().ok());
    // A link or a query can be a credential, and a caller may give a token in place of its id.
    let path =
        ["/content/", "/api/v1/tokens/"].into_iter().find(|start| uri.path().starts_with(start)).unwrap_or(uri.path());
    tracing::info!(target: "requests", parent: &span, %method, path, status = status.as_u16(), grpc_status, ms, "answered");
    metrics::counter!("ws_requests_total", "kind" => route.kind(), "status" => status.as_str().to_owned()).increment(1);
    response
}

/// The caller's own, so that one id follows a request from an ingress through every role.
fn request_id(headers: &HeaderMap) -> HeaderValue {
    let is_plain = |id: &&HeaderValue| {
        (1..=64).contains(&id.len()) && id.as_bytes().iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'-')
    };
    let new = || HeaderValue::try_from(format!("{:016x}", fastrand::u64(..))).unwrap_or(0.into());
    headers.get(REQUEST_ID).filter(is_plain).cloned().unwrap_or_else(new)
}

/// How the client reached us, in the same headers whatever its HTTP and however many hops follow.
fn note_origin(headers: &mut HeaderMap, uri: &Uri, is_tls: bool) {
    if let Some(host) = uri.authority().and_then(|authority| authority.as_str().try_into().ok()) {
        headers.insert(header::HOST, host);
    }
    if is_tls {
        headers.insert("x-forwarded-proto", HeaderValue::from_static("https"));
    }
}

fn check_version(headers: &HeaderMap) -> Result<(), Problem> {
    let spoken = headers
        .get(VERSION_HEADER)
        .map_or(1, |text| text.to_str().ok().and_then(|text| text.parse().ok()).unwrap_or(0));
    let mismatch = |own: String, hint| {
        Err(Problem::invalid(format!("the client speaks protocol {spoken}, and the server only {own}"), hint))
    };
    match spoken {
        OLDEST_VERSION..=VERSION => Ok(()),
        ..OLDEST_VERSION => {
            mismatch(format!("from {OLDEST_VERSION} on"), "upgrade ws-sidecar and wsctl, in the sandbox's image too")
        }
        _ => {
            mismatch(format!("up to {VERSION}"), "upgrade wsd, or use the ws-sidecar and wsctl of the server's release")
        }
    }
}
