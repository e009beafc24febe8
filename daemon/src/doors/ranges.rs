//! Answering with the part of a file that a `Range` header asks for.

use std::ops::Range;

use anyhow::Result;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use ws_shared::git::ObjectId;

/// `bytes=A-`, `bytes=A-B` or `bytes=-N`. Other forms get the whole file, as HTTP allows.
fn parse(range: &str, size: u64) -> Option<Range<u64>> {
    match range.strip_prefix("bytes=")?.split_once('-')? {
        ("", count) => Some(size.saturating_sub(count.parse().ok()?)..size),
        (first, "") => Some(first.parse().ok()?..size),
        (first, last) => Some(first.parse().ok()?..last.parse::<u64>().ok()?.saturating_add(1).min(size)),
    }
}

pub fn entity_tag(blob: ObjectId) -> String {
    format!("\"{blob}\"")
}

/// A client that resumes another version than `blob`, with `If-Range`, gets the whole file.
pub async fn respond<F: Future<Output = Result<Body>>>(
    request: &HeaderMap,
    size: u64,
    blob: Option<ObjectId>,
    open: impl FnOnce(Range<u64>) -> F,
) -> Result<Response> {
    let text = |name| request.get(name).and_then(|value| value.to_str().ok());
    let is_same = text(header::IF_RANGE).is_none_or(|wanted| Some(wanted) == blob.map(entity_tag).as_deref());
    let asked = text(header::RANGE).filter(|_| is_same).and_then(|range| parse(range, size));
    if asked.as_ref().is_some_and(Range::is_empty) {
        return Ok(
            (StatusCode::RANGE_NOT_SATISFIABLE, [(header::CONTENT_RANGE, format!("bytes */{size}"))]).into_response()
        );
    }
    let Range { start, end } = asked.clone().unwrap_or(0..size);
    let partial = asked.map(|_| [(header::CONTENT_RANGE, format!("bytes {start}-{}/{size}", end - 1))]);
    let status = if partial.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    let length = [(header::CONTENT_LENGTH, end - start)];
    Ok((status, [(header::ACCEPT_RANGES, "bytes")], partial, length, open(start..end).await?).into_response())
}
