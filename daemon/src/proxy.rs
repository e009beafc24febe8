//! Stands before a cell: checks every request, and turns stock Git's tokens into tickets.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::header;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Fuse};
use http_body::{Frame, SizeHint};
use ws_shared::problem::{Code, Problem};

use crate::control::Control;
use crate::failure::{self, GitFailure, HttpFailure};
use crate::signer::Claims;
use crate::ticket::{Ticket, credential};

const REVOCATION_POLL: Duration = Duration::from_secs(2);

pub fn guard(cell: Router, control: Arc<Control>) -> Router {
    cell.route_layer(middleware::from_fn_with_state(control, forward))
}

async fn forward(State(control): State<Arc<Control>>, request: Request, replica: Next) -> Response {
    let (mut parts, body) = request.into_parts();
    let git_project = parts.uri.path().strip_prefix("/git/").and_then(|rest| rest.split('/').next());
    let git_project = git_project.map(|name| name.strip_suffix(".git").unwrap_or(name).to_owned());
    match admit(&control, &mut parts.headers, git_project.as_deref()).await {
        Ok(ticket) => {
            let response = replica.run(Request::from_parts(parts, body)).await;
            response.map(|body| Body::new(UntilRevoked { body, revoked: revoked(control, ticket).boxed().fuse() }))
        }
        Err(error) if parts.uri.path().contains("/info/lfs/") => HttpFailure::from(error).into_response(),
        Err(error) if git_project.is_some() => GitFailure::from(error).into_response(),
        Err(error) => failure::status(error).into_http(),
    }
}

async fn admit(control: &Control, headers: &mut header::HeaderMap, git_project: Option<&str>) -> Result<Ticket> {
    let given = credential(headers)?;
    if let Some(project) = git_project.filter(|_| !given.starts_with(Ticket::PURPOSE)) {
        let location = control.locate(&control.authenticate(&given).await?, project).await?;
        headers.insert(header::AUTHORIZATION, format!("Bearer {}", location.ticket).try_into()?);
    }
    let ticket = Ticket::of_request(&control.signer, headers)?;
    if git_project.is_some_and(|project| project != ticket.project) {
        return Err(
            Problem::new(Code::Forbidden, "the ticket is for another project", "call Locate for this one").into()
        );
    }
    control.require_live(&ticket.token_id).await?;
    Ok(ticket)
}

async fn revoked(control: Arc<Control>, ticket: Ticket) -> Problem {
    loop {
        tokio::time::sleep(REVOCATION_POLL).await;
        if let Err(Ok(problem)) = control.require_live(&ticket.token_id).await.map_err(anyhow::Error::downcast) {
            return problem;
        }
    }
}

/// A reply that breaks off once its token is revoked.
struct UntilRevoked {
    body: Body,
    revoked: Fuse<BoxFuture<'static, Problem>>,
}

impl HttpBody for UntilRevoked {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        match self.revoked.poll_unpin(cx) {
            Poll::Ready(problem) => Poll::Ready(Some(Err(axum::Error::new(problem)))),
            Poll::Pending => Pin::new(&mut self.body).poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
