//! A first attach: nothing is replaced, so whole folders land at once, with no intent for each file.
//!
//! After a crash the index lacks what was moved in. The first scan finds those files equal to the head, and takes them up.

use std::collections::BTreeSet;
use std::io;
use std::sync::mpsc::sync_channel;

use anyhow::Result;
use parking_lot::Mutex;
use ws_shared::git::tree::Snapshot;
use ws_shared::git::{self, Mode, Version, pack};
use ws_shared::lfs::pointer::{MAX_POINTER_BYTES, Pointer};
use ws_shared::path::WsPath;

use super::Engine;
use crate::folder::{Nursery, Place, Stat, THREADS};
use crate::state::{Durability, Entry, Form};

/// Fewer land quickly enough one by one.
const FEWEST_FILES: usize = 200;
const BATCH_BYTES: u64 = 1 << 20;

/// Files of one folder, with their size and compressed content.
type Batch = Vec<(WsPath, Version, Form, u64, Vec<u8>)>;

fn top_of(path: &WsPath) -> &str {
    path.ancestors().next().unwrap_or(path.as_str())
}

fn entry_of(version: Version, form: Form, stat: &Stat) -> Entry {
    Entry { version, form, stamp: stat.stamp(), racy: !stat.has_fine_times() }
}

impl Engine {
    /// What it leaves out, or cannot write, lands in the usual way.
    pub(super) fn fill(&mut self) -> Result<()> {
        let is_fresh = self.state.queue.is_empty() && self.state.diverted.is_empty() && !self.is_paused();
        // A file system without exchange cannot refuse to rename over an empty folder either.
        if !is_fresh || self.landing.behind.len() < FEWEST_FILES || !self.folder.abilities.exchange {
            return Ok(());
        }
        let folder = self.folder.clone();
        let taken: BTreeSet<_> = folder.list("")?.into_iter().map(|(name, _)| name).collect();
        let free = self.landing.behind.keys().filter(|path| !taken.contains(top_of(path).as_bytes()));
        let paths: Vec<_> = free.cloned().collect();
        let Some(Ok(nursery)) = (!paths.is_empty()).then(|| folder.nursery()) else { return Ok(()) };
        let written = nursery.flushing(|| {
            let written = self.write_files(&nursery, paths)?;
            // The head is flushed with its files. Without it they would join anew, and undo others' deletions.
            self.commit(Durability::Process).map(|()| written)
        });
        let Ok(mut written) = written?? else { return Ok(()) };
        self.check_in_place()?;
        written.sort_unstable_by(|left, right| left.0.cmp(&right.0));
        for group in written.chunk_by(|left, right| top_of(&left.0) == top_of(&right.0)) {
            let top = top_of(&group[0].0);
            let before = nursery.stat(top).ok().map(|stat| stat.stamp_across_rename());
            if nursery.move_out(top).is_err() {
                continue;
            }
            for (path, mut entry) in group.iter().cloned() {
                // A rename changes the stamp of the file itself. RACE: so may a write that has come since.
                if path.as_str() == top {
                    let now = folder.stat(Place::Path(&path)).ok().flatten();
                    entry.stamp = now
                        .filter(|stat| Some(stat.stamp_across_rename()) == before)
                        .map(|stat| stat.stamp())
                        .unwrap_or_default();
                }
                self.landing.behind.remove(&path);
                self.note_landed(&path);
                self.state.index.insert(path, entry);
            }
        }
        nursery.flush_moves()?;
        // It has read every tree, and would keep them all.
        self.head = Snapshot::new(self.head.root());
        self.commit(Durability::Process)
    }

    /// This thread reads the objects, and others write the files. The inner error is the folder's.
    fn write_files(&mut self, nursery: &Nursery, paths: Vec<WsPath>) -> Result<io::Result<Vec<(WsPath, Entry)>>> {
        let (sender, batches) = sync_channel::<Batch>(*THREADS * 2);
        let batches = Mutex::new(batches);
        let next = || batches.lock().recv().ok();
        let write = || {
            let mut outcome = Ok(Vec::new());
            // After a failure it only empties the channel, so that the reader never waits for nobody.
            while let Some(batch) = next() {
                outcome = outcome.and_then(|mut written: Vec<_>| {
                    let stats = nursery.write(batch.iter().map(|(path, version, _, size, deflated)| {
                        let content =
                            pack::inflate(&mut deflated.as_slice(), *size as usize).map_err(io::Error::other)?;
                        Ok((path, content, version.mode == Mode::Executable))
                    }))?;
                    written.extend(
                        batch
                            .into_iter()
                            .zip(stats)
                            .map(|((path, version, form, ..), stat)| (path, entry_of(version, form, &stat))),
                    );
                    Ok(written)
                });
            }
            outcome
        };
        std::thread::scope(|scope| {
            let writers: Vec<_> = (0..*THREADS).map(|_| scope.spawn(write)).collect();
            let read = self.read_batches(paths, move |batch| drop(sender.send(batch)));
            let written =
                writers.into_iter().map(|writer| writer.join().map_err(|_| io::Error::other("a writer panicked"))?);
            let written = written.collect::<io::Result<Vec<_>>>();
            read.map(|()| written.map(|parts| parts.concat()))
        })
    }

    fn read_batches(&mut self, paths: Vec<WsPath>, send: impl Fn(Batch)) -> Result<()> {
        let (mut batch, mut bytes) = (Batch::new(), 0);
        for path in paths {
            let Some(version) = self.head_file(&path)?.filter(|version| !version.is_link()) else { continue };
            let (_, size, deflated) =
                self.state.objects.deflated(version.id)?.ok_or(git::Error::Missing(version.id))?;
            let small =
                (size <= MAX_POINTER_BYTES as u64).then(|| pack::inflate(&mut deflated.as_slice(), size as usize));
            let pointer = small.transpose()?.and_then(|blob| Pointer::parse(&blob));
            let form = self.form_for(&path, version, pointer);
            if pointer.is_some() && form == Form::Content {
                continue;
            }
            if bytes > BATCH_BYTES || batch.last().is_some_and(|last| last.0.split().0 != path.split().0) {
                send(std::mem::take(&mut batch));
                bytes = 0;
            }
            bytes += size + 4096;
            batch.push((path, version, form, size, deflated));
        }
        send(batch);
        Ok(())
    }
}
