//! What the runner asks of the engine on behalf of `wsctl`. Before a command it hands over the events of all earlier
//! writes, and it steps before it asks how one went.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;
use ws_shared::document::Original;
use ws_shared::path::WsPath;
use ws_shared::problem::Problem;
use ws_shared::proto::{ClaimProof, Note, note};

use super::{Engine, Phase};
use crate::folder::ignore::Reason;
use crate::folder::sample::Urgency;
use crate::folder::{FileKind, Stamp};
use crate::state::{Form, QueuedEdit, Source};
use crate::sync::commands::barriers::{Barrier, BarrierId, SyncRequest};
use crate::sync::commands::discard::EditId;
use crate::sync::commands::status::{self, View};
use crate::sync::commands::{FileCommand, discard, hydrate};
use crate::sync::incoming::landing::{Blocker, Wave, Wish};
use crate::sync::outgoing::queue::Terms;
use crate::sync::status::{CLAIM_LOST, FilesReport, PathProblem, PathStatus, ShownNotice, Status, SyncReport};

impl Engine {
    /// It ends a pause.
    pub fn begin_sync(&mut self, request: SyncRequest) -> Result<BarrierId> {
        if self.has_scanned() {
            self.cx.check_in_place()?;
            self.detector.look_beyond_events(&self.cx)?;
            self.retry_holds(|_| true)?;
        }
        if request.confirms_deletes {
            self.captures.confirm_deletes();
        }
        self.retry_now();
        Ok(self.barriers.begin(request))
    }

    /// Whether all that was written before it has been read, so that later writes cannot mix with it.
    pub fn is_captured(&self, id: BarrierId) -> bool {
        self.barriers.get(id).is_none_or(|barrier| barrier.is_before(self.captures.first_key()))
    }

    /// Whether a worker on this machine is at something that the barrier waits for.
    pub fn is_working_for(&self, id: BarrierId) -> bool {
        self.running_tasks > 0 && (!self.is_captured(id) || self.sender.has_work() && !self.link.is_busy())
    }

    /// It changes when the oldest unsaved work is saved, in part or whole.
    pub fn saving_progress(&self) -> Option<(u64, usize)> {
        self.first_unsent().map(|key| (key, self.queue.units().get(&key).map_or(0, |unit| unit.edits.len())))
    }

    /// Whether waiting longer is of no use.
    pub fn is_sync_over(&self, id: BarrierId) -> bool {
        let Some(barrier) = self.barriers.get(id) else { return true };
        let (only_saves, is_refused) = (barrier.request.only_saves, self.link.has_refused(id));
        if barrier.is_sent(self.first_unsent()) {
            return only_saves || is_refused || self.has_landed(barrier);
        }
        let is_hopeless = is_refused || self.cx.is_read_only() && (self.link.has_answered(id) || only_saves);
        is_hopeless && (self.is_captured(id) || self.phase == Phase::AwaitingHead)
    }

    fn has_landed(&self, barrier: &Barrier) -> bool {
        barrier.lands_through.is_some_and(|wave| !self.landing.is_landing(wave, true) && !self.landing.awaits_run(wave))
    }

    pub fn end_sync(&mut self, id: BarrierId) -> SyncReport {
        self.review_debts();
        let (barrier, status) = (self.barriers.end(id), self.status());
        let is_sent = barrier.as_ref().is_some_and(|barrier| barrier.is_sent(self.first_unsent()));
        let has_landed = match &barrier {
            Some(barrier) if is_sent => self.has_landed(barrier),
            _ => {
                self.link.has_answered(id)
                    && !self.landing.is_landing(Wave::MAX, true)
                    && !self.landing.awaits_run(Wave::MAX)
            }
        };
        let late = || Problem::failed("the newest change has not landed yet", "run it again, with a longer --timeout");
        let not_landed = match barrier {
            Some(barrier) if barrier.request.only_saves => None,
            _ if has_landed => self.landing.failure(),
            _ => Some(status.problem.clone().unwrap_or_else(late)),
        };
        SyncReport { is_saved: is_sent && status.held.is_empty(), not_landed, status, ..SyncReport::default() }
    }

