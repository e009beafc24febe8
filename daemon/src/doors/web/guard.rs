//! What every page is held to.

use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue, Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use ws_shared::problem::{Code, Problem};

use super::failure::Failure;

/// Users' files are never served with the type of a script or a style, so only our own can be loaded as one.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
    frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub async fn guard(request: Request, next: Next) -> Response {
    secured(if request.method() == Method::POST && is_from_elsewhere(request.headers()) {
        let problem = Problem::new(
            Code::Forbidden,
            "the form was sent from another site",
            "open the page here, and send it again",
        );
        Failure(problem).into_response()
    } else {
        next.run(request).await
    })
}

pub fn secured(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        // Or the back button would show it to whoever comes after signing out.
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Forms also carry the sign-in's own secret. This covers signing in, which has none yet.
pub fn is_from_elsewhere(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) != text("host"),
        (None, None) => false,
    }
}
