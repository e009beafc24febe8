//! Clones and fetches.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::Stdio;

use anyhow::{Context, Result};
use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use futures_util::StreamExt;
use tokio::process::Command;
use ws_shared::problem::{Code, Problem};

use super::{MAX_UNZIPPED_BYTES, Service, UPLOAD_PACK, packet, reply, spool};
use crate::access::ticket::Ticket;
use crate::doors::credentials::ticket_of;
use crate::doors::failure::GitFailure;
use crate::project::Replica;
use crate::storage::blobs::pieces_of;
use crate::storage::git::command;
use crate::support::blocking;
use crate::support::scratch::Folder;

/// A shallow fetch has one version of most files, so a search for deltas among them finds little. It would still try
/// every pair that is stored in two packs, which makes an old project slower than a young one.
const WITHOUT_DELTA_SEARCH: [&str; 4] = ["-c", "pack.window=0", "-c", "pack.compression=1"];

fn is_shallow(request: &File) -> std::io::Result<bool> {
    let mut start = [0; 1024];
    request.read_at(&mut start, 0)?;
    Ok(start.array_windows().any(|word| word == b"deepen "))
}

/// Git, in a view whose branch is the head that the database has now.
async fn upload_pack(
    replica: &Replica,
    ticket: &Ticket,
    headers: &HeaderMap,
    settings: &[&str],
) -> Result<(Command, Folder)> {
    let view = replica.head_view(&ticket.project_id).await?;
    let mut git = Command::from(command::git(view.path()));
    git.envs(protocol(headers).map(|protocol| ("GIT_PROTOCOL", protocol))).kill_on_drop(true);
    git.args([
        "-c",
        "uploadpack.allowFilter=true",
        "-c",
        "uploadpack.allowAnySHA1InWant=true",
        "-c",
        "pack.windowMemory=128m",
    ]);
    git.args(settings).args(["upload-pack", "--stateless-rpc", "."]);
    Ok((git, view))
}

fn protocol(headers: &HeaderMap) -> Option<&str> {
    headers.get("git-protocol")?.to_str().ok()
}

pub async fn advertise(replica: &Replica, ticket: &Ticket, headers: &HeaderMap) -> Result<Vec<u8>> {
    let (mut git, _view) = upload_pack(replica, ticket, headers, &[]).await?;
    let refs = command::succeeded("upload-pack", git.arg("--advertise-refs").output().await?)?;
    let is_version_2 = protocol(headers).is_some_and(|protocol| protocol.contains("version=2"));
    Ok(if is_version_2 { refs } else { [packet::service_line(UPLOAD_PACK), refs].concat() })
}

pub async fn serve(State(service): State<Service>, headers: HeaderMap, body: Body) -> Result<Response, GitFailure> {
    let ticket = ticket_of(&service.signer, &headers)?;
    let too_large =
        || Problem::new(Code::TooLarge, "the request is larger than 64MiB", "ask for fewer objects at a time");
    let request = spool(&service.replica, &headers, body, MAX_UNZIPPED_BYTES).await?.ok_or_else(too_large)?;
    let (is_shallow, request) = blocking(move || Ok((is_shallow(&request)?, request))).await?;
    let settings = if is_shallow { &WITHOUT_DELTA_SEARCH[..] } else { &[] };
    let (mut git, view) = upload_pack(&service.replica, &ticket, &headers, settings).await?;
    // Git tells the client of its errors itself.
    let mut child = git.stdin(request).stderr(Stdio::null()).spawn()?;
    let output = pieces_of(child.stdout.take().context("git has no output")?);
    let owning = output.inspect(move |_| {
        let _lives_as_long_as_the_reply = (&child, &view);
    });
    Ok(reply(&format!("{UPLOAD_PACK}-result"), Body::from_stream(owning)))
}
