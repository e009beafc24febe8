//! A database in use is queued as snapshots, each a whole copy. Of those that wait for one path only the first and the
//! last stay. The edit of one that is gone is folded into the next, as for any file that changed before its upload.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use ws_shared::chunks::SMALLEST_BINARY;
use ws_shared::lfs::pointer::Pointer;

use super::queue::Queue;
use crate::state::Form;
use crate::sync::context::Context;

const SHORTEST_CHAIN: usize = 3;

/// One edit in the chain of a path.
struct Step {
    content: Option<Pointer>,
    /// Its unit need not be saved as it was made.
    may_fold: bool,
}

fn superseded_in<'a>(chains: impl Iterator<Item = &'a Vec<Step>>) -> Vec<Pointer> {
    let (mut spare, mut needed) = (HashSet::new(), HashSet::new());
    for chain in chains {
        for (position, step) in chain.iter().enumerate() {
            let is_followed = chain.get(position + 1).is_some_and(|next| next.content.is_some() && next.may_fold);
            (if position > 0 && is_followed && step.may_fold { &mut spare } else { &mut needed }).extend(step.content);
        }
    }
    spare.difference(&needed).copied().filter(|pointer| pointer.size >= SMALLEST_BINARY).collect()
}

/// Those in the cache that can go.
pub fn superseded(cx: &Context, queue: &Queue) -> Result<Vec<Pointer>> {
    let cached = if queue.units().len() < SHORTEST_CHAIN { HashSet::new() } else { cx.disk.cache.list()? };
    let mut chains = HashMap::<_, Vec<_>>::new();
    for unit in queue.units().values().take_while(|_| cached.len() >= SHORTEST_CHAIN) {
        for queued in &unit.edits {
            let may_fold = unit.atomic.is_none() && unit.claim.is_none() && queued.to_form == Form::Content;
            chains.entry(&queued.source).or_default().push(Step { content: cx.pointer(queued.edit.to)?, may_fold });
        }
    }
    Ok(superseded_in(chains.values()).into_iter().filter(|pointer| cached.contains(&pointer.oid)).collect())
}
