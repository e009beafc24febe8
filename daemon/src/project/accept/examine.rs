//! Whether the commits in a quarantine may follow the head.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use ws_shared::contract;
use ws_shared::git::commit::Commit;
use ws_shared::git::diff::Diff;
use ws_shared::git::tree::{Node, Tree};
use ws_shared::git::{Error, ObjectId, Result};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::path::{MAX_DEPTH, WsPath};
use ws_shared::path_rules::PathRules;
use ws_shared::proto::{Usage, Violation};
use ws_shared::settings::{MAX_INLINE_SIZE, Settings};

use super::quarantine::Quarantine;
use crate::storage::database::ProjectRecord;
use crate::storage::git::repository::Repository;
use crate::support::errors::into_io;

/// Up to this size a change that does not grow the head passes the stored-total limit, so a full project can be cleared.
const SMALL_PACK_BYTES: u64 = 16 << 20;
/// Past this many differences, a tree is counted before it is compared: a few small trees can name billions of paths.
const SMALL_DIFF: usize = 20_000;
/// Of all of a push's commits together.
const MAX_DIFFERENCES: usize = 20_000_000;

/// About all the new commits, unless it says otherwise.
#[derive(Default)]
pub struct Findings {
    /// By path and rule.
    pub violations: BTreeMap<(String, String), Violation>,
    pub pointers: BTreeSet<(WsPath, Pointer)>,
    /// Filled only for a project that was ever purged.
    pub written: BTreeSet<(WsPath, ObjectId)>,
    /// What they need and the pack does not bring.
    pub borrowed: BTreeSet<ObjectId>,
    pub commits: usize,
    /// Of the last commit, against the head.
    pub tip: Option<Commit>,
    pub diff: Diff,
    pub usage: Usage,
}

impl Findings {
    pub fn refuse(&mut self, violations: impl IntoIterator<Item = Violation>) {
        for violation in violations {
            self.violations.entry((violation.path.clone(), violation.rule.clone())).or_insert(violation);
        }
    }
}

struct Examiner<'a> {
    quarantine: &'a Quarantine,
    base: &'a ProjectRecord,
    rules: &'a PathRules,
    /// The most files and folders that a tree may have.
    max_entries: usize,
    entry_counts: HashMap<ObjectId, usize>,
    findings: Findings,
}

pub fn examine(
    repository: &Repository,
    quarantine: &Quarantine,
    (base, rules): (&ProjectRecord, &PathRules),
    tip: ObjectId,
) -> Result<Findings> {
    let (settings, usage) = (Settings::of(&base.project), base.head.usage.unwrap_or_default());
    // Room for every file and folder, and then some, so that limits are reported by path.
    let max_entries =
        usize::try_from(settings.files.max(usage.files).saturating_mul(2)).unwrap_or(usize::MAX).max(1_000_000);
    let mut examiner =
        Examiner { quarantine, base, rules, max_entries, entry_counts: HashMap::new(), findings: Findings::default() };
    let (commit, head) = (Commit::load(quarantine, tip)?, base.head.commit_id()?);
    let Some(steps) = new_commits(repository, quarantine, head, tip)? else {
        let reason = "the commits do not build on the head of main, and history cannot be rewritten by a push";
        examiner.findings.refuse([Violation::new(
            "",
            "fast-forward",
            reason,
            "run `git pull --rebase`, and push without --force",
        )]);
        return Ok(examiner.findings);
    };
    if steps.len() > 1 || commit.parents != Vec::from_iter(head) {
        examiner.check_each(&steps, &settings)?;
    }
    let diff = examiner.diff(base.head.tree_id()?, commit.tree)?;
    let new_usage = examiner.check((&diff, commit.tree), &settings, usage, None)?;
    let mut findings = examiner.findings;
    // Git knows the empty tree without being sent it, but its fsck wants it stored.
    findings.borrowed.extend(steps.iter().map(|step| step.after).filter(|tree| *tree == ObjectId::EMPTY_TREE));
    let grows = new_usage.inline_bytes > usage.inline_bytes || quarantine.bytes > SMALL_PACK_BYTES;
    if grows && base.stored_bytes() + quarantine.bytes > settings.stored_total {
        let written = diff.files.iter().filter(|file| file.after.is_some());
        findings.refuse(written.map(|file| contract::over_total(&file.path, "stored-total", settings.stored_total)));
    }
    if let Some(complaint) = quarantine.complaint.clone().filter(|_| findings.violations.is_empty()) {
        return Err(Error::Malformed(complaint));
    }
    if findings.violations.is_empty() && quarantine.largest_object > MAX_INLINE_SIZE {
        return Err(Error::TooLarge("it holds an object of more than 64MiB".into()));
    }
    Ok(Findings { commits: steps.len(), tip: Some(commit), diff, usage: new_usage, ..findings })
}

/// A new commit, and the tree that it is checked against.
struct Step {
    commit: ObjectId,
    before: ObjectId,
    after: ObjectId,
}