    /// Until the next sync, nothing lands and no unit closes.
    pub fn pause(&mut self, terms: Terms) {
        // A worker that has yet to read a file would find the command's writes in it.
        self.abandon_all_readings();
        self.barriers.pause(terms);
    }

    /// Whether all that the barrier waits for, and that can be saved, is.
    pub fn is_sent(&self, id: BarrierId) -> bool {
        self.barriers.get(id).is_none_or(|barrier| barrier.is_sent(self.first_unsent()))
    }

    /// Whether a request has failed that began after the barrier did.
    pub fn has_failed_for(&self, id: BarrierId) -> bool {
        self.link.has_failed(id)
    }

    /// Whether the last run that saved anything under a claim did so under this one.
    pub fn has_saved_under(&self, claim: &ClaimProof) -> bool {
        self.queue.saved_under() == Some(&claim.id)
    }

    pub fn note_lost_claim(&mut self, name: String, loss: Problem) {
        self.notices.add_own(
            &mut self.cx,
            Note { kind: CLAIM_LOST.into(), path: name, ..Note::default() },
            loss.message,
        );
    }

    /// `hydrate` or `dehydrate`.
    pub fn begin_conversion(&mut self, patterns: &[String], form: Form) -> Result<FileCommand> {
        self.begin_wish(patterns, Wish::Convert(form))
    }

    pub(super) fn begin_wish(&mut self, patterns: &[String], wish: Wish) -> Result<FileCommand> {
        let pointers = if wish.form() == Form::Content {
            hydrate::uncaptured_pointers(&self.cx, self.paths(), patterns)
        } else {
            Vec::new()
        };
        if pointers.is_empty() {
            return self.convert(patterns, wish);
        }
        self.barriers.demand(Urgency::Quiet, None, false);
        Ok(FileCommand { postponed: Some((patterns.to_vec(), wish, pointers)), ..FileCommand::default() })
    }

    fn convert(&mut self, patterns: &[String], wish: Wish) -> Result<FileCommand> {
        let command = hydrate::choose(&self.cx, self.paths(), patterns, wish.form(), self.barriers.is_paused())?;
        for path in command.files.keys() {
            if let Some(pointer) = self.cx.pointer(self.cx.entry(path).map(|entry| entry.version))? {
                self.transfers.forget_gone(Some(pointer));
            }
            if !self.landing.is_discarding(path) {
                self.landing.wish(path, wish);
            }
        }
        self.retry_now();
        Ok(command)
    }

    pub fn begin_discard(&mut self, patterns: &[String]) -> Result<FileCommand> {
        let chosen = match discard::choose(&self.cx, self.paths(), patterns) {
            Ok(chosen) => chosen,
            Err(problem) => return Ok(FileCommand::refused(problem)),
        };
        let mut command = FileCommand::default();
        for (path, name) in chosen.misnamed {
            match self.cx.folder().remove_name(path.rsplit_once('/').map_or("", |(folder, _)| folder), &name) {
                Ok(()) => {
                    self.detector.forget(&path);
                    command.report.paths.push(path);
                }
                Err(error) => {
                    let problem = Problem::failed(error.to_string(), "check its permissions, or remove it yourself");
                    command.report.failed.push(PathProblem::new(path, problem));
                }
            }
        }
        command.recalled = self.drop_queued_edits(&chosen.paths)?;
        // A late write to a file that a landing displaced is an edit of its path too.
        let late = self.displaced.targets().filter(|(source, target)| {
            chosen.paths.contains(*target) && self.queue.edits().all(|edit| edit.source != *source)
        });
        for source in late.map(|(source, _)| source).collect::<Vec<_>>() {
            self.abandon_reading(&source);
            if let Source::Displaced(slot) = source {
                self.displaced.remove(slot);
                self.tidy.throw_away([slot]);
            }
        }
        for path in chosen.paths {
            self.abandon_reading(&Source::Path(path.clone()));
            let stat = self.cx.stat(&path).filter(|stat| stat.kind != FileKind::Folder);
            self.landing.wish(&path, Wish::Discard(stat.map(|stat| stat.stamp_of_content())));
            command.files.insert(path, 0);
        }
        Ok(command)
    }

