//! The units that the server has not accepted yet. The edits of one file form a chain, which every change here keeps
//! whole.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use ws_shared::conflict;
use ws_shared::moves::{Folders, is_twin};
use ws_shared::path::WsPath;
use ws_shared::proto::{Actor, Change, ClaimProof, Violation, note};

use super::withdrawn::Withdrawn;
use crate::state::{Atomic, QueuedEdit, Source, State, Stored, Table, Unit, WithdrawnEdit};
use crate::sync::context::Context;

/// Beyond these, new work joins the last unit, so that a long outage does not fill the disk.
const SEPARATE_UNITS: usize = 256;

pub struct Queue {
    /// Oldest first.
    units: Table<u64, Unit>,
    /// Where edits of a file go, because it was moved or became a conflict copy and that has not landed yet.
    diverted: Table<WsPath, WsPath>,
    /// Worked out from `units` when it is asked for.
    paths: OnceCell<HashSet<WsPath>>,
    released: Vec<WsPath>,
    saved_under: Option<String>,
}

/// On which the work of a `wsctl run` is saved.
#[derive(Clone, Default, PartialEq)]
pub struct Terms {
    pub is_atomic: bool,
    pub claim: Option<ClaimProof>,
}

impl Terms {
    /// Such a run does not start on unsaved work, which a rollback would take along.
    pub fn may_roll_back(&self) -> bool {
        self.is_atomic || self.claim.is_some()
    }
}

pub struct NewUnit {
    pub key: u64,
    pub edits: Vec<QueuedEdit>,
    pub message: Option<String>,
    /// When the first of its edits was noticed.
    pub since: u64,
    pub folders: Folders,
    pub terms: Terms,
}

/// Files whose edits go to a new path from now on.
pub type Rerouted = Vec<(Source, WsPath)>;

impl Queue {
    pub fn load(state: &State) -> Result<Self> {
        let (units, diverted) = (state.table("queue")?, state.table("diverted")?);
        Ok(Self { units, diverted, paths: OnceCell::new(), released: Vec::new(), saved_under: None })
    }

    pub fn tables(&mut self) -> [&mut dyn Stored; 2] {
        [&mut self.units, &mut self.diverted]
    }

    pub fn units(&self) -> &BTreeMap<u64, Unit> {
        &self.units
    }

    fn units_mut(&mut self) -> &mut Table<u64, Unit> {
        self.paths.take();
        &mut self.units
    }

    pub fn is_empty(&self) -> bool {
        self.units.is_empty()
    }

    pub fn edits(&self) -> impl DoubleEndedIterator<Item = &QueuedEdit> {
        self.units.values().flat_map(|unit| &unit.edits)
    }

    /// Whether it has edits that were read from the file at `path`.
    pub fn has_edits_of(&self, path: &WsPath) -> bool {
        let paths = || self.edits().filter_map(|edit| edit.source.path()).cloned().collect();
        !self.is_empty() && self.paths.get_or_init(paths).contains(path)
    }

    pub fn diverted(&self) -> &BTreeMap<WsPath, WsPath> {
        &self.diverted
    }

    pub fn divert_file(&mut self, path: &WsPath, target: &WsPath) {
        self.diverted.insert(path.clone(), target.clone());
    }

    pub fn undivert(&mut self, path: &WsPath) {
        self.diverted.remove(path);
    }

    /// The paths whose edits have left since the last call. The head may have them otherwise.
    pub fn take_released(&mut self) -> Vec<WsPath> {
        std::mem::take(&mut self.released)
    }

    /// Files whose chain has an edit that was made under another user's token, and that user.
    pub fn sources_of_others(&self, user: Option<&str>) -> BTreeMap<&Source, &str> {
        let others = self.units.values().filter_map(|unit| Some((unit, unit.author.as_ref()?.user.as_str())));
        let others = others.filter(|(_, other)| Some(*other) != user);
        others.flat_map(|(unit, other)| unit.edits.iter().map(move |edit| (&edit.source, other))).collect()
    }

