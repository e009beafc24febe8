//! Files from a browser. Each streams to scratch space, and all become one change.

use std::io::Write;

use anyhow::Result;
use axum::extract::Multipart;
use axum::extract::multipart::{Field, MultipartError};
use axum::response::Redirect;
use tempfile::NamedTempFile;
use ws_shared::content::SNIFF_BYTES;
use ws_shared::contract;
use ws_shared::git::tree::Snapshot;
use ws_shared::git::{Kind, Memory, Mode, Version};
use ws_shared::lfs::pointer::ContentHasher;
use ws_shared::path::WsPath;
use ws_shared::problem::{Code, Problem};
use ws_shared::settings::Settings;

use super::actions::{Fields, edit};
use super::layout::Failure;
use super::place::{Place, parse_path};
use crate::git::edit::{OnConflict, refusal};

const MAX_FILES: usize = 1000;
/// Small files are held in memory until the change is made.
const MAX_INLINE_BYTES: usize = 128 << 20;
const MAX_FIELD_BYTES: usize = 1024;

fn broken(error: MultipartError) -> Problem {
    Problem::invalid(format!("the upload broke off: {}", error.body_text()), "nothing was changed; send it again")
}

pub async fn receive(place: Place, mut form: Multipart) -> Result<Redirect, Failure> {
    let (mut fields, mut blobs, mut files, mut bytes) = (Fields::default(), Memory::default(), Vec::new(), 0);
    let mut room = Settings::of(&place.record.project).stored_total.saturating_sub(place.record.stored_bytes());
    while let Some(mut field) = form.next_field().await.map_err(broken)? {
        match (field.name(), field.file_name()) {
            (Some("csrf"), None) => fields.csrf = short_text(&mut field).await?,
            (Some("at"), None) => fields.at = short_text(&mut field).await?.parse().unwrap_or(0),
            (_, Some(name)) if !name.is_empty() => {
                // The session's secret comes first in the form, so no file is taken without it.
                place.admit(&fields)?;
                let path = parse_path(&place.inside(&name.replace("%22", "\"")))?;
                let blob = take_file(&place, &path, &mut field, &mut room).await?;
                bytes += blob.len();
                files.push((path, blobs.write(Kind::Blob, blob)?));
                if files.len() > MAX_FILES || bytes > MAX_INLINE_BYTES {
                    return Err(Problem::new(
                        Code::TooLarge,
                        "that is too much for one upload",
                        format!("send at most {MAX_FILES} files at a time, or attach a folder"),
                    )
                    .into());
                }
            }
            _ => {}
        }
    }
    place.admit(&fields)?;
    let mut shown = Snapshot::new(place.tree(fields.at).await?);
    let edits = place
        .with_files(move |objects, _| {
            let replacing = |(path, id): (WsPath, _)| {
                let from = shown.file(objects, path.as_str())?;
                Ok(edit(
                    path,
                    from,
                    Some(Version {
                        mode: from.filter(|from| !from.is_link()).map_or(Mode::File, |from| from.mode),
                        id,
                    }),
                ))
            };
            files.into_iter().map(replacing).collect()
        })
        .await?;
    Ok(place.after(&place.write(&fields, edits, blobs, OnConflict::KeepBoth).await?, "files", &place.path))
}

async fn short_text(field: &mut Field<'_>) -> Result<String, Problem> {
    let mut bytes = Vec::new();
    while let Some(piece) = field.chunk().await.map_err(broken)?.filter(|_| bytes.len() < MAX_FIELD_BYTES) {
        bytes.extend(piece);
    }
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// Returns its blob: the content, or a pointer to where that is now stored.
async fn take_file(place: &Place, path: &WsPath, field: &mut Field<'_>, room: &mut u64) -> Result<Vec<u8>> {
    let (storage, settings) = (&place.web.replica.storage, Settings::of(&place.record.project));
    let (mut file, mut hasher, mut start) =
        (NamedTempFile::new_in(storage.scratch.path()?)?, ContentHasher::default(), Vec::new());
    while let Some(piece) = field.chunk().await.map_err(broken)? {
        start.extend(piece.iter().take(SNIFF_BYTES - start.len()));
        hasher.update(&piece);
        let over_total =
            (hasher.size() > *room).then(|| contract::over_total(path, "stored-total", settings.stored_total));
        if let Some(violation) = contract::check_size(&settings, path, hasher.size()).or(over_total) {
            return Err(refusal(&[violation]).into());
        }
        file.write_all(&piece)?;
    }
    let pointer = hasher.finish();
    *room -= pointer.size;
    if !settings.wants_lfs(path, pointer.size, &start) {
        return Ok(tokio::fs::read(file.path()).await?);
    }
    place.web.replica.expect_garbage(&place.record).await?;
    place
        .with_files(move |_, large| {
            large.adopt(pointer, file);
            large.keep(pointer).map(|()| pointer.encode())
        })
        .await
}
