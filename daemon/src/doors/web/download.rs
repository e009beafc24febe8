//! Files on their way to the browser. None is ever a page of ours, a script or a style.

use axum::body::Body;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt};
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;
use ws_shared::proto::ArchiveRequest;

use super::failure::Failure;
use super::page_request::{PageRequest, encoded, parse_path};
use crate::doors::{ranges, reply_stream};

const IMAGES: [(&str, &str); 8] = [
    ("png", "image/png"),
    ("jpg", "image/jpeg"),
    ("jpeg", "image/jpeg"),
    ("gif", "image/gif"),
    ("webp", "image/webp"),
    ("avif", "image/avif"),
    ("bmp", "image/bmp"),
    ("svg", "image/svg+xml"),
];
/// Should a browser open a file as a page after all, it gets no script and an origin of its own.
const FILE_POLICY: &str = "sandbox; default-src 'none'; style-src 'unsafe-inline'";
/// A browser's PDF viewer does not start in a sandbox. It gives the file no access to the page's origin.
const PDF_POLICY: &str = "default-src 'none'; frame-ancestors 'self'";

pub fn image_type(path: &WsPath) -> Option<&'static str> {
    IMAGES.into_iter().find(|(extension, _)| path.has_extension_among(&[extension])).map(|(_, kind)| kind)
}

fn named(disposition: &str, name: &str) -> String {
    format!("{disposition}; filename*=UTF-8''{}", encoded(name))
}

pub async fn file(request: PageRequest, asked: HeaderMap) -> Result<Response, Failure> {
    let (at, path, own) = (request.at(), parse_path(&request.path)?, request.path.clone());
    let file = request.web.replica.open_file(&request.ticket.project_id, request.tree(at).await?, own, at).await?;
    let (kind, disposition, policy) = match request.options.inline && path.has_extension_among(&["pdf"]) {
        true => ("application/pdf", "inline", PDF_POLICY),
        false => (image_type(&path).unwrap_or("application/octet-stream"), "attachment", FILE_POLICY),
    };
    let headers = [
        (header::CONTENT_TYPE, kind.to_owned()),
        (header::CONTENT_DISPOSITION, named(disposition, path.name())),
        (header::CONTENT_SECURITY_POLICY, policy.into()),
        (header::ETAG, ranges::entity_tag(file.id)),
    ];
    Ok((headers, ranges::respond(&asked, file.size(), Some(file.id), |range| file.read(range)).await?).into_response())
}

/// Of a folder, or of what is picked in it.
pub async fn zip(request: PageRequest) -> Result<Response, Failure> {
    let at = request.at();
    super::picks::require_all_there(&request.picked)?;
    for name in &request.picked {
        request.find(at, &request.inside(name)).await?;
    }
    let PageRequest { web, ticket, path, picked, .. } = request;
    let name = format!("{}.zip", path.rsplit('/').next().filter(|name| !name.is_empty()).unwrap_or(&ticket.project));
    let wanted = ArchiveRequest { path, at: Some(at), format: "zip".into(), names: picked };
    let parts =
        reply_stream::spawn(
            |replies| async move { web.replica.send_archive(&ticket.project_id, wanted, replies).await },
        );
    let mut pieces = parts.into_inner().map_ok(|part| part.data);
    let first = pieces
        .try_next()
        .await
        .map_err(|status| Problem::in_status(&status).map_or(status.into(), anyhow::Error::from))?;
    let headers =
        [(header::CONTENT_TYPE, "application/zip".into()), (header::CONTENT_DISPOSITION, named("attachment", &name))];
    Ok((headers, Body::from_stream(tokio_stream::iter(first.map(Ok)).chain(pieces))).into_response())
}