    /// The key of the first unit with an edit that `user` can send.
    pub fn first_key_for(&self, user: Option<&str>) -> Option<u64> {
        let others = self.sources_of_others(user);
        let is_own = |edit: &QueuedEdit| !others.contains_key(&edit.source);
        self.units.iter().find(|(_, unit)| unit.edits.iter().any(is_own)).map(|(key, _)| *key)
    }

    /// Adds a unit, or joins it to the unit `open`. Returns the key that its edits have.
    pub fn add(&mut self, cx: &Context, mut new: NewUnit, open: Option<u64>) -> Result<Option<u64>> {
        let access = cx.state.meta.access.as_ref().filter(|access| access.fingerprint == cx.host.fingerprint());
        let author = access.map(|access| access.actor.clone());
        // An edit that joined `open` would come before its file's edits in later units, so it stays behind those.
        let later =
            open.filter(|key| self.units.contains_key(key)).into_iter().flat_map(|key| self.units.range(key + 1..));
        let later: HashSet<_> = later.flat_map(|(_, unit)| &unit.edits).map(|edit| &edit.source).collect();
        let edits: Vec<_> = new.edits.extract_if(.., |edit| later.contains(&edit.source)).collect();
        if !edits.is_empty() {
            // Its file was captured outside the run, so the run's terms do not bind it. A part of a folder's move is none.
            new.folders = Folders::default();
            let (message, folders, terms) = (new.message.clone(), Folders::default(), Terms::default());
            self.insert(cx, NewUnit { edits, message, folders, terms, ..new }, author.clone())?;
        }
        // A joined unit gets a new id, so one that the server may know must stay as it is.
        let overflow = self.units.last_key_value().filter(|(key, last)| {
            let is_ordinary = last.atomic.is_none() && last.claim.is_none() && new.terms == Terms::default();
            self.units.len() > SEPARATE_UNITS
                && is_ordinary
                && last.author == author
                && **key > cx.state.meta.last_offered
        });
        let open = open.or(overflow.map(|(key, _)| *key)).filter(|_| !new.edits.is_empty() || new.message.is_some());
        if let Some((key, earlier)) = open.and_then(|key| Some((key, self.units_mut().remove(&key)?))) {
            self.released.extend(earlier.edits.iter().map(|edit| edit.shown_path().clone()));
            let since = earlier.since.unwrap_or(new.since).min(new.since);
            new.folders.gone.extend(earlier.folders.gone);
            new.folders.new.extend(earlier.folders.new);
            let (edits, message) = (join(earlier.edits, new.edits), new.message.or(earlier.message));
            new = NewUnit { key, edits, message, since, ..new };
        }
        self.insert(cx, new, author)
    }

    fn insert(&mut self, cx: &Context, new: NewUnit, author: Option<Actor>) -> Result<Option<u64>> {
        let NewUnit { key, mut edits, message, since, folders, terms: Terms { is_atomic, claim } } = new;
        if edits.is_empty() {
            return Ok(None);
        }
        edits.iter_mut().zip(0..).for_each(|(edit, number)| edit.number = number);
        let (id, session) = (cx.host.unit_id()?, cx.options.session.clone());
        let atomic = is_atomic.then(Atomic::default);
        self.units_mut()
            .insert(key, Unit { id, message, author, session, edits, since: Some(since), folders, atomic, claim });
        Ok(Some(key))
    }

    /// For a message that came with no work of its own: the last unit gets it, if that has none.
    pub fn add_message(&mut self, message: String) {
        if let Some(last) = self.units.keys().next_back().copied().and_then(|key| self.units.get_mut(&key)) {
            last.message.get_or_insert(message);
        }
    }

    /// If the unit is atomic, it will be rolled back. Returns whether it is.
    pub fn object_to(&mut self, key: u64, objections: impl Iterator<Item = Violation>) -> bool {
        let atomic = self
            .units
            .get(&key)
            .is_some_and(|unit| unit.atomic.is_some())
            .then(|| self.units.get_mut(&key)?.atomic.as_mut());
        atomic.flatten().map(|atomic| atomic.objections.extend(objections)).is_some()
    }

    /// It will be rolled back, atomic or not.
    pub fn condemn(&mut self, key: u64, objection: Violation) {
        self.units
            .get_mut(&key)
            .into_iter()
            .for_each(|unit| unit.atomic = Some(Atomic { objections: vec![objection.clone()] }));
    }

