//! Talking to the server.

pub mod credentials;
mod jobs;
pub mod query;
mod session;
pub mod visit;

use std::time::Duration;

use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Request, Status};
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::control_client::ControlClient;

use credentials::Credentials;
pub use jobs::Network;
pub use session::Session;

const CONNECT_TIME: Duration = Duration::from_secs(5);
const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Server {
    pub credentials: Credentials,
    channel: Channel,
}

impl Server {
    /// Call it inside a runtime. It connects when it is first used, and again after a break.
    pub fn new(credentials: Credentials) -> Result<Self, Problem> {
        let invalid = |error| {
            Problem::invalid(
                format!("cannot use the server's URL: {error}"),
                "set WS_SERVER to one such as http://127.0.0.1:7420",
            )
        };
        let mut endpoint = Endpoint::from_shared(credentials.server.clone()).map_err(invalid)?;
        if credentials.server.starts_with("https:") {
            endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots()).map_err(invalid)?;
        }
        let endpoint = endpoint
            .connect_timeout(CONNECT_TIME)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_PATIENCE);
        Ok(Self {
            credentials,
            channel: endpoint
                .initial_stream_window_size(4 << 20)
                .initial_connection_window_size(16 << 20)
                .connect_lazy(),
        })
    }

    pub fn control(&self) -> ControlClient<Channel> {
        ControlClient::new(self.channel.clone())
    }

    pub fn with_token<T>(&self, message: T) -> Result<Request<T>, Problem> {
        authorized(message, &self.credentials.token()?)
    }

    pub fn problem(&self, status: Status) -> Problem {
        Problem::in_status(&status).unwrap_or_else(|| self.unreachable(&status))
    }

    pub fn unreachable(&self, error: &dyn std::error::Error) -> Problem {
        let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        let message = format!("cannot reach the server at {}: {cause}", self.credentials.server);
        Problem::new(Code::Unavailable, message, "start it with `wsd serve`, or set WS_SERVER to where it runs")
    }
}

fn authorized<T>(message: T, secret: &str) -> Result<Request<T>, Problem> {
    let mut request = Request::new(message);
    let mut value = tonic::metadata::AsciiMetadataValue::try_from(format!("Bearer {secret}"))
        .map_err(|_| credentials::not_a_token())?;
    value.set_sensitive(true);
    request.metadata_mut().insert("authorization", value);
    Ok(request)
}
