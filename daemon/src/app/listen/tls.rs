//! The operator's own certificate, which may be renewed under a running server.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use ws_shared::problem::Problem;

use crate::support::blocking;

const REREAD: Duration = Duration::from_secs(2);
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[group(id = "tls")]
pub struct Options {
    /// Serve HTTPS with this PEM certificate chain. It is read again when it changes
    #[arg(long, env = "WSD_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, env = "WSD_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Tls(watch::Receiver<TlsAcceptor>);

impl Tls {
    pub fn start(options: Options) -> Result<Option<Self>, Problem> {
        let Some(files) = options.tls_cert.zip(options.tls_key) else { return Ok(None) };
        let unusable = |error: anyhow::Error| {
            Problem::invalid(
                format!("cannot serve TLS: {error:#}"),
                "give --tls-cert a PEM certificate chain, and --tls-key its PEM private key",
            )
        };
        let mut known = read(&files).map_err(unusable)?;
        let (sender, receiver) = watch::channel(acceptor(&known).map_err(unusable)?);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(REREAD).await;
                let files = files.clone();
                let Some(changed) = blocking(move || read(&files)).await.ok().filter(|now| *now != known) else {
                    continue;
                };
                known = changed;
                match acceptor(&known) {
                    Ok(renewed) => drop(sender.send_replace(renewed)),
                    Err(error) => tracing::warn!("keeping the old certificate: {error:#}"),
                }
            }
        });
        Ok(Some(Self(receiver)))
    }

    pub async fn accept(&self, stream: TcpStream) -> Option<TlsStream<TcpStream>> {
        let handshake = self.0.borrow().accept(stream);
        tokio::time::timeout(HANDSHAKE_TIME, handshake).await.ok()?.ok()
    }
}

fn read((chain, key): &(PathBuf, PathBuf)) -> Result<[Vec<u8>; 2]> {
    let read = |file: &PathBuf| std::fs::read(file).with_context(|| format!("cannot read {}", file.display()));
    Ok([read(chain)?, read(key)?])
}

fn acceptor([chain, key]: &[Vec<u8>; 2]) -> Result<TlsAcceptor> {
    let chain =
        CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>().context("the certificate is not PEM")?;
    let key = PrivateKeyDer::from_pem_slice(key).ok().context("the key's file holds no PEM private key")?;
    #[allow(deprecated, reason = "its successor can need cmake to build")]
    let mut config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .context("the certificate does not go with the key")?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}
