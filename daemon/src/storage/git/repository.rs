//! One bare repository on the cell's file system.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use git2::{ErrorCode, ObjectType, Odb, OdbLookupFlags, Oid};
use parking_lot::Mutex;
use tempfile::TempDir;
use ws_shared::git::pack_index::IndexedPack;
use ws_shared::git::{self, Kind, Memory, ObjectId, Objects, pack};
use ws_shared::lfs::pointer::{MAX_POINTER_BYTES, Pointer};

use super::command;
use super::recent::Recent;
use crate::storage::Storage;
use crate::support::durable;
use crate::support::scratch::Scratch;

/// SHA-1 and plain ref files, whatever Git's defaults become. Nothing is pruned or packed but by upkeep.
const CONFIG: &str = "\
[core]
\trepositoryformatversion = 0
\tbare = true
\tfsync = all
[gc]
\tauto = 0
[maintenance]
\tauto = false
[receive]
\tautogc = false
";

pub const HEAD_FILE: &str = "ref: refs/heads/main\n";
pub const BRANCH: &str = "refs/heads/main";

/// By default libgit2 maps whole packs and never lets go, so one large import would count as the server's memory.
///
/// # Safety
/// No other thread may be running.
#[allow(unsafe_code, reason = "git2 sets these without a lock, and libgit2 has no other way to set them")]
pub unsafe fn limit_mapped_packs() -> Result<()> {
    unsafe { git2::opts::set_mwindow_size(4 << 20).and_then(|()| git2::opts::set_mwindow_mapped_limit(64 << 20))? };
    Ok(())
}

pub struct Repository {
    pub path: PathBuf,
    pub scratch: Scratch,
    /// With the time that it was opened.
    reader: Mutex<Option<(ObjectReader, Instant)>>,
}

impl Repository {
    pub fn of(storage: &Storage, project_id: &str) -> Self {
        Self {
            path: storage.repositories.join(format!("{project_id}.git")),
            scratch: storage.scratch.clone(),
            reader: Mutex::default(),
        }
    }

    /// A project gets its repository with its first submit, whole or not at all.
    pub fn ensure_exists(&self) -> Result<()> {
        if self.path.is_dir() {
            return Ok(());
        }
        let new = self.scratch.folder()?;
        for folder in ["objects/pack", "objects/info", "refs/heads"] {
            durable::create_folders(&new.path().join(folder))?;
        }
        durable::write(&new.path().join("config"), CONFIG)?;
        durable::write(&new.path().join("HEAD"), HEAD_FILE)?;
        // RACE: another replica may get there first, with an equal repository.
        fs::rename(new.path(), &self.path).or_else(|error| if self.path.is_dir() { Ok(()) } else { Err(error) })?;
        Ok(durable::sync(self.path.parent().unwrap_or(&self.path))?)
    }

    /// A copy of the head, for whoever runs Git in the data folder. The server never reads it.
    pub fn write_branch(&self, commit: &str) -> Result<()> {
        durable::write(&self.path.join(BRANCH), &format!("{commit}\n"))
    }

    /// A repository of one request's own, with these objects and `commit` as its branch. No other request can move it.
    pub fn view(&self, commit: &str) -> Result<TempDir> {
        self.ensure_exists()?;
        let view = self.scratch.folder()?;
        std::os::unix::fs::symlink(self.path.join("objects"), view.path().join("objects"))?;
        fs::create_dir_all(view.path().join("refs/heads"))?;
        fs::write(view.path().join("HEAD"), HEAD_FILE)?;
        if !commit.is_empty() {
            fs::write(view.path().join(BRANCH), format!("{commit}\n"))?;
        }
        Ok(view)
    }

    /// Gives a view tags, as pairs of name and commit.
    pub fn tag_view(view: &Path, tags: &[(String, ObjectId)]) -> Result<()> {
        let lines: String = tags.iter().map(|(name, commit)| format!("{commit} refs/tags/{name}\n")).collect();
        Ok(fs::write(view.join("packed-refs"), lines)?)
    }

    /// Calls `visit` with each object that `git rev-list` lists, and its path if it has one.
    pub fn list_objects(
        &self,
        options: &[&str],
        revisions: &[String],
        mut visit: impl FnMut(ObjectId, &str) -> Result<()>,
    ) -> Result<()> {
        let mut git = command::git(&self.path);
        git.arg("rev-list").args(options).arg("--stdin").stdin(command::lines(&self.scratch, revisions)?);
        command::each_line(git, |line| {
            let (id, path) = line.split_once(' ').unwrap_or((line, ""));
            visit(id.parse()?, path)
        })
    }

    /// Calls `visit` with each pointer that `roots` reach, and a path that has it.
    pub fn list_pointers(&self, roots: &[String], mut visit: impl FnMut(Pointer, &str)) -> Result<()> {
        if roots.is_empty() {
            return Ok(());
        }
        let (objects, small) = (self.objects()?, format!("--filter=blob:limit={}", MAX_POINTER_BYTES + 1));
        self.list_objects(
            &["--objects", "--filter=object:type=blob", "--filter-provided-objects", &small],
            roots,
            |id, path| {
                Pointer::parse(&objects.read(Kind::Blob, id)?).into_iter().for_each(|pointer| visit(pointer, path));
                Ok(())
            },
        )
    }

