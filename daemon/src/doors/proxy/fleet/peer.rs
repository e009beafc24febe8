//! One other process, and the HTTP/2 connection that all requests to it share.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::timeout;

const CONNECT_TIME: Duration = Duration::from_secs(2);
const PROBE_TIME: Duration = Duration::from_secs(4);
/// A peer that is silent for two of these has its streams broken off, so that their callers go to another.
const PING: Duration = Duration::from_secs(5);

pub const STREAM_WINDOW: u32 = 1 << 20;
/// Between roles one connection carries everyone's streams, and slow ones must not use up its window.
pub const SHARED_WINDOW: u32 = i32::MAX.cast_unsigned();

pub struct Peer {
    pub address: SocketAddr,
    is_ready: AtomicBool,
    connection: Mutex<Option<SendRequest<Body>>>,
}

pub enum Failed {
    Unsent(Box<Request>),
    Broken,
}

impl Peer {
    pub fn at(address: SocketAddr) -> Arc<Self> {
        Arc::new(Self { address, is_ready: AtomicBool::new(true), connection: Mutex::default() })
    }

    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Ordering::Relaxed)
    }

    fn set_ready(&self, is_ready: bool) {
        if self.is_ready.swap(is_ready, Ordering::Relaxed) != is_ready {
            tracing::info!(peer = %self.address, is_ready, "a peer's readiness changed");
        }
    }

    pub async fn probe(&self) {
        let Ok(request) = Request::get(format!("http://{}/readyz", self.address)).body(Body::empty()) else { return };
        let answer = timeout(PROBE_TIME, self.send(request)).await;
        self.set_ready(matches!(answer, Ok(Ok(response)) if response.status().is_success()));
    }

    pub async fn send(&self, request: Request) -> Result<Response, Failed> {
        let Ok(Ok(mut connection)) = timeout(CONNECT_TIME, self.connection()).await else {
            self.set_ready(false);
            return Err(Failed::Unsent(Box::new(request)));
        };
        match connection.try_send_request(request).await {
            Ok(response) => Ok(response.map(Body::new)),
            Err(mut error) => Err(error.take_message().map_or(Failed::Broken, |whole| Failed::Unsent(Box::new(whole)))),
        }
    }

    async fn connection(&self) -> Result<SendRequest<Body>> {
        let mut known = self.connection.lock().await;
        if let Some(open) = known.as_ref().filter(|connection| !connection.is_closed()) {
            return Ok(open.clone());
        }
        let stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        let (sender, connection) = Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING)
            .keep_alive_timeout(PING)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(SHARED_WINDOW)
            .handshake(TokioIo::new(stream))
            .await?;
        tokio::spawn(connection);
        Ok(known.insert(sender).clone())
    }
}
