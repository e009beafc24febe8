use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;

use super::{FirstAdmin, PublicUrl, SharedDatabase, Tickets};
use crate::access::signer::Signer;
use crate::access::{Control, Placement, Readiness};
use crate::app::health::Health;
use crate::app::listen::{self, Callers, Port};
use crate::doors::proxy::fleet;
use crate::doors::{api, grpc, web};
use crate::storage;
use crate::storage::reserve::Reserve;
use crate::workers::webhooks;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    database: SharedDatabase,
    #[command(flatten)]
    fleet: fleet::Options,
    /// Cells that get no new projects, unless one asks for them by name
    #[arg(long, env = "WSD_CLOSED_CELLS", value_name = "CELL,...", value_delimiter = ',')]
    closed_cells: Vec<String>,
    #[command(flatten)]
    admin: FirstAdmin,
    /// Only for admin.token [default: your data folder]
    #[arg(long, env = "WSD_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    public: PublicUrl,
    #[command(flatten)]
    tickets: Tickets,
    #[command(flatten)]
    webhooks: webhooks::Options,
    #[command(flatten)]
    listening: listen::Options,
}

pub async fn run(options: Options) -> Result<()> {
    let port = Port::open(options.listening).await?;
    let records = storage::connect(&options.database.database).await?;
    let cells = fleet::find_cells(options.fleet).await.into_iter();
    let cells = cells.map(|(name, replicas)| (name, Box::new(move || replicas.is_ready()) as Readiness));
    let placement = Placement::among(cells.collect(), options.closed_cells)?;
    let signer = Signer::load(&records).await?;
    let control = Control::new(records.clone(), signer, options.tickets.ticket_ttl, Reserve::none());
    let control = Arc::new(control.with_placement(placement).with_webhook_addresses(options.webhooks.webhook_allow));
    options.admin.ensure(&control, options.data).await?;
    tracing::info!("control is on {}", port.address);
    let routes = start(control, options.public.public_url, false, &options.tickets).fallback(super::not_found);
    port.serve(routes, Health::new(records)?, Callers::OtherRoles).await
}

/// All that control serves and does.
pub(crate) fn start(control: Arc<Control>, public_url: Option<String>, has_tls: bool, tickets: &Tickets) -> Router {
    tokio::spawn(control.clone().keep_forgetting_tokens());
    grpc::control::routes(control.clone())
        .merge(api::control_routes(control.clone()))
        .merge(web::lobby_routes(web::Lobby { control, public_url, has_tls, sign_in_ttl: tickets.sign_in_ttl }))
}
