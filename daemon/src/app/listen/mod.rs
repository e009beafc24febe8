//! A role's port: HTTP/1 and HTTP/2, with or without TLS, until it has drained.

mod pause;
mod requests;
pub mod tls;
mod unread;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::extract::Request;
use axum::response::Response;
use axum::serve::Listener;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use ws_shared::local_server::DEFAULT_ADDRESS;
use ws_shared::problem::Problem;

use super::health::Health;
use crate::doors::proxy::fleet::{SHARED_WINDOW, STREAM_WINDOW};
use pause::{Pause, Streams};
use tls::Tls;

/// Longer than load balancers keep an idle connection, so that they close first.
const IDLE_TIME: Duration = Duration::from_secs(120);
const PING_INTERVAL: Duration = Duration::from_secs(60);
const BACKLOG: u32 = 4096;

#[derive(clap::Args)]
#[group(id = "listening")]
pub struct Options {
    /// Address and port to serve on
    #[arg(long, env = "WSD_LISTEN", value_name = "ADDRESS", default_value = DEFAULT_ADDRESS)]
    listen: String,
    /// After SIGTERM, how long /readyz fails while new requests are still taken
    #[arg(long, env = "WSD_DRAIN_DELAY", value_name = "TIME", default_value = "0s", value_parser = humantime::parse_duration)]
    drain_delay: Duration,
    /// After that, how long running requests get to finish
    #[arg(long, env = "WSD_DRAIN_TIME", value_name = "TIME", default_value = "5s", value_parser = humantime::parse_duration)]
    drain_time: Duration,
}

impl Options {
    pub fn without_draining(listen: String) -> Self {
        Self { listen, drain_delay: Duration::ZERO, drain_time: Duration::ZERO }
    }
}

pub enum Callers {
    Clients(Option<Tls>),
    OtherRoles,
}

pub struct Port {
    listener: TcpListener,
    options: Options,
    pub address: SocketAddr,
    /// Cancelled once it takes no more requests, when streams that have no end of their own must end.
    pub stopping: CancellationToken,
}

impl Port {
    pub async fn open(options: Options) -> Result<Self> {
        allow_many_open_files();
        let listener = bind(&options.listen).await.map_err(|error| cannot_listen(&options.listen, &error))?;
        Ok(Self { address: listener.local_addr()?, listener, options, stopping: CancellationToken::new() })
    }

    /// Until SIGTERM or Ctrl-C, and the draining that follows.
    pub async fn serve(self, routes: Router, health: Health, callers: Callers) -> Result<()> {
        let Self { mut listener, options, stopping, .. } = self;
        let (http, connections, draining) = (http_for(&callers), GracefulShutdown::new(), CancellationToken::new());
        let tls = if let Callers::Clients(tls) = callers { tls } else { None };
        let routes = health.routes(draining.clone()).fallback_service(requests::around(routes, tls.is_some()));
        let stop = stop_signal()?;
        let mut last_call = std::pin::pin!(async {
            stop.await;
            draining.cancel();
            tokio::time::sleep(options.drain_delay).await;
        });
        loop {
            let (stream, _) = tokio::select! {
                accepted = Listener::accept(&mut listener) => accepted,
                () = &mut last_call => break,
            };
            stream.set_nodelay(true).ok();
            let (http, tls, routes, watcher) = (http.clone(), tls.clone(), routes.clone(), connections.watcher());
            tokio::spawn(async move {
                let stream = match tls {
                    Some(tls) => Either::Left(tls.accept(stream).await?),
                    None => Either::Right(stream),
                };
                let pause = Pause::default();
                let service = service_fn(|request| answer(request, routes.clone(), pause.clone()));
                pause.drive(watcher.watch(http.serve_connection(TokioIo::new(stream), service))).await.ok()
            });
        }
        drop(listener);
        stopping.cancel();
        if tokio::time::timeout(options.drain_time, connections.shutdown()).await.is_err() {
            tracing::info!("stopping with requests still open");
        }
        Ok(())
    }
}

async fn answer(request: Request<Incoming>, routes: Router, pause: Pause) -> Result<Response, axum::Error> {
    let is_upload = pause::is_http2_upload(&request);
    let Ok(response) = TowerToHyperService::new(routes).call(request).await;
    if is_upload { pause.unless_success(response).await } else { Ok(response) }
}

pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}

fn http_for(callers: &Callers) -> Builder<Streams> {
    let mut http = Builder::new(Streams);
    http.http1().timer(TokioTimer::new()).header_read_timeout(IDLE_TIME);
    http.http2().timer(TokioTimer::new()).keep_alive_interval(PING_INTERVAL).initial_stream_window_size(STREAM_WINDOW);
    match callers {
        Callers::Clients(_) => http.http2().initial_connection_window_size(8 * STREAM_WINDOW),
        Callers::OtherRoles => http
            .http2()
            .initial_connection_window_size(SHARED_WINDOW)
            .max_concurrent_streams(None)
            .max_local_error_reset_streams(None)
            .max_pending_accept_reset_streams(100_000),
    };
    http
}

/// With room in the queue for every client that comes back after a restart.
async fn bind(address: &str) -> std::io::Result<TcpListener> {
    let mut outcome = Err(std::io::ErrorKind::AddrNotAvailable.into());
    for address in tokio::net::lookup_host(address).await? {
        outcome = outcome.or_else(|_| {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen(BACKLOG)
        });
    }
    outcome
}

fn cannot_listen(address: &str, error: &std::io::Error) -> Problem {
    match error.kind() {
        std::io::ErrorKind::AddrInUse => Problem::failed(
            format!("cannot listen on {address}: the port is already in use"),
            "stop the program that has it (another wsd?), or choose another with --listen 127.0.0.1:PORT",
        ),
        _ => Problem::failed(
            format!("cannot listen on {address}: {error}"),
            "give an address of this machine, as in --listen 127.0.0.1:7420",
        ),
    }
}

/// Each watcher takes a socket and each pack a file, which soon passes the usual soft limit of 1,024.
fn allow_many_open_files() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
}
