//! Processes that stand in for each other: a cell's replicas, or the copies of control.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::response::Response;
use futures_util::future::join_all;
use parking_lot::RwLock;
use sha2::{Digest, Sha256};
use ws_shared::problem::{Code, Problem};

use super::peer::{Failed, Peer};

const ROUND: Duration = Duration::from_secs(2);

pub struct Group {
    /// None for control.
    cell: Option<String>,
    /// By the host and port that were configured.
    peers: RwLock<BTreeMap<String, Vec<Arc<Peer>>>>,
}

pub fn parse_addresses(text: &str) -> Result<Vec<String>, &'static str> {
    let parse = |address: &str| {
        let address = address.strip_prefix("http://").unwrap_or(address).trim_end_matches('/');
        let authority = address.parse::<axum::http::uri::Authority>().ok().filter(|parsed| parsed.port().is_some());
        authority.map(|_| address.to_owned()).ok_or("give each address as HOST:PORT, with commas between")
    };
    text.split(',').map(parse).collect()
}

/// Rendezvous hashing: every proxy prefers the same replica, and one that comes or goes moves only its own share.
fn weight(key: &str, address: SocketAddr) -> [u8; 32] {
    Sha256::digest(format!("{key} {address}")).into()
}

impl Group {
    /// It goes on looking for as long as the process runs.
    pub async fn find(cell: Option<String>, hosts: Vec<String>) -> Arc<Self> {
        let group = Arc::new(Self { cell, peers: RwLock::default() });
        group.resolve(&hosts).await;
        let watched = group.clone();
        tokio::spawn(async move {
            loop {
                watched.probe().await;
                tokio::time::sleep(ROUND).await;
                watched.resolve(&hosts).await;
            }
        });
        group
    }

    /// A name that does not resolve keeps its last addresses, so that the fleet outlasts its resolver.
    async fn resolve(&self, hosts: &[String]) {
        let resolve_one = async |host: &String| {
            let Ok(Ok(addresses)) = tokio::time::timeout(ROUND, tokio::net::lookup_host(host)).await else { return };
            let mut peers = self.peers.write();
            let old = peers.remove(host).unwrap_or_default();
            let peer = |address| old.iter().find(|peer| peer.address == address).cloned();
            peers.insert(
                host.clone(),
                addresses.map(|address| peer(address).unwrap_or_else(|| Peer::at(address))).collect(),
            );
        };
        join_all(hosts.iter().map(resolve_one)).await;
    }

    async fn probe(&self) {
        let peers = self.peers();
        join_all(peers.iter().map(|peer| peer.probe())).await;
        if let Some(cell) = &self.cell {
            let ready = peers.iter().filter(|peer| peer.is_ready()).count();
            metrics::gauge!("ws_replicas_ready", "cell" => cell.clone()).set(ready as f64);
        }
    }

    fn peers(&self) -> Vec<Arc<Peer>> {
        self.peers.read().values().flatten().cloned().collect()
    }

    pub fn is_ready(&self) -> bool {
        self.peers().iter().any(|peer| peer.is_ready())
    }

    /// To the peer that `key` prefers, or else the next. Once any of it was sent, only its caller can repeat it.
    pub async fn send(&self, key: &str, mut request: Request) -> Result<Response, Problem> {
        let mut peers = self.peers();
        peers.sort_by_cached_key(|peer| (!peer.is_ready(), weight(key, peer.address)));
        for peer in peers {
            match peer.send(request).await {
                Ok(response) => return Ok(response),
                Err(Failed::Unsent(whole)) => request = *whole,
                Err(Failed::Broken) => return Err(self.away("broke off before it answered")),
            }
        }
        Err(self.away("cannot be reached"))
    }

    fn away(&self, what: &str) -> Problem {
        let who =
            self.cell.as_ref().map_or("the server's control".into(), |cell| format!("the project's cell, '{cell}',"));
        Problem::new(Code::Unavailable, format!("{who} {what}"), "try again; attached folders do so by themselves")
    }
}
