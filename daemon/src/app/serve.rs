//! `wsd serve`: every role in one process, on one port.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;

use super::cell;
use super::health::Health;
use super::listen::tls::{self, Tls};
use super::listen::{self, Callers, Port};
use super::roles::{self, FirstAdmin, PublicUrl, Tickets};
use crate::access::signer::Signer;
use crate::access::{Control, Placement};
use crate::doors::proxy;
use crate::storage::data_folder::DataFolder;
use crate::storage::git::command;
use crate::storage::{Locations, Storage};
use crate::support::scratch;
use crate::workers::parser::{self, Parser};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    locations: Locations,
    #[command(flatten)]
    listening: listen::Options,
    #[command(flatten)]
    public: PublicUrl,
    #[command(flatten)]
    tls: tls::Options,
    #[command(flatten)]
    admin: FirstAdmin,
    #[command(flatten)]
    guarding: proxy::Options,
    #[command(flatten)]
    tickets: Tickets,
    #[command(flatten)]
    replica: cell::Options,
    #[command(flatten)]
    parsing: parser::Options,
}

pub async fn run(options: Options) -> Result<()> {
    let (port, tls) = (Port::open(options.listening).await?, Tls::start(options.tls)?);
    command::check_installed()?;
    let data = DataFolder::locate(options.locations.data.clone())?.open()?;
    let storage = Storage::open_to_serve(&data, &options.locations, scratch::server_name(port.address)).await?;
    let (signer, health) = (Signer::load(&storage.records).await?, Health::of_cell(&storage)?);
    let control = Control::new(storage.records.clone(), signer.clone(), options.tickets.ticket_ttl, data.reserve());
    let control = control.with_webhook_addresses(options.replica.webhooks.webhook_allow.clone());
    let control = Arc::new(control.with_placement(Placement::Only(storage.cell.clone())));
    options.admin.ensure(&control, options.locations.data).await?;
    let urls =
        own_urls(if tls.is_some() { "https" } else { "http" }, port.address, options.public.public_url.as_deref());
    data.announce(&urls)?;

    tokio::spawn(Parser::new(storage.clone(), options.parsing)?.run());
    let routes =
        roles::control::start(control.clone(), options.public.public_url.clone(), tls.is_some(), &options.tickets)
            .merge(cell::start(storage, signer, options.replica, options.public.public_url, port.stopping.clone()))
            .fallback(roles::not_found);
    tracing::info!("serving on {} with data in {}", urls[0], data.path().display());
    port.serve(proxy::guard(routes, control, &options.guarding), health, Callers::Clients(tls)).await
}

fn own_urls(scheme: &str, address: SocketAddr, public_url: Option<&str>) -> Vec<String> {
    let mut urls = vec![format!("{scheme}://{address}")];
    if address.ip().is_unspecified() {
        urls.push(format!("{scheme}://127.0.0.1:{}", address.port()));
    }
    if address.ip().is_unspecified() || address.ip().is_loopback() {
        urls.push(format!("{scheme}://localhost:{}", address.port()));
    }
    urls.extend(public_url.map(str::to_owned));
    urls
}
