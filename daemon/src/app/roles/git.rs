use anyhow::Result;

use super::PublicUrl;
use crate::access::signer::Signer;
use crate::app::cell;
use crate::app::health::Health;
use crate::app::listen::{self, Callers, Port};
use crate::storage::data_folder::DataFolder;
use crate::storage::git::command;
use crate::storage::{Locations, Storage};
use crate::support::scratch;

#[derive(clap::Args)]
#[command(mut_arg("data", |data| data.required(true).help("The cell's shared folder")))]
#[command(mut_arg("database", |url| url.required(true).help("The fleet's database, as postgres://… or dynamodb://TABLE")))]
pub struct Options {
    #[command(flatten)]
    locations: Locations,
    #[command(flatten)]
    public: PublicUrl,
    #[command(flatten)]
    replica: cell::Options,
    #[command(flatten)]
    listening: listen::Options,
}

pub async fn run(options: Options) -> Result<()> {
    let port = Port::open(options.listening).await?;
    command::check_installed()?;
    let data = DataFolder::locate(options.locations.data.clone())?.open()?;
    let storage = Storage::open_to_serve(&data, &options.locations, scratch::server_name(port.address)).await?;
    let (signer, health) = (Signer::load(&storage.records).await?, Health::of_cell(&storage)?);
    tracing::info!(
        "a replica of cell '{}' is on {}, with data in {}",
        storage.cell,
        port.address,
        data.path().display()
    );
    let routes = cell::start(storage, signer, options.replica, options.public.public_url, port.stopping.clone());
    port.serve(routes.fallback(super::not_found), health, Callers::OtherRoles).await
}
