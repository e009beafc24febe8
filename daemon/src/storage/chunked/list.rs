//! The blob that says which chunks a content is made of.
//!
//! It is `WSCL`, the format's version in four bytes, the content's SHA-256, a `List` message, and a hash of all that.

use std::io::Cursor;

use anyhow::{Result, ensure};
use prost::Message;
use ws_shared::chunks::protocol::{List, Run};
use ws_shared::chunks::{Address, hash_of};
use ws_shared::lfs::pointer::{ContentHash, Pointer};

use super::Broken;
use crate::storage::Storage;
use crate::storage::blobs::{list_size, new_list_key, pieces_of, read_start};

const HEADER: &[u8] = b"WSCL\0\0\0\x01";

fn encode(oid: ContentHash, addresses: &[Address]) -> Vec<u8> {
    let list = List { runs: Run::all_of(addresses.iter().copied().map(Some)) };
    let body = [HEADER, &oid.0, &list.encode_to_vec()].concat();
    [&body[..], &hash_of(&body)].concat()
}

fn parse(oid: ContentHash, blob: &[u8]) -> Option<Vec<Address>> {
    let (body, _) = blob.split_last_chunk().filter(|(body, hash)| hash_of(body) == **hash)?;
    List::decode(body.strip_prefix(HEADER)?.strip_prefix(&oid.0)?).ok()?.addresses()
}

impl Storage {
    /// Returns its key.
    pub async fn write_list(&self, project_id: &str, oid: ContentHash, addresses: &[Address]) -> Result<String> {
        let blob = encode(oid, addresses);
        let (key, expected) = (new_list_key(project_id, oid, blob.len())?, Pointer::of_bytes(&blob).into());
        ensure!(self.blobs.write(&key, expected, pieces_of(Cursor::new(blob))).await?, "a list changed in memory");
        Ok(key)
    }

    pub async fn read_list(&self, oid: ContentHash, key: &str) -> Result<Vec<Address>> {
        let blob = read_start(&*self.blobs, key, list_size(key).unwrap_or_default()).await?;
        Ok(blob.and_then(|blob| parse(oid, &blob)).ok_or(Broken::List)?)
    }
}
