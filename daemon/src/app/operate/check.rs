use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, ensure};
use ws_shared::git::commit::Commit;
use ws_shared::problem::Problem;
use ws_shared::text::{count, one_line};

use super::check_chunks::ChunkChecker;
use crate::storage::blobs::holds;
use crate::storage::database::ProjectRecord;
use crate::storage::git::command;
use crate::storage::git::repository::Repository;
use crate::storage::{Locations, Storage};
use crate::support::blocking;

const ATTEMPTS: usize = 3;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    locations: Locations,
    /// Compare the sizes of large files, without reading them
    #[arg(long)]
    quick: bool,
}

/// How much of the large content is read.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Depth {
    Sizes,
    Chunks,
    /// Also every whole object, and the newest version of each chunked path, against its SHA-256.
    Hashes,
}

pub async fn run(options: Options) -> Result<()> {
    let (_, storage) = super::open(&options.locations).await?;
    let (projects, mut damaged) = (storage.own_projects().await?, 0);
    for (name, id) in &projects {
        let mut faults = Vec::new();
        // A running server may delete what a look has just listed. Real damage shows each time.
        for _ in 0..ATTEMPTS {
            faults = faults_of(&storage, id, if options.quick { Depth::Sizes } else { Depth::Hashes }).await?;
            if faults.is_empty() {
                break;
            }
        }
        damaged += usize::from(!faults.is_empty());
        faults.iter().for_each(|fault| println!("{name}: {}", one_line(fault)));
    }
    if damaged > 0 {
        let hint = "check that --blobs and --database are the server's; if they are, restore from a backup, and attached folders bring back what is newer";
        return Err(Problem::failed(format!("found damage in {}", count(damaged, "project")), hint).into());
    }
    println!("Checked {}: every head, tree and pointer resolves", count(projects.len(), "project"));
    Ok(())
}

pub async fn faults_of(storage: &Storage, project_id: &str, depth: Depth) -> Result<Vec<String>> {
    let Some(record) = storage.records.find_project(project_id).await? else { return Ok(Vec::new()) };
    let mut faults = Vec::from_iter(check_outbox(storage, &record).await.err().map(|fault| format!("{fault:#}")));
    let repository = Repository::of(storage, project_id);
    let pointers = blocking(move || {
        check_objects(&repository, &record)?;
        let (mut pointers, mut paths) = (BTreeMap::new(), HashSet::new());
        repository.list_pointers(&record.roots(), |pointer, path| {
            let is_newest = paths.insert(path.to_owned());
            pointers.entry(pointer).or_insert((path.to_owned(), is_newest));
        })?;
        Ok(pointers)
    });
    let pointers = pointers.await.map_err(|fault| faults.push(format!("{fault:#}"))).unwrap_or_default();
    let hashes: Vec<_> = pointers.keys().map(|pointer| pointer.oid).collect();
    let contents = storage.records.contents(project_id, hashes).await?;
    let sizes: HashMap<_, _> =
        storage.blobs.list(project_id).await?.into_iter().map(|blob| (blob.key, blob.size)).collect();
    let mut chunks = ChunkChecker::new(storage, project_id, &sizes, depth >= Depth::Chunks);
    for (pointer, (path, is_newest)) in pointers {
        let stored = contents.get(&pointer).and_then(|content| Some((content, *sizes.get(&content.key)?)));
        let fault = match stored {
            None => "is missing".into(),
            Some((content, _)) if content.is_chunked() => {
                let mut checked = chunks.check(content).await?;
                if checked.is_ok() && is_newest && depth == Depth::Hashes {
                    checked = storage.verify_chunks(project_id, pointer, &content.key).await?;
                }
                let Err(broken) = checked else { continue };
                format!("is corrupt: {broken}")
            }
            Some((content, size))
                if size == pointer.size
                    && (depth < Depth::Hashes || holds(&*storage.blobs, &content.key, pointer).await?) =>
            {
                continue;
            }
            Some(_) => "is corrupt".into(),
        };
        faults.push(format!("{path}: its content, {}, {fault}", pointer.oid));
    }
    Ok(faults)
}

async fn check_outbox(storage: &Storage, record: &ProjectRecord) -> Result<()> {
    let (mut number, mut tree, head) = (0, String::new(), &record.head);
    while number < head.change {
        let page = storage.records.changes_after(&record.project.id, number, head.change).await?;
        ensure!(!page.is_empty(), "the log ends at change {number}, before the head");
        for change in page {
            ensure!(
                change.number == number + 1 && change.tree_before == tree,
                "the log has a gap after change {number}"
            );
            (number, tree) = (change.number, change.tree_after);
        }
    }
    ensure!(tree == head.tree, "the log does not end at the head's tree");
    Ok(())
}

fn check_objects(repository: &Repository, record: &ProjectRecord) -> Result<()> {
    let Some(head) = record.head.commit_id()? else { return Ok(()) };
    ensure!(repository.path.is_dir(), "its repository, {}, is missing", repository.path.display());
    let view = repository.view(&record.head.commit)?;
    let mut fsck = command::git(view.path());
    let output = fsck.args(["fsck", "--no-dangling", "--no-progress"]).args(record.roots()).output()?;
    let complaints = String::from_utf8_lossy(&[output.stderr, output.stdout].concat())
        .lines()
        .take(5)
        .collect::<Vec<_>>()
        .join("; ");
    ensure!(output.status.success(), "its Git objects are damaged: {complaints}");
    ensure!(
        Commit::load(&repository.objects()?, head)?.tree == record.head.tree_id()?,
        "the head's commit does not have the head's tree"
    );
    Ok(())
}
