//! Landing by exchange: stage, record the intent, swap, and keep what was displaced.

use std::collections::HashMap;
use std::fs::File;
use std::io;

use anyhow::Result;
use ws_shared::git::{Kind, Mode, Objects, Version};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::WsPath;

use super::land::Wait;
use super::reading::Reading;
use super::{Engine, Point};
use crate::folder::sample::Urgency;
use crate::folder::{Place, Slot, Staged, Stat, is_absent};
use crate::state::{Displaced, Durability, Entry, Form, Intent, Source};

pub struct Swap {
    pub path: WsPath,
    pub old: Option<Entry>,
    pub on_disk: Option<Stat>,
    pub new: Option<(Version, Form)>,
    /// What to take from the cache, if the file is hydrated.
    pub content: Option<Pointer>,
    /// The path is at the head afterwards.
    pub is_final: bool,
    pub discards: bool,
}

impl Engine {
    pub(super) fn swap_all(&mut self, mut swaps: Vec<Swap>) -> Result<()> {
        if swaps.is_empty() {
            return Ok(());
        }
        // Deletions go first, so that a file can take a folder's place and a folder a file's.
        swaps.sort_by_key(|swap| swap.new.is_some());
        let mut uses = HashMap::<_, usize>::new();
        swaps.iter().filter_map(|swap| swap.content).for_each(|pointer| *uses.entry(pointer).or_default() += 1);
        let mut staged = Vec::new();
        for swap in swaps {
            let slot = self.state.next_number();
            let is_last_use = swap.content.and_then(|pointer| uses.get_mut(&pointer)).is_some_and(|left| {
                *left -= 1;
                *left == 0
            });
            match self.stage(slot, &swap, is_last_use && self.state.queue.is_empty())? {
                Ok(new) => {
                    // Discarding may take out a file that the index does not know. Its version is never used then.
                    let known = swap.old.or(new).unwrap_or(Entry::unverified(
                        Version { mode: Mode::File, id: ws_shared::git::ObjectId::EMPTY_BLOB },
                        Form::Content,
                    ));
                    let old = swap.on_disk.map(|stat| Entry { stamp: stat.stamp_across_rename(), ..known });
                    self.state
                        .intents
                        .insert(slot, Intent { path: swap.path.clone(), old, new, discards: swap.discards });
                    staged.push((slot, swap));
                }
                Err(error) => {
                    self.folder.clear_slot(slot);
                    self.landing.wait(&swap.path, Wait::Failed(format!("it cannot be written: {error}")));
                }
            }
        }
        self.folder.flush_slots(&staged.iter().map(|(slot, _)| *slot).collect::<Vec<_>>())?;
        self.commit(Durability::Power)?;
        self.check_in_place()?;
        for (slot, swap) in &staged {
            self.swap(*slot, swap)?;
        }
        staged.iter().filter(|(_, swap)| swap.new.is_none()).for_each(|(_, swap)| self.folder.prune(&swap.path));
        self.folder.flush_names(staged.iter().map(|(_, swap)| &swap.path))?;
        self.commit(Durability::Process)
    }

    /// The inner error is this path's alone.
    fn stage(&self, slot: Slot, swap: &Swap, may_take: bool) -> Result<io::Result<Option<Entry>>> {
        let Some((version, form)) = swap.new else { return Ok(Ok(None)) };
        let stage =
            |content| self.folder.stage_file(slot, content, version.mode == Mode::Executable, swap.on_disk.as_ref());
        let staged = match swap.content.map(|pointer| self.cache.path(pointer)) {
            Some(cached) if may_take => stage(Staged::Move(&cached)),
            Some(cached) => File::open(cached).and_then(|mut file| {
                self.folder.stage_file(
                    slot,
                    Staged::Copy(&mut file),
                    version.mode == Mode::Executable,
                    swap.on_disk.as_ref(),
                )
            }),
            None if version.is_link() => {
                self.folder.stage_link(slot, &self.state.objects.read(Kind::Blob, version.id)?)
            }
            None => stage(Staged::Copy(&mut self.state.objects.read(Kind::Blob, version.id)?.as_slice())),
        };
        Ok(staged
            .map(|stat| Some(Entry { version, form, stamp: stat.stamp_across_rename(), racy: !stat.has_fine_times() })))
    }

