use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Uri, header};
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Json, Router};
use ws_shared::chunks::protocol::VERSION;
use ws_shared::lfs::batch::{Actions, Answer, MAX_BATCH_OBJECTS, MEDIA_TYPE, Object, ObjectError, Request, Response};
use ws_shared::problem::{Code, Problem};

use super::Lfs;
use crate::access::permit::{Permit, Right};
use crate::doors::credentials::ticket_of;
use crate::doors::failure::HttpFailure;
use crate::project::transfer::{Transfer, Wanted};
use crate::storage::blobs::new_key;

const MAX_REQUEST_BYTES: usize = 1 << 20;

pub fn routes(lfs: Arc<Lfs>) -> Router {
    Router::new().route("/git/{project}/info/lfs/objects/batch", post(batch)).with_state(lfs)
}

async fn batch(
    State(lfs): State<Arc<Lfs>>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse, HttpFailure> {
    let ticket = ticket_of(&lfs.signer, &headers)?;
    let request = parse(body).await?;
    let is_sha256 = request.hash_algo.as_deref().is_none_or(|algo| algo == "sha256");
    let wanted_in = |object: &Object| {
        Some(Wanted { pointer: object.pointer().filter(|_| is_sha256)?, takes_chunks: object.chunks == Some(VERSION) })
    };
    let wanted = request.objects.iter().filter_map(wanted_in).collect();
    let mut plan = lfs.replica.plan_transfers(&ticket, request.operation, wanted).await?.into_iter();
    let (base_url, mut objects) = (lfs.base_url(&uri, &headers), Vec::new());
    let in_chunks = |permit| anyhow::Ok(Actions { chunks: Some(lfs.link(&base_url, permit)?), ..Actions::default() });
    for object in request.objects {
        let wanted = wanted_in(&object);
        let takes_chunks = wanted.is_some_and(|wanted| wanted.takes_chunks);
        let (actions, error) = match wanted.and_then(|_| plan.next()) {
            None if !is_sha256 => (None, refusal(409, "only sha256 is supported")),
            None => (None, refusal(422, "the oid is not a lowercase SHA-256, or the size is negative")),
            Some(Transfer::Download(content)) => {
                let permit = Permit::new(&ticket, Right::Download, content.pointer, content.key.clone());
                if takes_chunks && content.is_chunked() {
                    (Some(in_chunks(permit)?), None)
                } else {
                    (
                        Some(Actions {
                            download: Some(lfs.download_link(&base_url, permit).await?),
                            ..Actions::default()
                        }),
                        None,
                    )
                }
            }
            Some(Transfer::Missing) => (None, refusal(404, "this project does not have that content")),
            Some(Transfer::Upload(pointer)) if takes_chunks => {
                (Some(in_chunks(Permit::new(&ticket, Right::UploadChunks, pointer, String::new()))?), None)
            }
            Some(Transfer::Upload(pointer)) => {
                let (permit, key) = (
                    Permit::new(&ticket, Right::Upload, pointer, String::new()),
                    new_key(&ticket.project_id, pointer.oid)?,
                );
                (Some(lfs.upload_actions(&base_url, permit, key).await?), None)
            }
            Some(Transfer::AlreadyStored) => (None, None),
            Some(Transfer::Refused(reason)) => (None, refusal(422, &reason)),
        };
        objects.push(Answer { object, authenticated: true, actions, error });
    }
    Ok(([(header::CONTENT_TYPE, MEDIA_TYPE)], Json(Response { transfer: "basic".into(), objects })))
}

async fn parse(body: Body) -> Result<Request, Problem> {
    let too_large = || {
        Problem::new(
            Code::TooLarge,
            "the batch is too large",
            format!("send at most {MAX_BATCH_OBJECTS} objects at a time"),
        )
    };
    let bytes = axum::body::to_bytes(body, MAX_REQUEST_BYTES).await.map_err(|_| too_large())?;
    let request: Request = serde_json::from_slice(&bytes).map_err(|error| {
        Problem::invalid(format!("that is not an LFS batch request: {error}"), "send operation and objects as JSON")
    })?;
    if request.objects.len() > MAX_BATCH_OBJECTS { Err(too_large()) } else { Ok(request) }
}

fn refusal(code: u16, message: &str) -> Option<ObjectError> {
    Some(ObjectError { code, message: message.to_owned() })
}
