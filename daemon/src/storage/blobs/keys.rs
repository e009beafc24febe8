//! The names of blobs: `PROJECT/KIND/XX/NAME-RANDOM`. No key is used twice, so neither a wrong upload nor a late
//! deletion can touch content that counts.

use std::io;

use ws_shared::chunks::PackId;
use ws_shared::lfs::pointer::ContentHash;

const TEXTS: &str = "text";
const LISTS: &str = "lists";
const STAGING: &str = "staging";

fn fresh(project_id: &str, kind: &str, name: &str) -> io::Result<String> {
    Ok(format!("{project_id}/{kind}/{}/{name}-{}", &name[..2], ws_shared::random::hex::<6>()?))
}

/// For content as one object.
pub fn new_key(project_id: &str, oid: ContentHash) -> io::Result<String> {
    fresh(project_id, "lfs", &oid.to_string())
}

pub fn new_text_key(project_id: &str, source: ContentHash) -> io::Result<String> {
    fresh(project_id, TEXTS, &source.to_string())
}

pub fn new_pack_key(project_id: &str, pack: PackId) -> io::Result<String> {
    fresh(project_id, "packs", &pack.to_string())
}

/// The key says all that a record must say of a list, as an older server drops what it does not know from a record.
pub fn new_list_key(project_id: &str, oid: ContentHash, size: usize) -> io::Result<String> {
    Ok(format!("{}-{size}", fresh(project_id, LISTS, &oid.to_string())?))
}

fn kind_of(key: &str) -> &str {
    key.split('/').nth(1).unwrap_or_default()
}

fn name_in(key: &str) -> Option<&str> {
    key.rsplit('/').next()?.split('-').next()
}

pub fn is_text_key(key: &str) -> bool {
    kind_of(key) == TEXTS
}

/// None unless it is the key of a list of chunks.
pub fn list_size(key: &str) -> Option<u64> {
    key.rsplit('-').next().filter(|_| kind_of(key) == LISTS)?.parse().ok()
}

/// For a text, the hash of its source.
pub fn hash_in(key: &str) -> Option<ContentHash> {
    ContentHash::from_hex(name_in(key)?.as_bytes())
}

pub fn pack_in(key: &str) -> Option<PackId> {
    PackId::from_hex(name_in(key)?)
}

/// Where an upload waits until it is checked.
pub fn staged(key: &str) -> String {
    key.replacen(&format!("/{}/", kind_of(key)), &format!("/{STAGING}/"), 1)
}

pub fn is_staged(key: &str) -> bool {
    kind_of(key) == STAGING
}
