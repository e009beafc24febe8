use std::ffi::OsStr;
use std::fs;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tempfile::TempDir;

use super::{Build, Daemon, Member, Ran, Relay, Run, http_get, metric_in, remove_server_folder};

/// A server with one project, `demo`.
pub struct World {
    server: Mutex<Option<Daemon>>,
    /// Of the server, and of the admin's `wsctl`.
    pub build: Build,
    pub address: SocketAddr,
    pub variables: Vec<(String, String)>,
    pub(super) scratch: Arc<TempDir>,
}

/// On an address of its own, so that nothing takes the port while a server is down.
pub fn free_address() -> SocketAddr {
    let host = Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
    TcpListener::bind((host, 0)).unwrap().local_addr().unwrap()
}

/// A command that knows nothing of this machine's user, logins or proxies.
pub(super) fn isolated(program: impl AsRef<OsStr>, home: &Path) -> Command {
    let mut command = Command::new(program);
    let kept =
        ["PATH", "TMPDIR", "WS_LOG", "WSD_LOG"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    command.env_clear().envs(kept).env("HOME", home).env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_TERMINAL_PROMPT", "0");
    command.env("AWS_EC2_METADATA_DISABLED", "true").current_dir(home);
    command
}

impl World {
    pub fn start() -> Self {
        Self::stopped().started()
    }

    pub fn stopped() -> Self {
        let scratch = Arc::new(tempfile::tempdir().unwrap());
        fs::set_permissions(scratch.path(), fs::Permissions::from_mode(0o755)).unwrap();
        Self {
            server: Mutex::default(),
            build: Build::Current,
            address: free_address(),
            variables: Vec::new(),
            scratch,
        }
    }

    /// For the server.
    pub fn with(mut self, variable: &str, value: &str) -> Self {
        self.variables.push((variable.into(), value.into()));
        self
    }

    pub fn started(self) -> Self {
        self.start_server();
        // So that a few bytes can stand for a large file.
        self.ctl(&["project", "create", "demo", "--set", "hydrate-under=none"]).ok();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub fn data(&self) -> PathBuf {
        self.path(".local/share/workspaces")
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// With the admin's home, where the local server's token is found.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = isolated(program, self.scratch.path());
        command.env("WS_SERVER", self.url());
        command
    }

    pub fn wsd(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(self.build.program("wsd"));
        command.args(arguments).env("WSD_LISTEN", self.address.to_string()).envs(self.variables.iter().cloned());
        command
    }

    pub fn start_server(&self) {
        self.start_server_as(&mut self.wsd(&["serve"]));
    }

    pub fn start_server_as(&self, command: &mut Command) {
        let mut server = Daemon::start(command, &self.path("wsd.log"));
        server.wait_until("the server is ready", || self.get("/readyz").contains("200 OK"));
        *self.server.lock() = Some(server);
    }

    pub fn kill_server(&self) {
        self.server.lock().take();
    }

    /// Kills the server and deletes its data folder.
    pub fn lose_server(&self) {
        self.kill_server();
        remove_server_folder(&self.data());
    }

    pub fn server_exit_code(&self) -> i32 {
        self.server.lock().take().unwrap().exit_code()
    }

    pub fn server_id(&self) -> u32 {
        self.server.lock().as_ref().unwrap().id()
    }

    /// The whole response, or nothing.
    pub fn get(&self, route: &str) -> String {
        http_get(self.address, route)
    }

    pub fn submits(&self, outcome: &str) -> u64 {
        self.metric(&format!("ws_submits_total{{outcome=\"{outcome}\"}}"))
    }

    pub fn metric(&self, name: &str) -> u64 {
        metric_in(&self.get("/metrics"), &format!("{name} ")) as u64
    }

    pub fn ctl(&self, arguments: &[&str]) -> Ran {
        self.command(self.build.program("wsctl")).args(arguments).run()
    }

    /// The number that the head has.
    pub fn change(&self) -> u64 {
        self.show()["change"].as_u64().unwrap()
    }

    pub fn show(&self) -> Value {
        self.ctl(&["project", "show", "demo", "--json"]).json()
    }

    #[track_caller]
    pub fn operate(&self, arguments: &[&str]) -> String {
        self.wsd(arguments).run().ok()
    }

    pub fn set(&self, setting: &str) {
        self.ctl(&["project", "set", "demo", setting]).ok();
    }

    pub fn token(&self, user: &str, options: &[&str]) -> String {
        self.ctl(&[&["token", "create", "--project", "demo", "--user", user], options].concat()).ok().trim().to_owned()
    }

    /// Newest first.
    pub fn log(&self) -> Vec<Value> {
        serde_json::from_value(self.ctl(&["log", "--project", "demo", "--json"]).json()).unwrap()
    }

    /// A user with an empty folder that is not attached yet.
    pub fn member(&self, user: &str) -> Member {
        self.member_of("demo", user)
    }

    pub fn member_of(&self, project: &str, user: &str) -> Member {
        let token = self.ctl(&["token", "create", "--project", project, "--user", user]).ok();
        let mut member = Member::new(self.scratch.clone(), user);
        member.project = project.into();
        member.with("WS_SERVER", &self.url()).with("WS_TOKEN", token.trim())
    }

    /// Its work is saved as soon as it is quiet.
    pub fn join(&self, user: &str) -> Member {
        self.member(user).with("WS_SETTLE", "50ms").attached()
    }

    /// Its work is saved only by `sync`, so that a test decides the order.
    pub fn join_manual(&self, user: &str) -> Member {
        self.member(user).with("WS_SETTLE", "1h").attached()
    }

    /// The same, through a link that counts its bytes and can fail.
    pub fn join_by_relay(&self, user: &str) -> (Member, Relay) {
        let relay = Relay::to(self.address);
        (self.member(user).with("WS_SERVER", &relay.url).with("WS_SETTLE", "1h").attached(), relay)
    }

    /// Two members as from `join_manual`, who both have these files.
    pub fn pair(&self, files: &[(&str, &[u8])]) -> (Member, Member) {
        let ana = self.join_manual("ana");
        files.iter().for_each(|(path, content)| ana.write(path, content));
        ana.sync();
        (ana, self.join_manual("ben"))
    }
}
