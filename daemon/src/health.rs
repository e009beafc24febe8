//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Router;
use axum::routing::get;

use crate::failure::HttpFailure;
use crate::git::Replica;
use crate::parser::Parser;
use crate::store::Records;

pub fn routes(records: Records, replica: Arc<Replica>, parser: Arc<Parser>) -> Router {
    let ready = async move || records.ping().await.map(|()| "ok\n").map_err(HttpFailure::from);
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(async move || metrics(&replica, &parser)))
}

fn metrics(replica: &Replica, parser: &Parser) -> String {
    let submits = &replica.submits;
    let mut text = String::from("# HELP ws_submits_total Submits by outcome.\n# TYPE ws_submits_total counter\n");
    for (outcome, count) in [("accepted", &submits.accepted), ("stale", &submits.stale), ("refused", &submits.refused)]
    {
        text += &format!("ws_submits_total{{outcome=\"{outcome}\"}} {}\n", count.load(Ordering::Relaxed));
    }
    text += "# HELP ws_parsed_total Large files that this process has parsed.\n# TYPE ws_parsed_total counter\n";
    text + &format!("ws_parsed_total {}\n", parser.parsed.load(Ordering::Relaxed))
}
