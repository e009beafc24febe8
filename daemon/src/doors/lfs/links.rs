//! Signed links. Each is good for one content, one way, for a while.

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use ws_shared::lfs::batch::{Actions, Link};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::problem::Problem;
use ws_shared::time;

use super::Lfs;
use crate::access::permit::{Permit, Right};
use crate::access::ticket::Ticket;
use crate::doors::failure::HttpFailure;
use crate::doors::request_body;
use crate::storage::blobs::UPLOAD_TIME;
use crate::storage::database::Content;

pub fn routes(lfs: Arc<Lfs>) -> Router {
    Router::new().route("/content/{permit}", get(download).put(upload).post(verify)).with_state(lfs)
}

impl Lfs {
    /// The server's address as this caller knows it.
    pub(super) fn base_url(&self, uri: &Uri, headers: &HeaderMap) -> String {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let host = uri.authority().map(|authority| authority.as_str()).or(text("host")).unwrap_or_default();
        let scheme = if text("x-forwarded-proto") == Some("https") { "https" } else { "http" };
        self.public_url.clone().unwrap_or_else(|| format!("{scheme}://{host}"))
    }

    pub(super) async fn download_actions(&self, base_url: &str, ticket: &Ticket, content: &Content) -> Result<Actions> {
        let link = match self.replica.direct_store() {
            Some(store) => store.download_link(&content.key, self.link_ttl).await?,
            None => self.link(base_url, ticket, Right::Download, content.pointer, &content.key)?,
        };
        Ok(Actions { download: Some(link), ..Actions::default() })
    }

    pub(super) async fn upload_actions(&self, base_url: &str, ticket: &Ticket, pointer: Pointer) -> Result<Actions> {
        let link = |right, key| self.link(base_url, ticket, right, pointer, key).map(Some);
        let Some(store) = self.replica.direct_store() else {
            return Ok(Actions { upload: link(Right::Upload, "")?, ..Actions::default() });
        };
        let (key, upload) = store.upload_link(&ticket.project_id, pointer, self.link_ttl).await?;
        Ok(Actions { upload: Some(upload), verify: link(Right::Verify, &key)?, download: None })
    }

    fn link(&self, base_url: &str, ticket: &Ticket, right: Right, pointer: Pointer, key: &str) -> Result<Link> {
        let ttl = if right == Right::Verify { UPLOAD_TIME } else { self.link_ttl };
        let expires = time::now().saturating_add(time::millis(ttl));
        let permit = self.signer.sign(&Permit {
            project_id: ticket.project_id.clone(),
            cell: ticket.cell.clone(),
            token_id: Some(ticket.token_id.clone()),
            right,
            pointer,
            key: key.to_owned(),
            expires,
        })?;
        Ok(Link { href: format!("{base_url}/content/{permit}"), header: Default::default(), expires_in: ttl.as_secs() })
    }

    fn permit(&self, signed: &str, right: Right) -> Result<Permit, Problem> {
        Permit::of(&self.signer, signed)?.require(self.replica.cell(), right)
    }
}

async fn download(
    State(lfs): State<Arc<Lfs>>,
    Path(signed): Path<String>,
    headers: HeaderMap,
) -> Result<Response, HttpFailure> {
    let permit @ Permit { pointer, .. } = lfs.permit(&signed, Right::Download)?;
    let range = headers.get(header::RANGE).and_then(|range| parse_range(range.to_str().ok()?, pointer.size));
    let (start, end) = range.unwrap_or((0, pointer.size));
    if range.is_some() && start >= end {
        return Ok((StatusCode::RANGE_NOT_SATISFIABLE, [(header::CONTENT_RANGE, format!("bytes */{}", pointer.size))])
            .into_response());
    }
    let body = Body::from_stream(lfs.replica.download(&permit, start..end).await?);
    let partial = range.map(|_| [(header::CONTENT_RANGE, format!("bytes {start}-{}/{}", end - 1, pointer.size))]);
    let status = if partial.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    let fixed = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::ACCEPT_RANGES, "bytes"),
    ];
    Ok((status, fixed, partial, [(header::CONTENT_LENGTH, end - start)], body).into_response())
}

/// `bytes=A-` or `bytes=A-B`, as a half-open range. Other forms get the whole content, as HTTP allows.
fn parse_range(range: &str, size: u64) -> Option<(u64, u64)> {
    let (first, last) = range.strip_prefix("bytes=")?.split_once('-')?;
    let end = if last.is_empty() { size } else { last.parse::<u64>().ok()?.saturating_add(1).min(size) };
    Some((first.parse().ok()?, end))
}

async fn upload(State(lfs): State<Arc<Lfs>>, Path(signed): Path<String>, body: Body) -> Result<(), HttpFailure> {
    let permit = lfs.permit(&signed, Right::Upload)?;
    Ok(lfs.replica.upload(&permit, request_body::pieces(body)).await?)
}

/// After an upload straight to the blob store.
async fn verify(State(lfs): State<Arc<Lfs>>, Path(signed): Path<String>) -> Result<(), HttpFailure> {
    let permit = lfs.permit(&signed, Right::Verify)?;
    // It goes on if the caller loses patience, and the next call finds it done.
    Ok(tokio::spawn(async move { lfs.replica.confirm_upload(&permit).await }).await??)
}
