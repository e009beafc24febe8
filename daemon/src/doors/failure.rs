//! What a caller is told when a request fails.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use ws_shared::problem::{Code, Problem};

use crate::support::errors::is_disk_full;

/// A caller's own mistakes pass as they are. The server's are logged, and only their kind is told.
pub fn problem(error: anyhow::Error) -> Problem {
    let inside_io = error.downcast_ref::<std::io::Error>().and_then(|error| error.get_ref()?.downcast_ref::<Problem>());
    if let Some(problem) = inside_io {
        return problem.clone();
    }
    error.downcast().unwrap_or_else(|error| {
        tracing::error!("{error:#}");
        if is_disk_full(&error) {
            Problem::new(
                Code::Unavailable,
                "the server's disk is full",
                "free space on the server, as with `wsd gc`; saving resumes by itself",
            )
        } else {
            Problem::failed("the server failed to serve the request", "try again; the server's log has the cause")
        }
    })
}

pub fn status(error: anyhow::Error) -> tonic::Status {
    problem(error).into()
}

/// For a request that was waiting.
pub fn stopping() -> Problem {
    Problem::new(Code::Unavailable, "the server is stopping", "call again")
}

pub struct HttpFailure(pub Problem);

impl<E: Into<anyhow::Error>> From<E> for HttpFailure {
    fn from(error: E) -> Self {
        Self(problem(error.into()))
    }
}

impl IntoResponse for HttpFailure {
    fn into_response(self) -> Response {
        let status = match self.0.code {
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::Forbidden => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::Exists => StatusCode::CONFLICT,
            Code::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
            Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Code::PreconditionFailed => StatusCode::PRECONDITION_FAILED,
            Code::Unavailable if self.0.retry_after_ms.is_some() => StatusCode::TOO_MANY_REQUESTS,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Code::Failed => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let challenge =
            (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Basic realm=\"Workspaces\"")]);
        let retry = self.0.retry_after_ms.map(|wait| [(header::RETRY_AFTER, wait.div_ceil(1000))]);
        (status, challenge, retry, Json(self.0)).into_response()
    }
}

/// Stock Git shows a plain text answer as `remote:` lines.
pub struct GitFailure(pub Problem);

impl<E: Into<anyhow::Error>> From<E> for GitFailure {
    fn from(error: E) -> Self {
        Self(problem(error.into()))
    }
}

impl IntoResponse for GitFailure {
    fn into_response(self) -> Response {
        let text = self.0.report() + "\n";
        let (mut parts, _) = HttpFailure(self.0).into_response().into_parts();
        parts.headers.insert(header::CONTENT_TYPE, header::HeaderValue::from_static("text/plain; charset=utf-8"));
        Response::from_parts(parts, text.into())
    }
}
