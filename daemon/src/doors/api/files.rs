use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use futures_util::TryStreamExt;
use serde::Deserialize;
use serde_json::json;
use ws_shared::change_name::ChangeName;
use ws_shared::git::Mode;
use ws_shared::git::tree::{Node, Tree};
use ws_shared::problem::Problem;
use ws_shared::proto::ArchiveRequest;

use super::conditions::etag;
use super::history::outcome;
use super::{Answer, InBody, InPath, InQuery, malformed, page, page_size, streamed};
use crate::access::ticket::Ticket;
use crate::doors::{ranges, reply_stream, request_body};
use crate::project::Replica;
use crate::project::edit::intake::{self, Intake};
use crate::project::edit::{Brought, Put};
use crate::project::read::condition::{Condition, Unmet};
use crate::project::read::files::{self, parse_path};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Listing {
    path: String,
    at: Option<ChangeName>,
    after: String,
    limit: Option<usize>,
}

pub async fn list(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InQuery(Listing { path, at, after, limit }): InQuery<Listing>,
) -> Answer {
    let at = replica.number_if_given(&ticket.project_id, at).await?;
    let (limit, (at, tree)) = (page_size(limit)?, replica.tree_at(&ticket.project_id, at).await?);
    let listed = replica.with_files(&ticket.project_id, move |objects, _| {
        let is_file = || Problem::invalid(format!("'{path}' is a file"), "name a folder, or read it under files/");
        let folder = Tree::load(objects, files::find(objects, tree, &path, at)?.folder().ok_or_else(is_file)?)?;
        let mut entries: Vec<_> = folder.entries().filter(|entry| entry.name > after.as_bytes()).collect();
        entries.sort_by_key(|entry| entry.name);
        let next = (entries.len() > limit).then(|| String::from_utf8_lossy(entries[limit - 1].name));
        let mut items = Vec::new();
        for entry in entries.iter().take(limit) {
            let (name, file) = (String::from_utf8_lossy(entry.name), entry.node.file());
            let kind = file.map_or("folder", |file| if file.is_link() { "link" } else { "file" });
            let size = file.map(|file| files::size_of(objects, file)).transpose()?;
            let is_executable = file.is_some_and(|file| file.mode == Mode::Executable);
            items.push(json!({"name": name, "type": kind, "size": size, "executable": is_executable}));
        }
        Ok(page(items, next))
    });
    let mut listed = listed.await?;
    listed["change"] = at.into();
    Ok(listed)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reading {
    at: Option<ChangeName>,
}

pub async fn read(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InPath((_, path)): InPath<(String, String)>,
    InQuery(Reading { at }): InQuery<Reading>,
    condition: Condition,
    headers: HeaderMap,
) -> Answer<Response> {
    let (at, tree) =
        replica.tree_at(&ticket.project_id, replica.number_if_given(&ticket.project_id, at).await?).await?;
    let file = replica.node_at(&ticket.project_id, tree, &path).await?.and_then(Node::file);
    let version = (file.map(|file| etag(file.id)), [("ws-change", at)]);
    match file.map(|file| condition.check(Some(Node::File(file)))) {
        Some(Err(Unmet::OneOfExcluded)) => return Ok((StatusCode::NOT_MODIFIED, version, ()).into_response()),
        Some(Err(unmet)) => return Err(unmet.problem(&path).into()),
        _ => {}
    }
    let file = replica.open_file(&ticket.project_id, tree, path, at).await?;
    let content = ranges::respond(&headers, file.size(), Some(file.id), |range| file.read(range)).await?;
    let kind = [(header::CONTENT_TYPE, "application/octet-stream"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((kind, version, content).into_response())
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Writing {
    base: Option<ChangeName>,
    message: String,
    session: String,
}

pub async fn write(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InPath((_, path)): InPath<(String, String)>,
    InQuery(Writing { base, message, session }): InQuery<Writing>,
    condition: Condition,
    body: Body,
) -> Answer<Response> {
    ticket.require_write()?;
    let (record, path) = (replica.readable(&ticket.project_id).await?, parse_path(&path)?);
    let mut intake = Intake::new(&replica, &record);
    intake.check_size(&path, body.size_hint().lower())?;
    // The write checks it again. This spares the upload.
    replica.require(&record, &path, &condition).await?;
    intake.take(path.clone(), request_body::pieces(body)).await?;
    let (written, brought) = intake.finish().await?;
    let sent = written.first().map(|(_, blob)| *blob);
    let base = replica.number_if_given(&ticket.project_id, base).await?;
    let put = Put { base, written, deleted: Vec::new(), condition: Some((path.clone(), condition)) };
    let saved = replica.put(&ticket, put, brought, message, session).await?;
    // After a merge the file is not what the caller has, and its tag would let the caller write over the rest.
    let stored = replica.blob_after(&ticket.project_id, saved.change, &path).await.ok().flatten();
    Ok((stored.filter(|_| stored == sent).map(etag), outcome(saved, false)).into_response())
}

pub async fn delete(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InPath((_, path)): InPath<(String, String)>,
    InQuery(Writing { base, message, session }): InQuery<Writing>,
    condition: Condition,
) -> Answer<Response> {
    let path = parse_path(&path)?;
    let base = replica.number_if_given(&ticket.project_id, base).await?;
    let put = Put { base, written: Vec::new(), deleted: vec![path.clone()], condition: Some((path, condition)) };
    Ok(outcome(replica.put(&ticket, put, Brought::default(), message, session).await?, false))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Changing {
    base: Option<ChangeName>,
    message: String,
    session: String,
    files: Vec<File>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    path: String,
    text: Option<String>,
    base64: Option<String>,
    #[serde(default)]
    delete: bool,
}

pub async fn change(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InBody(Changing { base, message, session, files }): InBody<Changing>,
) -> Answer<Response> {
    ticket.require_write()?;
    intake::check_count(files.iter().filter(|file| !file.delete).count())?;
    let record = replica.readable(&ticket.project_id).await?;
    let (mut intake, mut deleted, mut named) = (Intake::new(&replica, &record), Vec::new(), HashSet::new());
    for File { path, text, base64, delete } in files {
        let path = parse_path(&path)?;
        let content = match (text, base64, delete) {
            _ if !named.insert(path.clone()) => return Err(malformed(format!("{path} is named twice"))),
            (Some(text), None, false) => text.into_bytes(),
            (None, Some(coded), false) => {
                BASE64.decode(coded).map_err(|error| malformed(format!("{path}: {error}")))?
            }
            (None, None, true) => {
                deleted.push(path);
                continue;
            }
            _ => return Err(malformed(format!("{path} needs exactly one of text, base64 and delete"))),
        };
        intake.take(path, tokio_stream::once(Ok::<_, Infallible>(content.into()))).await?;
    }
    let (written, brought) = intake.finish().await?;
    let base = replica.number_if_given(&ticket.project_id, base).await?;
    let put = Put { base, written, deleted, condition: None };
    Ok(outcome(replica.put(&ticket, put, brought, message, session).await?, false))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Packing {
    format: Option<String>,
    path: String,
    at: Option<ChangeName>,
}

pub async fn archive(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InQuery(Packing { format, path, at }): InQuery<Packing>,
) -> Answer<Response> {
    let (at, _) = replica.tree_at(&ticket.project_id, replica.number_if_given(&ticket.project_id, at).await?).await?;
    let format = format.unwrap_or("zip".into());
    let kind = if format == "zip" { "application/zip" } else { "application/gzip" };
    let name = format!("attachment; filename=\"{}-{at}.{format}\"", ticket.project);
    let request = ArchiveRequest { path, at: Some(at), format, names: Vec::new() };
    let parts =
        reply_stream::spawn(|replies| async move { replica.send_archive(&ticket.project_id, request, replies).await });
    let body = streamed(parts.into_inner().map_ok(|part| part.data), kind).await?;
    Ok(([(header::CONTENT_DISPOSITION, name)], [("ws-change", at)], body).into_response())
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Measuring {
    path: String,
}

pub async fn usage(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InQuery(Measuring { path }): InQuery<Measuring>,
) -> Answer {
    Ok(Json(replica.measure_space(&ticket.project_id, path).await?.to_json()))
}
