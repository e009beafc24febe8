//! Rebasing edits on the head, checking them, and packing them as a commit. It merges, so it runs on a worker.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufWriter, Seek};
use std::sync::Arc;

use anyhow::Result;
use tempfile::SpooledTempFile;
use ws_shared::git::commit::NewCommit;
use ws_shared::git::diff::Diff;
use ws_shared::git::pack::PackWriter;
use ws_shared::git::{self, Kind, ObjectId, Objects, Overlay, Version};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::merge::Repeats;
use ws_shared::moves::Moved;
use ws_shared::parts;
use ws_shared::parts::Parts;
use ws_shared::path_rules::PathRules;
use ws_shared::proto::{
    Actor, ClaimProof, EditRange, Head, MAX_EDIT_RANGES, MAX_MESSAGE_BYTES, MAX_NOTES, Note, SubmitHeader, Violation,
    note,
};
use ws_shared::rebase::{Content, Contents, Hints, Onto, Outcome, rebase_knowing};
use ws_shared::settings::Settings;
use ws_shared::threads::both;
use ws_shared::{conflict, contract, moves, summary, text};

use super::rollback::{Rollback, keep_files, objection_in};
use crate::state::{Form, QueuedEdit, Source, Unit};
use crate::sync::context::Disk;
use crate::sync::transfers::{Outcomes, Transfer, Upload};

pub struct Preparation {
    pub key: u64,
    /// With only the edits to send.
    pub unit: Unit,
    pub actor: Actor,
    pub project_id: String,
    pub head: Head,
    /// The head's tree, as far as the folder has it.
    pub view: ObjectId,
    pub parts: Arc<Parts>,
    pub rules: PathRules,
    pub settings: Arc<Settings>,
    pub transfers: Outcomes,
    pub time: u64,
}

/// What is needed to understand the server's answer.
pub struct Attempt {
    pub key: u64,
    pub numbers: Vec<u32>,
    /// For each path that changes, the edits behind it.
    pub causes: HashMap<String, Vec<u32>>,
    /// The paths whose content we upload.
    pub uploads: HashMap<String, Pointer>,
    /// All of them: the server's record holds only the first.
    pub notes: Vec<Note>,
}

pub struct Submit {
    pub header: Box<SubmitHeader>,
    pub pack: SpooledTempFile,
    pub user: String,
}

/// Edits by their numbers. With a violation the file is held; without, it is read again.
pub type Withdrawals = HashMap<u32, Option<Violation>>;

pub enum Prepared {
    Ready(Submit),
    /// The head needs no change for these edits.
    Empty,
    /// These edits wait for content to come or to go.
    Stalled {
        edits: HashSet<u32>,
        downloads: Vec<Pointer>,
        /// The files whose merges wait for those.
        merged_with: Vec<Source>,
        uploads: Vec<Upload>,
    },
    Unfit(Withdrawals),
    /// The server would refuse it.
    Refused(Vec<Violation>),
    /// It is atomic, and cannot be saved whole.
    RolledBack(Rollback),
}

impl Preparation {
    pub fn run(self, disk: &Disk) -> Result<(Attempt, Prepared)> {
        // Only its id keeps a unit from being applied twice, so the id must outlive a power cut.
        // The flush goes first: a new thread often gets the processor only once this one waits.
        let (flushed, prepared) = both(|| disk.log.flush(), || self.rebase_and_pack(disk));
        flushed?;
        prepared
    }