    /// What is left of it is saved like any other work. Returns the claim that it was under.
    pub fn end_atomic(&mut self, key: u64) -> Option<ClaimProof> {
        let unit = self.units.get_mut(&key)?;
        (unit.atomic, unit.message) = (None, None);
        unit.claim.take()
    }

    /// The id of the last claim under which a unit was accepted.
    pub fn saved_under(&self) -> Option<&str> {
        self.saved_under.as_deref()
    }

    /// For units that were made before the server said whose the token is.
    pub fn name_author(&mut self, actor: &Actor) {
        self.units.edit_all(|_, unit| unit.author.is_none() && unit.author.replace(actor.clone()).is_none());
    }

    /// Takes edits out of a unit, and the unit out of the queue once it is empty.
    pub fn remove(&mut self, key: u64, mut chosen: impl FnMut(&QueuedEdit) -> bool) -> Vec<QueuedEdit> {
        if !self.units.get(&key).is_some_and(|unit| unit.edits.iter().any(&mut chosen)) {
            return Vec::new();
        }
        let Some(unit) = self.units_mut().get_mut(&key) else { return Vec::new() };
        let removed: Vec<_> = unit.edits.extract_if(.., |edit| chosen(edit)).collect();
        if unit.edits.is_empty() {
            self.units.remove(&key);
        }
        self.released.extend(removed.iter().map(|edit| edit.shown_path().clone()));
        removed
    }

    /// From all units before `end`. Returns them newest first.
    pub fn remove_before(&mut self, end: u64, chosen: impl Fn(&QueuedEdit) -> bool) -> Vec<QueuedEdit> {
        let keys: Vec<_> = self.units.range(..end).rev().map(|(key, _)| *key).collect();
        keys.into_iter().flat_map(|key| self.remove(key, &chosen)).collect()
    }

    /// Takes edits out, and lets each file's next edit start where the removed one did. Returns the edits that had no
    /// such heir, and the key of the last unit with one.
    pub fn withdraw(
        &mut self,
        key: u64,
        chosen: impl Fn(u32) -> bool,
        into: &mut Withdrawn,
    ) -> (Vec<QueuedEdit>, Option<u64>) {
        let unit = self.units.get(&key).map(|unit| unit.id.clone()).unwrap_or_default();
        let removed = self.remove(key, |edit| chosen(edit.number));
        removed.iter().for_each(|queued| into.add(WithdrawnEdit { key, unit: unit.clone(), queued: queued.clone() }));
        self.visit_heirs(key + 1, removed, QueuedEdit::absorb)
    }

    /// Calls `visit` with the next edit of each one's file, in the units from the key `first` on. Returns those that have
    /// no such heir, and the key of the last unit with one.
    fn visit_heirs(
        &mut self,
        first: u64,
        edits: impl IntoIterator<Item = QueuedEdit>,
        mut visit: impl FnMut(&mut QueuedEdit, QueuedEdit),
    ) -> (Vec<QueuedEdit>, Option<u64>) {
        let mut loose: BTreeMap<_, _> = edits.into_iter().map(|edit| (edit.source.clone(), edit)).collect();
        let mut last_heir = None;
        self.units.edit_all(|key, unit| {
            let before = loose.len();
            for heir in unit.edits.iter_mut().filter(|_| *key >= first) {
                loose.remove(&heir.source).into_iter().for_each(|earlier| visit(heir, earlier));
            }
            last_heir = (loose.len() < before).then_some(*key).or(last_heir);
            loose.len() < before
        });
        (loose.into_values().collect(), last_heir)
    }

