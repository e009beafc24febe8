//! Passing an admitted request on to another process, streamed both ways.

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::{Uri, Version, header};
use axum::response::Response;
use tokio_util::sync::CancellationToken;
use ws_shared::problem::{Code, Problem};

use super::fleet::{Cells, Group};
use super::{Admitted, cut};
use crate::doors::route::Route;

pub struct Forwarder {
    pub control: Arc<Group>,
    pub cells: Cells,
    pub stopping: CancellationToken,
}

impl Forwarder {
    pub fn routes(self) -> Router {
        Router::new().fallback(forward).with_state(Arc::new(self))
    }

    async fn send(&self, mut request: Request) -> Result<Response> {
        let host = request.headers().get(header::HOST).map_or(&b"unknown"[..], |host| host.as_bytes());
        let target = request.uri().path_and_query().map_or("/", |target| target.as_str());
        let uri = Uri::builder().scheme("http").authority(host).path_and_query(target).build();
        *request.uri_mut() = uri.map_err(|_| Problem::invalid("the request's host is not valid", "check the URL"))?;
        *request.version_mut() = Version::HTTP_2;
        // These are of one hop. Ours answers `Expect` as soon as the body is read.
        for name in ["connection", "expect", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"] {
            request.headers_mut().remove(name);
        }
        let Some(Admitted { cell, project_id, .. }) = request.extensions_mut().remove().flatten() else {
            return Ok(self.control.send(&fastrand::u32(..).to_string(), request).await?);
        };
        let unknown = || {
            let message = format!("the proxy does not know the project's cell, '{cell}'");
            Problem::new(Code::Unavailable, message, "ask the operator to add it to WSD_CELLS")
        };
        Ok(self.cells.get(&cell).ok_or_else(unknown)?.send(&project_id, request).await?)
    }
}

async fn forward(State(forwarder): State<Arc<Forwarder>>, request: Request) -> Response {
    let uri = request.uri().clone();
    match (forwarder.send(request).await, Route::of(uri.path())) {
        // They have no end of their own, and their callers go on through another proxy.
        (Ok(response), Route::RepositoryRpc("Watch" | "Events")) => response.map(|body| {
            cut::when(body, async move {
                forwarder.stopping.cancelled().await;
                Problem::new(Code::Unavailable, "the proxy is stopping", "call again")
            })
        }),
        (outcome, route) => outcome.unwrap_or_else(|error| route.refuse(error)),
    }
}