    /// Returns those that the server may have.
    fn drop_queued_edits(&mut self, paths: &BTreeSet<WsPath>) -> Result<Vec<(WsPath, EditId)>> {
        let is_chosen = |edit: &QueuedEdit| paths.contains(edit.shown_path());
        let doubtful = self.queue.units().values().filter(|unit| self.sender.is_in_doubt(&unit.id));
        let sent: Vec<_> = doubtful
            .flat_map(|unit| {
                unit.edits.iter().filter(|edit| is_chosen(edit)).map(|edit| (unit.id.clone(), edit.clone()))
            })
            .collect();
        // Newest first, so that the index ends where each chain began.
        let dropped = self.queue.remove_before(u64::MAX, is_chosen);
        dropped.iter().filter(|queued| queued.source.path().is_some()).for_each(|queued| _ = self.rewind(queued));
        // Should the discard fail, or the sidecar die, the file must not be saved from there a second time.
        for (path, queued) in sent.iter().filter_map(|(_, queued)| Some((queued.source.path()?, queued))) {
            self.descend_from(path, queued);
        }
        dropped
            .iter()
            .filter_map(|queued| queued.source.path())
            .try_for_each(|path| self.detector.look_again(&self.cx, path))?;
        let recalled = sent.into_iter().map(|(unit, queued)| (queued.shown_path().clone(), (unit, queued.number)));
        Ok(recalled.inspect(|(_, edit)| self.recalls.add(edit.clone())).collect())
    }

    /// None while some file is still on its way.
    pub fn outcome(&mut self, command: &mut FileCommand) -> Result<Option<Result<FilesReport, Problem>>> {
        if let Some((patterns, wish, pointers)) = &command.postponed {
            if self.barriers.has_demand() || pointers.iter().any(|path| self.captures.has(&Source::Path(path.clone())))
            {
                return Ok(None);
            }
            *command = self.convert(patterns, *wish)?;
        }
        if let Some(problem) = command.refusal.take() {
            return Ok(Some(Err(problem)));
        }
        // One that must be saved first would wait for as long as the server is away.
        let read_only = || self.cx.is_read_only().then(|| Problem::read_only(&self.cx.options.project));
        let problem = self.link.problem().cloned().or_else(read_only);
        for path in command.files.keys() {
            if self.landing.is_asked_for(path) && self.problem_of_rollback(path).is_none() {
                let Some(problem) = problem.clone().filter(|_| self.landing.blocker(path) == Some(&Blocker::Unsaved))
                else {
                    return Ok(None);
                };
                self.landing.give_up(path, problem);
            }
        }
        if self.fetch_problem().is_none() && command.recalled.iter().any(|(_, (unit, _))| self.sender.is_in_doubt(unit))
        {
            return Ok(None);
        }
        let mut too_late = BTreeMap::new();
        for (path, edit) in std::mem::take(&mut command.recalled) {
            too_late.extend(
                self.recalls.take_failure(&edit, self.sender.is_in_doubt(&edit.0)).map(|problem| (path, problem)),
            );
        }
        let mut report = std::mem::take(&mut command.report);
        for (path, size) in std::mem::take(&mut command.files) {
            match too_late.get(&path).or(self.landing.unmet(&path)).cloned().or_else(|| self.problem_of_rollback(&path))
            {
                Some(problem) => report.failed.push(PathProblem::new(&path, problem)),
                None => {
                    report.paths.push(path.to_string());
                    report.bytes += size;
                }
            }
        }
        Ok(Some(Ok(report)))
    }

