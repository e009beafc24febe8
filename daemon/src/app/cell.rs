//! All that a replica serves and does for its cell.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::middleware;
use tokio_util::sync::CancellationToken;

use crate::access::signer::Signer;
use crate::doors::credentials::require_ticket;
use crate::doors::lfs::{self, Lfs};
use crate::doors::{api, git_http, grpc, web};
use crate::project::{Replica, accept, upkeep};
use crate::storage::Storage;
use crate::workers::webhooks;

#[derive(clap::Args)]
#[group(id = "replica")]
pub struct Options {
    /// How long history and large files are kept once nothing refers to them
    #[arg(long, env = "WSD_GRACE", value_name = "TIME", default_value = "24h", value_parser = humantime::parse_duration)]
    grace: Duration,
    /// How long a link for moving a large file lasts
    #[arg(long, env = "WSD_LINK_TTL", value_name = "TIME", default_value = "15m", value_parser = humantime::parse_duration)]
    link_ttl: Duration,
    #[command(flatten)]
    pub webhooks: webhooks::Options,
}

pub fn start(
    storage: Storage,
    signer: Signer,
    Options { grace, link_ttl, webhooks }: Options,
    public_url: Option<String>,
    stopping: CancellationToken,
) -> Router {
    storage.reserve.restore();
    let (replica, cell) = (Replica::new(storage.clone(), grace), storage.cell.clone());
    let lfs = Arc::new(Lfs { replica: replica.clone(), signer: signer.clone(), public_url, link_ttl });
    accept::announce_metrics();
    tokio::spawn(upkeep::run(replica.clone()));
    tokio::spawn(webhooks::run(replica.clone(), storage, webhooks.webhook_allow));
    Router::new()
        .merge(grpc::repository::routes(replica.clone(), signer.clone(), stopping.clone()))
        .merge(git_http::routes(replica.clone(), signer.clone()))
        .merge(lfs::batch::routes(lfs.clone()))
        .merge(api::project_routes(replica.clone(), stopping))
        .merge(web::project_routes(replica, signer.clone()))
        .route_layer(middleware::from_fn_with_state((signer, cell), require_ticket))
        .merge(lfs::chunks::routes(lfs.clone()))
        .merge(lfs::links::routes(lfs))
}
