//! A first attach: nothing is replaced, so whole folders land at once, with no record for each file. It runs on a worker.
//!
//! After a crash the index lacks what was moved in. The first scan finds those files equal to the head, and takes them up.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;

use anyhow::Result;
use parking_lot::Mutex;
use ws_shared::git::tree::Snapshot;
use ws_shared::git::{self, Mode, ObjectId, Version, pack};
use ws_shared::lfs::pointer::{MAX_POINTER_BYTES, Pointer};
use ws_shared::path::WsPath;

use crate::folder::{Place, Slot, StagedTree, THREADS};
use crate::state::{Entry, Form};
use crate::sync::context::{Disk, HydrationRules};
use crate::sync::decide::landing::form;

/// Fewer land quickly enough one by one.
pub const FEWEST_FILES: usize = 200;
const BATCH_BYTES: u64 = 1 << 20;

/// Files of one folder, with their size and compressed content.
type Batch = Vec<(WsPath, Version, Form, u64, Vec<u8>)>;

pub struct Fill {
    pub number: Slot,
    pub tree: ObjectId,
    pub hydration: Arc<HydrationRules>,
}

fn top_of(path: &WsPath) -> &str {
    path.ancestors().next().unwrap_or(path.as_str())
}

impl Fill {
    /// Returns the files that are in place, in order. What it leaves out, or cannot write, lands in the usual way.
    pub fn run(&self, disk: &Disk, paths: &[WsPath]) -> Result<Vec<(WsPath, Entry)>> {
        let taken: BTreeSet<_> = disk.folder.list("")?.into_iter().map(|(name, _)| name).collect();
        let free: Vec<_> = paths.iter().filter(|path| !taken.contains(top_of(path).as_bytes())).collect();
        let Some(Ok(staged)) = (!free.is_empty()).then(|| disk.folder.staged_tree(self.number)) else {
            return Ok(Vec::new());
        };
        // This flushes the stored head too. Without it the files would join anew, and undo others' deletions.
        let Ok(mut written) = staged.flushing(|| self.write_files(disk, &staged, free))?? else {
            return Ok(Vec::new());
        };
        disk.folder.check_in_place()?;
        written.sort_unstable_by(|left, right| left.0.cmp(&right.0));
        let mut left_out = BTreeSet::new();
        for group in written.chunk_by_mut(|left, right| top_of(&left.0) == top_of(&right.0)) {
            let (path, entry) = &mut group[0];
            let before = staged.stat(top_of(path)).ok().map(|stat| stat.stamp_across_rename());
            if !disk.objects.is_open() || staged.move_out(top_of(path)).is_err() {
                left_out.insert(top_of(path).to_owned());
            } else if path.as_str() == top_of(path) {
                // A rename changes the stamp of the file itself. RACE: so may a write that has come since.
                let now = disk.folder.stat(Place::Path(path)).ok().flatten();
                entry.stamp = now
                    .filter(|stat| Some(stat.stamp_across_rename()) == before)
                    .map(|stat| stat.stamp())
                    .unwrap_or_default();
            }
        }
        staged.flush_moves()?;
        written.retain(|(path, _)| !left_out.contains(top_of(path)));
        Ok(written)
    }

    /// This thread reads the objects, and others write the files. The inner error is the folder's.
    fn write_files(
        &self,
        disk: &Disk,
        staged: &StagedTree,
        paths: Vec<&WsPath>,
    ) -> Result<io::Result<Vec<(WsPath, Entry)>>> {
        let (sender, batches) = sync_channel::<Batch>(*THREADS * 2);
        let batches = Mutex::new(batches);
        let next = || batches.lock().recv().ok();
        let write = || {
            let mut outcome = Ok(Vec::new());
            // After a failure it only empties the channel, so that the reader never waits for nobody.
            while let Some(batch) = next() {
                outcome = outcome.and_then(|mut written: Vec<_>| {
                    written.extend(write_batch(staged, batch)?);
                    Ok(written)
                });
            }
            outcome
        };
        std::thread::scope(|scope| {
            let writers: Vec<_> = (0..*THREADS).map(|_| scope.spawn(write)).collect();
            let read = self.read_batches(disk, paths, move |batch| drop(sender.send(batch)));
            let written =
                writers.into_iter().map(|writer| writer.join().map_err(|_| io::Error::other("a writer panicked"))?);
            let written = written.collect::<io::Result<Vec<_>>>();
            read.map(|()| written.map(|parts| parts.concat()))
        })
    }

    fn read_batches(&self, Disk { objects, .. }: &Disk, paths: Vec<&WsPath>, send: impl Fn(Batch)) -> Result<()> {
        let (mut head, mut batch, mut bytes) = (Snapshot::new(self.tree), Batch::new(), 0);
        for path in paths {
            let Some(version) = head.file(objects, path.as_str())?.filter(|version| !version.is_link()) else {
                continue;
            };
            let (_, size, deflated) = objects.deflated(version.id)?.ok_or(git::Error::Missing(version.id))?;
            let small =
                (size <= MAX_POINTER_BYTES as u64).then(|| pack::inflate(&mut deflated.as_slice(), size as usize));
            let pointer = small.transpose()?.and_then(|blob| Pointer::parse(&blob));
            let form = form(None, version, pointer.map(|pointer| self.hydration.cover(path, pointer)), None);
            if pointer.is_some() && form == Form::Content {
                continue;
            }
            if bytes > BATCH_BYTES || batch.last().is_some_and(|last| last.0.split().0 != path.split().0) {
                send(std::mem::take(&mut batch));
                bytes = 0;
            }
            bytes += size + 4096;
            batch.push((path.clone(), version, form, size, deflated));
        }
        send(batch);
        Ok(())
    }
}

fn write_batch(staged: &StagedTree, batch: Batch) -> io::Result<impl Iterator<Item = (WsPath, Entry)>> {
    let stats = staged.write(batch.iter().map(|(path, version, _, size, deflated)| {
        let content = pack::inflate(&mut deflated.as_slice(), *size as usize).map_err(io::Error::other)?;
        Ok((path, content, version.mode == Mode::Executable))
    }))?;
    Ok(batch.into_iter().zip(stats).map(|((path, version, form, ..), stat)| {
        (path, Entry { version, form, stamp: stat.stamp(), racy: !stat.has_fine_times() })
    }))
}
