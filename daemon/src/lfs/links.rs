//! Signed links to content on the server's own disk. Each is good for one content, one way, for a while.

use std::io::{ErrorKind, Seek, SeekFrom};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;
use ws_shared::lfs::batch::{Link, Operation};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::problem::{Code, Problem};
use ws_shared::time;

use super::Lfs;
use crate::failure::HttpFailure;
use crate::signer::Claims;

const READ_BYTES: usize = 512 * 1024;
const SILENT_CALLER: Duration = Duration::from_secs(120);

#[derive(Serialize, Deserialize)]
struct Permit {
    project_id: String,
    operation: Operation,
    pointer: Pointer,
    expires: u64,
}

impl Claims for Permit {
    const PURPOSE: &'static str = "link1";

    fn expires(&self) -> u64 {
        self.expires
    }
}

pub fn routes(lfs: Arc<Lfs>) -> Router {
    Router::new().route("/content/{permit}", get(download).put(upload)).with_state(lfs)
}

impl Lfs {
    /// The server's address as this caller knows it.
    pub(super) fn base_url(&self, uri: &Uri, headers: &HeaderMap) -> String {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let host = uri.authority().map(|authority| authority.as_str()).or(text("host")).unwrap_or_default();
        let scheme = if text("x-forwarded-proto") == Some("https") { "https" } else { "http" };
        self.public_url.clone().unwrap_or_else(|| format!("{scheme}://{host}"))
    }

    pub(super) fn link(
        &self,
        base_url: &str,
        project_id: &str,
        operation: Operation,
        pointer: Pointer,
    ) -> Result<Link> {
        let expires = time::now().saturating_add(time::millis(self.link_ttl));
        let permit = self.signer.sign(&Permit { project_id: project_id.to_owned(), operation, pointer, expires })?;
        Ok(Link {
            href: format!("{base_url}/content/{permit}"),
            header: Default::default(),
            expires_in: self.link_ttl.as_secs(),
        })
    }

    fn permit(&self, signed: &str, operation: Operation) -> Result<Permit, Problem> {
        let refusal =
            || Problem::new(Code::Forbidden, "the link is not valid or has expired", "ask the batch API for a new one");
        self.signer.verify::<Permit>(signed).filter(|permit| permit.operation == operation).ok_or_else(refusal)
    }
}

async fn download(
    State(lfs): State<Arc<Lfs>>,
    Path(signed): Path<String>,
    headers: HeaderMap,
) -> Result<Response, HttpFailure> {
    let Permit { project_id, pointer, .. } = lfs.permit(&signed, Operation::Download)?;
    let mut file = match lfs.blobs.read(&project_id, pointer.oid) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return Err(
                Problem::new(Code::NotFound, "the content is no longer stored", "save the real file again").into()
            );
        }
        opened => opened?,
    };
    let range = headers.get(header::RANGE).and_then(|range| parse_range(range.to_str().ok()?, pointer.size));
    let (start, end) = range.unwrap_or((0, pointer.size));
    if range.is_some() && start >= end {
        return Ok((StatusCode::RANGE_NOT_SATISFIABLE, [(header::CONTENT_RANGE, format!("bytes */{}", pointer.size))])
            .into_response());
    }
    file.seek(SeekFrom::Start(start))?;
    let partial = range.map(|_| [(header::CONTENT_RANGE, format!("bytes {start}-{}/{}", end - 1, pointer.size))]);
    let status = if partial.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    let fixed = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::ACCEPT_RANGES, "bytes"),
    ];
    let body =
        Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file).take(end - start), READ_BYTES));
    Ok((status, fixed, partial, [(header::CONTENT_LENGTH, end - start)], body).into_response())
}

/// `bytes=A-` or `bytes=A-B`, as a half-open range. Other forms get the whole content, as HTTP allows.
fn parse_range(range: &str, size: u64) -> Option<(u64, u64)> {
    let (first, last) = range.strip_prefix("bytes=")?.split_once('-')?;
    let end = if last.is_empty() { size } else { last.parse::<u64>().ok()?.saturating_add(1).min(size) };
    Some((first.parse().ok()?, end))
}

async fn upload(State(lfs): State<Arc<Lfs>>, Path(signed): Path<String>, body: Body) -> Result<(), HttpFailure> {
    let Permit { project_id, pointer, .. } = lfs.permit(&signed, Operation::Upload)?;
    let (sender, mut receiver) = tokio::sync::mpsc::channel::<Bytes>(4);
    let (blobs, project) = (lfs.blobs.clone(), project_id.clone());
    // Hashing and writing go on while the next piece arrives.
    let writer = tokio::task::spawn_blocking(move || {
        let mut incoming = blobs.begin()?;
        while let Some(piece) = receiver.blocking_recv() {
            incoming.write(&piece)?;
        }
        blobs.finish(incoming, &project, pointer)
    });

    let broken = || Problem::new(Code::Unavailable, "the upload broke off before its end", "send it again");
    let (mut pieces, mut received) = (body.into_data_stream(), 0);
    while let Some(piece) = tokio::time::timeout(SILENT_CALLER, pieces.next()).await.map_err(|_| broken())? {
        let piece = piece.map_err(|_| broken())?;
        received += piece.len() as u64;
        if sender.send(piece).await.is_err() || received > pointer.size {
            break;
        }
    }
    drop(sender);
    if !writer.await?? {
        return Err(Problem::invalid(
            "the content does not have the hash and size that the link is for",
            "hash it again",
        )
        .into());
    }
    Ok(lfs.records.add_content(&project_id, pointer).await?)
}
