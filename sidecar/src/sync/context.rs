//! The ground that all parts stand on: the folder, the index, the head and the project's settings.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use ws_shared::git::tree::Snapshot;
use ws_shared::git::{ObjectId, Overlay, Version};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::parts::Parts;
use ws_shared::path::{WsPath, inside};
use ws_shared::problem::Problem;
use ws_shared::proto::{Head, Position, Project};
use ws_shared::settings::{Globs, Settings};

use super::host::{Host, Options};
use crate::folder::cache::Cache;
use crate::folder::ignore::holds_rules;
use crate::folder::{Folder, Lost, Place, Stat};
use crate::state::{Entry, Log, ObjectStore, State};

/// All that a worker may touch.
#[derive(Clone)]
pub struct Disk {
    pub folder: Arc<Folder>,
    pub cache: Cache,
    pub objects: ObjectStore,
    pub log: Log,
}

/// Which large files are fetched without being asked for.
#[derive(Default)]
pub struct HydrationRules {
    under: u64,
    /// Files below this size are fetched only as far as the folder's budget goes.
    pub default_under: u64,
    globs: [Globs; 2],
}

impl HydrationRules {
    pub fn cover(&self, path: &WsPath, pointer: Pointer) -> bool {
        pointer.size < self.under || self.globs.iter().any(|globs| globs.covers(path)) || holds_rules(path.name())
    }

    pub fn covers_by_default(&self, path: &WsPath, pointer: Pointer) -> bool {
        pointer.size < self.default_under && !self.cover(path, pointer)
    }
}

pub struct Context {
    pub host: Box<dyn Host>,
    pub options: Options,
    pub disk: Disk,
    pub state: State,
    pub settings: Arc<Settings>,
    pub hydration: Arc<HydrationRules>,
    /// Those that the stored head has. They differ from the options' until the server has sent the new ones.
    pub parts: Arc<Parts>,
    /// As far as this folder has it.
    head_tree: RefCell<Snapshot>,
    /// The real trees on the way to the parts.
    real_trees: Vec<ObjectId>,
}

impl Context {
    pub fn open(path: &Path, options: Options, host: impl FnOnce(&Folder) -> Result<Box<dyn Host>>) -> Result<Self> {
        let folder = Arc::new(Folder::open(path, options.abilities)?);
        let state = State::open(&folder.state_path())?;
        let (known, wanted) = (&state.meta.project.name, &options.project);
        if !known.is_empty() && known != wanted {
            let message = format!("{} belongs to project '{known}', not '{wanted}'", path.display());
            return Err(Problem::invalid(message, "use another folder, or remove its .ws to join its files").into());
        }

        let mut cx = Self {
            host: host(&folder)?,
            disk: Disk {
                cache: Cache::open(&folder)?,
                folder,
                objects: state.objects.clone(),
                log: state.files.log.clone(),
            },
            settings: Arc::default(),
            hydration: Arc::default(),
            parts: Arc::new(Parts::new(&state.meta.only)?),
            head_tree: Snapshot::new(ObjectId::EMPTY_TREE).into(),
            real_trees: Vec::new(),
            options,
            state,
        };
        cx.set_project(cx.state.meta.project.clone());
        cx.view_head()?;
        Ok(cx)
    }

    pub fn now(&self) -> u64 {
        self.host.now()
    }

    pub fn folder(&self) -> &Folder {
        &self.disk.folder
    }

    /// None also if it cannot be looked at.
    pub fn stat(&self, path: &WsPath) -> Option<Stat> {
        self.folder().stat(Place::Path(path)).ok().flatten()
    }

    pub fn entry(&self, path: &WsPath) -> Option<Entry> {
        self.state.index.get(path).copied()
    }

    pub fn set_entry(&mut self, path: &WsPath, entry: Option<Entry>) {
        match entry {
            Some(entry) => self.state.index.insert(path.clone(), entry),
            None => drop(self.state.index.remove(path)),
        }
    }

    pub fn pointer(&self, version: Option<Version>) -> Result<Option<Pointer>> {
        use ws_shared::git::Objects;
        Ok(version.map(|version| self.state.objects.pointer(version)).transpose()?.flatten())
    }

    pub fn set_project(&mut self, project: Project) {
        self.settings = Arc::new(Settings::of(&project));
        let (size, is_default) = (self.settings.hydrate_under, self.settings.is_hydrate_under_default);
        self.hydration = Arc::new(HydrationRules {
            under: self.options.hydrate_under.max(if is_default { 0 } else { size }),
            default_under: if is_default && self.options.hydrate_budget > 0 { size } else { 0 },
            globs: [self.options.hydrate.clone(), Globs::new(&self.settings.hydrate).unwrap_or_default()],
        });
        self.state.meta.project = project;
    }

    /// The store has the parts of it that the options name. Returns the old one.
    pub fn set_head(&mut self, head: Option<Head>) -> Result<Option<Head>> {
        if *self.parts != self.options.only {
            (self.parts, self.state.meta.only) =
                (Arc::new(self.options.only.clone()), self.options.only.named().to_vec());
        }
        let old = std::mem::replace(&mut self.state.meta.head, head);
        self.view_head().map(|()| old)
    }

    fn view_head(&mut self) -> Result<()> {
        let root = self.state.meta.head.as_ref().map_or(Ok(ObjectId::EMPTY_TREE), Head::tree_id)?;
        let mut objects = Overlay::on(&self.state.objects);
        let view = self.parts.view(&mut objects, root)?;
        objects.new.0.values().try_for_each(|(kind, data)| self.state.objects.write(*kind, data).map(drop))?;
        (self.head_tree, self.real_trees) = (Snapshot::new(view.tree).into(), view.real_trees);
        Ok(())
    }

    /// Whether it has a head, with the parts that it was asked to have.
    pub fn has_head(&self) -> bool {
        self.state.meta.head.is_some() && self.parts.named() == self.options.only.named()
    }

    pub fn real_trees(&self) -> &[ObjectId] {
        &self.real_trees
    }

    pub fn head_tree(&self) -> ObjectId {
        self.head_tree.borrow().root()
    }

    pub fn head_file(&self, path: &WsPath) -> Result<Option<Version>> {
        Ok(self.head_tree.borrow_mut().file(&self.state.objects, path.as_str())?)
    }

    /// The number of the head's change.
    pub fn change(&self) -> u64 {
        self.state.meta.head.as_ref().map_or(0, |head| head.change)
    }

    pub fn position(&self) -> Option<Position> {
        self.state.meta.head.as_ref().map(|head| head.position(&self.state.meta.project.id))
    }

    pub fn user(&self) -> Option<&str> {
        self.state.meta.access.as_ref().map(|access| access.actor.user.as_str())
    }

    pub fn is_read_only(&self) -> bool {
        self.state.meta.access.as_ref().is_some_and(|access| !access.may_write)
    }

    /// The globs of what this token may not change, as it is no admin.
    pub fn protected(&self) -> &[String] {
        if self.state.meta.access.as_ref().is_some_and(|access| access.is_admin) { &[] } else { &self.settings.protect }
    }

    pub fn has_synced_files_in(&self, folder: &WsPath) -> bool {
        inside(&self.state.index, folder.as_str()).next().is_some()
    }

    /// Missing files mean deletions only while this holds.
    pub fn check_in_place(&self) -> Result<(), Lost> {
        self.folder().check_in_place()?;
        if self.state.files.are_in_place() { Ok(()) } else { Err(Lost::State) }
    }
}
