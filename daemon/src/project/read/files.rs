//! A project's files with their real content, inline or large, for work on a blocking thread.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use anyhow::Result;
use axum::body::Body;
use bytes::Bytes;
use tempfile::{NamedTempFile, TempPath};
use tokio::runtime::Handle;
use tokio_util::io::{StreamReader, SyncIoBridge};
use ws_shared::content::{SNIFF_BYTES, is_binary, is_document};
use ws_shared::git::diff::walk_files;
use ws_shared::git::tree::{Node, Snapshot};
use ws_shared::git::{Kind, ObjectId, Objects, Version};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;
use ws_shared::problem::{Code, Problem};
use ws_shared::rebase::{Content, Contents};

use crate::project::Replica;
use crate::storage::Storage;
use crate::storage::git::repository::ObjectReader;
use crate::support::blocking;

/// Large content in scratch space. It is stored only if a change needs it, and again if a collection takes it first.
pub type Unstored = HashMap<Pointer, Arc<TempPath>>;

/// The large content of one project.
pub struct LargeFiles {
    storage: Storage,
    project_id: String,
    runtime: Handle,
    /// What a request brought, and what merges made.
    pub unstored: Unstored,
    /// The id of a fork whose content counts as this project's too.
    pub fork: Option<String>,
}

impl Replica {
    pub async fn with_files<T: Send + 'static>(
        &self,
        project_id: &str,
        work: impl FnOnce(&ObjectReader, &mut LargeFiles) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let project = self.project(project_id);
        let mut large = LargeFiles {
            storage: self.storage.clone(),
            project_id: project.id.clone(),
            runtime: Handle::current(),
            unstored: HashMap::new(),
            fork: None,
        };
        blocking(move || work(&project.repository.objects()?, &mut large)).await
    }

    pub async fn node_at(&self, project_id: &str, tree: ObjectId, path: &str) -> Result<Option<Node>> {
        let path = path.to_owned();
        self.with_files(project_id, move |objects, _| Ok(Snapshot::new(tree).node(objects, &path)?)).await
    }

    /// Of the file at a path after a change, or at the head if `change` is 0.
    pub async fn blob_after(&self, project_id: &str, change: u64, path: &WsPath) -> Result<Option<ObjectId>> {
        let (_, tree) = self.tree_at(project_id, (change > 0).then_some(change)).await?;
        Ok(self.node_at(project_id, tree, path.as_str()).await?.and_then(Node::file).map(|file| file.id))
    }

    /// A file as it was after change `at`, which has that tree.
    pub async fn open_file(&self, project_id: &str, tree: ObjectId, path: String, at: u64) -> Result<OpenFile> {
        let (storage, id) = (self.storage.clone(), project_id.to_owned());
        self.with_files(project_id, move |objects, _| {
            let version = find_file(objects, tree, &path, at)?;
            let (blob, pointer) = (objects.read(Kind::Blob, version.id)?, objects.pointer(version)?);
            Ok(OpenFile { id: version.id, blob, pointer, storage, project_id: id })
        })
        .await
    }
}

pub struct OpenFile {
    pub id: ObjectId,
    blob: Vec<u8>,
    pointer: Option<Pointer>,
    storage: Storage,
    project_id: String,
}

impl OpenFile {
    /// Of the real content.
    pub fn size(&self) -> u64 {
        self.pointer.map_or(self.blob.len() as u64, |pointer| pointer.size)
    }

    /// The range lies within its size.
    pub async fn read(self, range: Range<u64>) -> Result<Body> {
        let Some(pointer) = self.pointer else {
            return Ok(Bytes::from(self.blob).slice(range.start as usize..range.end as usize).into());
        };
        let gone = || Problem::new(Code::NotFound, "its content is no longer kept", "choose a later version");
        Ok(Body::from_stream(self.storage.read_content(&self.project_id, pointer, range).await?.ok_or_else(gone)?))
    }
}

impl LargeFiles {
    /// Stores content that a change turns out to need. False if it is neither among the unstored nor the fork's.
    pub fn keep(&self, pointer: Pointer) -> Result<bool> {
        let Some(file) = self.unstored.get(&pointer) else {
            let copy = |fork| self.runtime.block_on(self.storage.copy_content(fork, &self.project_id, pointer));
            return self.fork.as_deref().map_or(Ok(false), copy);
        };
        self.runtime.block_on(self.storage.keep_content(&self.project_id, pointer, File::open(&**file)?))?;
        Ok(true)
    }
}

