//! The parser follows the outbox, and turns each large file at a head into text.

mod backlog;
mod child;
pub mod extract;
mod job;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use std::time::Duration;

use anyhow::Result;

use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use ws_shared::problem::Problem;

use crate::health::Health;
use crate::listen::{self, Callers, Port};
use crate::storage::{Locations, Storage};
use crate::store::Skill;
use extract::Limits;

/// Raise it when the same content would give a better text: everything is then parsed again.
const VERSION: u32 = 1;
const POLL: Duration = Duration::from_millis(250);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);
const PROJECTS_AT_ONCE: usize = 1000;

#[derive(clap::Args)]
#[group(id = "parsing")]
#[command(next_help_heading = "Documents")]
pub struct Options {
    /// Documents to parse at once; 0 leaves them to `wsd parser` [default: one for each core]
    #[arg(long, env = "WSD_PARSERS", value_name = "N")]
    parsers: Option<u8>,
    #[command(flatten)]
    limits: Limits,
}

#[derive(clap::Args)]
pub struct AloneOptions {
    #[command(flatten)]
    locations: Locations,
    /// Serve /healthz, /readyz and /metrics here
    #[arg(long, env = "WSD_HEALTH_LISTEN", value_name = "ADDRESS")]
    health_listen: Option<String>,
    #[command(flatten)]
    parsing: Options,
}

pub struct Parser {
    storage: Storage,
    limits: Limits,
    skill: Skill,
    workers: usize,
    /// It serves first come first, and no project asks for more than all, so projects take turns.
    turns: Semaphore,
}

/// `wsd parser`.
pub async fn run_alone(options: AloneOptions) -> Result<()> {
    let (_data, storage) = crate::operate::open(&options.locations).await?;
    let parser = Parser::new(storage, options.parsing)?;
    if parser.workers == 0 {
        return Err(
            Problem::invalid("with 0 parsers there is nothing to do", "leave out --parsers and WSD_PARSERS").into()
        );
    }
    let health = Health::of_cell(&parser.storage)?;
    tracing::info!("parsing up to {} documents at once", parser.workers);
    tokio::spawn(parser.run());
    let Some(address) = options.health_listen else {
        listen::stop_signal()?.await;
        return Ok(());
    };
    let port = Port::open(listen::Options::without_draining(address)).await?;
    port.serve(axum::Router::new(), health, Callers::OtherRoles).await
}

impl Parser {
    pub fn new(storage: Storage, Options { parsers, limits }: Options) -> Result<Arc<Self>> {
        let workers = parsers.map_or_else(|| std::thread::available_parallelism().map_or(1, usize::from), usize::from);
        if limits.ocr && workers > 0 {
            extract::check_ocr(&limits)?;
        }
        let skill = Skill {
            version: VERSION,
            ocr: limits.ocr,
            limits: [limits.seconds(), limits.parse_memory, limits.parse_output],
        };
        Ok(Arc::new(Self { storage, limits, skill, workers, turns: Semaphore::new(workers) }))
    }

    pub async fn run(self: Arc<Self>) {
        metrics::counter!("ws_parsed_total").increment(0);
        if self.workers == 0 {
            return;
        }
        while let Err(error) = self.storage.records.announce_skill(&self.storage.cell, self.skill).await {
            tracing::warn!("the parser cannot start yet: {error:#}");
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
        }
        let (mut tasks, mut busy, mut after) = (JoinSet::new(), HashMap::new(), None::<String>);
        loop {
            while let Some(ended) = tasks.try_join_next_with_id() {
                busy.remove(&ended.map_or_else(|panic| panic.id(), |(task, ())| task));
            }
            let calls =
                self.storage.records.parser_calls(&self.storage.cell, after.as_deref()).await.unwrap_or_default();
            after = calls.last().map(|call| call.project_id.clone());
            let served: HashSet<_> = busy.values().cloned().collect();
            let new = calls.into_iter().filter(|call| !served.contains(&call.project_id));
            for call in new.take(PROJECTS_AT_ONCE - busy.len()) {
                let (parser, project) = (self.clone(), call.project_id.clone());
                let task = tasks.spawn(async move {
                    if let Err(error) = parser.answer(&call).await {
                        tracing::warn!(project = call.project_id, "parsing failed, and will be tried again: {error:#}");
                        tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                    }
                });
                busy.insert(task.id(), project);
            }
            if after.is_none() {
                tokio::time::sleep(POLL).await;
            }
        }
    }
}