    fn rebase_and_pack(mut self, disk: &Disk) -> Result<(Attempt, Prepared)> {
        let ranges = ranges_of(self.unit.edits.iter().map(|edit| edit.number));
        self.unit.edits.truncate(ranges.iter().map(|range| (range.end - range.start) as usize).sum());
        let (edits, tree, settings) = (&self.unit.edits, self.head.tree_id()?, &*self.settings);

        let mut sources = HashMap::new();
        for (edit, to) in
            edits.iter().filter(|edit| edit.to_form == Form::Content).filter_map(|edit| Some((edit, edit.edit.to?)))
        {
            sources.extend(disk.objects.pointer(to)?.map(|pointer| (pointer, edit.source.clone())));
        }
        let pointers = edits.iter().filter(|edit| edit.to_form == Form::Pointer).filter_map(|edit| edit.edit.to);
        let pointers = pointers.map(|version| version.id).collect();
        let mut stock =
            Stock { disk, gone: &self.transfers.gone, sources, pointers, wanted: Vec::new(), made: HashSet::new() };
        let onto = Onto {
            objects: &disk.objects,
            settings,
            tree: self.view,
            change: self.head.change,
            user: &self.actor.user,
        };
        let files =
            edits.iter().filter_map(|queued| Some((queued.edit.path.clone(), queued.moved_to.clone()?))).collect();
        let hints = Hints {
            repeats: Repeats::Keep,
            moved: &Moved { files, folders: Vec::new() },
            folders: &self.unit.folders,
            is_view: !self.parts.is_whole(),
        };
        let mut rebased = rebase_knowing(
            &hints,
            &onto,
            &mut stock,
            &edits.iter().map(|queued| queued.edit.clone()).collect::<Vec<_>>(),
        )?;
        rebased.notes.extend(edits.iter().filter_map(note_of_diversion));

        let (mut unfit, mut waiting, mut causes) = (HashMap::new(), HashSet::new(), HashMap::<_, Vec<_>>::new());
        for (edit, outcome) in edits.iter().zip(rebased.outcomes) {
            match outcome {
                Outcome::Applied(path) => causes.entry(path.to_string()).or_default().push(edit.number),
                Outcome::Waiting => waiting.extend([edit.number]),
                Outcome::Held(violation) => unfit.extend([(edit.number, Some(violation))]),
                Outcome::Settled => {}
            }
        }
        unfit.extend(self.outside_parts(disk));
        let mut objects = Overlay { new: rebased.objects, stored: &disk.objects };
        let mut diff = Diff::between(&objects, self.view, rebased.tree)?;
        let mut forbidden = self.parts.check(&objects, &diff.files);
        forbidden.extend(self.rules.check(&objects, rebased.tree, &diff.files)?);
        if !self.parts.is_whole() && forbidden.is_empty() {
            rebased.tree = parts::graft(&mut objects, tree, &diff.files)?;
            diff = Diff::between(&objects, tree, rebased.tree)?;
        }
        let mut verdict = contract::check(&objects, settings, self.head.usage.unwrap_or_default(), &diff)?;
        verdict.violations.extend(forbidden);
        let is_ours = |pointer| stock.sources.contains_key(pointer) || stock.made.contains(pointer);
        let ours = verdict.pointers.iter().filter(|(_, pointer)| is_ours(pointer));
        let attempt = Attempt {
            key: self.key,
            numbers: edits.iter().map(|edit| edit.number).collect(),
            causes,
            uploads: ours.map(|(path, pointer)| (path.to_string(), *pointer)).collect(),
            notes: rebased.notes,
        };
        let objections = self.unit.atomic.iter().flat_map(|atomic| {
            let refusals = unfit.values().flatten().chain(&verdict.violations).cloned();
            atomic.objections.iter().cloned().chain(attempt.notes.iter().filter_map(objection_in)).chain(refusals)
        });
        let prepared = if let Some(rollback) = keep_files(disk, self.key, &self.unit, objections.collect())? {
            Prepared::RolledBack(rollback)
        } else if !unfit.is_empty() {
            Prepared::Unfit(unfit)
        } else if !verdict.violations.is_empty() {
            Prepared::Refused(verdict.violations)
        } else if let Some(unready) = self.lack_of_content(&attempt, &diff, stock, waiting)? {
            unready
        } else if diff.files.is_empty() && self.message_without_files(&attempt.notes).is_none() {
            Prepared::Empty
        } else {
            Prepared::Ready(self.pack(disk, &objects, (rebased.tree, &diff), &attempt.notes, ranges)?)
        };
        Ok((attempt, prepared))
    }

