//! The sidecar's `/healthz`, `/readyz` and `/metrics`, for a supervisor that cannot run `wsctl`.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;
use ws_shared::problem::Problem;

use super::connection::Connection;
use crate::runner::Pulse;
use crate::runner::protocol::Command;
use crate::sync::status::{Condition, Status};

/// Set once the files of all are there.
pub type Folders = Arc<OnceLock<Vec<PathBuf>>>;

type Gauge = (&'static str, &'static str, fn(&Status) -> f64);

const GAUGES: [Gauge; 5] = [
    ("oldest_unsaved_edit_seconds", "Age of the oldest pending edit; 0 without one.", |status| {
        status.oldest_unsaved_seconds.unwrap_or(0.0)
    }),
    ("pending_paths", "Paths with work on its way to the server.", |status| status.pending.len() as f64),
    ("held_paths", "Paths that cannot be saved until someone acts.", |status| status.held.len() as f64),
    ("online", "1 unless the folder is offline or halted.", |status| {
        matches!(status.state, Condition::Synced | Condition::Pending).into()
    }),
    ("change", "The last change that the folder has heard of.", |status| status.change as f64),
];

/// Each folder, with the pulse of its thread.
pub type Pulses = Vec<(PathBuf, Pulse)>;

pub async fn serve(address: &str, folders: Folders, pulses: Pulses, stuck_after: Duration) -> Result<(), Problem> {
    let listener = TcpListener::bind(address).await.map_err(|error| {
        Problem::failed(
            format!("cannot listen on {address}: {error}"),
            "give --health-listen a free port, as in 0.0.0.0:7421",
        )
    })?;
    let ready = async |State(folders): State<Folders>| match folders.get() {
        Some(_) => (StatusCode::OK, "ok\n"),
        None => (StatusCode::SERVICE_UNAVAILABLE, "the files are not there yet\n"),
    };
    let routes = Router::new()
        .route("/healthz", get(async move || alive(&pulses, stuck_after)))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics));
    tokio::spawn(axum::serve(listener, routes.with_state(folders)).into_future());
    Ok(())
}

fn alive(pulses: &Pulses, stuck_after: Duration) -> (StatusCode, String) {
    match pulses.iter().map(|(root, pulse)| (root, pulse.busy_for())).find(|(_, busy)| *busy > stuck_after) {
        Some((root, busy)) => {
            let text = format!(
                "the engine of {} is stuck: it has answered nothing for {} s\n",
                root.display(),
                busy.as_secs()
            );
            (StatusCode::SERVICE_UNAVAILABLE, text)
        }
        None => (StatusCode::OK, "ok\n".into()),
    }
}

async fn metrics(State(folders): State<Folders>) -> String {
    let status = |root: &PathBuf| Connection::find(root).ok()?.ask(Command::Status { path: None }, None).ok();
    let all = tokio::task::spawn_blocking(move || folders.get().into_iter().flatten().filter_map(status).collect());
    let all: Vec<Status> = all.await.unwrap_or_default();
    let mut text = String::new();
    for (name, meaning, value) in GAUGES {
        text += &format!("# HELP ws_sidecar_{name} {meaning}\n# TYPE ws_sidecar_{name} gauge\n");
        for status in &all {
            let folder = status.folder.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            text +=
                &format!("ws_sidecar_{name}{{project=\"{}\",folder=\"{folder}\"}} {}\n", status.project, value(status));
        }
    }
    text
}
