//! The pages outside any project's files, which control serves.

mod invitation;
mod people;
mod projects;
pub mod session;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, header};
use axum::middleware::from_fn;
use axum::routing::{get, post};
use serde::Deserialize;

use super::{MAX_FORM_BYTES, failure, guard};
use crate::access::Control;

pub struct Lobby {
    pub control: Arc<Control>,
    pub public_url: Option<String>,
    /// Whether the server itself speaks TLS.
    pub has_tls: bool,
    pub sign_in_ttl: Duration,
}

/// Of any of its forms.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Named {
    csrf: String,
    name: String,
    role: String,
    /// Random, and the same if the form is sent twice.
    attempt: String,
}

impl Lobby {
    /// As the browser has it.
    fn url(&self, headers: &HeaderMap) -> String {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let scheme = if self.has_tls || text("x-forwarded-proto") == Some("https") { "https" } else { "http" };
        let origin =
            text("origin").filter(|origin| origin.starts_with("https:") || origin.starts_with(&format!("{scheme}:")));
        match (&self.public_url, origin) {
            (Some(url), _) if url.starts_with("https:") || scheme == "http" => url.clone(),
            (_, Some(origin)) => origin.into(),
            _ => format!("{scheme}://{}", text("host").unwrap_or_default()),
        }
    }
}

pub fn routes(lobby: Lobby) -> Router {
    // A browser asks each time, so that no page meets the script of an earlier release.
    let asset = |kind: &'static str, text: &'static str| {
        get(async move |asked: HeaderMap| {
            let tag =
                format!("\"{}\"", &ws_shared::lfs::pointer::Pointer::of_bytes(text.as_bytes()).oid.to_string()[..16]);
            let is_known = asked.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag);
            let status = if is_known { axum::http::StatusCode::NOT_MODIFIED } else { axum::http::StatusCode::OK };
            (
                status,
                [(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "no-cache")],
                [(header::ETAG, tag)],
                if is_known { "" } else { text },
            )
        })
    };
    Router::new()
        .route("/", get(projects::page))
        .route("/projects", post(projects::create))
        .route(
            "/sign-in",
            get(session::sign_in_by_link).post(session::sign_in).layer(DefaultBodyLimit::max(MAX_FORM_BYTES)),
        )
        .route("/sign-out", post(session::sign_out))
        .route("/invitation/{code}", get(invitation::page).post(invitation::accept))
        .route("/people/{project}", get(people::page))
        .route("/people/{project}/invite", post(people::invite))
        .route("/people/{project}/agent", post(people::add_agent))
        .route("/people/{project}/revoke", post(people::revoke))
        .route("/people/{project}/delete", post(people::delete_project))
        .route("/style.css", asset("text/css; charset=utf-8", include_str!("../style.css")))
        .route("/page.js", asset("text/javascript; charset=utf-8", include_str!("../page.js")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("../icon.svg")))
        .route_layer(from_fn(failure::show_in_lobby))
        .route_layer(from_fn(guard::guard))
        .with_state(Arc::new(lobby))
}
