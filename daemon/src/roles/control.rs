use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::{FirstAdmin, PublicUrl, SharedDatabase, Tickets};
use crate::control::{self, Control, Placement};
use crate::data_folder::DataFolder;
use crate::health::Health;
use crate::listen::{self, Callers, Port};
use crate::reserve::Reserve;
use crate::signer::Signer;
use crate::{fleet, storage};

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
    listening: listen::Options,
}

pub async fn run(options: Options) -> Result<()> {
    let port = Port::open(options.listening).await?;
    let records = storage::connect(&options.database.database).await?;
    let placement = Placement::among(fleet::find_cells(options.fleet).await, options.closed_cells)?;
    let signer = Signer::load(&records).await?;
    let control = Control::new(records.clone(), signer, options.tickets.ticket_ttl, Reserve::none());
    let control = Arc::new(control.with_placement(placement));
    match &options.admin.admin_token_file {
        Some(file) => control.adopt_admin_token(file).await?,
        None => DataFolder::locate(options.data)?.ensure_admin_token(&control).await?,
    }
    tracing::info!("control is on {}", port.address);
    let routes = control::start(control, options.public.is_https()).fallback(super::not_found);
    port.serve(routes, Health::new(records)?, Callers::OtherRoles).await
}
