//! What the server spends, for sizing a fleet.

use anyhow::Result;
use ws_tests::harness::{World, disk_use};

use crate::gauges::processor_time;
use crate::plan::Plan;
use crate::raw::{self, Admin, Writer};
use crate::report::{Figure, Unit};

const SMALL_PROJECT_FILES: usize = 100;

/// Without the database's write-ahead log, whose size follows no project.
fn stored(world: &World) -> Result<f64> {
    rusqlite::Connection::open(world.data().join("workspaces.db"))?.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
    Ok(disk_use(&world.data()) as f64)
}

pub fn run(plan: &Plan, files: usize) -> Result<Vec<Figure>> {
    let (world, projects, changes) = (World::start(), plan.shrunk(100), plan.shrunk(1000));
    let disk =
        |what: &str, bytes: f64, count: usize| Figure::of(format!("disk: {what}"), Unit::Bytes, bytes / count as f64);
    raw::runtime().block_on(async {
        let (admin, at_first) = (Admin::of(&world)?, stored(&world)?);
        let names: Vec<_> = (0..projects).map(|number| format!("project{number}")).collect();
        for name in &names {
            admin.create(name).await?;
        }
        let empty = stored(&world)? - at_first;
        for name in &names {
            Writer::import(admin.session(name).await?, SMALL_PROJECT_FILES).await?;
        }
        let small = stored(&world)? - at_first;

        let mut writer = Writer::import(admin.session("demo").await?, files).await?;
        world.operate(&["gc"]);
        let (before, spent_before) = (stored(&world)?, processor_time(world.server_id()));
        for _ in 0..changes {
            writer.edit().await?;
        }
        let (grown, spent) = (stored(&world)? - before, processor_time(world.server_id()) - spent_before);
        assert_eq!(world.change(), 1 + changes as u64);
        world.operate(&["gc"]);
        let each = spent.as_secs_f64() / changes as f64;
        Ok(vec![
            Figure::of(format!("CPU of wsd and children for a submit, {files} files"), Unit::Seconds, each),
            disk("an empty project", empty, projects),
            disk(&format!("a project of {SMALL_PROJECT_FILES} files"), small, projects),
            disk(&format!("a one-line change, mean of {changes}"), grown, changes),
            disk("the same after wsd gc", stored(&world)? - before, changes),
        ])
    })
}
