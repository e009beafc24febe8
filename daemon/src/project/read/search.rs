//! Searching a head. Each replica keeps an index of its own for a project, from that project's first search on. A search
//! first brings it up to the head, by the changes since the last one.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::io::StreamReader;
use ws_search::{Files, Found, Index, Question, Text};
use ws_shared::content::is_lfs_type;
use ws_shared::document::{MAX_DESCRIBED, Original, may_have_text, text_path};
use ws_shared::git::diff::Diff;
use ws_shared::git::{Kind, ObjectId, Objects, Version};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::{WsPath, is_within};
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{Description, SearchRequest};

use crate::project::Replica;
use crate::storage::Storage;
use crate::storage::database::ProjectRecord;
use crate::support::blocking;

/// Then an index is closed. It stays on disk.
const IDLE: Duration = Duration::from_secs(600);
const MOST_OPEN: usize = 32;
const BUILDS_AT_ONCE: usize = 2;

/// One search of a project runs at a time.
type Slot = Arc<tokio::sync::Mutex<Option<Searched>>>;

pub struct Searches {
    open: Mutex<HashMap<String, (Instant, Slot)>>,
    builds: Semaphore,
}

impl Default for Searches {
    fn default() -> Self {
        Self { open: Mutex::default(), builds: Semaphore::new(BUILDS_AT_ONCE) }
    }
}

impl Searches {
    pub fn close_idle(&self) {
        let mut open = self.open.lock();
        let idle = if open.len() > MOST_OPEN { IDLE / 100 } else { IDLE };
        open.retain(|_, (used, searched)| used.elapsed() < idle || Arc::strong_count(searched) > 1);
    }
}

/// An index, and the head that it was last brought up to.
struct Searched {
    index: Index,
    fence: u64,
    text_revision: u64,
    tree: ObjectId,
    files: BTreeMap<WsPath, Version>,
    originals: BTreeMap<WsPath, Original>,
    /// Only those that are not pending.
    descriptions: HashMap<Pointer, Description>,
}

struct Head<'a> {
    storage: &'a Storage,
    project_id: &'a str,
    objects: &'a dyn Objects,
    files: &'a BTreeMap<WsPath, Version>,
    originals: &'a BTreeMap<WsPath, Original>,
    descriptions: &'a HashMap<Pointer, Description>,
}

impl Replica {
    pub async fn search(self: &Arc<Self>, project_id: &str, request: SearchRequest) -> Result<Found> {
        let (question, replica, id) = (Question::new(&request.query)?, self.clone(), project_id.to_owned());
        let slot = {
            let mut open = self.searches.open.lock();
            let (used, slot) = open.entry(id.clone()).or_insert_with(|| (Instant::now(), Arc::default()));
            *used = Instant::now();
            slot.clone()
        };
        let mut slot = slot.lock_owned().await;
        // It goes on if the caller loses patience, so that the next finds the index built.
        blocking(move || {
            let runtime = Handle::current();
            let _build = slot.is_none().then(|| runtime.block_on(replica.searches.builds.acquire()));
            let mut attempt = || {
                let record = runtime.block_on(replica.readable(&id))?;
                let found = replica.search_head(&record, &mut slot, &question, &request);
                // What a purge erased meanwhile must not stay in the index.
                let is_outdated = runtime
                    .block_on(replica.records.project(&id))
                    .map_or(true, |now| now.fence.value != record.fence.value);
                if is_outdated || found.as_ref().is_err_and(|error| !error.is::<Problem>()) {
                    *slot = None;
                    replica.storage.remove_own_search_index(&id)?;
                }
                found
            };
            // Whatever is wrong with the index, the files can give it again.
            attempt().or_else(|_| attempt())
        })
        .await
    }