    pub fn pack_folder(&self) -> PathBuf {
        self.path.join("objects/pack")
    }

    pub fn objects(&self) -> Result<ObjectReader> {
        let mut reader = self.reader.lock();
        match &*reader {
            Some((open, _)) => Ok(open.clone()),
            // A reader that finds no pack folder never looks for one again, so it is not kept.
            None if !self.pack_folder().is_dir() => ObjectReader::open(&self.path.join("objects")),
            None => Ok(reader.insert((ObjectReader::open(&self.path.join("objects"))?, Instant::now())).0.clone()),
        }
    }

    /// For objects that have just been stored. They are forgotten with the reader.
    pub(super) fn remember(&self, objects: &Memory, pack: &IndexedPack) {
        let recent = self.reader.lock().as_ref().map(|(reader, _)| reader.recent.clone());
        if let Some(recent) = recent {
            recent.lock().add(objects, pack);
        }
    }

    /// Its objects together with another's.
    pub fn objects_with(&self, other: &Self) -> Result<ObjectReader> {
        let both = ObjectReader::open(&self.path.join("objects"))?;
        both.add(&other.path.join("objects")).map(|()| both)
    }

    /// libgit2 holds every pack that it ever opened, deleted or not, until it is opened anew.
    pub fn close(&self) {
        self.reader.lock().take();
    }

    /// Returns whether it is still open.
    pub fn close_after(&self, age: Duration) -> bool {
        let mut reader = self.reader.lock();
        reader.take_if(|(_, opened)| opened.elapsed() > age);
        reader.is_some()
    }
}

#[derive(Clone)]
pub struct ObjectReader {
    packs: Arc<Odb<'static>>,
    recent: Arc<Mutex<Recent>>,
}

impl ObjectReader {
    pub fn open(objects_folder: &Path) -> Result<Self> {
        let reader = Self { packs: Arc::new(Odb::new()?), recent: Arc::default() };
        reader.add(objects_folder).map(|()| reader)
    }

    fn add(&self, objects_folder: &Path) -> Result<()> {
        Ok(self.packs.add_disk_alternate(objects_folder.to_str().context("the data folder's path is not UTF-8")?)?)
    }

    /// Without the search for new packs that a miss otherwise causes.
    pub fn has(&self, id: ObjectId) -> bool {
        Oid::from_bytes(&id.0).is_ok_and(|id| self.packs.exists_ext(id, OdbLookupFlags::NO_REFRESH))
    }

    /// The kind, the size and the compressed bytes, as a pack wants them.
    pub fn deflated(&self, id: ObjectId) -> git::Result<(Kind, usize, Vec<u8>)> {
        if let Some(object) = self.recent.lock().get(id) {
            return Ok((object.kind, object.data.len(), object.deflated.clone()));
        }
        let (kind, data) = self.find(id)?.ok_or(git::Error::Missing(id))?;
        Ok((kind, data.len(), pack::deflate_object(kind, &data)?))
    }
}

fn found<T>(result: Result<(ObjectType, T), git2::Error>) -> git::Result<Option<(Kind, T)>> {
    match result {
        Ok((ObjectType::Commit, value)) => Ok(Some((Kind::Commit, value))),
        Ok((ObjectType::Tree, value)) => Ok(Some((Kind::Tree, value))),
        Ok((ObjectType::Blob, value)) => Ok(Some((Kind::Blob, value))),
        Err(error) if error.code() != ErrorCode::NotFound => Err(error.into()),
        _ => Ok(None),
    }
}

impl Objects for ObjectReader {
    fn find(&self, id: ObjectId) -> git::Result<Option<(Kind, Vec<u8>)>> {
        if let Some(object) = self.recent.lock().get(id) {
            return Ok(Some((object.kind, object.data.clone())));
        }
        found(self.packs.read(Oid::from_bytes(&id.0)?).map(|object| (object.kind(), object.data().to_vec())))
    }

    fn header(&self, id: ObjectId) -> git::Result<Option<(Kind, u64)>> {
        if let Some(object) = self.recent.lock().get(id) {
            return Ok(Some((object.kind, object.data.len() as u64)));
        }
        found(self.packs.read_header(Oid::from_bytes(&id.0)?).map(|(size, kind)| (kind, size as u64)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_that_was_read_while_it_was_empty_finds_its_first_objects() {
        let (data, mut objects) = (TempDir::new().unwrap(), Memory::default());
        let scratch = Scratch::fresh(data.path(), "test").unwrap();
        let repository = Repository { path: data.path().join("a.git"), scratch, reader: Mutex::default() };
        let id = objects.write(Kind::Blob, b"first".to_vec()).unwrap();
        assert!(!repository.objects().unwrap().has(id));
        repository.ensure_exists().unwrap();
        repository.add_objects(&objects).unwrap();
        assert_eq!(repository.objects().unwrap().read(Kind::Blob, id).unwrap(), b"first");
    }
}
