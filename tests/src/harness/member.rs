use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tempfile::TempDir;

use super::world::isolated;
use super::{Build, Daemon, Ran, Run, Tree, tree, wait_until};

/// A folder, and its sidecar while one runs.
pub struct Member {
    sidecar: Mutex<Option<Daemon>>,
    pub sidecar_build: Build,
    pub wsctl_build: Build,
    pub root: PathBuf,
    pub project: String,
    pub variables: BTreeMap<String, String>,
    home: PathBuf,
    _scratch: Arc<TempDir>,
}

impl Member {
    pub(super) fn new(scratch: Arc<TempDir>, user: &str) -> Self {
        let home = tempfile::Builder::new()
            .prefix(user)
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .tempdir_in(&*scratch)
            .unwrap()
            .keep();
        fs::create_dir(home.join("work")).unwrap();
        Self {
            sidecar: Mutex::default(),
            sidecar_build: Build::Current,
            wsctl_build: Build::Current,
            root: home.join("work"),
            project: "demo".into(),
            variables: BTreeMap::new(),
            home,
            _scratch: scratch,
        }
    }

    pub fn with(mut self, variable: &str, value: &str) -> Self {
        self.variables.insert(variable.into(), value.into());
        self
    }

    pub fn attached(self) -> Self {
        self.start(&[]);
        self
    }

    /// With this member's token and settings.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = isolated(program, &self.home);
        command.envs(&self.variables);
        command
    }

    pub fn sidecar(&self, options: &[&str]) -> Command {
        let mut command = self.command(self.sidecar_build.program("ws-sidecar"));
        command.arg(format!("{}={}", self.project, self.root.display())).args(options);
        command
    }

    pub fn start(&self, options: &[&str]) {
        self.start_as(&mut self.sidecar(options));
    }

    pub fn start_as(&self, command: &mut Command) {
        let mut sidecar = Daemon::start(command, &self.home.join("sidecar.log"));
        sidecar.wait_until("the folder is attached", || self.ctl(&["status"]).code == 0);
        *self.sidecar.lock() = Some(sidecar);
    }

    pub fn kill(&self) {
        self.sidecar.lock().take();
    }

    pub fn terminate(&self) -> i32 {
        self.sidecar.lock().take().unwrap().terminate()
    }

    pub fn sidecar_id(&self) -> u32 {
        self.sidecar.lock().as_ref().unwrap().id()
    }

    /// As an agent would run it: in the folder, without a token.
    pub fn wsctl(&self, arguments: &[&str]) -> Command {
        let mut command = isolated(self.wsctl_build.program("wsctl"), &self.home);
        command.arg("-C").arg(&self.root).args(arguments);
        command
    }

    pub fn ctl(&self, arguments: &[&str]) -> Ran {
        self.wsctl(arguments).run()
    }

    #[track_caller]
    pub fn sync(&self) {
        self.ctl(&["sync"]).ok();
    }

    /// Waits for the text of every document, and returns the manifest by path.
    #[track_caller]
    pub fn manifest(&self) -> BTreeMap<String, Value> {
        self.ctl(&["sync", "--text", "--timeout", "5m"]).ok();
        let keyed = |line: Value| (line["path"].as_str().unwrap().to_owned(), line);
        self.read("_workspace/manifest.jsonl").lines().map(|line| keyed(serde_json::from_str(line).unwrap())).collect()
    }

    /// A document's, without its first line.
    #[track_caller]
    pub fn text(&self, path: &str) -> String {
        let line = &self.manifest()[path];
        self.read(line["text"].as_str().unwrap_or_else(|| panic!("{line}"))).split_once('\n').unwrap().1.to_owned()
    }

    #[track_caller]
    pub fn save(&self, path: &str, content: impl AsRef<[u8]>) {
        self.write(path, content);
        self.sync();
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.ctl(&["status", "--json"]).json()
    }

    #[track_caller]
    pub fn held(&self) -> Vec<String> {
        self.status()["held"].as_array().unwrap().iter().map(|held| held["path"].as_str().unwrap().to_owned()).collect()
    }

    /// The kind and path of each, oldest first.
    #[track_caller]
    pub fn notices(&self) -> Vec<String> {
        let describe = |one: &Value| format!("{} {}", one["kind"].as_str().unwrap(), one["path"].as_str().unwrap());
        self.status()["notices"].as_array().unwrap().iter().rev().map(describe).collect()
    }

    #[track_caller]
    pub fn wait_for_state(&self, state: &str) {
        wait_until(&format!("the folder is {state}"), || self.status()["state"] == state);
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        isolated("sh", &self.home).current_dir(&self.root).args(["-ec", script]).run().ok()
    }

    /// A script for bash, in which large files open like any other. Our programs are on its path.
    pub fn agent(&self, script: &str) -> Command {
        let programs = self.wsctl_build.program("wsctl").with_file_name("");
        let mut command = isolated("bash", &self.home);
        command.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
        command.current_dir(&self.root).arg("-ec").arg(format!("eval \"$(wsctl env)\"\n{script}"));
        command
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    pub fn open(&self, path: &str) -> File {
        File::options().create(true).append(true).open(self.path(path)).unwrap()
    }

    pub fn append(&self, path: &str, text: &str) {
        self.open(path).write_all(text.as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn bytes(&self, path: &str) -> Vec<u8> {
        fs::read(self.path(path)).unwrap()
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        String::from_utf8(self.bytes(path)).unwrap()
    }

    pub fn has(&self, path: &str) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    #[track_caller]
    pub fn is_pointer(&self, path: &str) -> bool {
        ws_shared::lfs::pointer::Pointer::parse(&self.bytes(path)).is_some()
    }

    #[track_caller]
    pub fn wait_for(&self, path: &str, content: impl AsRef<[u8]>) {
        wait_until(&format!("{path} has its content"), || {
            fs::read(self.path(path)).is_ok_and(|bytes| bytes == content.as_ref())
        });
    }

    pub fn tree(&self) -> Tree {
        tree(&self.root)
    }

    pub fn names(&self) -> Vec<String> {
        self.tree().into_keys().filter(|name| name != ".gitattributes").collect()
    }
}