    /// Undoes `withdraw` for edits of one unit. Returns those that came back and have no heir.
    pub fn reinstate(&mut self, cx: &Context, mut edits: Vec<WithdrawnEdit>) -> Vec<QueuedEdit> {
        let starts: HashMap<_, _> = self.edits().rev().map(|first| (first.source.clone(), first.edit.from)).collect();
        // A chain that starts elsewhere by now no longer builds on the edit, and would revert it.
        edits.retain(|WithdrawnEdit { queued, .. }| {
            let indexed = || queued.source.path().and_then(|path| cx.entry(path)).map(|entry| entry.version);
            starts.get(&queued.source).copied().unwrap_or_else(indexed) == queued.edit.from
        });
        let Some(WithdrawnEdit { key, unit: id, .. }) = edits.first().cloned() else { return Vec::new() };

        let edits: Vec<_> = edits.into_iter().map(|one| one.queued).collect();
        let mut emptied = HashSet::new();
        let (loose, _) = self.visit_heirs(0, edits.clone(), |heir, earlier| {
            heir.start_after(&earlier);
            emptied.extend((heir.edit.from == heir.edit.to).then_some(earlier.source));
        });
        self.remove_before(u64::MAX, |heir| emptied.contains(&heir.source) && heir.edit.from == heir.edit.to);

        let mut unit = self.units_mut().remove(&key).unwrap_or(Unit { id, ..Unit::default() });
        unit.edits.extend(edits);
        self.units.insert(key, unit);
        loose
    }

    /// Drops the edits that a change covers, whether this process sent them or not. None if it covers no unit of ours.
    pub fn acknowledge(&mut self, cx: &Context, change: &Change, withdrawn: &mut Withdrawn) -> Option<Rerouted> {
        let (&key, unit) = self.units.iter().find(|(_, unit)| unit.id == change.unit)?;
        self.saved_under = unit.claim.as_ref().map(|claim| claim.id.clone()).or(self.saved_under.take());
        let is_covered = |edit: &QueuedEdit| covers(change, edit.number);
        let covered = self.remove(key, is_covered);
        // A copy of this sandbox may have folded earlier edits of the same files into these.
        let sources: HashSet<_> = covered.iter().map(|edit| &edit.source).collect();
        self.remove_before(key, |edit| sources.contains(&edit.source));
        covered.iter().for_each(|saved| withdrawn.note_saved(key, saved));
        let targets = |kinds: &[&str]| -> HashMap<_, _> {
            let notes = change.notes.iter().filter(|one| kinds.contains(&one.kind.as_str()));
            notes.filter_map(|one| Some((one.path.as_str(), WsPath::new(&one.copy).ok()?))).collect()
        };
        let (moved, copies) = (targets(&[note::MOVED_FIRST, note::FOLLOWED]), targets(&[note::CONFLICT]));
        let copied = covered.iter().filter(|queued| queued.edit.to.is_some()).filter_map(
            |QueuedEdit { source, edit, .. }| {
                let moved = moved.get(edit.path.as_str());
                let went = copies.get(moved.unwrap_or(&edit.path).as_str()).or(moved)?;
                Some((source.clone(), (edit.path.clone(), went.clone())))
            },
        );
        Some(self.divert(cx, copied.collect()))
    }

    /// A move that this folder has made just as the head did stays, since its deletion must know of it.
    fn without_moves_to_twins(&self, cx: &Context, moves: HashMap<WsPath, WsPath>) -> Result<HashMap<WsPath, WsPath>> {
        let first: HashMap<_, _> = self.edits().rev().map(|queued| (&queued.edit.path, &queued.edit)).collect();
        let mut kept = HashMap::new();
        for (from, to) in moves {
            let is_deleted = first.get(&from).is_some_and(|edit| edit.to.is_none());
            match first.get(&to).filter(|edit| edit.from.is_none() && !is_deleted) {
                Some(added) if is_twin(added.to, cx.head_file(&to)?) => {}
                _ => drop(kept.insert(from, to)),
            }
        }
        Ok(kept)
    }

    /// Sends edits after files that the head moved, given as pairs of old and new path. `displaced` are the files in
    /// slots, with where their edits go.
    pub fn follow_moves<'a>(
        &mut self,
        cx: &Context,
        moves: HashMap<WsPath, WsPath>,
        displaced: impl Iterator<Item = (Source, &'a WsPath)>,
    ) -> Result<Rerouted> {
        if moves.is_empty() {
            return Ok(Vec::new());
        }
        let moves = self.without_moves_to_twins(cx, moves)?;
        self.units.edit_all(|_, unit| {
            let deletions = unit.edits.iter_mut().filter_map(|edit| edit.moved_to.as_mut());
            deletions.filter_map(|target| moves.get(target).map(|further| *target = further.clone())).count() > 0
        });
        let route = |source, target: &WsPath| Some((source, (target.clone(), moves.get(target)?.clone())));
        let here = moves.keys().filter(|path| cx.state.index.contains_key(*path) && !self.diverted.contains_key(*path));
        let files = self.diverted.iter().chain(here.map(|path| (path, path)));
        let routes = (files.filter_map(|(path, target)| route(Source::Path(path.clone()), target)))
            .chain(displaced.filter_map(|(source, target)| route(source, target)))
            .chain(self.edits().rev().filter_map(|edit| route(edit.source.clone(), &edit.edit.path)));
        Ok(self.divert(cx, routes.collect()))
    }

