//! Taking in what the server says, and moving the head.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};

use anyhow::{Context, Result};
use ws_shared::git::ObjectId;
use ws_shared::git::diff::{Diff, Difference};
use ws_shared::git::tree::Snapshot;
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;
use ws_shared::proto::{Change, Head, Project, Update, op};
use ws_shared::settings::{Globs, Settings};
use ws_shared::{conflict, moves};

use super::link::{Backoff, Call};
use super::{Answer, Engine, Report};
use crate::state::{Access, Notice, Source};

const MAX_DEFERRED: usize = 64;
const MAX_NOTICES: usize = 100;

impl Engine {
    pub fn take_report(&mut self, report: Report) -> Result<()> {
        match report {
            Report::Access(access) => self.take_access(access),
            Report::Answer(answer) => self.take_answer(answer)?,
            Report::Pushed(update) if self.link.call.is_none() => self.take_pushed(update)?,
            Report::Pushed(update) if self.link.deferred.len() < MAX_DEFERRED => self.link.deferred.push(update),
            Report::Pushed(_) | Report::WatchBroke => self.link.must_fetch = true,
            Report::WatchOpened if self.link.fetch_problem.is_some() => self.retry_now(),
            Report::WatchOpened => {}
            Report::Uploaded(results) => self.take_uploads(results),
            Report::Downloaded(results) => self.take_downloads(results),
        }
        Ok(())
    }

    pub(super) fn retry_now(&mut self) {
        self.link.backoff = Backoff::default();
        self.transfers.backoff = Backoff::default();
        self.send_soon();
        self.land_soon();
    }

    fn take_access(&mut self, access: Access) {
        self.state
            .queue
            .edit_all(|_, unit| unit.author.is_none() && unit.author.replace(access.actor.clone()).is_none());
        if self.state.meta.access.replace(access.clone()) != Some(access) {
            self.holds.revision += 1;
            self.retry_now();
        }
    }

    fn take_answer(&mut self, answer: Result<Answer, Problem>) -> Result<()> {
        let Some(Call { epoch, attempt }) = self.link.call.take() else { return Ok(()) };
        let link = &mut self.link;
        let answer = match answer {
            Ok(answer) => answer,
            Err(problem) => {
                *(if attempt.is_some() { &mut link.submit_problem } else { &mut link.fetch_problem }) = Some(problem);
                (link.must_fetch, link.failed_epoch) = (true, Some(epoch));
                link.deferred.clear();
                link.backoff.fail(self.host.now());
                self.send_soon();
                return Ok(());
            }
        };
        (link.fetch_problem, link.answered_epoch) = (None, Some(epoch));
        if attempt.is_some() || link.submit_problem.is_none() {
            (link.submit_problem, link.backoff) = Default::default();
        }
        match (answer, attempt) {
            (Answer::Update(update, pack), attempt) => {
                self.sending.losses += u32::from(attempt.is_some());
                self.take_update(update, BufReader::with_capacity(1 << 16, pack))?;
            }
            (Answer::Accepted(accepted), Some(attempt)) => {
                let (change, head) = accepted.change.zip(accepted.head).context("the server's answer is incomplete")?;
                let notes = self.keep_accepted(attempt)?;
                self.move_head(head, &[Change { notes, ..change }])?;
            }
            (Answer::Refused(violations), Some(attempt)) => self.take_refusal(attempt, violations)?,
            _ => self.link.must_fetch = true,
        }
        self.send_soon();
        std::mem::take(&mut self.link.deferred).into_iter().try_for_each(|update| self.take_pushed(update))
    }

    /// The watch has its own idea of where we are, so anything that does not fit only prompts a fetch.
    fn take_pushed(&mut self, update: Update) -> Result<()> {
        let (Some(ours), Some(theirs), Some(project)) = (&self.state.meta.head, &update.head, &update.project) else {
            return Ok(());
        };
        let is_sound = !update.rejoin && project.id == self.state.meta.project.id;
        let continues =
            update.since == ours.change && update.changes.first().is_some_and(|first| first.tree_before == ours.tree);
        if is_sound && (theirs.change < ours.change || theirs == ours) {
            self.take_project(project.clone())
        } else if is_sound && continues && !update.announcement {
            let pack = update.pack.clone();
            self.take_update(update, pack.as_ref())
        } else {
            self.link.must_fetch = true;
            Ok(())
        }
    }

    fn take_update(&mut self, update: Update, pack: impl BufRead + Send) -> Result<()> {
        let (head, project) = update.head.zip(update.project).context("the server's update is incomplete")?;
        self.state.objects.take_pack(pack)?;
        if update.rejoin {
            self.start_over();
        }
        self.take_project(project)?;
        self.move_head(head, &update.changes)
    }

