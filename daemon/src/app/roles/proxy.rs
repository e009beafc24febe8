use std::sync::Arc;

use anyhow::Result;

use super::{SharedDatabase, Tickets};
use crate::access::Control;
use crate::access::signer::Signer;
use crate::app::health::Health;
use crate::app::listen::tls::{self, Tls};
use crate::app::listen::{self, Callers, Port};
use crate::doors::proxy::fleet::{self, Group, parse_addresses};
use crate::doors::proxy::forward::Forwarder;
use crate::doors::proxy::{self};
use crate::storage;
use crate::storage::reserve::Reserve;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    database: SharedDatabase,
    /// Where `wsd control` listens. A host name stands for all its addresses
    #[arg(long, env = "WSD_CONTROL", value_name = "HOST:PORT,...", value_parser = parse_addresses)]
    control: std::vec::Vec<String>,
    #[command(flatten)]
    fleet: fleet::Options,
    #[command(flatten)]
    guarding: proxy::Options,
    #[command(flatten)]
    tickets: Tickets,
    #[command(flatten)]
    tls: tls::Options,
    #[command(flatten)]
    listening: listen::Options,
}

pub async fn run(options: Options) -> Result<()> {
    let (port, tls) = (Port::open(options.listening).await?, Tls::start(options.tls)?);
    let records = storage::connect(&options.database.database).await?;
    // It reads tokens itself, so that those who have a ticket, stock Git and browsers go on while control is away.
    let access =
        Control::new(records.clone(), Signer::load(&records).await?, options.tickets.ticket_ttl, Reserve::none());
    let (control, cells) = tokio::join!(Group::find(None, options.control), fleet::find_cells(options.fleet));
    let forwarder = Forwarder { control, cells, stopping: port.stopping.clone() };
    tracing::info!("the proxy is on {}", port.address);
    let routes = proxy::guard(forwarder.routes(), Arc::new(access), &options.guarding);
    port.serve(routes, Health::new(records)?, Callers::Clients(tls)).await
}
