//! Which files in the folder are likely to have chunks of content that is to be downloaded.

use std::collections::{HashMap, HashSet};

use ws_shared::chunks::{SMALLEST_BINARY, SMALLEST_TEXT};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;

use super::inventory::Inventory;
use super::landing::Landing;
use crate::state::{Form, Source};
use crate::sync::context::Context;
use crate::sync::transfers::Download;

/// Files that are tried only because their size is near.
const GUESSES: usize = 3;
const MOST_LEAVING: usize = 256;

/// First the files that it replaces, then those that it is `merged_with`, then those of about its size.
pub fn find(
    cx: &Context,
    inventory: &Inventory,
    landing: &Landing,
    wanted: Vec<Pointer>,
    merged_with: &[Source],
) -> Vec<Download> {
    let may_be_chunked: HashSet<_> = wanted.iter().copied().filter(|pointer| pointer.size >= SMALLEST_TEXT).collect();
    let is_hydrated = |path: &WsPath| cx.entry(path).is_some_and(|entry| entry.form == Form::Content);
    let (mut replaced, mut by_size) = (HashMap::new(), Vec::new());
    if !may_be_chunked.is_empty() {
        for (path, pointer) in inventory.large().iter().filter(|(path, _)| is_hydrated(path)) {
            replaced.extend(may_be_chunked.contains(pointer).then_some((*pointer, path)));
            by_size.push((pointer.size, path));
        }
        // One that was moved and changed at once is in the head no more.
        let leaving = landing.paths().take(MOST_LEAVING).filter(|path| !inventory.large().contains_key(*path));
        by_size.extend(leaving.filter(|path| is_hydrated(path)).filter_map(|path| Some((cx.stat(path)?.size, path))));
        by_size.retain(|(size, _)| *size >= SMALLEST_BINARY / 2);
        by_size.sort_unstable();
    }
    let download = |pointer: Pointer| {
        let (own, middle) =
            (replaced.get(&pointer).copied(), by_size.partition_point(|(size, _)| *size < pointer.size));
        let mut near = by_size[middle.saturating_sub(GUESSES)..by_size.len().min(middle + GUESSES + 1)].to_vec();
        near.retain(|(_, path)| pointer.size >= SMALLEST_BINARY && Some(*path) != own);
        near.sort_by_key(|(size, _)| size.abs_diff(pointer.size));
        let source = |path: &WsPath| Source::Path(path.clone());
        let mut lenders: Vec<_> =
            own.map(source).into_iter().chain(merged_with.iter().take(GUESSES).cloned()).collect();
        lenders.extend(near.iter().take(GUESSES).map(|(_, path)| source(path)));
        lenders.dedup();
        Download { pointer, lenders }
    };
    wanted.into_iter().map(download).collect()
}
