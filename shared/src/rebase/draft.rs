//! The head's tree with the edits replayed so far.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::Edit;
use crate::attributes::{self, Block, OwnRules};
use crate::conflict;
use crate::git::diff::{Difference, walk_files};
use crate::git::tree::{Entry, Node, Snapshot, Tree};
use crate::git::{Kind, Memory, Mode, ObjectId, Objects, Overlay, Result, Version, update};
use crate::path::{WsPath, inside};

pub struct Draft<'a> {
    pub objects: Overlay<'a>,
    head: Snapshot,
    edits: BTreeMap<WsPath, Option<Version>>,
    /// The top `.gitattributes`, parted: only the users' lines take part in merging.
    own_attributes: Option<Version>,
    block: Block,
}

impl<'a> Draft<'a> {
    pub fn new(objects: &'a dyn Objects, tree: ObjectId, is_view: bool) -> Result<Self> {
        let mut head = Snapshot::new(tree);
        let file = head.file(objects, attributes::FILE)?;
        let mut objects = Overlay::on(objects);
        let (own_attributes, block) = part(&mut objects, file)?;
        Ok(Self { objects, head, edits: BTreeMap::new(), own_attributes, block: block.for_part(is_view) })
    }

    pub fn without_block(&mut self, edit: &Edit) -> Result<Edit> {
        if edit.path.as_str() != attributes::FILE {
            return Ok(edit.clone());
        }
        let (from, to) = (part(&mut self.objects, edit.from)?.0, part(&mut self.objects, edit.to)?.0);
        Ok(Edit { path: edit.path.clone(), from, to, landed: None })
    }

    pub fn file(&mut self, path: &str) -> Result<Option<Version>> {
        match self.edits.get(path) {
            Some(edited) => Ok(*edited),
            None if path == attributes::FILE => Ok(self.own_attributes),
            None => self.head.file(&self.objects, path),
        }
    }

    /// Whether the head has a conflict copy of `path` with this content.
    pub fn has_copy(&mut self, path: &WsPath, version: Version) -> Result<bool> {
        let (folder, name) = path.split();
        let is_copy = |entry: &Entry| {
            entry.node == Node::File(version)
                && conflict::original_of(&String::from_utf8_lossy(entry.name)).as_deref() == Some(name)
        };
        let copies: Vec<_> =
            self.head.folder(&self.objects, folder)?.into_iter().flat_map(Tree::entries).filter(is_copy).collect();
        Ok(copies.iter().any(|copy| {
            WsPath::child(path.parent().as_ref(), copy.name).is_ok_and(|copy| !self.edits.contains_key(&copy))
        }))
    }

    /// Whether a new file can have this path.
    pub fn is_free(&mut self, path: &WsPath) -> Result<bool> {
        Ok(self.file(path.as_str())?.is_none() && self.obstacle(path)?.is_none())
    }

    /// The head's files in a folder that no edit has changed.
    pub fn untouched_in(&mut self, folder: &WsPath) -> Result<Vec<(WsPath, Version)>> {
        let mut files = Vec::new();
        if let Some(Node::Folder(tree)) = self.head.node(&self.objects, folder.as_str())? {
            _ = walk_files(&self.objects, Some(folder), tree, &mut |path, version| {
                files.extend((!self.edits.contains_key(&path)).then_some((path, version)));
                Ok(ControlFlow::Continue(()))
            })?;
        }
        Ok(files)
    }

    pub fn set(&mut self, path: &WsPath, version: Option<Version>) {
        self.edits.insert(path.clone(), version);
    }

    /// What keeps a new file from `path`: a file where it needs a folder, or a folder in its place.
    pub fn obstacle<'p>(&mut self, path: &'p WsPath) -> Result<Option<&'p str>> {
        for folder in path.ancestors() {
            if self.file(folder)?.is_some() {
                return Ok(Some(folder));
            }
        }
        let mut is_folder = inside(&self.edits, path.as_str()).any(|(_, version)| version.is_some());
        if let (false, Some(Node::Folder(tree))) = (is_folder, self.head.node(&self.objects, path.as_str())?) {
            let mut is_deleted = |file: WsPath, _| {
                Ok(if self.edits.contains_key(&file) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
            };
            is_folder = walk_files(&self.objects, Some(path), tree, &mut is_deleted)?.is_break();
        }
        Ok(is_folder.then_some(path.as_str()))
    }

    pub fn finish(mut self) -> Result<(ObjectId, Memory)> {
        let own = self.file(attributes::FILE)?;
        let is_own_edited = self.edits.remove(attributes::FILE).is_some();
        let mut tree = update::apply(&mut self.objects, self.head.root(), &self.edits)?;

        let mut changes = Vec::with_capacity(self.edits.len());
        for (path, after) in self.edits {
            changes.push(Difference { before: self.head.file(&self.objects, path.as_str())?, path, after });
        }
        let mut block = self.block.clone();
        let own_lines = own.map(|own| self.objects.read(Kind::Blob, own.id)).transpose()?.unwrap_or_default();
        block.update(&self.objects, tree, &changes, &OwnRules::in_lines(&own_lines, is_own_edited))?;
        let is_in_the_way = changes.iter().any(|change| change.path.ancestors().next() == Some(attributes::FILE));
        if (is_own_edited || block != self.block) && !is_in_the_way {
            let file = join(&mut self.objects, own, &block)?;
            let path = WsPath::new(attributes::FILE).map_err(std::io::Error::other)?;
            tree = update::apply(&mut self.objects, tree, &BTreeMap::from([(path, file)]))?;
        }
        Ok((tree, self.objects.new))
    }
}

fn part(objects: &mut Overlay, file: Option<Version>) -> Result<(Option<Version>, Block)> {
    let Some(version) = file else { return Ok((None, Block::default())) };
    let (own, block) = attributes::split(&objects.read(Kind::Blob, version.id)?);
    if own.is_empty() && !block.is_empty() {
        return Ok((None, block));
    }
    Ok((Some(Version { id: objects.new.write(Kind::Blob, own)?, ..version }), block))
}

fn join(objects: &mut Overlay, own: Option<Version>, block: &Block) -> Result<Option<Version>> {
    // The contract refuses a pointer here, so it must still look like one.
    if block.is_empty() || own.map(|own| objects.pointer(own)).transpose()?.flatten().is_some() {
        return Ok(own);
    }
    let text = own.map(|own| objects.read(Kind::Blob, own.id)).transpose()?.unwrap_or_default();
    let id = objects.new.write(Kind::Blob, block.after(text))?;
    Ok(Some(Version { mode: own.map_or(Mode::File, |own| own.mode), id }))
}
