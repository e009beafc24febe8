//! Packs in the one form that a sidecar writes, which can be checked without starting Git.
//!
//! This is stricter than Git's fsck, never as lax: whatever is not plain goes to Git, which has the last word.

use std::collections::BTreeSet;

use sha1::{Digest, Sha1};

use super::commit::Commit;
use super::pack::{Encoding, PackReader};
use super::tree::{Node, Tree};
use super::{Kind, Memory, ObjectId, Objects};
use crate::attributes;
use crate::path::WsPath;

/// Of the pack, and of its objects together.
pub const MAX_BYTES: u64 = 4 << 20;

/// The objects of a small pack without deltas that holds one plain commit, and only what that reaches.
/// Whether what they name outside the pack exists is left to the diff against the head.
pub fn read(pack: &[u8]) -> Option<Memory> {
    let (mut entries, checksum) = pack.split_last_chunk::<20>()?;
    if Sha1::digest(entries) != *checksum {
        return None;
    }
    let (mut reader, mut objects, mut room) =
        (PackReader::new(&mut entries, MAX_BYTES).ok()?, Memory::default(), MAX_BYTES);
    let count = reader.entries_left() as usize;
    while let Some(entry) = reader.next_entry().ok()? {
        let Encoding::Whole(kind) = entry.encoding else { return None };
        room = room.checked_sub(entry.data.len() as u64 + 64)?;
        objects.0.insert(ObjectId::of_untrusted(kind, &entry.data).ok()?, (kind, entry.data));
    }
    (entries.is_empty() && count_reached(&objects)? == count).then_some(objects)
}

/// None if one of them is not plain.
fn count_reached(objects: &Memory) -> Option<usize> {
    let (&commit, (_, data)) = objects.0.iter().find(|(_, (kind, _))| *kind == Kind::Commit)?;
    let (mut reached, mut left) =
        (BTreeSet::from([commit]), vec![(Kind::Tree, Commit::load(objects, commit).ok()?.tree)]);
    if !is_plain_commit(data) {
        return None;
    }
    while let Some((kind, id)) = left.pop() {
        let Some((actual, _)) = objects.0.get(&id) else { continue };
        if *actual != kind {
            return None;
        }
        if reached.insert(id) && kind == Kind::Tree {
            let tree = Tree::load(objects, id).ok().filter(|tree| is_plain_tree(tree, id, objects))?;
            left.extend(tree.entries().filter_map(|entry| named(entry.node)));
        }
    }
    Some(reached.len())
}

fn named(node: Node) -> Option<(Kind, ObjectId)> {
    node.file().map(|file| (Kind::Blob, file.id)).or(node.folder().map(|id| (Kind::Tree, id)))
}

fn is_plain_commit(data: &[u8]) -> bool {
    let Some((headers, _)) =
        str::from_utf8(data).ok().filter(|text| !text.contains('\0')).and_then(|text| text.split_once("\n\n"))
    else {
        return false;
    };
    let is_id = |line: &str, key| {
        line.strip_prefix(key).is_some_and(|id| id.parse().is_ok_and(|parsed: ObjectId| parsed.to_string() == id))
    };
    let is_person = |line: &str, key| line.strip_prefix(key).is_some_and(is_plain_signature);
    match headers.split('\n').collect::<Vec<_>>()[..] {
        [tree, ref parents @ .., author, committer] => {
            is_id(tree, "tree ")
                && parents.len() <= 1
                && parents.iter().all(|parent| is_id(parent, "parent "))
                && is_person(author, "author ")
                && is_person(committer, "committer ")
        }
        _ => false,
    }
}

/// `NAME <EMAIL> SECONDS +0000`
fn is_plain_signature(signature: &str) -> bool {
    let parts = signature.split_once(" <").and_then(|(name, rest)| Some((name, rest.split_once("> ")?)));
    parts.is_some_and(|(name, (email, time))| {
        let is_time = |seconds: &str| seconds.parse().is_ok_and(|parsed: u32| parsed.to_string() == seconds);
        [name, email].iter().all(|part| !part.is_empty() && !part.contains(['<', '>']))
            && time.strip_suffix(" +0000").is_some_and(is_time)
    })
}

fn is_plain_tree(tree: &Tree, id: ObjectId, objects: &Memory) -> bool {
    let mut rewritten = Vec::new();
    tree.entries().is_sorted_by(|left, right| left.order(right).is_lt())
        && tree.entries().all(|entry| {
            // A file hides a folder of its name from `get`.
            let is_only_one = entry.node.folder().is_none() || tree.get(entry.name) == Some(entry.node);
            let is_named = named(entry.node).is_some_and(|(_, id)| id.0 != [0; 20] && id != ObjectId::EMPTY_TREE);
            is_only_one && is_named && is_plain_name(entry.name, entry.node) && entry.write_to(&mut rewritten).is_ok()
        })
        && objects.read(Kind::Tree, id).is_ok_and(|data| data == rewritten)
}

/// Git reads `.gitmodules` and `.gitattributes` under every name that some file system takes for them.
/// The contract checks the content of the second, under its own name.
fn is_plain_name(name: &[u8], node: Node) -> bool {
    if name == attributes::FILE.as_bytes() {
        return node.file().is_some_and(|file| !file.is_link());
    }
    let letters: Vec<_> = name.iter().filter(|byte| byte.is_ascii()).map(u8::to_ascii_lowercase).collect();
    let is_short_name = letters.windows(2).any(|pair| pair[0] == b'~' && pair[1].is_ascii_digit());
    let is_gits = [&b".gitmodules"[..], b".gitattributes"].iter().any(|own| letters.starts_with(own));
    !is_short_name && !is_gits && !name.contains(&b'\\') && WsPath::child(None, name).is_ok()
}
