//! A real Postgres, on loopback.

use std::fs::{self, Permissions};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use parking_lot::Mutex;
use rustix::process::{Signal, geteuid};
use tempfile::TempDir;

use super::world::{free_address, isolated};
use super::{Authority, Daemon, Ran, Run, find_tool, needs, signal};

const NOBODY: u32 = 65534;
const UNSHARE: [&str; 2] = ["--map-user=65534", "--map-group=65534"];
/// Unless `wsd` overrides the first two, a crash loses what it wrote.
const SETTINGS: &str = "synchronous_commit=off wal_writer_delay=10s fsync=off max_connections=200 \
                        shared_buffers=32MB unix_socket_directories= dynamic_shared_memory_type=mmap";

/// Postgres refuses to run as root.
#[derive(PartialEq)]
enum Account {
    Own,
    /// Root under another number, who can still read programs below root's home.
    Renumbered,
    Nobody,
}

pub struct Postgres {
    server: Mutex<Option<Daemon>>,
    pub address: SocketAddr,
    programs: PathBuf,
    account: Account,
    scratch: TempDir,
}

fn find_programs() -> Option<PathBuf> {
    let debian = || fs::read_dir("/usr/lib/postgresql").ok()?.flatten().map(|one| one.path().join("bin/initdb")).max();
    Some(find_tool("initdb").or_else(debian)?.canonicalize().ok()?.parent()?.to_owned())
}

impl Postgres {
    pub const PASSWORD: &str = "test-password";

    /// None if it is not installed.
    pub fn start() -> Option<Self> {
        let programs = find_programs();
        needs(programs.is_some(), "Postgres");
        let (programs, scratch) = (programs?, tempfile::tempdir().unwrap());
        let account = if !geteuid().is_root() {
            Account::Own
        } else if Command::new("unshare").args(UNSHARE).arg("true").output().is_ok_and(|ran| ran.status.success()) {
            Account::Renumbered
        } else {
            std::os::unix::fs::chown(scratch.path(), Some(NOBODY), Some(NOBODY)).unwrap();
            Account::Nobody
        };
        fs::write(scratch.path().join("password"), Self::PASSWORD).unwrap();
        let postgres = Self { server: Mutex::default(), address: free_address(), programs, account, scratch };
        // As in most real databases, text does not sort by its bytes.
        let options = "-D data -U test -A password --pwfile password -E UTF8 --no-sync --no-locale \
                       --locale-provider icu --icu-locale en";
        postgres.command("initdb").args(options.split(' ')).run().ok();
        postgres.restart();
        Some(postgres)
    }

    pub(super) fn folder(&self) -> &Path {
        self.scratch.path()
    }

    /// One of Postgres's own programs, or another by its full path.
    pub fn command(&self, name: &str) -> Command {
        let (program, home) = (self.programs.join(name), self.scratch.path());
        let mut command =
            isolated(if self.account == Account::Renumbered { "unshare".as_ref() } else { &*program }, home);
        match self.account {
            Account::Own => &mut command,
            Account::Renumbered => command.args(UNSHARE).arg(program),
            Account::Nobody => command.uid(NOBODY).gid(NOBODY),
        };
        command.env("PGHOST", self.address.ip().to_string()).env("PGPORT", self.address.port().to_string());
        command.envs([("PGUSER", "test"), ("PGPASSWORD", Self::PASSWORD), ("PGDATABASE", "postgres")]);
        command
    }

    pub fn url(&self) -> String {
        format!("postgres://test:{}@{}/postgres", Self::PASSWORD, self.address)
    }

    /// It writes nothing more, and its next start replays its log. SIGKILL would leave its children running.
    pub fn kill(&self) {
        if let Some(server) = self.server.lock().take() {
            signal(server.id(), Signal::QUIT);
            server.exit_code();
        }
    }

    /// Kills it first, if it runs. Returns once it takes connections.
    pub fn restart(&self) {
        self.kill();
        let mut command = self.command("postgres");
        command.args(["-D", "data", "-h", &self.address.ip().to_string()]);
        command.args(SETTINGS.split(' ').flat_map(|setting| ["-c", setting]));
        let mut server = Daemon::start(&mut command, &self.scratch.path().join("log"));
        server.wait_until("Postgres is ready", || self.command("pg_isready").run().code == 0);
        *self.server.lock() = Some(server);
    }

    /// Starts it again, with a certificate for this name or address.
    pub fn use_tls(&self, authority: &Authority, name: &str) {
        authority.issue(&[name.into()], self.folder());
        let key = self.folder().join("key.pem");
        fs::set_permissions(&key, Permissions::from_mode(0o600)).unwrap();
        if self.account == Account::Nobody {
            std::os::unix::fs::chown(&key, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let settings = "ssl = on\nssl_cert_file = '../cert.pem'\nssl_key_file = '../key.pem'\n";
        fs::write(self.folder().join("data/postgresql.auto.conf"), settings).unwrap();
        self.restart();
    }

    pub fn sql(&self, statement: &str) -> Ran {
        let options = ["--no-align", "--tuples-only", "--command", statement];
        self.command("psql").env("PGOPTIONS", "-c synchronous_commit=on").args(options).run()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.kill();
    }
}
