//! `wsd serve`: every role in one process, on one port.

use std::net::SocketAddr;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::serve::ListenerExt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use ws_shared::local_server::DEFAULT_ADDRESS;
use ws_shared::problem::Problem;

use crate::control::Control;
use crate::data_folder::DataFolder;
use crate::git::Replica;
use crate::lfs::Lfs;
use crate::parser::Parser;
use crate::signer::Signer;
use crate::storage::{Locations, Storage, parse_url};
use crate::{control, git, health, lfs, parser, proxy, scratch, web, webhooks};

const DRAIN_TIME: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    locations: Locations,
    /// Address and port to serve on
    #[arg(long, env = "WSD_LISTEN", value_name = "ADDRESS", default_value = DEFAULT_ADDRESS)]
    listen: String,
    /// The URL that clients use, if a proxy or another name stands between
    #[arg(long, env = "WSD_PUBLIC_URL", value_name = "URL", value_parser = parse_url)]
    public_url: Option<String>,
    /// How long history and large files are kept once nothing refers to them
    #[arg(long, env = "WSD_GRACE", value_name = "TIME", default_value = "24h", value_parser = humantime::parse_duration)]
    grace: Duration,
    /// How long a ticket lasts before its holder must renew it
    #[arg(long, env = "WSD_TICKET_TTL", value_name = "TIME", default_value = "5m", value_parser = humantime::parse_duration)]
    ticket_ttl: Duration,
    /// How long a link for moving a large file lasts
    #[arg(long, env = "WSD_LINK_TTL", value_name = "TIME", default_value = "15m", value_parser = humantime::parse_duration)]
    link_ttl: Duration,
    #[command(flatten)]
    parsing: parser::Options,
}

pub async fn run(options: Options) -> Result<()> {
    let listener = listen(&options.listen).await?;
    let address = listener.local_addr()?;
    git::command::check_installed()?;
    allow_many_open_files();

    let data = DataFolder::locate(options.locations.data.clone())?.open()?;
    let storage = Storage::open(&data, &options.locations, scratch::server_name(address)).await?;
    let records = storage.records.clone();
    storage.reserve.restore();
    options.locations.blobs.iter().try_for_each(|url| data.remember_blobs(url))?;
    let signer = Signer::load(&records).await?;
    let control = Arc::new(Control::new(records.clone(), signer.clone(), options.ticket_ttl, data.reserve()));
    data.ensure_admin_token(&control).await?;
    data.announce(&own_urls(address, options.public_url.as_deref()))?;

    let stopping = CancellationToken::new();
    let is_https = options.public_url.as_ref().is_some_and(|url| url.starts_with("https:"));
    let replica = Replica::new(storage.clone(), options.grace);
    let parser = Parser::new(storage.clone(), options.parsing)?;
    let lfs = Arc::new(Lfs {
        storage,
        signer: signer.clone(),
        public_url: options.public_url,
        link_ttl: options.link_ttl,
        grace: options.grace,
    });
    tokio::spawn(git::upkeep::run(replica.clone()));
    tokio::spawn(webhooks::run(replica.clone()));
    tokio::spawn(parser.clone().run());

    let cell = Router::new()
        .merge(git::service::routes(replica.clone(), signer.clone(), stopping.clone()))
        .merge(git::http::routes(replica.clone(), signer))
        .merge(lfs::batch::routes(lfs.clone()));
    let routes = Router::new()
        .merge(control::service::routes(control.clone()))
        .merge(web::routes(control.clone(), replica.clone(), is_https))
        .merge(proxy::guard(cell, control))
        .merge(lfs::links::routes(lfs))
        .merge(health::routes(records, replica, parser));

    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tracing::info!("serving on http://{address} with data in {}", data.path().display());
    let listener = listener.tap_io(|connection| {
        connection.set_nodelay(true).ok();
    });
    let server = axum::serve(listener, routes).with_graceful_shutdown(stopping.clone().cancelled_owned());
    let drained = async {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        stopping.cancel();
        tokio::time::sleep(DRAIN_TIME).await;
    };
    tokio::select! {
        result = server => result.context("the server stopped"),
        () = drained => Ok(()),
    }
}

async fn listen(address: &str) -> Result<TcpListener, Problem> {
    TcpListener::bind(address).await.map_err(|error| match error.kind() {
        std::io::ErrorKind::AddrInUse => Problem::failed(
            format!("cannot listen on {address}: the port is already in use"),
            "stop the program that has it (another wsd?), or choose another with --listen 127.0.0.1:PORT",
        ),
        _ => Problem::failed(
            format!("cannot listen on {address}: {error}"),
            "give an address of this machine, as in --listen 127.0.0.1:7420",
        ),
    })
}

fn own_urls(address: SocketAddr, public_url: Option<&str>) -> Vec<String> {
    let mut urls = vec![format!("http://{address}")];
    if address.ip().is_unspecified() {
        urls.push(format!("http://127.0.0.1:{}", address.port()));
    }
    if address.ip().is_unspecified() || address.ip().is_loopback() {
        urls.push(format!("http://localhost:{}", address.port()));
    }
    urls.extend(public_url.map(str::to_owned));
    urls
}

/// Each watcher takes a socket and each pack a file, which soon passes the usual soft limit of 1,024.
fn allow_many_open_files() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
}
