//! The steps that move content as chunks, under a signed link.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, Uri, header};
use axum::response::IntoResponse;
use axum::routing::post;
use prost::Message;
use ws_shared::chunks::PackId;
use ws_shared::chunks::protocol::{Layout, MAX_STEP_BYTES, Offer, Welcome, step};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::problem::{Code, Problem};

use super::Lfs;
use crate::access::permit::{Permit, Right};
use crate::doors::failure::HttpFailure;
use crate::storage::blobs::new_pack_key;

pub fn routes(lfs: Arc<Lfs>) -> Router {
    Router::new().route("/content/{permit}/{step}", post(take_step)).with_state(lfs)
}

async fn take_step(
    State(lfs): State<Arc<Lfs>>,
    Path((signed, name)): Path<(String, String)>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse, HttpFailure> {
    let permit = lfs.permit(&signed, if name == step::LAYOUT { Right::Download } else { Right::UploadChunks })?;
    let base_url = lfs.base_url(&uri, &headers);
    let answer = match name.as_str() {
        step::FIND => lfs.replica.find_chunks(&permit, parse(body).await?).await?.encode_to_vec(),
        step::OFFER => lfs.welcome(&base_url, permit, parse(body).await?).await?.encode_to_vec(),
        step::FINISH => {
            let list = parse(body).await?;
            // It goes on if the caller loses patience, and the next batch finds it done.
            tokio::spawn(async move { lfs.replica.finish_chunks(&permit, list).await }).await??.encode_to_vec()
        }
        step::LAYOUT => lfs.layout(&base_url, permit).await?.encode_to_vec(),
        _ => return Err(Problem::new(Code::NotFound, "a transfer has no such step", "upgrade wsd").into()),
    };
    Ok(([(header::CONTENT_TYPE, "application/x-protobuf")], answer))
}

async fn parse<T: Message + Default>(body: Body) -> Result<T, Problem> {
    let too_large = |_| Problem::new(Code::TooLarge, "the step is too large, or broke off", "send it again");
    let bytes = axum::body::to_bytes(body, MAX_STEP_BYTES).await.map_err(too_large)?;
    T::decode(bytes)
        .map_err(|error| Problem::invalid(format!("that is not the step's message: {error}"), "upgrade the sidecar"))
}

impl Lfs {
    async fn welcome(&self, base_url: &str, permit: Permit, offer: Offer) -> Result<Welcome> {
        let (pack, pointer) = match self.replica.admit_pack(&permit, &offer).await? {
            Ok(admitted) => admitted,
            Err(refusal) => return Ok(Welcome { refusal, ..Welcome::default() }),
        };
        let key = new_pack_key(&permit.project_id, PackId(pack.id))?;
        let actions = self.upload_actions(base_url, Permit { pointer, pack: Some(pack), ..permit }, key).await?;
        Ok(Welcome { pack: pack.id, upload: actions.upload, verify: actions.verify, refusal: String::new() })
    }

    async fn layout(&self, base_url: &str, permit: Permit) -> Result<Layout> {
        let ((chunks, packs), mut links) = (self.replica.lay_out(&permit).await?, BTreeMap::new());
        for (id, pack) in packs {
            let pointer = Pointer { size: pack.record.size, ..permit.pointer };
            let for_pack = Permit { pointer, key: pack.record.key, ..permit.clone() };
            links.insert(id.0, self.download_link(base_url, for_pack).await?);
        }
        Ok(Layout::new(&chunks, links))
    }
}
