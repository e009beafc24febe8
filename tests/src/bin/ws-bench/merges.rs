//! Real merges, made again by our rebase and by Git, and held against what their authors committed.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;

use git2::{ObjectType, Odb, Oid, Repository};
use ws_shared::git::diff::{Diff, Difference};
use ws_shared::git::{self, Kind, ObjectId, Objects, Overlay};
use ws_shared::merge::{Repeats, unified};
use ws_shared::moves::{self, Folders, Moved};
use ws_shared::proto::note;
use ws_shared::rebase::{Edit, Hints, NoContents, Onto, Outcome, rebase_knowing};
use ws_shared::settings::{MAX_INLINE_SIZE, Settings};
use ws_tests::harness::Run;

#[derive(clap::Args)]
pub struct Options {
    /// A repository with its history
    #[arg(value_parser = |text: &str| Repository::discover(text).map(|_| PathBuf::from(text)).map_err(|_| "give a Git repository"))]
    dir: PathBuf,
    /// Print how each of our silently different results differs, unless Git's is the same as ours
    #[arg(long)]
    differences: bool,
}

/// A merged tree, or none if the merge was flagged.
type Merged = Option<ObjectId>;

struct Store<'a>(Odb<'a>);

impl Objects for Store<'_> {
    fn find(&self, id: ObjectId) -> git::Result<Option<(Kind, Vec<u8>)>> {
        let kind = |kind| if kind == ObjectType::Tree { Kind::Tree } else { Kind::Blob };
        Ok(self.0.read(Oid::from_bytes(&id.0)?).ok().map(|object| (kind(object.kind()), object.data().to_vec())))
    }

    fn header(&self, id: ObjectId) -> git::Result<Option<(Kind, u64)>> {
        Ok(self.find(id)?.map(|(kind, data)| (kind, data.len() as u64)))
    }
}

#[derive(Default)]
struct Tally {
    same: usize,
    flagged: usize,
    different: usize,
}

impl Tally {
    fn count(&mut self, merged: Merged, authors: ObjectId) {
        match merged {
            None => self.flagged += 1,
            Some(tree) if tree == authors => self.same += 1,
            Some(_) => self.different += 1,
        }
    }
}

pub fn run(options: &Options) {
    let repository = Repository::discover(&options.dir).unwrap();
    let (store, mut walk) = (Store(repository.odb().unwrap()), repository.revwalk().unwrap());
    walk.push_head().unwrap();
    let (mut tallies, mut skipped) = ([Tally::default(), Tally::default()], 0);
    for commit in walk.map(|id| repository.find_commit(id.unwrap()).unwrap()) {
        let [first, second] = commit.parent_ids().collect::<Vec<_>>()[..] else { continue };
        // With several bases, Git merges those first. A project has one line of history.
        let Ok(&[base]) = repository.merge_bases(first, second).as_deref() else { continue };
        let tree = |id| ObjectId::from_slice(repository.find_commit(id).unwrap().tree_id().as_bytes()).unwrap();
        let (authors, mut objects) = (tree(commit.id()), Overlay::on(&store));
        let (ours, gits) = match replay(&mut objects, [base, first, second, commit.id()].map(tree)) {
            Ok(None) => continue,
            Ok(Some(ours)) if let Some(gits) = merge_with_git(&repository, first, second) => (ours, gits),
            _ => {
                skipped += 1;
                continue;
            }
        };
        tallies.iter_mut().zip([ours, gits]).for_each(|(tally, merged)| tally.count(merged, authors));
        if gits == Some(authors) && ours != gits {
            println!("{}: only Git has the authors' result", commit.id());
        }
        if let Some(tree) = ours.filter(|tree| *tree != authors && ours != gits) {
            println!("{}: silently different, and not as Git's", commit.id());
            print_differences(&objects, tree, authors, options.differences);
        }
    }
    println!("{:<12}{:>17}{:>9}{:>20}", "", "same as authors", "flagged", "silently different");
    for (name, Tally { same, flagged, different }) in ["Workspaces", "git merge"].into_iter().zip(tallies) {
        println!("{name:<12}{same:>17}{flagged:>9}{different:>20}");
    }
    println!(
        "{skipped} left out, for a submodule, a name that no project may have, or a file that the repository lacks"
    );
}

