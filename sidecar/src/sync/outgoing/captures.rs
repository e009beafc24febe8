//! Units in the making. A capture has its place in the queue from the start, and joins it when its last file is read.

use std::collections::BTreeMap;

use ws_shared::path::WsPath;

use crate::folder::THREADS;
use crate::folder::sample::Urgency;
use crate::state::Source;
use crate::sync::decide::PATIENCE;

use super::read::{Read, Reading};

/// A larger file is read apart from the small ones, and only by one capture at a time.
pub const SMALL_FILE: u64 = 4 << 20;
/// Reading and sending more takes longer than `PATIENCE`, so nothing waits for it at all.
const WORTH_WAITING_BYTES: u64 = 256 << 20;
const FILES_FOR_A_WORKER: usize = 64;

#[derive(Default)]
pub struct Purpose {
    pub message: Option<String>,
    pub confirms_deletes: bool,
    /// Its edits belong to the unit of a `wsctl run`.
    pub is_of_run: bool,
}

pub struct Item {
    pub urgency: Urgency,
    /// A rule ignores its path, and it came there from a synced one.
    pub is_moved_here: bool,
    pub reading: Option<Reading>,
    size: u64,
}

pub struct Capture {
    pub purpose: Purpose,
    pub items: BTreeMap<Source, Item>,
    /// Mount points where files have gone or changed with a change of volume.
    pub changed_volumes: Vec<WsPath>,
    patient_until: u64,
    unread: usize,
}

/// A capture that is being put together.
pub struct Draft {
    capture: Capture,
    small: Vec<Read>,
    large: Vec<Read>,
}

impl Draft {
    pub fn new(purpose: Purpose, now: u64) -> Self {
        let capture = Capture {
            purpose,
            items: BTreeMap::new(),
            changed_volumes: Vec::new(),
            patient_until: now + PATIENCE,
            unread: 0,
        };
        Self { capture, small: Vec::new(), large: Vec::new() }
    }

    pub fn note_changed_volumes(&mut self, points: Vec<WsPath>) {
        self.capture.changed_volumes = points;
    }

    /// For a file that needs no worker.
    pub fn add_known(&mut self, source: Source, urgency: Urgency, reading: Reading) {
        self.capture.items.insert(source, Item { urgency, is_moved_here: false, reading: Some(reading), size: 0 });
    }

    pub fn add(&mut self, read: Read, size: u64, is_moved_here: bool) {
        self.capture
            .items
            .insert(read.source.clone(), Item { urgency: read.urgency, is_moved_here, reading: None, size });
        self.capture.unread += 1;
        if size > SMALL_FILE { &mut self.large } else { &mut self.small }.push(read);
    }
}

/// Deals out like cards, so that each worker gets some of every size.
fn deal(reads: Vec<Read>, fewest_each: usize) -> Vec<Vec<Read>> {
    let count = reads.len().div_ceil(fewest_each).min(*THREADS);
    let mut hands: Vec<_> = (0..count).map(|_| Vec::new()).collect();
    reads.into_iter().enumerate().for_each(|(position, read)| hands[position % count].push(read));
    hands
}

/// By the key of the unit that each will be.
#[derive(Default)]
pub struct Captures(BTreeMap<u64, Capture>);

impl Captures {
    /// Returns the work for each worker.
    pub fn start(&mut self, key: u64, Draft { mut capture, small, large }: Draft) -> Vec<Vec<Read>> {
        if capture.items.values().map(|item| item.size).fold(0, u64::saturating_add) > WORTH_WAITING_BYTES {
            capture.patient_until = 0;
        }
        self.0.insert(key, capture);
        deal(small, FILES_FOR_A_WORKER).into_iter().chain(deal(large, 1)).collect()
    }

    pub fn take_readings(&mut self, key: u64, readings: Vec<(Reading, Source)>) {
        let Some(capture) = self.0.get_mut(&key) else { return };
        for (reading, source) in readings {
            if let Some(item) = capture.items.get_mut(&source) {
                (item.reading, capture.unread) = (Some(reading), capture.unread - 1);
            }
        }
    }

    pub fn take_complete(&mut self) -> Option<(u64, Capture)> {
        self.0.extract_if(.., |_, capture| capture.unread == 0).next()
    }

    /// Takes a file out of its capture, and returns that one's key. What a worker finds in it is dropped.
    pub fn abandon(&mut self, source: &Source) -> Option<u64> {
        self.0.iter_mut().find_map(|(key, capture)| {
            capture.unread -= usize::from(capture.items.remove(source)?.reading.is_none());
            Some(*key)
        })
    }

    pub fn confirm_deletes(&mut self) {
        self.0.values_mut().for_each(|capture| capture.purpose.confirms_deletes = true);
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.0.values().flat_map(|capture| capture.items.keys())
    }

    pub fn has(&self, source: &Source) -> bool {
        self.0.values().any(|capture| capture.items.contains_key(source))
    }

    /// Whether it is a large file that a worker is still reading.
    pub fn is_slow_on(&self, source: &Source) -> bool {
        let mut items = self.0.values().filter_map(|capture| capture.items.get(source));
        items.any(|item| item.size > SMALL_FILE && item.reading.is_none())
    }

    /// Whether it is in a capture that later work still waits for.
    pub fn is_awaited_on(&self, source: &Source, now: u64) -> bool {
        self.0.values().any(|capture| now < capture.patient_until && capture.items.contains_key(source))
    }

    /// The key of the first capture that later work still waits for, and until when.
    pub fn first_awaited(&self, now: u64) -> Option<(u64, u64)> {
        self.0.iter().map(|(key, capture)| (*key, capture.patient_until)).find(|(_, until)| now < *until)
    }

    pub fn first_key(&self) -> Option<u64> {
        self.0.keys().next().copied()
    }

    pub fn has_one_of_run(&self) -> bool {
        self.0.values().any(|capture| capture.purpose.is_of_run)
    }
}
