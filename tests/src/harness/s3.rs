//! Real S3 servers, on loopback and with static keys.

use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use tempfile::TempDir;

use super::world::{free_address, isolated};
use super::{Daemon, World, has_tool};

pub const KEY: &str = "testkey";
pub const SECRET: &str = "testsecret";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum S3Kind {
    /// It enforces a link's signed checksum.
    Minio,
    /// It does not.
    SeaweedFs,
}

/// With one bucket, `test`.
pub struct S3 {
    _server: Daemon,
    pub address: SocketAddr,
    _scratch: TempDir,
}

impl S3 {
    /// None if it is not installed.
    pub fn start(kind: S3Kind) -> Option<Self> {
        let (scratch, address) = (tempfile::tempdir().unwrap(), free_address());
        let (program, arguments) = match kind {
            S3Kind::Minio => ("minio", format!("server data --certs-dir certs --address {address} --quiet")),
            S3Kind::SeaweedFs => ("weed", seaweed_arguments(address)),
        };
        if !has_tool(program) {
            return None;
        }
        let mut command = isolated(program, scratch.path());
        command.args(arguments.split(' ')).env("TMPDIR", scratch.path());
        command.envs([
            ("AWS_ACCESS_KEY_ID", KEY),
            ("AWS_SECRET_ACCESS_KEY", SECRET),
            ("MINIO_ROOT_USER", KEY),
            ("MINIO_ROOT_PASSWORD", SECRET),
        ]);
        command.envs(["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"].map(|name| (name, "off")));
        let mut server = Daemon::start(&mut command, &scratch.path().join("log"));
        let bucket =
            Bucket::new(format!("http://{address}").parse().unwrap(), UrlStyle::Path, "test", "us-east-1").unwrap();
        let (credentials, ttl) = (Credentials::new(KEY, SECRET), Duration::from_secs(600));
        let (runtime, http) = (tokio::runtime::Runtime::new().unwrap(), ws_sidecar::lfs::api::client().unwrap());
        let put = |url, body: &'static str| {
            runtime
                .block_on(async { http.put(url).body(body).timeout(Duration::from_secs(20)).send().await })
                .is_ok_and(|reply| reply.status().is_success())
        };
        server.wait_until("S3 takes a file", || {
            put(bucket.create_bucket(&credentials).sign(ttl), "");
            put(bucket.put_object(Some(&credentials), "ready").sign(ttl), "ready")
        });
        Some(Self { _server: server, address, _scratch: scratch })
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Not started yet.
    pub fn world(&self) -> World {
        let keys = World::stopped()
            .with("AWS_ACCESS_KEY_ID", KEY)
            .with("AWS_SECRET_ACCESS_KEY", SECRET)
            .with("AWS_REGION", "us-east-1");
        keys.with("AWS_ENDPOINT_URL", &self.endpoint()).with("WSD_BLOBS", "s3://test/some/prefix")
    }
}

fn seaweed_arguments(address: SocketAddr) -> String {
    let names = [
        "master.port",
        "master.port.grpc",
        "volume.port",
        "volume.port.grpc",
        "filer.port",
        "filer.port.grpc",
        "s3.port.grpc",
    ];
    let (ip, taken) = (address.ip(), TcpListener::bind(address).unwrap());
    let ports = names.map(|name| (name, TcpListener::bind((ip, 0)).unwrap()));
    let ports: String =
        ports.iter().map(|(name, port)| format!(" -{name}={}", port.local_addr().unwrap().port())).collect();
    format!(
        "server -dir=. -ip={ip} -ip.bind={ip} -master.telemetry=false -master.volumeSizeLimitMB=256 -volume.max=100 \
 -volume.minFreeSpace=0 -s3 -s3.port={} -s3.port.iceberg=0{ports}",
        taken.local_addr().unwrap().port()
    )
}
