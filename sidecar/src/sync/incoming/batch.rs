//! Landing changes whole and in order. All that is behind is planned at one moment, as one batch. It waits for its large
//! content and then lands together, and the next batch is planned only after that.
//!
//! A batch keeps the versions that it was planned with, so a head that moves faster than content arrives cannot starve it.

use std::collections::HashSet;

use ws_shared::git::Version;
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;

use super::landing::{Landing, Wish};
use super::plan::Swap;
use crate::folder::cache::Cache;

/// How long a batch that makes no progress holds back its own small files, and later changes.
const STALL: u64 = 10_000;
const POLL: u64 = 1000;

#[derive(Default)]
pub struct Batch {
    /// Those that may not have landed yet. None once the next batch may be planned.
    paths: Vec<WsPath>,
    /// Until their content is here.
    waiting: Vec<Swap>,
    missing: HashSet<Pointer>,
    /// How much of the missing content was here at the last look.
    bytes: u64,
    looked_at: u64,
    moved_at: u64,
    /// Content that has stalled a batch once. Its files land whenever it comes.
    late: HashSet<Pointer>,
}

impl Batch {
    pub fn is_open(&self) -> bool {
        !self.paths.is_empty()
    }

    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Whether it belongs in a batch. A discard or a change of form is nobody's change.
    pub fn takes(&self, swap: &Swap) -> bool {
        let is_news = swap.new.map(|(version, _)| version) != swap.basis.entry.map(|entry| entry.version);
        is_news && !swap.discards() && swap.content.is_none_or(|pointer| !self.late.contains(&pointer))
    }

    pub fn open(&mut self, swaps: Vec<Swap>, now: u64) {
        self.paths = swaps.iter().map(|swap| swap.path.clone()).collect();
        self.missing = swaps.iter().filter_map(|swap| swap.content).collect();
        (self.waiting, self.bytes, self.looked_at, self.moved_at) = (swaps, 0, now, now);
    }

    pub fn note_progress(&mut self, now: u64) {
        self.moved_at = now;
    }

    /// Takes out the swaps that someone has since asked to be otherwise.
    pub fn take_overruled(&mut self, landing: &Landing) -> Vec<Swap> {
        let is_overruled = |swap: &mut Swap| match landing.wish_for(&swap.path) {
            wish if wish == swap.basis.wish => false,
            Some(wish @ (Wish::KeepContent | Wish::Convert(_) | Wish::Open))
                if swap.new.is_some_and(|(_, form)| form == wish.form()) =>
            {
                swap.basis.wish = Some(wish);
                false
            }
            _ => true,
        };
        let overruled: Vec<_> = self.waiting.extract_if(.., is_overruled).collect();
        if !overruled.is_empty() {
            let needed: HashSet<_> = self.waiting.iter().filter_map(|swap| swap.content).collect();
            self.missing.retain(|pointer| needed.contains(pointer));
        }
        overruled
    }

    /// The content that is neither here nor on its way, with its versions.
    pub fn lacking(&mut self, cache: &Cache, is_awaited: impl Fn(&Pointer) -> bool) -> Vec<(Version, Pointer)> {
        let count = self.missing.len();
        self.missing.retain(|pointer| is_awaited(pointer) || !cache.has(*pointer));
        if self.missing.len() < count {
            self.bytes = u64::MAX;
        }
        let wanted = self.waiting.iter().filter_map(Swap::needs);
        wanted.filter(|(_, pointer)| self.missing.contains(pointer) && !is_awaited(pointer)).collect()
    }

    /// All its swaps, once their content is here or has stalled.
    pub fn take_ready(&mut self, cache: &Cache, now: u64) -> Vec<Swap> {
        if now >= self.looked_at + POLL {
            let bytes = self.missing.iter().map(|pointer| cache.bytes_of(*pointer)).sum();
            if std::mem::replace(&mut self.bytes, bytes) != bytes {
                self.moved_at = now;
            }
            self.looked_at = now;
        }
        if !self.is_waiting() || !self.missing.is_empty() && now < self.moved_at + STALL {
            return Vec::new();
        }
        self.late.extend(self.missing.drain());
        self.moved_at = now;
        std::mem::take(&mut self.waiting)
    }

    /// For when its plan cannot be carried out.
    pub fn give_up(&mut self) -> Vec<Swap> {
        self.missing.clear();
        std::mem::take(&mut self.waiting)
    }

    /// Lets the next batch be planned, if this one has landed or is stuck on the disk.
    pub fn close_if_over(&mut self, landing: &Landing, now: u64) {
        while self.paths.pop_if(|path| !landing.is_path_under_way(path)).is_some() {}
        if !self.is_waiting() && now >= self.moved_at + STALL {
            self.paths.clear();
        }
        if landing.paths().next().is_none() {
            self.late.clear();
        }
    }

    pub fn contents(&self) -> impl Iterator<Item = Pointer> {
        self.waiting.iter().filter_map(|swap| swap.content)
    }

    /// The head may have left these by now.
    pub fn versions(&self) -> impl Iterator<Item = Version> {
        self.waiting.iter().filter_map(|swap| Some(swap.new?.0))
    }

    pub fn deadline(&self) -> Option<u64> {
        self.is_open().then(|| if self.is_waiting() { self.looked_at + POLL } else { self.moved_at + STALL })
    }
}