/// The first parent is the head, and the second is one unit of work. None if no file was changed by both.
fn replay(objects: &mut Overlay, [base, head, ours, authors]: [ObjectId; 4]) -> git::Result<Option<Merged>> {
    let (theirs, own) = (Diff::between(objects, base, head)?, Diff::between(objects, base, ours)?);
    let at_head: HashMap<_, _> = theirs.files.iter().map(|file| (&file.path, file.after)).collect();
    if !own.files.iter().any(|file| at_head.get(&file.path).is_some_and(|version| *version != file.after)) {
        return Ok(None);
    } else if !own.refused.is_empty() {
        return Err(git::Error::Malformed("it cannot be a project".into()));
    }
    let pairs = moves::between(objects, &theirs.files);
    let moved = Moved {
        files: pairs
            .iter()
            .map(|(from, to)| (theirs.files[*from].path.clone(), theirs.files[*to].path.clone()))
            .collect(),
        folders: Folders::between(objects, [base, head], &theirs.files)?.moves(&theirs.files, &pairs),
    };
    let hints = Hints {
        is_view: false,
        repeats: Repeats::Keep,
        moved: &moved,
        folders: &Folders::between(objects, [base, ours], &own.files)?,
    };
    let edit = |Difference { path, before, after }| Edit { path, from: before, to: after, landed: None };
    let settings = Settings { inline_size: MAX_INLINE_SIZE, ..Settings::default() };
    let onto = Onto { objects, settings: &settings, tree: head, change: 1, user: "bench" };
    let rebased = rebase_knowing(&hints, &onto, &mut NoContents, &own.files.into_iter().map(edit).collect::<Vec<_>>())?;
    let is_flagged = rebased.notes.iter().any(|one| note::CLASHES.contains(&one.kind.as_str()))
        || rebased.outcomes.iter().any(|outcome| matches!(outcome, Outcome::Held(_)));
    objects.new = rebased.objects;
    // A project has no submodules, so one that the second parent removed is still in our tree.
    let is_same = Diff::between(objects, rebased.tree, authors)?.files.is_empty();
    Ok(Some((!is_flagged).then_some(if is_same { authors } else { rebased.tree })))
}

/// None if Git fails. What it writes goes to a scratch folder, so the repository stays as it is.
fn merge_with_git(repository: &Repository, first: Oid, second: Oid) -> Option<Merged> {
    let (scratch, mut git) = (tempfile::tempdir().unwrap(), Command::new("git"));
    git.arg("--git-dir").arg(repository.path()).args([
        "merge-tree",
        "--write-tree",
        &first.to_string(),
        &second.to_string(),
    ]);
    git.env("GIT_OBJECT_DIRECTORY", scratch.path())
        .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", repository.commondir().join("objects"));
    let ran = git.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_NO_LAZY_FETCH", "1").run();
    let tree = ran.out.lines().next()?.parse().ok()?;
    Some((ran.code == 0).then_some(tree))
}

fn print_differences(objects: &dyn Objects, ours: ObjectId, authors: ObjectId, with_lines: bool) {
    for file in Diff::between(objects, ours, authors).unwrap().files {
        println!("  {}", ws_shared::text::one_line(file.path.as_str()));
        let [old, new] = [file.before, file.after]
            .map(|version| version.and_then(|one| objects.read(Kind::Blob, one.id).ok()).unwrap_or_default());
        let patch = if with_lines { unified::format(&old, &new) } else { Vec::new() };
        String::from_utf8_lossy(&patch).lines().for_each(|line| println!("    {}", ws_shared::text::one_line(line)));
    }
}
