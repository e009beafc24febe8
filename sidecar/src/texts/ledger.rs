//! The texts on disk, and `.ws/texts.json`, which says what they are. Losing it costs only downloads.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use ws_shared::document::{MARK_START, TEXT_FOLDER};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::proto::Description;

use super::plan::Plan;
use crate::folder::{FileKind, Folder, Stamp};

const FORMAT: u32 = 1;
const FILE: &str = "texts.json";
const MANIFEST: &str = "_workspace/manifest.jsonl";

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    format: u32,
    descriptions: Vec<(Pointer, Description)>,
    placed: BTreeMap<String, (Pointer, Stamp)>,
}

pub struct Ledger {
    folder: Arc<Folder>,
    drafts: PathBuf,
    pub descriptions: HashMap<Pointer, Description>,
    placed: BTreeMap<String, (Pointer, Stamp)>,
    manifest: Option<(Pointer, Stamp)>,
}

fn at(path: &str) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("'{path}': {error}"))
}

impl Ledger {
    pub fn open(folder: Arc<Folder>) -> io::Result<Self> {
        let drafts = folder.private_folder("drafts")?;
        std::fs::read_dir(&drafts)?.try_for_each(|draft| std::fs::remove_file(draft?.path()))?;
        let stored = std::fs::read(folder.state_path().join(FILE))
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Stored>(&bytes).ok());
        let Stored { descriptions, placed, .. } = stored.filter(|stored| stored.format == FORMAT).unwrap_or_default();
        let ledger = Self { folder, drafts, descriptions: descriptions.into_iter().collect(), placed, manifest: None };
        ledger.sweep(TEXT_FOLDER).map(|()| ledger)
    }

    /// Removes the texts that a kill kept from being recorded.
    fn sweep(&self, folder: &str) -> io::Result<()> {
        for (name, stat) in self.folder.list(folder)? {
            let (path, mut start) = (format!("{folder}/{}", String::from_utf8_lossy(&name)), [0; MARK_START.len()]);
            if stat.kind == FileKind::Folder {
                self.sweep(&path)?;
            } else if !self.placed.contains_key(&path)
                && self.folder.open_reserved(&path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
                && start == MARK_START.as_bytes()
            {
                self.folder.remove_reserved(&path)?;
            }
        }
        Ok(())
    }

    pub fn draft(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::new_in(&self.drafts)
    }

    pub fn stamp_of(&self, (place, text): &(String, Pointer)) -> Option<Stamp> {
        self.placed.get(place).filter(|(placed, _)| placed == text).map(|(_, stamp)| *stamp)
    }

    pub fn place(&mut self, (place, text): &(String, Pointer), draft: NamedTempFile) -> io::Result<()> {
        let stamp = self.folder.place_reserved(place, draft).map_err(at(place))?;
        self.placed.insert(place.clone(), (*text, stamp));
        Ok(())
    }

    /// Does all of the plan that needs no server: follows moves and copies, and removes what is outdated or was edited.
    pub fn arrange(&mut self, plan: &Plan) -> io::Result<()> {
        let wanted: Vec<_> = plan.values().filter_map(|one| one.text.as_ref()).collect();
        let twins: HashMap<_, _> = self.placed.iter().map(|(place, (text, _))| (*text, place.clone())).collect();
        for target in &wanted {
            if let (None, Some(twin)) = (self.stamp_of(target), twins.get(&target.1)) {
                // Failing that, it is downloaded.
                self.copy(twin, target).ok();
            }
        }
        let is_intact =
            |target: &&(String, Pointer)| self.stamp_of(target).is_some_and(|stamp| self.is_intact(&target.0, stamp));
        let kept: HashSet<_> = wanted.into_iter().filter(is_intact).map(|(place, _)| place).collect();
        for place in Vec::from_iter(self.placed.keys().filter(|place| !kept.contains(place)).cloned()) {
            match self.folder.remove_reserved(&place) {
                // What has taken its place is not ours to remove.
                Err(error) if error.kind() == io::ErrorKind::IsADirectory => {}
                removed => removed.map_err(at(&place))?,
            }
            self.placed.remove(&place);
        }
        let sources: HashSet<_> = plan.values().map(|one| one.source).collect();
        self.descriptions.retain(|source, _| sources.contains(source));
        Ok(())
    }

    fn copy(&mut self, twin: &str, target: &(String, Pointer)) -> io::Result<()> {
        let mut draft = self.draft()?;
        let copied = Pointer::of(&mut self.folder.open_reserved(twin)?.take(target.1.size), &mut draft)?;
        if copied == target.1 { self.place(target, draft) } else { Ok(()) }
    }

    fn is_intact(&self, place: &str, stamp: Stamp) -> bool {
        self.folder.reserved_stamp(place) == Some(stamp)
    }

    fn is_manifest_intact(&self) -> bool {
        self.manifest.is_some_and(|(_, stamp)| self.is_intact(MANIFEST, stamp))
    }

    /// One text stands for all, so that an idle folder costs next to nothing.
    pub fn seems_intact(&self) -> bool {
        self.is_manifest_intact()
            && self.placed.first_key_value().is_none_or(|(place, (_, stamp))| self.is_intact(place, *stamp))
    }

    /// Writes the manifest and the ledger, unless the manifest is so already and `has_news` is false.
    pub fn store(&mut self, manifest: &[u8], has_news: bool) -> io::Result<()> {
        let content = Pointer::of_bytes(manifest);
        if self.manifest.is_none_or(|(old, _)| old != content) || !self.is_manifest_intact() {
            let mut draft = self.draft()?;
            draft.write_all(manifest)?;
            self.manifest = Some((content, self.folder.place_reserved(MANIFEST, draft).map_err(at(MANIFEST))?));
        } else if !has_news {
            return Ok(());
        }
        let (mut draft, descriptions) = (self.draft()?, self.descriptions.clone().into_iter().collect());
        draft.write_all(&serde_json::to_vec(&Stored { format: FORMAT, descriptions, placed: self.placed.clone() })?)?;
        Ok(draft.persist(self.folder.state_path().join(FILE)).map(drop)?)
    }
}
