use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;

use axum::Extension;
use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::Deserialize;
use serde_json::json;
use ws_shared::git::Mode;
use ws_shared::git::tree::Tree;
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;

use super::history::outcome;
use super::{Answer, InBody, InPath, InQuery, malformed, page, page_size};
use crate::access::ticket::Ticket;
use crate::doors::request_body;
use crate::project::Replica;
use crate::project::edit::intake::Intake;
use crate::project::read::files::{self, parse_path};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Listing {
    path: String,
    at: Option<u64>,
    after: String,
    limit: Option<usize>,
}

pub async fn list(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InQuery(Listing { path, at, after, limit }): InQuery<Listing>,
) -> Answer {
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
    at: Option<u64>,
}

pub async fn read(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InPath((_, path)): InPath<(String, String)>,
    InQuery(Reading { at }): InQuery<Reading>,
) -> Answer<Response> {
    let (at, tree) = replica.tree_at(&ticket.project_id, at).await?;
    let (size, body) = replica.open_file(&ticket.project_id, tree, path, at).await?;
    let kind = [(header::CONTENT_TYPE, "application/octet-stream"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((kind, [("content-length", size), ("ws-change", at)], body).into_response())
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Writing {
    base: Option<u64>,
    message: String,
    session: String,
}

pub async fn write(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InPath((_, path)): InPath<(String, String)>,
    InQuery(writing): InQuery<Writing>,
    body: Body,
) -> Answer<Response> {
    ticket.require_write()?;
    let (record, path) = (replica.readable(&ticket.project_id).await?, parse_path(&path)?);
    let mut intake = Intake::new(&replica, &record);
    intake.check_size(&path, body.size_hint().lower())?;
    intake.take(path, request_body::pieces(body)).await?;
    save(&replica, &ticket, writing, intake, Vec::new()).await
}

pub async fn delete(
    State(replica): State<Arc<Replica>>,
    Extension(ticket): Extension<Ticket>,
    InPath((_, path)): InPath<(String, String)>,
    InQuery(writing): InQuery<Writing>,
) -> Answer<Response> {
    let record = replica.readable(&ticket.project_id).await?;
    save(&replica, &ticket, writing, Intake::new(&replica, &record), vec![parse_path(&path)?]).await
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Changing {
    base: Option<u64>,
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
    save(&replica, &ticket, Writing { base, message, session }, intake, deleted).await
}

async fn save(
    replica: &Replica,
    ticket: &Ticket,
    Writing { base, message, session }: Writing,
    intake: Intake<'_>,
    deleted: Vec<WsPath>,
) -> Answer<Response> {
    Ok(outcome(replica.write_files(ticket, base, intake, deleted, message, session).await?, false))
}
