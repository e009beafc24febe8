//! One server with many projects: at rest, and past what it can take.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use ws_tests::harness::{World, peak_memory};

use crate::gauges::{Meter, flush, percentile, resident_memory};
use crate::plan::Plan;
use crate::raw::{self, Admin, Writer};
use crate::report::{Figure, Unit};

const FILES_EACH: usize = 20;
const WRITERS: [usize; 3] = [8, 64, 256];
const MOST_MEMORY: f64 = 500e6;
const PATIENCE: Duration = Duration::from_secs(60);

struct Project {
    /// Only where one is needed, so that the others have one connection.
    writer: Option<Writer>,
    seen: watch::Receiver<u64>,
}

impl Project {
    async fn open(admin: &Admin, number: usize) -> Result<Self> {
        let (name, (tell, seen)) = (format!("project{number}"), watch::channel(0));
        admin.create(&name).await?;
        let watching = raw::watch(admin.session(&name).await?, move |change| tell.send_modify(|seen| *seen = change));
        tokio::spawn(async { watching.await.inspect_err(|error| eprintln!("a watch ended: {error:#}")) });
        let mut project = Self { writer: Some(Writer::import(admin.session(&name).await?, FILES_EACH).await?), seen };
        project.await_watcher().await?;
        project.writer.take_if(|_| number >= WRITERS[WRITERS.len() - 1]);
        Ok(project)
    }

    async fn await_watcher(&mut self) -> Result<()> {
        self.seen.has_changed().context("a watcher was cut off")?;
        let head = self.writer.as_ref().map_or(1, |writer| writer.head.change);
        timeout(PATIENCE, self.seen.wait_for(|seen| *seen == head)).await.context("a watcher missed a change")??;
        Ok(())
    }

    /// The seconds of each save, and whether one failed, which ends it.
    async fn write_until(&mut self, end: Instant) -> (Vec<f64>, bool) {
        let (writer, mut times) = (self.writer.as_mut().unwrap(), Vec::new());
        while times.is_empty() || Instant::now() < end {
            let started = Instant::now();
            if let Err(error) = writer.edit().await {
                eprintln!("a submit failed: {error:#}");
                return (times, true);
            }
            times.push(started.elapsed().as_secs_f64());
        }
        (times, false)
    }
}

pub fn run(plan: &Plan) -> Result<Vec<Figure>> {
    let (world, count) = (World::start(), plan.shrunk(1000));
    raw::runtime().block_on(async {
        let (admin, server) = (Admin::of(&world)?, world.server_id());
        let opening = stream::iter(0..count).map(|number| Project::open(&admin, number));
        let mut projects: Vec<_> = opening.buffered(8).try_collect().await?;

        sleep(plan.spell(30) / 10).await;
        let meter = Meter::start(server);
        sleep(plan.spell(30)).await;
        let what = |gauge| format!("wsd's {gauge} with {count} projects and watchers");
        let mut figures = vec![
            Figure::of(what("idle CPU"), Unit::Share, meter.share()),
            Figure::of(what("RSS"), Unit::Bytes, resident_memory(server)).under(MOST_MEMORY),
        ];
        let mut best = 0.0_f64;
        for writers in WRITERS.map(|writers| writers.min(count)) {
            flush();
            let (started, before) = (Instant::now(), world.submits("accepted"));
            let loads = projects[..writers].iter_mut().map(|project| project.write_until(started + plan.spell(8)));
            let (times, failures): (Vec<_>, Vec<_>) = join_all(loads).await.into_iter().unzip();
            let (times, errors) = (times.concat(), failures.into_iter().filter(|failed| *failed).count());
            let rate = times.len() as f64 / started.elapsed().as_secs_f64();
            assert!(world.submits("accepted") - before >= times.len() as u64);
            best = best.max(rate);
            let what = |gauge| format!("{writers} writers, a project each: {gauge}");
            figures.extend([
                Figure::as_much(what("accepted"), Unit::PerSecond, "best so far", &vec![(rate, best)]).at_least(0.5),
                Figure::of(what("submit p50"), Unit::Seconds, percentile(&times, 50.0)),
                Figure::of(what("submit p99"), Unit::Seconds, percentile(&times, 99.0)),
                Figure::of(what("errors"), Unit::Count, errors as f64).at_most(0.0),
            ]);
        }
        for project in &mut projects {
            project.await_watcher().await?;
        }
        figures.push(Figure::of("the most that it accepted", Unit::PerSecond, best).at_least(1000.0));
        figures.push(Figure::of("wsd's peak memory under that load", Unit::Bytes, peak_memory(server) as f64));
        Ok(figures)
    })
}

/// Each has a token and a connection of its own. The spell is as long as a ticket, so it has their renewals.
pub fn watchers(plan: &Plan) -> Result<Vec<Figure>> {
    let (world, count, maximum) = (World::start(), plan.shrunk(10_000), getrlimit(Resource::Nofile).maximum);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    raw::runtime().block_on(async {
        let (admin, server) = (Admin::of(&world)?, world.server_id());
        let open = async |number| {
            let (name, (tell, mut seen)) = (format!("project{number}"), watch::channel(0));
            admin.create(&name).await?;
            tokio::spawn(raw::watch(admin.session(&name).await?, move |change| {
                tell.send_modify(|seen| *seen = change)
            }));
            timeout(PATIENCE, seen.changed()).await??;
            anyhow::Ok(Project { writer: None, seen })
        };
        let mut projects: Vec<_> = stream::iter(0..count).map(open).buffered(32).try_collect().await?;
        sleep(plan.spell(300) / 30).await;
        let meter = Meter::start(server);
        sleep(plan.spell(300)).await;
        let what = |gauge| format!("wsd's {gauge} with {count} projects and watchers");
        let figures = vec![
            Figure::of(what("idle CPU"), Unit::Share, meter.share()).under(0.05),
            Figure::of(what("RSS"), Unit::Bytes, resident_memory(server)),
        ];
        ensure!(projects.iter().all(|project| project.seen.has_changed().is_ok()), "a watcher was cut off");
        Writer::import(admin.session("project0").await?, FILES_EACH).await?;
        projects[0].await_watcher().await.map(|()| figures)
    })
}