/// Newest first. None unless they are a fast-forward, with every parent among them or in the head's history.
fn new_commits(
    repository: &Repository,
    quarantine: &Quarantine,
    head: Option<ObjectId>,
    tip: ObjectId,
) -> Result<Option<Vec<Step>>> {
    let is_new = |id: ObjectId| Some(id) != head && quarantine.brings(id);
    let (mut steps, mut seen, mut known, mut left) = (Vec::new(), HashSet::from([tip]), BTreeSet::new(), vec![tip]);
    while let Some(id) = left.pop() {
        if !is_new(id) {
            known.insert(id);
            continue;
        }
        let commit = Commit::load(quarantine, id)?;
        // What a merge takes from history was checked when it got there.
        let parent = commit.parents.iter().find(|parent| !is_new(**parent)).or(commit.parents.first());
        let before = parent
            .map_or(Ok(ObjectId::EMPTY_TREE), |parent| Commit::load(quarantine, *parent).map(|parent| parent.tree))?;
        steps.push(Step { commit: id, before, after: commit.tree });
        left.extend(commit.parents.into_iter().filter(|parent| seen.insert(*parent)));
    }
    let Some(head) = head else { return Ok(known.is_empty().then_some(steps)) };
    let mut is_sound = known.remove(&head) && !steps.is_empty();
    if is_sound && !known.is_empty() {
        let revisions: Vec<_> = known.iter().map(ObjectId::to_string).chain([format!("^{head}")]).collect();
        let outside_history = |_, _: &str| {
            is_sound = false;
            Ok(())
        };
        repository.list_objects(&["--max-count=1"], &revisions, outside_history).map_err(into_io)?;
    }
    Ok(is_sound.then_some(steps))
}

impl Examiner<'_> {
    /// Totals count the head alone.
    fn check_each(&mut self, steps: &[Step], settings: &Settings) -> Result<()> {
        let settings = Settings { files: u64::MAX, inline_total: u64::MAX, lfs_total: u64::MAX, ..settings.clone() };
        let mut differences = 0;
        for step in steps.iter().rev() {
            let diff = self.diff(step.before, step.after)?;
            differences += diff.files.len() + diff.trees.len();
            if differences > MAX_DIFFERENCES {
                return Err(Error::TooLarge(format!("its commits change more than {MAX_DIFFERENCES} paths")));
            }
            self.check((&diff, step.after), &settings, Usage::default(), Some(step.commit))?;
        }
        Ok(())
    }

    fn check(
        &mut self,
        (diff, tree): (&Diff, ObjectId),
        settings: &Settings,
        usage: Usage,
        commit: Option<ObjectId>,
    ) -> Result<Usage> {
        let (verdict, findings) = (contract::check(self.quarantine, settings, usage, diff)?, &mut self.findings);
        let place = commit.map(|commit| format!(" (in commit {:.10})", commit.to_string())).unwrap_or_default();
        findings.refuse(
            verdict
                .violations
                .into_iter()
                .chain(self.rules.check(self.quarantine, tree, &diff.files)?)
                .map(|violation| Violation { reason: violation.reason + &place, ..violation }),
        );
        if let Some(complaint) = &self.quarantine.complaint {
            let named = diff
                .files
                .iter()
                .filter(|file| file.after.is_some_and(|version| complaint.contains(&version.id.to_string())));
            findings.refuse(named.map(|file| {
                Violation::new(
                    &file.path,
                    "fsck",
                    format!("Git refuses its content{place}: {complaint}"),
                    "fix it or remove it",
                )
            }));
        }
        findings.pointers.extend(verdict.pointers);
        findings.borrowed.extend(diff.new_objects().into_iter().filter(|id| !self.quarantine.brings(*id)));
        if self.base.history.has_purged {
            findings.written.extend(diff.files.iter().filter_map(|file| Some((file.path.clone(), file.after?.id))));
        }
        Ok(verdict.usage)
    }

    fn diff(&mut self, before: ObjectId, after: ObjectId) -> Result<Diff> {
        match Diff::bounded(self.quarantine, before, after, SMALL_DIFF) {
            Err(Error::TooLarge(_)) if self.count_entries(after, 0)? <= self.max_entries => {
                Diff::between(self.quarantine, before, after)
            }
            result => result,
        }
    }

    /// Reads each different tree once.
    fn count_entries(&mut self, tree: ObjectId, depth: usize) -> Result<usize> {
        if let Some(count) = self.entry_counts.get(&tree).copied().or((depth > MAX_DEPTH).then_some(0)) {
            return Ok(count);
        }
        let mut count = 0usize;
        for entry in Tree::load(self.quarantine, tree)?.entries() {
            let inside = if let Node::Folder(id) = entry.node { self.count_entries(id, depth + 1)? } else { 0 };
            count = count.saturating_add(inside).saturating_add(1);
        }
        self.entry_counts.insert(tree, count);
        Ok(count)
    }
}
