//! The web page. It is rendered here and has no script, so the policy can forbid all script, whatever a file holds.

mod actions;
mod change;
mod conflicts;
mod document;
mod editor;
mod file;
mod folder;
mod layout;
mod markdown;
mod page_request;
mod projects;
mod search;
mod session;
mod timeline;
mod upload;

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::{HeaderMap, HeaderValue, Method, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use ws_shared::problem::{Code, Problem};

use crate::access::Control;
use crate::access::signer::Signer;
use crate::project::Replica;
use layout::Failure;
pub use session::{ask_to_sign_in, signed_in_token};

const POLICY: &str =
    "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
/// An edited text of 1 MiB, every byte of it percent-encoded, and then some.
const MAX_FORM_BYTES: usize = 16 << 20;

/// The pages of one project, which a replica serves.
pub struct Web {
    signer: Signer,
    replica: Arc<Replica>,
}

/// The pages outside any project, which control serves.
pub struct Lobby {
    control: Arc<Control>,
    is_https: bool,
}

pub fn lobby_routes(control: Arc<Control>, is_https: bool) -> Router {
    let asset = |kind: &'static str, text: &'static str| {
        get(async move || ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=300")], text))
    };
    Router::new()
        .route("/", get(projects::page))
        .route("/sign-in", get(session::sign_in_by_link).post(session::sign_in))
        .route("/sign-out", post(session::sign_out))
        .route("/style.css", asset("text/css; charset=utf-8", include_str!("style.css")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("icon.svg")))
        .route_layer(middleware::from_fn(guard))
        .with_state(Arc::new(Lobby { control, is_https }))
}

pub fn project_routes(replica: Arc<Replica>, signer: Signer) -> Router {
    let views: [(&str, MethodRouter<Arc<Web>>); 12] = [
        ("search", get(search::page)),
        ("files", get(folder::browse)),
        ("raw", get(file::download)),
        ("history", get(timeline::page)),
        ("conflicts", get(conflicts::page)),
        ("new", get(editor::new_page).post(editor::create)),
        ("edit", get(editor::page).post(editor::save)),
        ("upload", post(upload::receive).layer(DefaultBodyLimit::disable())),
        ("move", post(actions::rename)),
        ("delete", post(actions::delete)),
        ("restore", post(actions::restore)),
        ("keep", post(conflicts::keep)),
    ];
    let mut router = Router::new()
        .route("/p/{project}", get(folder::browse))
        .route("/p/{project}/", get(folder::browse))
        .route("/p/{project}/changes/{number}", get(change::page).post(actions::revert));
    for (view, handlers) in views {
        router = router
            .route(&format!("/p/{{project}}/{view}"), handlers.clone())
            .route(&format!("/p/{{project}}/{view}/"), handlers.clone())
            .route(&format!("/p/{{project}}/{view}/{{*path}}"), handlers);
    }
    let web = Web { signer, replica };
    router
        .route_layer(middleware::from_fn(guard))
        .route_layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .with_state(Arc::new(web))
}

async fn guard(request: Request, next: Next) -> Response {
    secured(if request.method() == Method::POST && is_from_elsewhere(request.headers()) {
        Failure::from(Problem::new(
            Code::Forbidden,
            "the form was sent from another site",
            "open the page here, and send it again",
        ))
        .into_response()
    } else {
        next.run(request).await
    })
}

pub fn refusal(error: anyhow::Error) -> Response {
    secured(Failure::from(error).into_response())
}

fn secured(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "private, no-cache"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Forms also carry the session's own secret. This covers signing in, which has no session yet.
fn is_from_elsewhere(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) != text("host"),
        (None, None) => false,
    }
}
