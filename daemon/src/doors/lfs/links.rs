//! Signed links. Each is good for one content, one way, for a while.

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use ws_shared::lfs::batch::{Actions, Link};
use ws_shared::problem::Problem;
use ws_shared::time;

use super::Lfs;
use crate::access::permit::{Permit, Right};
use crate::doors::failure::HttpFailure;
use crate::doors::{ranges, request_body};
use crate::storage::blobs::{UPLOAD_TIME, list_size};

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

    /// Only `wsd` can put a content together from its chunks.
    pub(super) async fn download_link(&self, base_url: &str, permit: Permit) -> Result<Link> {
        match self.replica.direct_store().filter(|_| list_size(&permit.key).is_none()) {
            Some(store) => store.download_link(&permit.key, self.link_ttl).await,
            None => self.link(base_url, permit),
        }
    }

    /// `key` is a new one, for a store that clients reach themselves.
    pub(super) async fn upload_actions(&self, base_url: &str, permit: Permit, key: String) -> Result<Actions> {
        let Some(store) = self.replica.direct_store() else {
            let upload = self.link(base_url, Permit { right: Right::Upload, ..permit })?;
            return Ok(Actions { upload: Some(upload), ..Actions::default() });
        };
        let (key, upload) = store.upload_link(key, permit.pointer, self.link_ttl).await?;
        let verify = self.link(base_url, Permit { right: Right::Verify, key, ..permit })?;
        Ok(Actions { upload: Some(upload), verify: Some(verify), ..Actions::default() })
    }

    pub(super) fn link(&self, base_url: &str, permit: Permit) -> Result<Link> {
        let ttl = if matches!(permit.right, Right::Verify | Right::UploadChunks) { UPLOAD_TIME } else { self.link_ttl };
        let signed = self.signer.sign(&Permit { expires: time::now().saturating_add(time::millis(ttl)), ..permit })?;
        Ok(Link { href: format!("{base_url}/content/{signed}"), header: Default::default(), expires_in: ttl.as_secs() })
    }

    pub(super) fn permit(&self, signed: &str, right: Right) -> Result<Permit, Problem> {
        Permit::of(&self.signer, signed)?.require(self.replica.cell(), right)
    }
}

async fn download(
    State(lfs): State<Arc<Lfs>>,
    Path(signed): Path<String>,
    headers: HeaderMap,
) -> Result<Response, HttpFailure> {
    let permit = lfs.permit(&signed, Right::Download)?;
    let open = async |range| Ok(Body::from_stream(lfs.replica.download(&permit, range).await?));
    let kind = [(header::CONTENT_TYPE, "application/octet-stream"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((kind, ranges::respond(&headers, permit.pointer.size, None, open).await?).into_response())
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
