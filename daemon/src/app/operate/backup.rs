//! A backup is a data folder of its own. The database is copied first: all that it names was durable before.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ws_shared::local_server::ADMIN_TOKEN_FILE;
use ws_shared::problem::Problem;
use ws_shared::text::count;

use super::check::{Depth, faults_of};
use crate::storage::blobs::{Expected, copy_across};
use crate::storage::data_folder::DataFolder;
use crate::storage::git::repository::Repository;
use crate::storage::{Locations, Storage};
use crate::support::blocking;
use crate::support::durable::{self, unless_absent};

const ATTEMPTS: usize = 3;

#[derive(clap::Args)]
pub struct Options {
    /// A folder that is empty, or does not exist yet
    #[arg(value_name = "DIR")]
    target: PathBuf,
    #[command(flatten)]
    locations: Locations,
}

pub async fn run(options: Options) -> Result<()> {
    let ((data, source), target) = (super::open(&options.locations).await?, std::path::absolute(&options.target)?);
    if target.exists() && fs::read_dir(&target).map_or(true, |mut entries| entries.next().is_some()) {
        return Err(Problem::invalid(
            format!("{} is not an empty folder", target.display()),
            "name a new one for each backup",
        )
        .into());
    }
    if !source.records.0.is_embedded() {
        let hint = "use pg_dump or DynamoDB's backups first, then copy the data folder and the large files";
        return Err(Problem::invalid("wsd backs up only its embedded database", hint).into());
    }
    durable::create_folders(&target).with_context(|| format!("cannot create {}", target.display()))?;
    let mut attempt = 1;
    let (projects, faults) = loop {
        let draft = tempfile::Builder::new().prefix("unfinished-").tempdir_in(&target)?;
        let (projects, faults) = copy(&data, &source, draft.path()).await?;
        // A purge, a deletion or `wsd gc` may take away what the copied database still names.
        if faults.is_empty() || attempt == ATTEMPTS {
            finish(draft.path(), &target)?;
            break (projects, faults);
        }
        attempt += 1;
    };
    if let Some(fault) = faults.first() {
        let message = format!("the backup in {} is not whole: {fault}", target.display());
        return Err(Problem::failed(message, "it holds all that could be read; run `wsd check` on the server").into());
    }
    println!("Backed up {} to {1}. To restore: wsd serve --data {1}", count(projects, "project"), target.display());
    Ok(())
}

/// Returns the number of projects, and what is wrong with the copy.
async fn copy(data: &DataFolder, source: &Storage, folder: &Path) -> Result<(usize, Vec<String>)> {
    let copy = DataFolder::locate(Some(folder.to_owned()))?.open()?;
    source.records.0.snapshot(&copy.database()).await?;
    unless_absent(fs::copy(data.path().join(ADMIN_TOKEN_FILE), folder.join(ADMIN_TOKEN_FILE)))?;
    data.cell().iter().try_for_each(|cell| copy.remember_cell(cell))?;
    let target = Storage::open(&copy, &Locations::inside(folder.to_owned()), source.process_name.clone()).await?;
    let (projects, mut faults) = (target.own_projects().await?, Vec::new());
    for (name, id) in &projects {
        let (from, to, head) =
            (Repository::of(source, id), Repository::of(&target, id), target.records.project(id).await?.head);
        if head.change > 0 {
            blocking(move || copy_packs(&from, &to).and_then(|()| to.write_branch(&head.commit))).await?;
        }
        for content in target.records.all_contents(id).await? {
            let expected =
                if content.is_chunked() { Expected::size(content.stored_bytes()) } else { content.pointer.into() };
            if !copy_across(&*source.blobs, &*target.blobs, &content.key, expected).await? {
                target.records.remove_contents(id, &[content]).await?;
            }
        }
        source.back_up_packs(id, &target).await?;
        source.back_up_texts(id, &target).await?;
        faults.extend(faults_of(&target, id, Depth::Chunks).await?.into_iter().map(|fault| format!("{name}: {fault}")));
    }
    target.records.0.close().await;
    Ok((projects.len(), faults))
}

/// A pack that vanishes was replaced by one that the next listing shows.
fn copy_packs(from: &Repository, to: &Repository) -> Result<()> {
    to.ensure_exists()?;
    let mut has_missed = true;
    while std::mem::take(&mut has_missed) {
        let packs = from.packs()?;
        for pack in packs.iter().filter(|pack| pack.has_index && pack.bytes > 0) {
            let files = ["pack", "idx"].map(|extension| format!("{}.{extension}", pack.name));
            let copy = |file: &String| fs::copy(from.pack_folder().join(file), to.pack_folder().join(file)).map(drop);
            if !to.pack_folder().join(&files[1]).exists() {
                has_missed |= unless_absent(files.iter().try_for_each(copy))?.is_none();
            }
        }
    }
    Ok(())
}

/// The format file goes last, so that only a whole backup passes for a data folder.
fn finish(draft: &Path, target: &Path) -> Result<()> {
    fs::set_permissions(target, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    ["tmp", "blobs/tmp"].iter().try_for_each(|scratch| fs::remove_dir_all(draft.join(scratch)))?;
    rustix::fs::syncfs(fs::File::open(draft)?)?;
    let mut names = fs::read_dir(draft)?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
    names.sort_by_key(|name| name == "format");
    names.iter().try_for_each(|name| fs::rename(draft.join(name), target.join(name)))?;
    Ok(durable::sync(target)?)
}
