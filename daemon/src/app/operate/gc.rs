use std::time::Duration;

use anyhow::Result;
use ws_shared::problem::Problem;
use ws_shared::settings::rounded_size;
use ws_shared::text::count;
use ws_shared::time::millis;

use crate::project::Replica;
use crate::storage::git::repository::Repository;
use crate::storage::{Locations, Storage};
use crate::support::errors::is_disk_full;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    locations: Locations,
    /// Keep what was in use this recently. With none, a clone or an upload that is under way may have to start again
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = humantime::parse_duration)]
    grace: Duration,
}

pub async fn run(options: Options) -> Result<()> {
    let (_, storage) = super::open(&options.locations).await?;
    let (replica, reserve, projects) =
        (Replica::new(storage.clone(), options.grace), &storage.reserve, storage.own_projects().await?);
    reserve.spend_on(|| replica.free_all_deleted()).await?;
    let (mut freed, mut failures) = (0, Vec::new());
    // One project may find no room until the others have made some.
    for round in [projects.iter().collect(), Vec::new()] {
        let again: Vec<_> = failures.drain(..).map(|(project, _)| project).collect();
        for project @ (_, id) in round.into_iter().chain(again) {
            let before = bytes_of(&storage, id).await?;
            match reserve.spend_on(|| replica.collect(id, millis(options.grace))).await {
                Err(error) if storage.records.find_project(id).await?.is_some() => failures.push((project, error)),
                _ => {}
            }
            freed += before.saturating_sub(bytes_of(&storage, id).await?);
        }
    }
    reserve.spend_on(|| storage.records.0.shrink()).await?;
    reserve.restore();
    println!(
        "Freed {} in {}, and all that deleted projects had left",
        rounded_size(freed),
        count(projects.len(), "project")
    );
    for ((name, _), _) in failures.extract_if(.., |(_, error)| is_disk_full(error)) {
        eprintln!("warning: there is no room to repack all of '{name}'; run this again once there is");
    }
    let Some(((name, _), error)) = failures.first() else { return Ok(()) };
    let message =
        format!("{} could not be collected, '{name}' among them: {error:#}", count(failures.len(), "project"));
    Err(Problem::failed(message, "nothing was lost; run `wsd check`").into())
}

async fn bytes_of(storage: &Storage, project_id: &str) -> Result<u64> {
    let packs: u64 = Repository::of(storage, project_id).packs()?.iter().map(|pack| pack.bytes).sum();
    Ok(packs + storage.blobs.list(project_id).await?.iter().map(|blob| blob.size).sum::<u64>())
}
