//! Users' files as HTML. All of their words go through `maud`, or through the filter in `markdown`.

mod code;
pub mod diff;
mod document;
pub mod file;
pub mod markdown;
mod notebook;
pub mod patch;
mod table;

use anyhow::Result;
use tokio_util::io::StreamReader;
use ws_shared::document::Original;
use ws_shared::git::Version;
use ws_shared::path::WsPath;
use ws_shared::proto::Description;

use super::page_request::PageRequest;
use crate::project::read::files::Preview;

pub const MAX_SHOWN_BYTES: u64 = 1 << 20;

pub async fn preview(request: &PageRequest, path: WsPath, version: Version, limit: u64) -> Result<Preview> {
    request.with_files(move |objects, large| Preview::of(objects, large, &path, version, limit)).await
}

/// What the parser made of a file, and the start of that text. None for a file that is its own text.
async fn extracted(
    request: &PageRequest,
    path: &WsPath,
    version: Version,
    limit: u64,
) -> Result<Option<(Description, Preview)>> {
    let (replica, id, own) = (&request.web.replica, &request.ticket.project_id, path.clone());
    let Some(original) = request.with_files(move |objects, _| Ok(Original::of(objects, &own, version)?)).await? else {
        return Ok(None);
    };
    let (description, mut preview) = (replica.description(id, original.source).await?.named(path), Preview::default());
    if let Some(stored) = description.text_pointer() {
        let mut bytes = Vec::new();
        tokio::io::copy_buf(&mut StreamReader::new(replica.read_text(id, original.source, limit).await?), &mut bytes)
            .await?;
        preview = Preview { size: stored.size, text: Some(bytes) };
    }
    Ok(Some((description, preview)))
}
