//! Making a new tree from an old one, rewriting only the folders on the way to each edit.

use std::collections::BTreeMap;

use super::tree::{Entry, Node, Tree};
use super::{Kind, ObjectId, Overlay, Result, Version};
use crate::path::WsPath;

/// None deletes a path. A folder that ends up empty goes too.
pub fn apply(objects: &mut Overlay, root: ObjectId, edits: &BTreeMap<WsPath, Option<Version>>) -> Result<ObjectId> {
    let edits: Vec<_> = edits.iter().map(|(path, version)| (path.as_str(), *version)).collect();
    rewrite(objects, root, edits)
}

/// What happens to one name in a folder.
#[derive(Default)]
struct Named<'a> {
    itself: Option<Option<Version>>,
    inside: Vec<(&'a str, Option<Version>)>,
}

fn rewrite(objects: &mut Overlay, folder: ObjectId, edits: Vec<(&str, Option<Version>)>) -> Result<ObjectId> {
    let mut by_name = BTreeMap::<&[u8], Named>::new();
    for (path, version) in edits {
        match path.split_once('/') {
            Some((name, rest)) => by_name.entry(name.as_bytes()).or_default().inside.push((rest, version)),
            None => by_name.entry(path.as_bytes()).or_default().itself = Some(version),
        }
    }
    let old = Tree::load(objects, folder)?;
    let mut entries: Vec<_> = old.entries().filter(|entry| !by_name.contains_key(entry.name)).collect();
    for (name, named) in by_name {
        let before = old.get(name);
        let mut subfolder = before.and_then(Node::folder).unwrap_or(ObjectId::EMPTY_TREE);
        if !named.inside.is_empty() {
            subfolder = rewrite(objects, subfolder, named.inside)?;
        }
        let file = named.itself.unwrap_or(before.and_then(Node::file));
        let node = match (file, subfolder) {
            (None, ObjectId::EMPTY_TREE) => continue,
            (None, id) => Node::Folder(id),
            (Some(version), ObjectId::EMPTY_TREE) => Node::File(version),
            (Some(_), _) => return Err(super::malformed("an edit makes one name both a file and a folder")),
        };
        entries.push(Entry { name, node });
    }
    entries.sort_by(Entry::order);
    objects.new.write(Kind::Tree, Tree::encode(&entries)?)
}