    fn search_head(
        &self,
        record: &ProjectRecord,
        slot: &mut Option<Searched>,
        question: &Question,
        request: &SearchRequest,
    ) -> Result<Found> {
        let (id, project) = (&record.project.id, self.project(&record.project.id));
        // A collection may have taken the last tree, or the index itself.
        let mut searched = match slot.take().filter(|old| old.fence == record.fence.value) {
            Some(searched) => searched,
            None => Searched::new(Index::open(&self.storage.own_search_index(id), false)?, record.fence.value),
        };
        let objects = project.repository.objects()?;
        let has_changed = searched.follow(&objects, record.head.tree_id()?)?;
        let (has_new_texts, without_text) = Handle::current().block_on(searched.describe(&self.storage, record))?;
        let Searched { index, files, originals, descriptions, .. } = &mut searched;
        let head = Head { storage: &self.storage, project_id: id, objects: &objects, files, originals, descriptions };
        if has_changed || has_new_texts {
            index.update(&head)?;
        }
        let within = request.within.trim_matches('/');
        let hits = if within.is_empty() || files.keys().any(|path| is_within(path.as_str(), within)) {
            index.search(&head, question, request.limit as usize, within)
        } else {
            Err(Problem::new(Code::NotFound, format!("the project has no file at '{within}'"), "check the path").into())
        };
        *slot = Some(searched);
        Ok(Found { hits: hits?, without_text })
    }
}

impl Searched {
    fn new(index: Index, fence: u64) -> Self {
        let (files, originals, descriptions) = Default::default();
        Self { index, fence, text_revision: u64::MAX, tree: ObjectId::EMPTY_TREE, files, originals, descriptions }
    }

    /// Returns whether the tree is another.
    fn follow(&mut self, objects: &dyn Objects, tree: ObjectId) -> Result<bool> {
        let before = std::mem::replace(&mut self.tree, tree);
        for file in Diff::between(objects, before, tree)?.files {
            let version = file.after.filter(|_| may_have_text(&file.path));
            match version.map(|version| Original::of(objects, &file.path, version)).transpose()?.flatten() {
                Some(original) => self.originals.insert(file.path.clone(), original),
                None => self.originals.remove(&file.path),
            };
            match file.after {
                Some(version) => self.files.insert(file.path, version),
                None => self.files.remove(&file.path),
            };
        }
        Ok(before != tree)
    }

    /// Returns whether any description may be new, and how many documents are pending.
    async fn describe(&mut self, storage: &Storage, record: &ProjectRecord) -> Result<(bool, usize)> {
        let mut has_news =
            std::mem::replace(&mut self.text_revision, record.project.text_revision) != self.text_revision;
        if has_news {
            self.descriptions.clear();
        }
        let is_unknown = |known: &HashMap<_, _>, original: &Original| !known.contains_key(&original.source);
        let unknown = Vec::from_iter(
            self.originals.values().filter(|one| is_unknown(&self.descriptions, one)).map(|one| one.source),
        );
        for sources in unknown.chunks(MAX_DESCRIBED) {
            let described = sources.iter().zip(storage.describe(&record.project.id, sources).await?);
            for (source, description) in described.filter(|(_, description)| !description.is_pending()) {
                has_news = true;
                self.descriptions.insert(*source, description);
            }
        }
        let pending = self.originals.values().filter(|one| one.inline.is_none() && is_unknown(&self.descriptions, one));
        Ok((has_news, pending.count()))
    }
}

impl Head<'_> {
    fn described(&self, path: &WsPath) -> Option<(Pointer, Description)> {
        let source = self.originals.get(path)?.source;
        Some((source, self.descriptions.get(&source)?.clone().named(path))).filter(|(_, own)| own.text.is_some())
    }
}

impl Files for Head<'_> {
    fn stamps(&self) -> impl Iterator<Item = (&WsPath, Option<u64>)> {
        let start = |hash: &[u8]| hash.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
        self.files.iter().map(move |(path, version)| {
            let text = self.described(path).and_then(|(_, description)| description.text_pointer());
            (path, Some(start(&version.id.0) ^ text.map_or(0, |text| start(&text.oid.0))))
        })
    }

    fn text(&self, path: &WsPath) -> Result<Text> {
        if let Some((source, description)) = self.described(path) {
            let mut bytes = Vec::new();
            Handle::current().block_on(async {
                let pieces = self.storage.read_text(self.project_id, source, u64::MAX).await?;
                anyhow::Ok(tokio::io::copy_buf(&mut StreamReader::new(pieces), &mut bytes).await?)
            })?;
            return Ok(Text::extracted(&bytes, text_path(path, self.originals), description.title));
        }
        let version = self.files.get(path).filter(|version| !version.is_link() && !is_lfs_type(path));
        let bytes = version.map(|version| self.objects.read(Kind::Blob, version.id)).transpose()?;
        Ok(Text::own(bytes.unwrap_or_default().as_slice()).unwrap_or_default())
    }
}