    fn swap(&mut self, slot: Slot, swap: &Swap) -> Result<()> {
        let path = &swap.path;
        let (landed, was_unread) = (self.landed_at(path), self.folder.is_unread(path));
        let arrival = self.arrival_of(swap, was_unread);
        if arrival.as_ref().is_some_and(|arrival| arrival.landed.unread) {
            self.folder.watch_for_read(path, Place::Slot(slot));
        }
        self.host.reached(Point::BeforeSwap(path))?;
        let result = match (swap.on_disk, swap.new) {
            (Some(_), Some(_)) => self.folder.exchange(slot, path),
            (Some(_), None) => self.folder.displace(path, slot),
            (None, Some(_)) => self.folder.create(slot, path),
            (None, None) => Ok(()),
        };
        self.host.reached(Point::AfterSwap(path))?;
        if let Err(error) = result {
            self.folder.forget_reads(path);
            if was_unread {
                self.folder.watch_for_read(path, Place::Path(path));
            }
            self.resolve_intent(slot)?;
            if let Some(pointer) = swap.content.filter(|_| self.trash.contains(&slot)) {
                // Or else each retry would download it again.
                self.folder.link_slot(slot, &self.cache.path(pointer)).ok();
            }
            let is_in_the_way = is_absent(&error) || error.kind() == io::ErrorKind::AlreadyExists;
            self.landing.wait(
                path,
                if is_in_the_way { Wait::Obstacle } else { Wait::Failed(format!("it cannot be replaced: {error}")) },
            );
            return Ok(());
        }
        let stat = self.finish_intent(slot, landed);
        self.record_arrival(path, arrival, stat);
        if swap.is_final {
            self.note_landed(path);
        } else {
            self.landing.wishes.remove(path);
            self.landing.behind.insert(path.clone(), Wait::Unsaved);
        }
        if self.has_scanned
            && swap.on_disk.is_none()
            && path.ancestors().any(|folder| self.ignored.contains_key(folder))
        {
            path.ancestors().for_each(|folder| self.host.watch(folder));
            self.look_again(path)?;
        }
        Ok(())
    }

    /// Records a swap that has happened. Returns the stat of the new file.
    fn finish_intent(&mut self, slot: Slot, landed: Option<Box<ws_shared::rebase::Landed>>) -> Option<Stat> {
        let Intent { path, old, new, discards } = self.state.intents.remove(&slot)?;
        let target = self.state.diverted.get(&path).unwrap_or(&path).clone();
        if old.map(|old| old.version) != new.map(|new| new.version) {
            self.state.diverted.remove(&path);
        }
        match old {
            Some(_) if discards => self.trash.push(slot),
            Some(entry) => self
                .keep_displaced(slot, Displaced { path: path.clone(), target, entry, landed, since: self.host.now() }),
            None => {}
        }
        let Some(new) = new else {
            self.state.index.remove(&path);
            return None;
        };
        // RACE: someone may have written the new file already. Then it must not pass for the version that landed.
        let stat =
            self.folder.stat(Place::Path(&path)).ok().flatten().filter(|stat| stat.stamp_across_rename() == new.stamp);
        self.state.index.insert(path, Entry { stamp: stat.map(|stat| stat.stamp()).unwrap_or_default(), ..new });
        stat
    }

    /// Finds out from its slot whether a swap happened.
    fn resolve_intent(&mut self, slot: Slot) -> Result<()> {
        let Some(Intent { path, old, new, .. }) = self.state.intents.get(&slot).cloned() else { return Ok(()) };
        self.folder.settle_exchange(slot, &path)?;
        let in_slot = self.folder.stat(Place::Slot(slot))?;
        let has_happened = match (old, new, in_slot) {
            (None, _, in_slot) => in_slot.is_none(),
            (Some(_), _, None) => false,
            (Some(_), None, Some(_)) => true,
            (Some(old), Some(new), Some(stat)) if [old.stamp, new.stamp].contains(&stat.stamp_across_rename()) => {
                old.stamp == stat.stamp_across_rename()
            }
            // Written to since, or the whole folder was copied, which changes every stamp.
            (Some(_), Some(new), Some(_)) => !matches!(
                self.read(&Source::Displaced(slot), &path, Some(new), Urgency::Now, false)?,
                Reading::Found { entry, .. } if (entry.version, entry.form) == (new.version, new.form)
            ),
        };
        if has_happened {
            let landed = self.landed_at(&path);
            self.finish_intent(slot, landed);
            self.arrive_unseen(&path, old, new, in_slot);
        } else {
            self.state.intents.remove(&slot);
            self.trash.push(slot);
        }
        Ok(())
    }

    pub(super) fn recover_swaps(&mut self) -> Result<()> {
        self.state
            .intents
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(|slot| self.resolve_intent(slot))?;
        self.trash.extend(self.folder.slots()?.into_iter().filter(|slot| !self.state.displaced.contains_key(slot)));
        self.chores.displaced_due = (!self.state.displaced.is_empty()).then_some(0);
        Ok(())
    }
}
