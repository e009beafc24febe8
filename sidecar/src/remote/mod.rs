//! Talking to the server.

pub mod claims;
pub mod credentials;
pub mod dial;
mod jobs;
pub mod query;
mod session;
mod unreachable;
pub mod visit;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};
use ws_shared::problem::Problem;
use ws_shared::proto::control_client::ControlClient;
use ws_shared::proto::{VERSION, VERSION_HEADER};

use credentials::Credentials;
pub use jobs::Network;
pub use session::{Session, Ticket};

const CONNECT_TIME: Duration = Duration::from_secs(5);
/// Whatever a server asks for.
const LONGEST_QUIET: Duration = Duration::from_secs(300);
const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Server {
    pub credentials: Credentials,
    channel: Channel,
    /// The retry time of a rate limit, which holds for every call with this token.
    quiet_until: Arc<Mutex<Instant>>,
}

impl Server {
    /// Call it inside a runtime. It connects when it is first used, and again after a break.
    pub fn new(credentials: Credentials) -> Result<Self, Problem> {
        let invalid = |error: &dyn std::fmt::Display| {
            Problem::invalid(
                format!("cannot use the server's URL: {error}"),
                "set WS_SERVER to one such as http://127.0.0.1:7420",
            )
        };
        let uri: axum::http::Uri = credentials.server.parse().map_err(|error| invalid(&error))?;
        match uri.scheme_str() {
            Some("https") => dial::check_trust()?,
            Some("http") => {}
            _ => return Err(invalid(&"it is neither http nor https")),
        }
        // The connector does TLS, which tonic would do again for an https address.
        let endpoint = Endpoint::from_static("http://server").origin(uri.clone());
        let endpoint = endpoint
            .connect_timeout(CONNECT_TIME)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_PATIENCE);
        Ok(Self {
            credentials,
            channel: endpoint
                .initial_stream_window_size(4 << 20)
                .initial_connection_window_size(16 << 20)
                .connect_with_connector_lazy(tower::service_fn(move |_| dial::connect(uri.clone()))),
            quiet_until: Arc::new(Mutex::new(Instant::now())),
        })
    }

    pub fn control(&self) -> ControlClient<Channel> {
        ControlClient::new(self.channel.clone())
    }

    pub fn with_token<T>(&self, message: T) -> Result<Request<T>, Problem> {
        authorized(message, &self.credentials.token()?)
    }

    pub fn problem(&self, status: Status) -> Problem {
        Problem::in_status(&status).unwrap_or_else(|| match status.code() {
            tonic::Code::Unimplemented => Problem::failed(
                format!("the server at {} does not know that call", self.credentials.server),
                "upgrade wsd; if it is no older than this program, check WS_SERVER and that an ingress passes gRPC",
            ),
            _ => self.unreachable(&status),
        })
    }

    fn heed(&self, problem: &Problem) {
        if let Some(wait) = problem.retry_after_ms.map(Duration::from_millis) {
            // Spread out, as others may share the token.
            *self.quiet_until.lock() = Instant::now() + wait.min(LONGEST_QUIET).mul_f64(1.0 + fastrand::f64() / 4.0);
        }
    }

    async fn keep_quiet(&self) {
        while let Some(until) = { Some(*self.quiet_until.lock()).filter(|until| *until > Instant::now()) } {
            tokio::time::sleep_until(until).await;
        }
    }

    pub fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> Problem {
        unreachable::problem(&self.credentials.server, error)
    }
}

fn authorized<T>(message: T, secret: &str) -> Result<Request<T>, Problem> {
    let mut request = Request::new(message);
    let mut value = tonic::metadata::AsciiMetadataValue::try_from(format!("Bearer {secret}"))
        .map_err(|_| credentials::not_a_token())?;
    value.set_sensitive(true);
    request.metadata_mut().insert("authorization", value);
    request.metadata_mut().insert(VERSION_HEADER, VERSION.into());
    Ok(request)
}