    /// The server does not know our history, so the folder joins as if it were new. Nothing is deleted on either side.
    fn start_over(&mut self) {
        tracing::warn!("the server does not know this folder's last change, so its files join the project anew");
        for key in self.state.queue.keys().copied().collect::<Vec<_>>() {
            self.remove_edits(key, |edit| matches!(edit.source, Source::Path(_)));
        }
        self.state.arrivals.keys().cloned().collect::<Vec<_>>().iter().for_each(|path| self.forget_arrival(path));
        self.state.index.retain(|_, _| false);
        self.state.diverted.retain(|_, _| false);
        self.state.meta.deletions = Default::default();
        self.state.meta.head = None;
        self.state.meta.joined_anew = Some(self.host.now());
        self.holds.paths_inside("").iter().for_each(|path| drop(self.holds.remove(path)));
        self.holds.revision += 1;
        self.transfers.forget_outcomes();
        self.copies.clear();
        self.state.large.retain(|_, _| false);
        self.have_large_files_changed = true;
        (self.head, self.has_scanned) = (Snapshot::new(ObjectId::EMPTY_TREE), false);
    }

    fn take_project(&mut self, project: Project) -> Result<()> {
        if project != self.state.meta.project {
            self.state.meta.project = project;
            self.read_settings()?;
            self.retry_holds(|_| true)?;
        }
        Ok(())
    }

    pub(super) fn read_settings(&mut self) -> Result<()> {
        self.settings = Settings::of(&self.state.meta.project);
        self.project_hydrates = Globs::new(&self.settings.hydrate).unwrap_or_default();
        self.wish_by_rules()
    }

    fn move_head(&mut self, head: Head, changes: &[Change]) -> Result<()> {
        let (tree, old) = (head.tree_id()?, self.state.meta.head.replace(head.clone()));
        let diff = Diff::between(&self.state.objects, self.head.root(), tree)?;
        diff.refused.iter().for_each(|one| tracing::warn!("not landing {:?}: {}", one.path, one.reason));
        if self.head.root() == ObjectId::EMPTY_TREE {
            self.count_objects_as_live();
        }
        self.head = Snapshot::new(tree);
        self.take_differences(&diff.files);
        self.list_large_files(&diff.files)?;

        for change in changes {
            if !self.settle(change) {
                self.landing.note_author(change);
            }
            let moved = change.paths.iter().filter(|one| one.op == op::MOVE);
            self.follow_moves(
                &moved.filter_map(|one| Some((WsPath::new(&one.from).ok()?, WsPath::new(&one.path).ok()?))).collect(),
            );
            for note in &change.notes {
                let (key, time) = (self.state.next_number(), change.time);
                self.state
                    .notices
                    .insert(key, Notice { time, change: change.number, author: change.actor(), note: note.clone() });
                self.holds.revision += 1;
            }
        }
        if changes.iter().any(|change| change.path_count > change.paths.len() as u64) {
            let pairs = moves::find(diff.files.iter().map(|file| (file.before, file.after)));
            self.follow_moves(
                &pairs
                    .into_iter()
                    .map(|(from, to)| (diff.files[from].path.clone(), diff.files[to].path.clone()))
                    .collect::<HashMap<_, _>>(),
            );
        }
        if let Some(&oldest_kept) = self.state.notices.keys().nth_back(MAX_NOTICES - 1) {
            self.state.notices.retain(|key, _| *key >= oldest_kept);
        }
        let (before, after) = (old.and_then(|old| old.usage).unwrap_or_default(), head.usage.unwrap_or_default());
        let shrunk = [
            ("files", after.files < before.files),
            ("inline-total", after.inline_bytes < before.inline_bytes),
            ("lfs-total", after.lfs_bytes < before.lfs_bytes),
        ];
        if shrunk.iter().any(|(_, has_shrunk)| *has_shrunk) {
            self.retry_holds(|rule| shrunk.contains(&(rule, true)))?;
        }
        Ok(())
    }

    pub(super) fn take_differences(&mut self, files: &[Difference]) {
        for file in files.iter().filter(|file| conflict::original_of(file.path.as_str()).is_some()) {
            if file.after.is_some() {
                self.copies.insert(file.path.clone())
            } else {
                self.copies.remove(&file.path)
            };
            self.holds.revision += 1;
        }
        self.landing.fall_behind(files.iter().map(|file| file.path.clone()));
        self.land_soon();
    }
}
