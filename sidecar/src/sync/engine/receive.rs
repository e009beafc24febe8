//! From the server's reports to a new head.

use std::collections::HashMap;

use anyhow::{Context as _, Result};
use ws_shared::contract::BAD_PACK;
use ws_shared::git::diff::Diff;
use ws_shared::git::{ObjectId, Objects, Overlay};
use ws_shared::moves;
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;
use ws_shared::proto::{Change, Head, PathChange, Project, Update, Usage, op};

use super::{Answer, Engine, Phase, Report};
use crate::state::{Access, Form, QueuedEdit, Source};
use crate::sync::context::Disk;
use crate::sync::incoming::early;
use crate::sync::incoming::landing::Wish;
use crate::sync::incoming::received::Received;
use crate::sync::link::is_final;
use crate::sync::outgoing::queue::Rerouted;
use crate::sync::tidy::count_objects_as_live;

impl Engine {
    pub fn take_report(&mut self, report: Report) -> Result<()> {
        self.reports_taken += 1;
        match report {
            Report::Finished(finished) => self.take_finished(finished)?,
            Report::Access(access) => self.take_access(access)?,
            Report::Answer(Ok(Answer::Update(received))) if received.has_pack() => {
                self.store_pack(received, Answer::Update)
            }
            Report::Answer(Ok(Answer::Transplanted(received))) if received.has_pack() => {
                self.store_pack(received, Answer::Transplanted)
            }
            Report::Answer(answer) => self.take_answer(answer)?,
            Report::Pushed(update) => {
                self.link.pass_pushed(*update).map_or(Ok(()), |update| self.take_pushed(update))?
            }
            Report::WatchBroke => self.link.lose_step(),
            Report::WatchOpened if self.link.fetch_problem().is_some() => self.retry_now(),
            Report::WatchOpened => {}
            Report::Uploaded(results) => self.transfers.take_uploads(results, self.cx.now()),
            Report::Downloaded(results) => {
                let failures = self.transfers.take_downloads(results, self.cx.now());
                self.landing.give_up_on_content(&failures);
                self.strays.give_up_on_content(&failures);
                self.give_up_on_small_files(&failures);
            }
        }
        Ok(())
    }

    fn store_pack(&mut self, mut received: Box<Received>, answer: fn(Box<Received>) -> Answer) {
        let head = received.closing().head.as_ref().filter(|_| !self.cx.has_head() && self.cx.options.only.is_whole());
        let fills = |head: &&Head| self.can_fill(head.usage.unwrap_or_default().files as usize);
        let first = head.filter(fills).and_then(|head| head.tree_id().ok());
        let first = first.map(|tree| (tree, self.cx.state.next_slot()));
        let store = move |disk: &Disk| {
            let early = early::store_pack(disk, &mut received, first)?;
            Ok((received, early))
        };
        self.offload("store pack", store, move |engine, (received, early)| {
            engine.early_files = early;
            engine.take_answer(Ok(answer(received)))
        })
    }

    /// For when someone is waiting, or the cause of a failure may be gone.
    pub(super) fn retry_now(&mut self) {
        self.link.retry_now();
        self.transfers.retry_now();
        self.landing.retry_now();
    }

    fn take_access(&mut self, access: Access) -> Result<()> {
        self.queue.name_author(&access.actor);
        let old = self.cx.state.meta.access.replace(access.clone());
        if old.as_ref() != Some(&access) {
            self.sender.forget_progress();
            self.retry_now();
        }
        let has_other_rules = old.is_some_and(|old| (old.paths, old.is_admin) != (access.paths, access.is_admin));
        if has_other_rules { self.retry_holds(|_| true) } else { Ok(()) }
    }

    /// The pack of an update is stored by now.
    fn take_answer(&mut self, answer: Result<Answer, Problem>) -> Result<()> {
        let attempt = self.sender.take_sent(matches!(answer, Ok(Answer::Update(_))));
        let answer = match answer {
            Ok(answer) => answer,
            Err(problem) => {
                // The server itself turned a submit down, unless the failure may be of the way there or back.
                if attempt.is_some() && is_final(&problem) {
                    self.sender.end_doubts();
                }
                self.sender.forget_progress();
                self.link.fail(problem, self.cx.now());
                return Ok(());
            }
        };
        let deferred = self.link.succeed();
        self.sender.end_doubts();
        if let Answer::Accepted(_) | Answer::Transplanted(_) = answer {
            self.sender.note_accepted();
        }
        match (answer, attempt) {
            (Answer::Update(received) | Answer::Transplanted(received), _) => {
                let (update, mut changes) = received.open()?;
                let is_late = |queued: &QueuedEdit| queued.source.path().is_none();
                if update.rejoin && self.barriers.is_paused() && self.queue.edits().any(is_late) {
                    // Joining anew puts late writes into the folder, where nothing may appear during a run.
                    self.link.park();
                } else if update.rejoin || self.read_up_to_head(update.since, &mut changes)? {
                    self.take_update(update, changes)?;
                } else {
                    self.link.lose_step();
                }
            }
            (Answer::Accepted(accepted), Some(attempt)) => {
                let (change, head) = accepted.change.zip(accepted.head).context("the server's answer is incomplete")?;
                // The server has named the others in as many notes as it keeps.
                let notes =
                    change.notes.iter().cloned().chain(attempt.notes.into_iter().skip(change.notes.len())).collect();
                if self
                    .position()
                    .is_some_and(|ours| ours.change + 1 == change.number && ours.tree == change.tree_before)
                {
                    self.move_head(head, [Ok(Change { notes, ..change })].into_iter())?;
                } else {
                    // Its base was older than our head, so a restore has taken that head back.
                    self.acknowledge(&change);
                    self.link.lose_step();
                }
            }
            (Answer::Refused(violations), Some(attempt)) => {
                // A restored server may have reached our head's number and tree anew, and lack our commit's parent.
                if violations.iter().any(|violation| violation.rule == BAD_PACK) {
                    self.link.lose_step();
                }
                self.take_refusal(&attempt, violations)?
            }
            _ => self.link.lose_step(),
        }
        deferred.into_iter().try_for_each(|update| self.take_pushed(update))
    }

