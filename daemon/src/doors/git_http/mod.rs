//! Git's smart HTTP protocol. Fetches are Git's own `upload-pack`; a push goes to the accept function.

mod fetch;
mod packet;
mod push;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use futures_util::TryStreamExt;
use serde::Deserialize;
use ws_shared::problem::Problem;

use super::credentials::ticket_of;
use super::failure::GitFailure;
use super::request_body;
use crate::access::signer::Signer;
use crate::project::Replica;
use crate::support::blocking;
use crate::support::spool::Spool;

/// Git compresses only lists of ids, never packs.
const MAX_UNZIPPED_BYTES: u64 = 64 << 20;
const UPLOAD_PACK: &str = "git-upload-pack";
const RECEIVE_PACK: &str = "git-receive-pack";

#[derive(Clone)]
struct Service {
    replica: Arc<Replica>,
    signer: Signer,
}

pub fn routes(replica: Arc<Replica>, signer: Signer) -> Router {
    Router::new()
        .route("/git/{project}/info/refs", get(advertise))
        .route(&format!("/git/{{project}}/{UPLOAD_PACK}"), post(fetch::serve))
        .route(&format!("/git/{{project}}/{RECEIVE_PACK}"), post(push::serve))
        .with_state(Service { replica, signer })
}

#[derive(Deserialize)]
struct Discovery {
    service: Option<String>,
}

async fn advertise(
    State(service): State<Service>,
    Query(asked): Query<Discovery>,
    headers: HeaderMap,
) -> Result<Response, GitFailure> {
    let (ticket, name) = (ticket_of(&service.signer, &headers)?, asked.service.unwrap_or_default());
    let body = match name.as_str() {
        UPLOAD_PACK => fetch::advertise(&service.replica, &ticket, &headers).await?,
        RECEIVE_PACK => push::advertise(&service.replica, &ticket).await?,
        _ => {
            return Err(
                Problem::invalid("this server speaks only Git's smart protocol", "use Git 1.6.6 or later").into()
            );
        }
    };
    Ok(reply(&format!("{name}-advertisement"), body.into()))
}

fn reply(kind: &str, body: Body) -> Response {
    ([(header::CONTENT_TYPE, format!("application/x-{kind}")), (header::CACHE_CONTROL, "no-cache".into())], body)
        .into_response()
}

/// The request's body, decoded, in a file. None if it is longer than `limit`.
async fn spool(replica: &Replica, headers: &HeaderMap, body: Body, limit: u64) -> Result<Option<File>> {
    let is_gzip = headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding.as_bytes().ends_with(b"gzip"));
    let declared = headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    if declared > Some(limit) {
        return Ok(None);
    }
    let (mut pieces, scratch) = (request_body::pieces(body), replica.scratch().clone());
    let mut received = Spool::new(&scratch);
    while let Some(piece) = pieces.try_next().await? {
        if received.size() + piece.len() as u64 > limit {
            return Ok(None);
        }
        received.write(&piece).await?;
    }
    let file = received.into_file().await?;
    if !is_gzip {
        return Ok(Some(file));
    }
    blocking(move || {
        let mut plain = scratch.file()?;
        let corrupt = |error: io::Error| match error.raw_os_error() {
            Some(_) => anyhow::Error::from(error),
            None => Problem::invalid(format!("the request is not gzip, as its header says: {error}"), "send it again")
                .into(),
        };
        let bytes = io::copy(&mut flate2::read::GzDecoder::new(file).take(MAX_UNZIPPED_BYTES + 1), &mut plain)
            .map_err(corrupt)?;
        plain.rewind()?;
        Ok((bytes <= MAX_UNZIPPED_BYTES).then_some(plain))
    })
    .await
}
