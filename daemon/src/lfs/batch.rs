use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Uri, header};
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Json, Router};
use ws_shared::contract::over_total;
use ws_shared::lfs::batch::{Answer, MAX_BATCH_OBJECTS, MEDIA_TYPE, Object, ObjectError, Operation, Request, Response};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::problem::{Code, Problem};
use ws_shared::settings::{Settings, exact_size};
use ws_shared::time::{millis, now};

use super::Lfs;
use crate::failure::HttpFailure;
use crate::store::{Content, Due, ProjectRecord};
use crate::ticket::Ticket;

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
    let ticket = Ticket::of_request(&lfs.signer, &headers)?;
    let request = parse(body).await?;
    if request.operation == Operation::Upload {
        ticket.require_write()?;
    }
    let (records, id) = (&lfs.storage.records, &ticket.project_id);
    let record = records.project(id).await?;
    let mut settings = Settings::of(&record.project);
    settings.file_size =
        settings.file_size.min(lfs.storage.blobs.direct().map_or(u64::MAX, |store| store.largest_upload()));
    let stored = lfs.renew(&record, request.objects.iter().filter_map(Object::pointer).collect()).await?;
    let mut room = settings.stored_total.saturating_sub(record.stored_bytes());
    let base_url = lfs.base_url(&uri, &headers);

    let mut objects = Vec::new();
    for object in request.objects {
        let (actions, error) = match (object.pointer(), request.operation) {
            _ if request.hash_algo.as_deref().is_some_and(|algo| algo != "sha256") => {
                (None, refusal(409, "only sha256 is supported"))
            }
            (None, _) => (None, refusal(422, "the oid is not a lowercase SHA-256, or the size is negative")),
            (Some(pointer), Operation::Download) if let Some(content) = stored.get(&pointer) => {
                (Some(lfs.download_actions(&base_url, &ticket, content).await?), None)
            }
            (Some(_), Operation::Download) => (None, refusal(404, "this project does not have that content")),
            (Some(pointer), Operation::Upload) if stored.contains_key(&pointer) => (None, None),
            (Some(pointer), Operation::Upload) => match admit(&settings, &mut room, pointer) {
                Ok(()) => (Some(lfs.upload_actions(&base_url, &ticket, pointer).await?), None),
                Err(reason) => (None, refusal(422, &reason)),
            },
        };
        objects.push(Answer { object, authenticated: true, actions, error });
    }
    if request.operation == Operation::Upload && objects.iter().any(|answer| answer.actions.is_some()) {
        // No commit may ever come to name it.
        records.schedule(&Due::after_grace(&record.project, millis(lfs.grace))).await?;
    }
    Ok(([(header::CONTENT_TYPE, MEDIA_TYPE)], Json(Response { transfer: "basic".into(), objects })))
}

impl Lfs {
    async fn renew(&self, record: &ProjectRecord, pointers: Vec<Pointer>) -> Result<HashMap<Pointer, Content>> {
        let (records, fresh_since) = (&self.storage.records, now().saturating_sub(millis(self.grace) / 8));
        if let Ok(renewed) = records.renew_contents(record, &pointers, fresh_since).await {
            return Ok(renewed);
        }
        // A full disk must not stop downloads.
        let found = records.contents(&record.project.id, pointers.into_iter().map(|pointer| pointer.oid)).await?;
        Ok(found.into_iter().map(|(pointer, content)| (pointer, content.value)).collect())
    }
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

fn admit(settings: &Settings, room: &mut u64, pointer: Pointer) -> Result<(), String> {
    if pointer.size > settings.file_size {
        return Err(format!("it is over the project's file-size limit of {}", exact_size(settings.file_size)));
    }
    if pointer.size > settings.lfs_total {
        return Err(over_total("", "lfs-total", settings.lfs_total).reason);
    }
    *room =
        room.checked_sub(pointer.size).ok_or_else(|| over_total("", "stored-total", settings.stored_total).reason)?;
    Ok(())
}