    /// The answer to a stale submit starts from that submit's base, which the head may have left since. Returns whether
    /// the changes after `since` lead through our head. After a restore they need not.
    fn read_up_to_head(&self, since: u64, changes: &mut impl Iterator<Item = Result<Change>>) -> Result<bool> {
        let Some(ours) = self.cx.position().filter(|ours| since < ours.change) else { return Ok(true) };
        let last = changes.nth((ours.change - since - 1) as usize).transpose()?;
        Ok(last.is_some_and(|last| last.tree_after == ours.tree))
    }

    /// The watch has its own idea of where we are, so anything that does not fit only prompts a fetch.
    fn take_pushed(&mut self, mut update: Update) -> Result<()> {
        let meta = &self.cx.state.meta;
        let (Some(ours), Some(theirs), Some(project)) = (&meta.head, &update.head, &update.project) else {
            return Ok(());
        };
        let is_sound = !update.rejoin && project.id == meta.project.id;
        // After an answer that went past the last push, the next one begins before our head.
        let next = update.changes.iter().position(|one| one.number == ours.change + 1 && one.tree_before == ours.tree);
        if is_sound && (theirs.change < ours.change || theirs == ours) {
            return self.take_project(project.clone());
        }
        if let Some(next) = next.filter(|_| is_sound && !update.announcement) {
            // The server pushes only what is small.
            self.cx.state.objects.take_pack(update.pack.as_ref(), &mut |_, _| {})?;
            if next == 0 || self.has_objects_of(theirs).unwrap_or(false) {
                let changes = update.changes.split_off(next);
                return self.take_update(update, changes.into_iter().map(Ok));
            }
        }
        self.link.lose_step();
        Ok(())
    }

    /// A pack for an earlier head lacks what that head had, and what has come back since.
    fn has_objects_of(&self, head: &Head) -> Result<bool> {
        let mut objects = Overlay::on(&self.cx.state.objects);
        let view = self.cx.parts.view(&mut objects, head.tree_id()?)?;
        let new = Diff::between(&objects, self.cx.head_tree(), view.tree)?.new_objects();
        Ok(new.into_iter().all(|id| matches!(objects.header(id), Ok(Some(_)))))
    }

    fn take_update(&mut self, update: Update, changes: impl Iterator<Item = Result<Change>>) -> Result<()> {
        let (head, project) = update.head.zip(update.project).context("the server's update is incomplete")?;
        if update.rejoin {
            self.start_over()?;
        }
        self.take_project(project)?;
        self.move_head(head, changes)
    }

    /// The server does not know our history, so the folder joins as if it were new. Nothing is deleted on either side.
    fn start_over(&mut self) -> Result<()> {
        tracing::warn!("the server does not know this folder's last change, so its files join the project anew");
        self.abandon_all_readings();
        self.give_up_batch();
        // All else is found in the folder again. Late writes must be too: the server may or may not have them.
        for queued in self.queue.start_over() {
            if let Source::Displaced(slot) = queued.source {
                self.rewind(&queued);
                self.displaced.rescue(&self.cx, slot)?;
            }
        }
        self.withdrawn.keep_only(|_| false);
        self.sender.forget_progress();
        self.barriers.start_over();
        self.detector.forget_holds();
        self.arrivals.forget_all(&self.cx);
        self.transfers.forget_uploads(|_, _| true);
        self.transfers.forget_gone(None);
        self.inventory.forget_head();
        self.allowance.forget_all();
        self.folder_moves.forget_all();
        self.landing.fall_behind(self.landing.paths().cloned().collect::<Vec<_>>());
        let state = &mut self.cx.state;
        state.index.retain(|_, _| false);
        state.meta.last_saved = None;
        (state.meta.deletions, state.meta.joined_anew) = (Default::default(), Some(self.cx.host.now()));
        if self.phase != Phase::Filling {
            self.phase = Phase::AwaitingHead;
        }
        self.cx.set_head(None).map(drop)
    }

