//! A real PgBouncer in transaction mode, on loopback.

use std::fs;
use std::net::TcpStream;

use super::{Daemon, Postgres, find_tool, free_address, has_tool};

pub struct PgBouncer {
    _process: Daemon,
    pub url: String,
}

impl PgBouncer {
    /// It has two connections to Postgres, so its clients have to share them.
    pub fn before(postgres: &Postgres, max_prepared_statements: u32) -> Option<Self> {
        let (program, address) = (has_tool("pgbouncer").then(|| find_tool("pgbouncer"))??, free_address());
        let file = |extension: &str| postgres.folder().join(format!("pgbouncer-{}.{extension}", address.ip()));
        fs::write(file("users"), format!(r#""test" "{}""#, Postgres::PASSWORD) + "\n").unwrap();
        let settings = [
            "[databases]",
            &format!("postgres = host={} port={}", postgres.address.ip(), postgres.address.port()),
            "[pgbouncer]",
            &format!("listen_addr = {}", address.ip()),
            &format!("listen_port = {}", address.port()),
            "unix_socket_dir =",
            "auth_type = scram-sha-256",
            &format!("auth_file = {}", file("users").display()),
            "pool_mode = transaction",
            "default_pool_size = 2",
            &format!("max_prepared_statements = {max_prepared_statements}"),
        ];
        fs::write(file("ini"), settings.join("\n") + "\n").unwrap();
        // Like Postgres, it refuses to run as root.
        let mut process = Daemon::start(postgres.command(program.to_str().unwrap()).arg(file("ini")), &file("log"));
        process.wait_until("PgBouncer listens", || TcpStream::connect(address).is_ok());
        Some(Self {
            _process: process,
            url: postgres.url().replace(&postgres.address.to_string(), &address.to_string()),
        })
    }
}
