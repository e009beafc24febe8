//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::extract::State;
use axum::routing::get;
use metrics_exporter_prometheus::PrometheusHandle;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use ws_shared::problem::{Code, Problem};

use super::measure;
use crate::doors::failure::HttpFailure;
use crate::storage::Storage;
use crate::storage::database::Records;
use crate::support::{blocking, lag};

const PATIENCE: Duration = Duration::from_secs(3);

pub struct Health {
    records: Records,
    /// For a role that works in a cell's folder.
    cell: Option<Storage>,
    metrics: PrometheusHandle,
    /// A file system that hangs keeps the thread that looks at it, so only one may.
    looking: Arc<Mutex<()>>,
}

impl Health {
    pub fn new(records: Records) -> Result<Self> {
        Ok(Self { records, cell: None, metrics: measure::start()?, looking: Arc::default() })
    }

    pub fn of_cell(storage: &Storage) -> Result<Self> {
        Ok(Self { cell: Some(storage.clone()), ..Self::new(storage.records.clone())? })
    }

    pub fn routes(self, draining: CancellationToken) -> Router {
        let ready = async move |State(health): State<Arc<Self>>| {
            let not_ready = |why| HttpFailure(Problem::new(Code::Unavailable, why, "use another, or try again"));
            if draining.is_cancelled() {
                return Err(not_ready("this process is stopping"));
            }
            let checks = async {
                health.records.ping().await.map_err(|_| not_ready("the database does not answer"))?;
                health.look_at_folder().await.map_err(|_| not_ready("the cell's folder is gone"))
            };
            tokio::time::timeout(PATIENCE, checks)
                .await
                .map_err(|_| not_ready("its storage is too slow"))?
                .map(|()| "ok\n")
        };
        Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(ready))
            .route("/metrics", get(metrics))
            .with_state(Arc::new(self))
    }

    async fn look_at_folder(&self) -> Result<()> {
        let Some(storage) = &self.cell else { return Ok(()) };
        let (only, folder) = (self.looking.clone().lock_owned().await, storage.repositories.clone());
        let disk = blocking(move || Ok((rustix::fs::statvfs(&folder)?, only).0)).await?;
        metrics::gauge!("ws_storage_size_bytes").set((disk.f_blocks * disk.f_frsize) as f64);
        metrics::gauge!("ws_storage_free_bytes").set((disk.f_bavail * disk.f_frsize) as f64);
        Ok(())
    }

    async fn look_at_outbox(&self) -> Result<()> {
        let Some(storage) = &self.cell else { return Ok(()) };
        lag::report("parser", self.records.oldest_parser_task(&storage.cell).await?);
        Ok(())
    }
}

/// What cannot be looked at now keeps its last value.
async fn metrics(State(health): State<Arc<Health>>) -> String {
    tokio::time::timeout(PATIENCE, async { tokio::join!(health.look_at_folder(), health.look_at_outbox()) }).await.ok();
    health.metrics.render()
}