    fn take_project(&mut self, project: Project) -> Result<()> {
        self.cx.state.meta.project.text_revision = project.text_revision;
        if project != self.cx.state.meta.project {
            self.cx.set_project(project);
            self.sender.forget_progress();
            self.wish_by_rules()?;
            self.retry_holds(|_| true)?;
        }
        Ok(())
    }

    pub(super) fn wish_by_rules(&mut self) -> Result<()> {
        for (path, entry) in self.cx.state.index.iter().filter(|(_, entry)| entry.form == Form::Pointer) {
            if self.cx.pointer(Some(entry.version))?.is_some_and(|pointer| self.cx.hydration.cover(path, pointer)) {
                self.landing.wish(path, Wish::KeepContent);
            }
        }
        self.wish_for_small_files();
        Ok(())
    }

    fn move_head(&mut self, head: Head, changes: impl Iterator<Item = Result<Change>>) -> Result<()> {
        let usage = head.usage.unwrap_or_default();

        if self.cx.head_tree() == ObjectId::EMPTY_TREE {
            count_objects_as_live(&mut self.cx);
        }
        let is_new_commit = self.cx.state.meta.head.as_ref().is_some_and(|old| old.commit != head.commit);
        let (old_tree, old) = (self.cx.head_tree(), self.cx.set_head(Some(head))?);
        let diff = Diff::between(&self.cx.state.objects, old_tree, self.cx.head_tree())?;
        diff.refused.iter().for_each(|one| tracing::warn!("not landing {:?}: {}", one.path, one.reason));
        if is_new_commit {
            self.retry_holds(|rule| rule == BAD_PACK)?;
        }
        self.inventory.note_copies(&diff.files);
        self.inventory.note_large_files(&self.cx, &diff.files)?;
        self.inventory.note_markup(&self.cx, &diff.files)?;
        self.landing.fall_behind(diff.files.iter().map(|file| file.path.clone()));
        self.wish_for_new_small_files(&diff.files);

        let mut lacks_paths = false;
        for change in changes {
            let change = change?;
            self.recalls.note(&change);
            let own = self.acknowledge(&change);
            self.notices.take_change(&mut self.cx, &change, own.is_some());
            if let Some(rerouted) = own {
                self.cx.state.meta.last_saved = Some((change.number, change.subject().to_owned()));
                self.reroute(rerouted);
            } else {
                self.landing.note_author(&change);
                self.folder_moves.take_change(&self.cx, &change);
            }
            self.follow_moves(&change.paths)?;
            lacks_paths |= change.path_count > change.paths.len() as u64;
        }
        if lacks_paths {
            self.follow_moves(&moves::list(&self.cx.state.objects, &diff.files))?;
        }
        if !self.folder_moves.is_empty() {
            let rerouted = self.queue.follow_folders(&self.cx, |path| self.folder_moves.target(&self.cx, path));
            self.reroute(rerouted);
        }
        self.retry_holds_on_totals(old.and_then(|old| old.usage).unwrap_or_default(), usage)
    }

    fn follow_moves(&mut self, paths: &[PathChange]) -> Result<()> {
        // To this folder, a file that left its parts was deleted.
        let moved = paths.iter().filter(|one| one.op == op::MOVE && self.cx.parts.cover(&one.path));
        let mut moves: HashMap<_, _> =
            moved.filter_map(|one| Some((WsPath::new(&one.from).ok()?, WsPath::new(&one.path).ok()?))).collect();
        let is_empty =
            |path: &WsPath| matches!(self.cx.head_file(path), Ok(Some(file)) if moves::proves_nothing(&file));
        moves.retain(|from, to| !is_empty(to) || self.cx.stat(from).is_none());
        let rerouted = self.queue.follow_moves(&self.cx, moves, self.displaced.targets())?;
        self.reroute(rerouted);
        Ok(())
    }

    fn reroute(&mut self, rerouted: Rerouted) {
        for (source, target) in rerouted {
            match source {
                Source::Displaced(slot) => self.displaced.retarget(slot, target),
                Source::Path(path) if self.cx.entry(&path).is_some_and(|entry| entry.form == Form::Content) => {
                    self.landing.wish(&target, Wish::KeepContent)
                }
                Source::Path(_) => {}
            }
        }
    }

    fn retry_holds_on_totals(&mut self, before: Usage, after: Usage) -> Result<()> {
        let shrunk = [
            ("files", after.files < before.files),
            ("inline-total", after.inline_bytes < before.inline_bytes),
            ("lfs-total", after.lfs_bytes < before.lfs_bytes),
        ];
        if shrunk.iter().any(|(_, has_shrunk)| *has_shrunk) {
            self.retry_holds(|rule| shrunk.contains(&(rule, true)))
        } else {
            Ok(())
        }
    }
}
