//! Comparing the whole head with the index, which finds after a start what has yet to land.

use std::collections::btree_map;
use std::iter::Peekable;

use ws_shared::conflict;
use ws_shared::document::Markup;
use ws_shared::git::diff::Difference;
use ws_shared::git::tree::{Node, Tree};
use ws_shared::git::{self, ObjectId, Objects};
use ws_shared::path::{MAX_PATH_BYTES, WsPath};

use crate::state::Entry;
use crate::sync::context::Context;

/// The paths where they differ with the head's conflict copies, and apart from those all of its markup. No difference
/// has a `before`.
pub fn head_with_index(cx: &Context) -> git::Result<(Vec<Difference>, Vec<Difference>)> {
    let mut comparison = Comparison {
        objects: &cx.state.objects,
        index: cx.state.index.iter().peekable(),
        files: Vec::new(),
        markup: Vec::new(),
    };
    comparison.folder(cx.head_tree(), String::new())?;
    comparison.files.extend(comparison.index.map(|(path, _)| only_indexed(path)));
    Ok((comparison.files, comparison.markup))
}

fn only_indexed(path: &WsPath) -> Difference {
    Difference { path: path.clone(), before: None, after: None }
}

/// Walks both in step: Git's order of a tree is the order of its paths.
struct Comparison<'a> {
    objects: &'a dyn Objects,
    index: Peekable<btree_map::Iter<'a, WsPath, Entry>>,
    files: Vec<Difference>,
    markup: Vec<Difference>,
}

impl Comparison<'_> {
    /// `path` is empty or ends in a slash.
    fn folder(&mut self, tree: ObjectId, mut path: String) -> git::Result<()> {
        let start = path.len();
        for entry in Tree::load(self.objects, tree)?.entries() {
            let Ok(name) = str::from_utf8(entry.name) else { continue };
            path.replace_range(start.., name);
            match entry.node {
                Node::Folder(id) if path.len() < MAX_PATH_BYTES => self.folder(id, format!("{path}/"))?,
                Node::File(version) => {
                    while let Some((earlier, _)) = self.index.next_if(|(known, _)| known.as_str() < path.as_str()) {
                        self.files.push(only_indexed(earlier));
                    }
                    let known = self.index.next_if(|(known, _)| known.as_str() == path);
                    let differs = |path| Difference { path, before: None, after: Some(version) };
                    if known.is_none_or(|(_, entry)| entry.version != version) || conflict::original_of(&path).is_some()
                    {
                        self.files.extend(WsPath::new(&path).map(differs));
                    }
                    if name.rsplit_once('.').is_some_and(|(_, end)| Markup::by_extension(end).is_some()) {
                        self.markup.extend(WsPath::new(&path).map(differs));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}
