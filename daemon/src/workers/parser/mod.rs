//! The parser follows the outbox, and turns each document and large file at a head into text.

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

use crate::storage::Storage;
use crate::storage::database::Skill;
use extract::Limits;

/// Raise it when the same content would give a better text: everything is then parsed again.
const VERSION: u32 = 2;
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

pub struct Parser {
    storage: Storage,
    limits: Limits,
    skill: Skill,
    pub workers: usize,
    /// It serves first come first, and no project asks for more than all, so no project starves.
    slots: Semaphore,
}

impl Parser {
    pub fn new(storage: Storage, Options { parsers, limits }: Options) -> Result<Arc<Self>> {
        let workers = parsers.map_or_else(|| std::thread::available_parallelism().map_or(1, usize::from), usize::from);
        if let Some(languages) = limits.ocr_languages().filter(|_| workers > 0) {
            ws_extract::check_ocr(languages)?;
        }
        let skill = Skill {
            version: VERSION,
            ocr: limits.ocr,
            limits: [limits.seconds(), limits.parse_memory, limits.parse_output],
        };
        Ok(Arc::new(Self { storage, limits, skill, workers, slots: Semaphore::new(workers) }))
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
        let (mut running, mut busy, mut after) = (JoinSet::new(), HashMap::new(), None::<String>);
        loop {
            while let Some(ended) = running.try_join_next_with_id() {
                busy.remove(&ended.map_or_else(|panic| panic.id(), |(run, ())| run));
            }
            let tasks =
                self.storage.records.parser_tasks(&self.storage.cell, after.as_deref()).await.unwrap_or_default();
            after = tasks.last().map(|task| task.project_id.clone());
            let served: HashSet<_> = busy.values().cloned().collect();
            let new = tasks.into_iter().filter(|task| !served.contains(&task.project_id));
            for task in new.take(PROJECTS_AT_ONCE - busy.len()) {
                let (parser, project) = (self.clone(), task.project_id.clone());
                let run = running.spawn(async move {
                    if let Err(error) = parser.work_on(&task).await {
                        tracing::warn!(project = task.project_id, "parsing failed, and will be tried again: {error:#}");
                        tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                    }
                });
                busy.insert(run.id(), project);
            }
            if after.is_none() {
                tokio::time::sleep(POLL).await;
            }
        }
    }
}
