//! The files that can be searched, as they were at one moment, and their text.

use std::io::Read;
use std::sync::Arc;

use ws_search::{Files, Text};
use ws_shared::content::is_lfs_type;
use ws_shared::document::{Markup, TEXT_FOLDER};
use ws_shared::git::{Kind, ObjectId};
use ws_shared::path::{WsPath, is_within};
use ws_shared::problem::{Code, Problem};

use crate::folder::{FileKind, Folder, Place, Stamp};
use crate::texts::{Line, Manifest};

pub struct Corpus {
    folder: Arc<Folder>,
    /// In order. No stamp is one that may not change with the next write.
    files: Vec<(WsPath, Option<Stamp>)>,
    manifest: Arc<Manifest>,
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
    pub(super) fn text_of(&self, path: &WsPath) -> Text {
        let own =
            || self.folder.unnoticed(Place::Path(path), || Text::own(self.folder.open_regular(Place::Path(path))?));
        let extracted = || {
            let (line, mut bytes) = (self.large(path)?, Vec::new());
            let place = line.text.clone()?;
            self.folder.open_reserved(&place).ok()?.read_to_end(&mut bytes).ok()?;
            Some(Text::extracted(&bytes, place, line.title.clone().unwrap_or_default()))
        };
        let of_markup = Markup::of(path).filter(|_| self.is_as_parsed(path).is_some()).and_then(|_| extracted());
        of_markup.or_else(|| (!is_lfs_type(path)).then(own).flatten()).or_else(extracted).unwrap_or_default()
    }

    /// None if the file was written since its text was made. Its source is then the newer truth.
    fn is_as_parsed(&self, path: &WsPath) -> Option<()> {
        let (line, mut bytes) = (self.large(path)?, Vec::new());
        self.folder.stat(Place::Path(path)).ok()?.filter(|stat| stat.size == line.size)?;
        let Some(blob) = line.inline else { return Some(()) };
        self.folder.unnoticed(Place::Path(path), || {
            self.folder.open_regular(Place::Path(path))?.take(line.size).read_to_end(&mut bytes).ok()
        })?;
        (ObjectId::of(Kind::Blob, &bytes).ok()? == blob).then_some(())
    }
}

impl Files for Corpus {
    fn stamps(&self) -> impl Iterator<Item = (&WsPath, Option<u64>)> {
        self.files.iter().map(|(path, stamp)| (path, stamp.map(u64::from)))
    }

    fn text(&self, path: &WsPath) -> anyhow::Result<Text> {
        Ok(self.text_of(path))
    }
}