    /// Before the rebase, which would take the deletion of a file that the view lacks for done.
    fn outside_parts(&self, disk: &Disk) -> Withdrawals {
        let edits = self.unit.edits.iter().take_while(|_| !self.parts.is_whole());
        let files: Vec<_> = edits.map(|queued| queued.edit.difference()).collect();
        let refused: HashMap<_, _> =
            self.parts.check(&disk.objects, &files).into_iter().map(|one| (one.path.clone(), one)).collect();
        let withdrawal =
            |queued: &QueuedEdit| Some((queued.number, Some(refused.get(queued.edit.path.as_str())?.clone())));
        self.unit.edits.iter().filter_map(withdrawal).collect()
    }

    /// Why there must be a change even if no file differs. Under a claim, the head may be alike because the claim's
    /// next holder did the same work, and only the server can tell.
    fn message_without_files(&self, notes: &[Note]) -> Option<String> {
        let confirm =
            |claim: &ClaimProof| format!("Confirm work under the claim {}, which was there already", claim.name);
        notes.iter().find_map(message_of).or_else(|| self.unit.claim.as_ref().map(confirm))
    }

    /// None if the merges had all their content, and the server has all of ours.
    fn lack_of_content(
        &self,
        attempt: &Attempt,
        diff: &Diff,
        stock: Stock,
        mut waiting: HashSet<u32>,
    ) -> Result<Option<Prepared>> {
        let (mut unfit, mut uploads) = (HashMap::new(), BTreeMap::new());
        let merging = self.unit.edits.iter().filter(|edit| waiting.contains(&edit.number));
        let merged_with = merging.map(|edit| edit.source.clone()).collect();
        let replaced = diff.files.iter().filter(|file| attempt.uploads.contains_key(file.path.as_str()));
        let replaced: HashMap<_, _> = replaced.filter_map(|file| Some((file.path.as_str(), file.before?))).collect();
        for (path, pointer) in &attempt.uploads {
            let numbers = attempt.causes.get(path).into_iter().flatten().copied();
            match self.transfers.uploaded.get(pointer) {
                Some(Transfer::Done) => {}
                Some(Transfer::Gone) => unfit.extend(numbers.map(|number| (number, None))),
                Some(Transfer::Refused(reason)) => {
                    let hint = &contract::hint_for_total("stored-total");
                    unfit.extend(
                        numbers.map(|number| (number, Some(Violation::new(path, "stored-total", reason, hint)))),
                    );
                }
                _ => {
                    waiting.extend(numbers);
                    let like = replaced.get(path.as_str()).map(|version| stock.disk.objects.pointer(*version));
                    let (source, like) = (stock.sources.get(pointer).cloned(), like.transpose()?.flatten());
                    uploads.insert(*pointer, Upload { pointer: *pointer, source, like });
                }
            }
        }
        if !unfit.is_empty() {
            return Ok(Some(Prepared::Unfit(unfit)));
        }
        let (downloads, uploads) = (stock.wanted, uploads.into_values().collect());
        Ok((!waiting.is_empty()).then_some(Prepared::Stalled { edits: waiting, downloads, merged_with, uploads }))
    }