    /// Sends the edits of files that the head lacks after their folders. `target` tells where, for those that follow one.
    pub fn follow_folders(&mut self, cx: &Context, target: impl Fn(&WsPath) -> Option<WsPath>) -> Rerouted {
        let mut rerouted = BTreeMap::new();
        self.units.edit_all(|_, unit| {
            let follow = |queued: &mut QueuedEdit| {
                queued.edit.path = target(&queued.edit.path).filter(|_| queued.edit.to.is_some())?;
                Some((queued.source.clone(), queued.edit.path.clone()))
            };
            let followed: Vec<_> = unit.edits.iter_mut().filter_map(follow).collect();
            rerouted.extend(followed.iter().cloned());
            !followed.is_empty()
        });
        self.keep_diverting(cx, rerouted.into_iter())
    }

    /// For each source, edits that went to the first path go to the second, for as long as it is the same file.
    fn divert(&mut self, cx: &Context, mut routes: BTreeMap<Source, (WsPath, WsPath)>) -> Rerouted {
        if routes.is_empty() {
            return Vec::new();
        }
        self.units.edit_all(|_, unit| {
            let mut is_changed = false;
            for QueuedEdit { edit, source, moved_to, .. } in &mut unit.edits {
                match routes.get(source) {
                    Some((old, new)) if edit.path == *old && edit.from.is_some() && edit.to.is_some() => {
                        (edit.path, is_changed) = (new.clone(), true)
                    }
                    Some((old, new)) if edit.to.is_none() && moved_to.as_ref().unwrap_or(&edit.path) == old => {
                        (*moved_to, is_changed) = (as_move(new), true);
                        routes.remove(source);
                    }
                    Some(_) => drop(routes.remove(source)),
                    None => {}
                }
            }
            is_changed
        });
        self.keep_diverting(cx, routes.into_iter().map(|(source, (_, new))| (source, new)))
    }

    /// For the edits that are yet to be captured.
    fn keep_diverting(&mut self, cx: &Context, routes: impl Iterator<Item = (Source, WsPath)>) -> Rerouted {
        let routes: Rerouted =
            routes.filter(|(source, _)| source.path().is_none_or(|path| cx.state.index.contains_key(path))).collect();
        routes.iter().for_each(|(source, new)| source.path().into_iter().for_each(|path| self.divert_file(path, new)));
        routes
    }

    /// Empties it. Returns the edits, newest first.
    pub fn start_over(&mut self) -> Vec<QueuedEdit> {
        self.diverted.retain(|_, _| false);
        self.remove_before(u64::MAX, |_| true)
    }
}

/// Where a file's edits are diverted to, unless that is a conflict copy.
pub fn as_move(target: &WsPath) -> Option<WsPath> {
    conflict::original_of(target.as_str()).is_none().then(|| target.clone())
}

/// Whether a change saved the edit of this number in its unit.
pub fn covers(change: &Change, number: u32) -> bool {
    change.unit_edits.iter().any(|range| (range.start..range.end).contains(&number))
}

fn join(earlier: Vec<QueuedEdit>, mut later: Vec<QueuedEdit>) -> Vec<QueuedEdit> {
    let mut earlier: BTreeMap<_, _> = earlier.into_iter().map(|edit| (edit.source.clone(), edit)).collect();
    for edit in &mut later {
        earlier.remove(&edit.source).into_iter().for_each(|earlier| edit.absorb(earlier));
    }
    earlier.into_values().chain(later).filter(|queued| queued.edit.from != queued.edit.to).collect()
}
