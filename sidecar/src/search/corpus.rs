//! The files that can be searched, as they were at one moment, and their text.

use std::io::Read;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use ws_shared::content::{SNIFF_BYTES, is_binary, is_lfs_type};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::{WsPath, is_within};
use ws_shared::problem::{Code, Problem};

use crate::folder::{FileKind, Folder, Place, Stamp};
use crate::texts::{Line, Manifest, TEXT_FOLDER};

/// Of a file that is here as text.
const MAX_READ_BYTES: u64 = 16 << 20;

pub struct Corpus {
    folder: Arc<Folder>,
    /// In order. No stamp is one that may not change with the next write.
    files: Vec<(WsPath, Option<Stamp>)>,
    manifest: Arc<Manifest>,
}

#[derive(Default)]
pub struct Text {
    pub content: String,
    /// Where it is, if it was extracted. Only then does it have marks.
    pub extracted_at: Option<String>,
}

impl Corpus {
    pub fn new(folder: Arc<Folder>, mut files: Vec<(WsPath, Option<Stamp>)>, manifest: Arc<Manifest>) -> Self {
        files.retain_mut(|(path, stamp)| {
            if stamp.is_none() {
                let stat = folder.stat(Place::Path(path)).ok().flatten();
                let Some(stat) = stat.filter(|stat| matches!(stat.kind, FileKind::File | FileKind::Link)) else {
                    return false;
                };
                *stamp = stat.time_to_trust().is_zero().then(|| stat.stamp());
            }
            *stamp = stamp.map(|stamp| stamp.and(manifest.lines.get(path).and_then(|line| line.stamp)));
            true
        });
        Self { folder, files, manifest }
    }

    pub(super) fn folder(&self) -> &Folder {
        &self.folder
    }

    pub(super) fn files(&self) -> &[(WsPath, Option<Stamp>)] {
        &self.files
    }

    pub(super) fn within(&self, folder: &str) -> impl Iterator<Item = &WsPath> {
        self.files.iter().map(|(path, _)| path).filter(move |path| is_within(path.as_str(), folder))
    }

    pub(super) fn large(&self, path: &WsPath) -> Option<&Line> {
        self.manifest.lines.get(path)
    }

    pub(super) fn without_text(&self) -> usize {
        self.manifest.progress.pending + self.manifest.progress.left_out
    }

    /// By its own path or its text's. Nothing else can be named: not what is ignored, and nothing outside.
    pub(super) fn find(&self, path: &str) -> Result<&WsPath, Problem> {
        let of_text = || self.manifest.lines.values().find(|line| line.text.as_deref() == Some(path));
        let own = path.starts_with(TEXT_FOLDER).then(of_text).flatten().map_or(path, |line| line.path.as_str());
        let found = self.files.iter().map(|(path, _)| path).find(|path| path.as_str() == own);
        found.ok_or_else(|| {
            Problem::new(
                Code::NotFound,
                format!("the project has no file at '{path}'"),
                "check the path; ignored files are not searched",
            )
        })
    }

    /// The folder or file that a look is limited to, which may also be named by where its text is.
    pub(super) fn scope<'a>(&'a self, path: &'a str) -> Result<&'a str, Problem> {
        let own = path
            .strip_prefix(TEXT_FOLDER)
            .filter(|_| is_within(path, TEXT_FOLDER))
            .map_or(path, |below| below.trim_start_matches('/'));
        if own.is_empty() || self.within(own).next().is_some() { Ok(own) } else { self.find(path).map(WsPath::as_str) }
    }

    /// Empty for a file that has none, or is gone.
    pub(super) fn text(&self, path: &WsPath) -> Text {
        let own = || {
            self.folder.unnoticed(Place::Path(path), || {
                decoded(self.folder.open_regular(Place::Path(path))?.take(MAX_READ_BYTES))
            })
        };
        let extracted = || {
            let place = self.large(path)?.text.clone()?;
            Some(Text { content: decoded(self.folder.open_reserved(&place).ok()?)?, extracted_at: Some(place) })
        };
        let own = (!is_lfs_type(path)).then(own).flatten().map(|content| Text { content, extracted_at: None });
        own.or_else(extracted).unwrap_or_default()
    }
}

/// None for a pointer, and for what is binary.
fn decoded(mut file: impl Read) -> Option<String> {
    let mut bytes = Vec::new();
    file.by_ref().take(SNIFF_BYTES as u64).read_to_end(&mut bytes).ok()?;
    if is_binary(&bytes) && Encoding::for_bom(&bytes).is_none() || Pointer::parse(&bytes).is_some() {
        return None;
    }
    file.read_to_end(&mut bytes).ok()?;
    Some(UTF_8.decode(&bytes).0.into_owned())
}
