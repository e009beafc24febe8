//! All that a replica serves and does for its cell.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use tokio_util::sync::CancellationToken;

use crate::git::Replica;
use crate::lfs::Lfs;
use crate::route::Route;
use crate::signer::Signer;
use crate::storage::Storage;
use crate::ticket::{Ticket, require_cell};
use crate::{api, git, lfs, web, webhooks};

#[derive(clap::Args)]
#[group(id = "replica")]
pub struct Options {
    /// How long history and large files are kept once nothing refers to them
    #[arg(long, env = "WSD_GRACE", value_name = "TIME", default_value = "24h", value_parser = humantime::parse_duration)]
    grace: Duration,
    /// How long a link for moving a large file lasts
    #[arg(long, env = "WSD_LINK_TTL", value_name = "TIME", default_value = "15m", value_parser = humantime::parse_duration)]
    link_ttl: Duration,
}

pub fn start(
    storage: Storage,
    signer: Signer,
    Options { grace, link_ttl }: Options,
    public_url: Option<String>,
    stopping: CancellationToken,
) -> Router {
    storage.reserve.restore();
    let (replica, cell) = (Replica::new(storage.clone(), grace), storage.cell.clone());
    let lfs = Arc::new(Lfs { storage, signer: signer.clone(), public_url, link_ttl, grace });
    git::accept::announce_outcomes();
    tokio::spawn(git::upkeep::run(replica.clone()));
    tokio::spawn(webhooks::run(replica.clone()));
    Router::new()
        .merge(git::service::routes(replica.clone(), signer.clone(), stopping))
        .merge(git::http::routes(replica.clone(), signer.clone()))
        .merge(lfs::batch::routes(lfs.clone()))
        .merge(api::project_routes(replica.clone()))
        .merge(web::project_routes(replica, signer.clone()))
        .route_layer(middleware::from_fn_with_state((signer, cell), require_ticket))
        .merge(lfs::links::routes(lfs))
}

async fn require_ticket(State((signer, cell)): State<(Signer, String)>, mut request: Request, next: Next) -> Response {
    let route = Route::of(request.uri().path());
    let checked = Ticket::of_request(&signer, request.headers()).and_then(|ticket| {
        ticket.require_project(route.project())?;
        require_cell(&ticket.cell, &cell).map(|()| ticket)
    });
    match checked {
        Ok(ticket) => request.extensions_mut().insert(ticket),
        Err(problem) => return route.refuse(problem),
    };
    next.run(request).await
}
