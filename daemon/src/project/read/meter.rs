//! How many stored bytes each version adds to those before it.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use ws_shared::chunks::pack::index_bytes;
use ws_shared::lfs::pointer::Pointer;

use crate::storage::Storage;
use crate::storage::chunked::unless_broken;
use crate::storage::database::Content;

const READS_AT_ONCE: usize = 16;

/// For each pointer, the bytes that are stored for it and for none that comes before it.
pub async fn added_bytes(storage: &Storage, project_id: &str, pointers: &[Pointer]) -> Result<Vec<u64>> {
    let mut contents = storage.records.contents(project_id, Vec::from_iter(pointers.iter().map(|it| it.oid))).await?;
    let firsts: Vec<_> = pointers.iter().map(|pointer| contents.remove(pointer).map(|content| content.value)).collect();
    let read = |content: Option<Content>| async move {
        let own = content.as_ref().map_or(0, |content| content.stored_bytes());
        let Some(content) = content.filter(|content| content.is_chunked()) else { return Ok((own, Vec::new())) };
        anyhow::Ok((
            own,
            unless_broken(storage.read_list(content.pointer.oid, &content.key).await)?.unwrap_or_default(),
        ))
    };
    let mut lists = stream::iter(firsts).map(read).buffered(READS_AT_ONCE);
    let (mut counted, mut packs, mut added) = (HashSet::new(), HashMap::new(), Vec::new());
    while let Some((own, mut addresses)) = lists.try_next().await? {
        addresses.retain(|address| counted.insert(*address));
        let new: HashSet<_> =
            addresses.iter().map(|address| address.pack).filter(|id| !packs.contains_key(id)).collect();
        let loaded = storage.indexes(project_id, new).await?.packs;
        let indexes: u64 = loaded.values().map(|pack| index_bytes(pack.chunks.len())).sum();
        packs.extend(loaded);
        let chunks = addresses.iter().filter_map(|address| packs.get(&address.pack)?.chunk(address.number));
        added.push(own + indexes + chunks.map(|chunk| u64::from(chunk.entry.stored)).sum::<u64>());
    }
    Ok(added)
}
