//! The LFS batch API, which hands out links.

use std::collections::HashMap;
use std::time::Duration;

use reqwest::header::{ACCEPT, CONTENT_TYPE};
use ws_shared::lfs::batch::{self, MEDIA_TYPE, Operation};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::problem::Problem;

use crate::remote::Session;
pub use crate::remote::dial::http_client as client;

const BATCH_TIME: Duration = Duration::from_secs(60);

pub async fn batch(
    session: &Session,
    http: &reqwest::Client,
    operation: Operation,
    objects: Vec<batch::Object>,
) -> Result<HashMap<Pointer, batch::Answer>, Problem> {
    let server = &session.server;
    let unreachable = |error: reqwest::Error| server.unreachable(&error.without_url());
    let url = format!("{}/git/{}.git/info/lfs/objects/batch", server.credentials.server, session.project);
    let body = batch::Request { operation, objects, hash_algo: None };
    let request = http
        .post(url)
        .bearer_auth(session.ticket().await?.secret)
        .header(ACCEPT, MEDIA_TYPE)
        .header(CONTENT_TYPE, MEDIA_TYPE);
    let response = request.json(&body).timeout(BATCH_TIME).send().await.map_err(unreachable)?;
    if let Err(error) = response.error_for_status_ref() {
        return Err(session.explain(response.json().await.unwrap_or_else(|_| unreachable(error))).await);
    }
    let answers = response.json::<batch::Response>().await.map_err(unreachable)?.objects;
    Ok(answers.into_iter().filter_map(|answer| Some((answer.object.pointer()?, answer))).collect())
}
