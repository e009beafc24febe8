//! A database that reports the time and the failures of its operations as metrics.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use async_trait::async_trait;
use metrics::{counter, histogram};

use super::{Cue, Database, Item, Order, Write};

pub(crate) struct Measured(pub Arc<dyn Database>);

async fn timed<T>(call: &'static str, work: impl Future<Output = Result<T>>) -> Result<T> {
    let (started, outcome) = (Instant::now(), work.await);
    histogram!("ws_database_seconds", "call" => call).record(started.elapsed());
    counter!("ws_database_failures_total").increment(outcome.is_err().into());
    outcome
}

#[async_trait]
impl Database for Measured {
    async fn get(&self, partition: &str, keys: &[String]) -> Result<Vec<Item>> {
        timed("get", self.0.get(partition, keys)).await
    }

    async fn scan(&self, partition: &str, after: Option<&str>, order: Order, limit: usize) -> Result<Vec<Item>> {
        timed("scan", self.0.scan(partition, after, order, limit)).await
    }

    async fn transact(&self, writes: Vec<Write>) -> Result<bool> {
        timed("transact", self.0.transact(writes)).await
    }

    async fn shrink(&self) -> Result<()> {
        self.0.shrink().await
    }

    async fn close(&self) {
        self.0.close().await;
    }

    fn is_embedded(&self) -> bool {
        self.0.is_embedded()
    }

    fn cue(&self, partition: &str) -> Cue {
        self.0.cue(partition)
    }

    async fn snapshot(&self, file: &Path) -> Result<()> {
        self.0.snapshot(file).await
    }
}