    fn pack(
        &self,
        disk: &Disk,
        objects: &Overlay,
        (tree, diff): (ObjectId, &Diff),
        notes: &[Note],
        unit_edits: Vec<EditRange>,
    ) -> Result<Submit> {
        let (unit, actor, notes) = (&self.unit, &self.actor, &notes[..notes.len().min(MAX_NOTES)]);
        let message = (unit.message.clone())
            .or_else(|| self.message_without_files(notes).filter(|_| diff.files.is_empty()))
            .unwrap_or_else(|| summary::summarize(&moves::list(objects, &diff.files)));
        let (message, parent) = (text::truncate(&message, MAX_MESSAGE_BYTES), self.head.commit_id()?);
        let commit =
            NewCommit { tree, parent, actor, session: &unit.session, time: self.time, message, notes }.encode();

        // If the commit is accepted, these are the head's.
        objects.new.0.values().try_for_each(|(kind, data)| disk.objects.write(*kind, data).map(drop))?;
        let ids = diff.new_objects();
        let mut pack = PackWriter::new(BufWriter::with_capacity(1 << 16, disk.cache.spool()), ids.len() + 1)?;
        pack.add(Kind::Commit, &commit)?;
        for id in ids {
            let (kind, size, deflated) = disk.objects.deflated(id)?.ok_or(git::Error::Missing(id))?;
            pack.add_deflated(kind, size, &deflated)?;
        }
        let mut pack = pack.finish()?.into_inner().map_err(io::IntoInnerError::into_error)?;
        pack.rewind()?;
        let header = SubmitHeader {
            base: Some(self.head.position(&self.project_id)),
            commit: ObjectId::of(Kind::Commit, &commit)?.to_string(),
            session: unit.session.clone(),
            unit: unit.id.clone(),
            unit_edits,
            message: message.to_owned(),
            notes: notes.to_vec(),
            only: self.parts.named().to_vec(),
            claim: unit.claim.clone(),
            may_transplant: true,
            ..SubmitHeader::default()
        };
        Ok(Submit { header: Box::new(header), pack, user: actor.user.clone() })
    }
}

/// Only a change can tell the other writer of such a note, so there is one even if no file differs in the end.
fn message_of(one: &Note) -> Option<String> {
    let (path, copy) = (text::one_line(&one.path), text::one_line(&one.copy));
    match one.kind.as_str() {
        note::STALE_WRITE => Some(format!("Keep {path}, which was written back from an outdated copy")),
        note::KEPT => Some(format!("Keep {path}, which was changed before it was deleted")),
        note::MOVED_FIRST => Some(format!("Keep {copy}, which was moved there before it was moved to {path}")),
        _ => None,
    }
}

/// Of an edit that the queue has sent after a moved file or folder.
fn note_of_diversion(QueuedEdit { source, edit, .. }: &QueuedEdit) -> Option<Note> {
    let written =
        source.path().filter(|path| **path != edit.path && conflict::original_of(edit.path.as_str()).is_none())?;
    Some(Note::about(note::FOLLOWED, written, Some(&edit.path)))
}

/// As many as a change may name.
fn ranges_of(numbers: impl Iterator<Item = u32>) -> Vec<EditRange> {
    let mut ranges = Vec::<EditRange>::new();
    for number in numbers {
        match ranges.last_mut() {
            Some(last) if last.end == number => last.end += 1,
            _ => ranges.push(EditRange { start: number, end: number + 1 }),
        }
    }
    ranges.truncate(MAX_EDIT_RANGES);
    ranges
}

/// Large content for a merge: from the cache, else from the file that it was captured from, else later.
struct Stock<'a> {
    disk: &'a Disk,
    gone: &'a HashSet<Pointer>,
    sources: HashMap<Pointer, Source>,
    /// The blobs of the files that were captured as pointers.
    pointers: HashSet<ObjectId>,
    wanted: Vec<Pointer>,
    /// What merges made.
    made: HashSet<Pointer>,
}

impl Contents for Stock<'_> {
    fn open(&mut self, pointer: Pointer) -> io::Result<Content> {
        let Disk { cache, folder, .. } = self.disk;
        let copy_in = |source: &Source| cache.copy_in(folder, source.place(), pointer);
        let is_cached = cache.has(pointer) || self.sources.get(&pointer).map_or(Ok(false), copy_in)?;
        Ok(match is_cached.then(|| File::open(cache.path(pointer))) {
            Some(Ok(file)) => Content::Ready(Box::new(file)),
            Some(Err(error)) => return Err(error),
            None if self.gone.contains(&pointer) => Content::Gone,
            None => {
                self.wanted.push(pointer);
                Content::Later
            }
        })
    }

    fn store(&mut self, content: &mut dyn io::Read) -> io::Result<Pointer> {
        self.disk.cache.store(content).inspect(|pointer| self.made.extend([*pointer]))
    }

    fn was_pointer(&self, version: Version) -> bool {
        self.pointers.contains(&version.id)
    }
}
