//! How connections leave the sandbox: through the usual proxy variables, and trusting a private CA.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;
use tower::{BoxError, ServiceExt};
use ws_shared::problem::Problem;

const CONNECT_TIME: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_secs(20);
/// A ping waits behind all that an upload has queued.
const PING_PATIENCE: Duration = Duration::from_secs(60);

static PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);
static TRUST: LazyLock<Result<ClientConfig, Problem>> = LazyLock::new(trust);

/// The system's authorities, if the sandbox has any, and those in `WS_CA_FILE`.
fn trust() -> Result<ClientConfig, Problem> {
    let mut roots = RootCertStore::empty();
    if let Some(file) = std::env::var_os("WS_CA_FILE").filter(|file| !file.is_empty()) {
        let unusable = |why: String| {
            Problem::invalid(
                format!("cannot use WS_CA_FILE, {}: {why}", file.display()),
                "put your CA's PEM certificate in it",
            )
        };
        let text = super::credentials::read_text(file.as_ref()).map_err(|error| unusable(error.to_string()))?;
        if roots.add_parsable_certificates(CertificateDer::pem_slice_iter(text.as_bytes()).flatten()).0 == 0 {
            return Err(unusable("it holds no certificate".into()));
        }
    }
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    #[allow(deprecated, reason = "its successor can need cmake to build")]
    let versions = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    Ok(versions
        .with_safe_default_protocol_versions()
        .map_err(cannot_set_up)?
        .with_root_certificates(roots)
        .with_no_client_auth())
}

fn cannot_set_up(error: impl std::fmt::Display) -> Problem {
    Problem::failed(format!("cannot set up HTTP: {error}"), "check this system's TLS certificates")
}

/// For a mistake in `WS_CA_FILE` to show before any connection.
pub fn check_trust() -> Result<(), Problem> {
    TRUST.as_ref().map(drop).map_err(Clone::clone)
}

fn bare_host(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}

/// A proxy's loopback is not ours, so that is always reached directly.
fn proxy_for(uri: &Uri) -> Option<Intercept> {
    let host = bare_host(uri);
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    PROXIES.intercept(uri).filter(|_| !is_local)
}

/// A connection for gRPC. HTTP/2 passes a proxy only in a tunnel, with or without TLS.
pub async fn connect(server: Uri) -> Result<TokioIo<Either<Box<TlsStream<TcpStream>>, TcpStream>>, BoxError> {
    let (mut tcp, is_tls) = (HttpConnector::new(), server.scheme_str() == Some("https"));
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let stream = match proxy_for(&server) {
        None => tcp.oneshot(server.clone()).await?,
        Some(proxy) => {
            let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
            if let Some(password) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(password.clone());
            }
            let port = server.port_u16().unwrap_or(if is_tls { 443 } else { 80 });
            let target = format!("http://{}:{port}", server.host().unwrap_or_default()).parse()?;
            let failed = |error| format!("the proxy at {}: {}", proxy.uri(), anyhow::Error::from(error).root_cause());
            tunnel.oneshot(target).await.map_err(failed)?
        }
    };
    if !is_tls {
        return Ok(TokioIo::new(Either::Right(stream.into_inner())));
    }
    let mut config = TRUST.clone()?;
    config.alpn_protocols = vec![b"h2".into()];
    let name = ServerName::try_from(bare_host(&server).to_owned())?;
    let stream = TlsConnector::from(Arc::new(config)).connect(name, stream.into_inner()).await?;
    Ok(TokioIo::new(Either::Left(Box::new(stream))))
}

/// For large files and the explorer's model.
pub fn http_client() -> Result<reqwest::Client, Problem> {
    let proxy =
        reqwest::Proxy::custom(|url| proxy_for(&url.as_str().parse().ok()?).map(|_| proxy_variable(url.scheme()))?);
    let builder = reqwest::Client::builder().proxy(proxy).connect_timeout(CONNECT_TIME);
    // Over HTTP/2 all transfers share one connection, which a stalled one does not close.
    let builder = builder.http2_keep_alive_interval(PING_INTERVAL).http2_keep_alive_timeout(PING_PATIENCE);
    let builder = builder.http2_initial_stream_window_size(8 << 20).http2_initial_connection_window_size(32 << 20);
    // A load balancer that passes gRPC may take nothing but HTTP/2, and S3 speaks only HTTP/1.1.
    let mut config = TRUST.clone()?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    builder.tls_backend_preconfigured(config).build().map_err(cannot_set_up)
}

/// With its password, which `Intercept` gives only as a header.
fn proxy_variable(scheme: &str) -> Option<String> {
    let names =
        [format!("{}_PROXY", scheme.to_uppercase()), format!("{scheme}_proxy"), "ALL_PROXY".into(), "all_proxy".into()];
    names.iter().find_map(|name| super::credentials::variable(name))
}
