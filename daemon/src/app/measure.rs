//! The metrics, and what each means.

use std::time::Duration;

use anyhow::Result;
use metrics::{describe_counter, describe_gauge, describe_histogram};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

const SECONDS: [f64; 12] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0];
/// Samples pile up until they are folded into buckets.
const FOLDING: Duration = Duration::from_secs(5);

pub(crate) fn start() -> Result<PrometheusHandle> {
    let handle = PrometheusBuilder::new().set_buckets(&SECONDS)?.install_recorder()?;
    describe_counter!("ws_requests_total", "Requests by kind and HTTP status.");
    describe_counter!("ws_rate_limited_total", "Requests refused by a token's rate limit.");
    describe_gauge!("ws_replicas_ready", "Replicas of each cell that this process finds ready.");
    describe_counter!("ws_submits_total", "Submits by outcome.");
    describe_counter!("ws_transplants_total", "Accepted submits that were put on a newer head than their base.");
    describe_histogram!("ws_submit_seconds", "From a submit's arrival to its outcome, the wait for a turn included.");
    describe_counter!("ws_turns_total", "Turns that were reserved after a stale submit, and how they ended.");
    describe_counter!("ws_packs_indexed_by_git_total", "Packs that were large or unusual, and took a Git process.");
    describe_gauge!("ws_outbox_lag_seconds", "Age of the oldest change that a reader of the outbox has not handled.");
    describe_counter!("ws_parsed_total", "Large files that this process has parsed.");
    describe_counter!("ws_stored_bytes_total", "Bytes that this process has added to storage.");
    describe_gauge!("ws_storage_size_bytes", "Size of the file system of the cell's folder.");
    describe_gauge!("ws_storage_free_bytes", "Room left on the file system of the cell's folder.");
    describe_histogram!("ws_database_seconds", "Calls to the database.");
    describe_counter!("ws_database_failures_total", "Calls to the database that failed.");
    let folding = handle.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(FOLDING).await;
            folding.run_upkeep();
        }
    });
    Ok(handle)
}
