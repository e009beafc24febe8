//! Writing very many files into a staged tree, on several threads, and flushing them.

use std::io;
use std::sync::mpsc::{SyncSender, sync_channel};

use anyhow::Result;
use parking_lot::Mutex;
use ws_shared::git::{Mode, Version, pack};
use ws_shared::path::WsPath;

use crate::folder::{StagedTree, THREADS};
use crate::state::{Entry, Form};

/// What a file costs besides its content.
pub const BLOCK_BYTES: usize = 4096;
const BUNDLE_BYTES: usize = 1 << 20;

pub enum Content {
    Plain(Vec<u8>),
    /// With the size that it inflates to.
    Deflated(Vec<u8>, usize),
}

impl Content {
    fn size(&self) -> usize {
        match self {
            Self::Plain(data) => data.len(),
            Self::Deflated(_, size) => *size,
        }
    }

    fn into_plain(self) -> io::Result<Vec<u8>> {
        match self {
            Self::Plain(data) => Ok(data),
            Self::Deflated(deflated, size) => pack::inflate(&mut deflated.as_slice(), size).map_err(io::Error::other),
        }
    }
}

/// Files of one folder, for one thread.
#[derive(Default)]
struct Bundle {
    files: Vec<(WsPath, Version, Form)>,
    contents: Vec<Content>,
    bytes: usize,
}

pub struct Writers {
    sender: SyncSender<Bundle>,
    next: Bundle,
}

impl Writers {
    pub fn write(&mut self, path: WsPath, version: Version, form: Form, content: Content) {
        let is_elsewhere = self.next.files.last().is_some_and(|(last, ..)| last.split().0 != path.split().0);
        if is_elsewhere || self.next.bytes > BUNDLE_BYTES {
            self.send();
        }
        self.next.bytes += content.size() + BLOCK_BYTES;
        self.next.files.push((path, version, form));
        self.next.contents.push(content);
    }

    fn send(&mut self) {
        self.sender.send(std::mem::take(&mut self.next)).ok();
    }
}

/// Writes what `supply` gives on this thread. Returns those files in no order, or none if the folder has failed.
pub fn write(
    staged: &StagedTree,
    supply: impl FnOnce(&mut Writers) -> Result<()>,
) -> Result<Option<Vec<(WsPath, Entry)>>> {
    let (sender, bundles) = sync_channel(*THREADS * 2);
    let bundles = Mutex::new(bundles);
    let next = || bundles.lock().recv().ok();
    let write = || {
        let mut outcome = Some(Vec::new());
        // After a failure it only empties the channel, so that the supply never waits for nobody.
        while let Some(bundle) = next() {
            outcome = outcome.and_then(|mut written| {
                written.extend(write_bundle(staged, bundle).ok()?);
                Some(written)
            });
        }
        outcome
    };
    staged.flushing(|| {
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..*THREADS).map(|_| scope.spawn(write)).collect();
            let mut writers = Writers { sender, next: Bundle::default() };
            let supplied = supply(&mut writers).map(|()| writers.send());
            drop(writers);
            let parts: Vec<_> = threads.into_iter().map(|thread| thread.join().ok().flatten()).collect();
            supplied.map(|()| parts.into_iter().collect::<Option<Vec<_>>>().map(|parts| parts.concat()))
        })
    })?
}

fn write_bundle(staged: &StagedTree, Bundle { files, contents, .. }: Bundle) -> io::Result<Vec<(WsPath, Entry)>> {
    let stats = staged
        .write((files.iter().zip(contents)).map(|((path, version, _), content)| {
            Ok((path, content.into_plain()?, version.mode == Mode::Executable))
        }))?;
    let entries = files.into_iter().zip(stats).map(|((path, version, form), stat)| {
        (path, Entry { version, form, stamp: stat.stamp(), racy: !stat.has_fine_times() })
    });
    Ok(entries.collect())
}