impl Contents for LargeFiles {
    fn open(&mut self, pointer: Pointer) -> io::Result<Content> {
        if let Some(file) = self.unstored.get(&pointer) {
            return Ok(Content::Ready(Box::new(File::open(&**file)?)));
        }
        let read = |project_id| {
            self.runtime
                .block_on(self.storage.read_content(project_id, pointer, 0..pointer.size))
                .map_err(io::Error::other)
        };
        let pieces = match (read(&self.project_id)?, &self.fork) {
            (None, Some(fork)) => read(fork)?,
            (own, _) => own,
        };
        Ok(pieces.map_or(Content::Gone, |pieces| {
            Content::Ready(Box::new(SyncIoBridge::new_with_handle(StreamReader::new(pieces), self.runtime.clone())))
        }))
    }

    fn store(&mut self, content: &mut dyn Read) -> io::Result<Pointer> {
        let mut file = NamedTempFile::new_in(self.storage.scratch.path()?)?;
        let pointer = Pointer::of(content, &mut file)?;
        self.unstored.insert(pointer, Arc::new(file.into_temp_path()));
        Ok(pointer)
    }
}

/// What can be shown of a file.
#[derive(Clone, Default)]
pub struct Preview {
    pub size: u64,
    /// Its first bytes; none if it is a document or binary.
    pub text: Option<Vec<u8>>,
}

impl Preview {
    pub fn of(
        objects: &dyn Objects,
        large: &mut dyn Contents,
        path: &WsPath,
        version: Version,
        limit: u64,
    ) -> Result<Self> {
        let blob = objects.read(Kind::Blob, version.id)?;
        let (size, content) = match Pointer::parse(&blob).filter(|_| !version.is_link()) {
            Some(pointer) if is_document(path) => (pointer.size, Content::Gone),
            Some(pointer) => (pointer.size, large.open(pointer)?),
            None => (blob.len() as u64, Content::Ready(Box::new(Cursor::new(blob)))),
        };
        let Content::Ready(content) = content else { return Ok(Self { size, text: None }) };
        let (mut content, mut text) = (content.take(limit), Vec::new());
        content.by_ref().take(SNIFF_BYTES as u64).read_to_end(&mut text)?;
        // UTF-16 has NULs, and says what it is.
        if is_binary(&text) && encoding_rs::Encoding::for_bom(&text).is_none() {
            return Ok(Self { size, text: None });
        }
        content.read_to_end(&mut text)?;
        Ok(Self { size, text: Some(text) })
    }

    pub fn whole_text(&self) -> Option<&[u8]> {
        self.text.as_deref().filter(|text| text.len() as u64 == self.size)
    }
}

pub fn parse_path(path: &str) -> Result<WsPath, Problem> {
    WsPath::new(path)
        .map_err(|error| Problem::invalid(format!("'{path}' cannot be a file's path: {error}"), "choose another name"))
}

/// The file at a path, or all in the folder there.
pub fn all_at(objects: &dyn Objects, node: Node, path: &WsPath) -> Result<Vec<(WsPath, Version)>> {
    let mut found = Vec::from_iter(node.file().map(|version| (path.clone(), version)));
    let mut take = |path, version| {
        found.push((path, version));
        Ok(ControlFlow::Continue(()))
    };
    node.folder().map(|folder| walk_files(objects, Some(path), folder, &mut take)).transpose()?;
    Ok(found)
}

/// Of the real content.
pub fn size_of(objects: &dyn Objects, version: Version) -> Result<u64> {
    Ok(objects.pointer(version)?.map_or_else(|| objects.blob_size(version.id), |pointer| Ok(pointer.size))?)
}

/// The empty path is the root.
pub fn find(objects: &dyn Objects, tree: ObjectId, path: &str, change: u64) -> Result<Node> {
    let missing = || {
        Problem::new(
            Code::NotFound,
            format!("there is no '{path}' at change {change}"),
            "check the path; its history shows when it was there, and under which name",
        )
    };
    Ok(Snapshot::new(tree).node(objects, path)?.ok_or_else(missing)?)
}

pub fn find_file(objects: &dyn Objects, tree: ObjectId, path: &str, change: u64) -> Result<Version> {
    Ok(find(objects, tree, path, change)?
        .file()
        .ok_or_else(|| Problem::invalid(format!("'{path}' is a folder"), "name a file in it"))?)
}
