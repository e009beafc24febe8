//! Every role as a process of its own, from one set of variables.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use parking_lot::Mutex;

use super::world::free_address;
use super::{Daemon, Postgres, World, http_get, metric_in};

pub const REPLICAS: [&str; 4] = ["git-a-1", "git-a-2", "git-b-1", "git-b-2"];
pub const ADMIN_TOKEN: &str = "an-admin-token-of-the-operators-own-choice";

/// Cells `a` and `b`, with the project `demo` in `a` and `other` in `b`. The world's address is the proxy's.
pub struct Fleet {
    running: Mutex<BTreeMap<String, Daemon>>,
    /// By name: a role, then its cell and number if it has such.
    pub addresses: BTreeMap<&'static str, SocketAddr>,
    pub world: World,
    pub postgres: Postgres,
}

impl Fleet {
    /// None if Postgres is not installed. Parsers are not started.
    pub fn start(world: World) -> Option<Self> {
        let (postgres, others) = (Postgres::start()?, REPLICAS.into_iter().chain(["control", "parser-a"]));
        let addresses: BTreeMap<_, _> =
            others.map(|name| (name, free_address())).chain([("proxy", world.address)]).collect();
        let [a1, a2, b1, b2] = REPLICAS.map(|name| addresses[name]);
        // Where wsctl looks for the token of a server on this machine.
        let token_file = world.data().join("admin.token");
        fs::create_dir_all(world.data()).unwrap();
        fs::write(&token_file, ADMIN_TOKEN).unwrap();
        fs::write(world.data().join("server.url"), world.url()).unwrap();
        let world = world
            .with("WSD_DATABASE", &postgres.url())
            .with("WSD_CELLS", &format!("a={a1},{a2} b={b1},{b2}"))
            .with("WSD_CONTROL", &addresses["control"].to_string())
            .with("WSD_ADMIN_TOKEN_FILE", token_file.to_str().unwrap())
            .with("WSD_LOG_FORMAT", "json");
        let fleet = Self { running: Mutex::default(), addresses, world, postgres };
        std::thread::scope(|scope| {
            for name in REPLICAS.into_iter().chain(["control"]) {
                scope.spawn(|| fleet.start_one(name));
            }
        });
        fleet.start_one("proxy");
        for (project, cell) in [("demo", "a"), ("other", "b")] {
            fleet.world.ctl(&["project", "create", project, "--cell", cell]).ok();
        }
        Some(fleet)
    }

    /// `wsd`, with the folder of a cell.
    pub fn in_cell(&self, cell: &str, arguments: &[&str]) -> Command {
        let mut command = self.world.wsd(arguments);
        command.env("WSD_CELL", cell).env("WSD_DATA", self.world.path(&format!("cell-{cell}")));
        command
    }

    pub fn start_one(&self, name: &str) {
        let mut command = match name.split('-').collect::<Vec<_>>()[..] {
            [role, cell, ..] => self.in_cell(cell, &[role]),
            _ => self.world.wsd(&[name]),
        };
        let address = self.addresses[name];
        command.envs(["WSD_LISTEN", "WSD_HEALTH_LISTEN"].map(|variable| (variable, address.to_string())));
        let mut process = Daemon::start(&mut command, &self.world.path(&format!("{name}.log")));
        process.wait_until(&format!("{name} is ready"), || http_get(address, "/readyz").contains("200 OK"));
        self.running.lock().insert(name.into(), process);
    }

    /// Dropping it kills it.
    pub fn take(&self, name: &str) -> Daemon {
        self.running.lock().remove(name).unwrap()
    }

    pub fn log(&self, name: &str) -> String {
        fs::read_to_string(self.world.path(&format!("{name}.log"))).unwrap()
    }

    pub fn accepted_by(&self, replica: &str) -> u64 {
        metric_in(&http_get(self.addresses[replica], "/metrics"), r#"ws_submits_total{outcome="accepted"}"#) as u64
    }
}