    fn view(&self) -> View<'_> {
        let Self { cx, link, transfers, landing, batch, inventory, notices, .. } = self;
        View {
            cx,
            paths: self.paths(),
            link,
            transfers,
            landing,
            batch,
            inventory,
            notices,
            has_scanned: self.has_scanned(),
        }
    }

    pub fn status(&self) -> Status {
        self.view().status()
    }

    pub fn path_status(&mut self, path: &str) -> Result<Result<PathStatus, Problem>> {
        let status = self.status();
        status::of_path(&self.cx, &mut self.detector, status, path)
    }

    /// For search. Where there is no stamp, the disk must be asked.
    pub fn files(&self) -> Vec<(WsPath, Option<Stamp>)> {
        self.view().files()
    }

    /// The ignored files, and the ignored folders that hold no synced one.
    pub fn ignored(&self) -> Vec<(WsPath, Reason)> {
        let all =
            self.detector.ignored().iter().filter_map(|(path, reason)| Some((WsPath::new(path).ok()?, reason.clone())));
        all.filter(|(path, _)| !self.cx.has_synced_files_in(path)).collect()
    }

    /// The head's, if they changed since the last call.
    pub fn take_originals(&mut self) -> Option<BTreeMap<WsPath, Original>> {
        self.inventory.take_originals()
    }

    /// It rises when the server has made texts anew.
    pub fn text_revision(&self) -> u64 {
        self.cx.state.meta.project.text_revision
    }

    /// It rises with each notice.
    pub fn last_notice(&self) -> u64 {
        self.notices.all().keys().next_back().copied().unwrap_or(0)
    }

    /// What this folder's own work has led to since that notice, but for the conflicts that are resolved.
    pub fn caused_since(&self, notice: u64) -> Vec<ShownNotice> {
        let is_open = |one: &Note| one.kind != note::CONFLICT || self.inventory.copies().contains(one.copy.as_str());
        let own =
            self.notices.all().range(notice + 1..).map(|(_, one)| one).filter(|one| one.is_own && is_open(&one.note));
        own.filter_map(ShownNotice::of).collect()
    }

    /// The message of a sync that had no new work to put it on, unless the last change that was saved here has it.
    /// With the number of that change, if there is one.
    pub fn unused_message(&self, id: BarrierId) -> Option<(String, Option<u64>)> {
        let message = self.barriers.get(id).filter(|barrier| !barrier.is_message_used)?.request.message.clone()?;
        let last = self.cx.state.meta.last_saved.as_ref();
        last.is_none_or(|(_, subject)| *subject != message).then(|| (message, last.map(|(number, _)| *number)))
    }

    /// It changes when anything that the files of `_workspace` tell does.
    pub fn notices_digest(&self) -> u64 {
        let mut digest = DefaultHasher::new();
        (self.detector.holds().revision(), self.queue.sources_of_others(self.cx.user())).hash(&mut digest);
        (
            self.default_hydrate_under(),
            self.cx.protected(),
            self.cx.state.meta.access.as_ref().map(|access| &access.paths),
        )
            .hash(&mut digest);
        (self.inventory.copies(), self.last_notice(), self.cx.state.meta.joined_anew).hash(&mut digest);
        self.cx
            .is_read_only()
            .then(|| self.queue.edits().map(|edit| edit.shown_path()).collect::<Vec<_>>())
            .hash(&mut digest);
        digest.finish()
    }

    /// Whether an attach may return: the files are there, or a known folder's server is away.
    pub fn is_ready(&self) -> bool {
        matches!(self.phase, Phase::Running(wave) if !self.landing.is_landing(wave, self.fetch_problem().or(self.transfers.problem()).is_none()))
    }

    /// Files below this size are fetched without being asked for, as far as the budget goes.
    pub fn default_hydrate_under(&self) -> u64 {
        self.cx.hydration.default_under
    }

    /// Why the server gives nothing, if it does not.
    pub fn fetch_problem(&self) -> Option<&Problem> {
        self.link.fetch_problem()
    }

    /// Whether the last request or transfer failed.
    pub fn is_in_trouble(&self) -> bool {
        self.link.problem().or(self.transfers.problem()).is_some()
    }

    /// A folder without events must be scanned first, or it may only seem quiet.
    pub fn is_unit_due(&self) -> bool {
        !self.barriers.is_paused() && !self.barriers.has_demand() && self.detector.marks().is_unit_due(self.cx.now())
    }

    /// Files that were found changed and are not captured yet, but for those that a writer keeps open.
    pub fn changed_paths(&self) -> impl Iterator<Item = &WsPath> {
        self.detector.marks().iter().filter(|(_, mark)| !mark.is_open()).map(|(path, _)| path)
    }
}
