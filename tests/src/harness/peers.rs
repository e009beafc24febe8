//! The servers that the benchmark compares ours with.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;

use super::world::{free_address, isolated};
use super::{Daemon, GitUser, Member, Run, find_tool};

/// Git's defaults, but for the collections that it would start in the middle of a measurement.
const GIT_SETTINGS: &str = "\
[user]\nname = Peer\nemail = peer@example.com
[init]\ndefaultBranch = main
[gc]\nauto = 0
[maintenance]\nauto = false
[receive]\nautogc = false
";
const NOBODY: u32 = 65534;

fn scratch() -> Arc<TempDir> {
    let scratch = tempfile::tempdir().unwrap();
    fs::set_permissions(scratch.path(), fs::Permissions::from_mode(0o755)).unwrap();
    Arc::new(scratch)
}

fn listening(command: &mut Command, log: &Path, address: SocketAddr) -> Daemon {
    let mut server = Daemon::start(command, log);
    server.wait_until("the peer listens", || TcpStream::connect(address).is_ok());
    server
}

fn git_user(scratch: &Arc<TempDir>, url: String) -> GitUser {
    let folder = Member::new(scratch.clone(), "peer");
    fs::write(folder.root.with_file_name(".gitconfig"), GIT_SETTINGS).unwrap();
    GitUser { folder, url }
}

/// `git daemon`, with one repository that anyone may push to.
pub struct GitDaemon {
    _server: Daemon,
    pub address: SocketAddr,
    scratch: Arc<TempDir>,
}

impl GitDaemon {
    pub fn start() -> Self {
        let (scratch, address) = (scratch(), free_address());
        let home = scratch.path();
        fs::write(home.join(".gitconfig"), GIT_SETTINGS).unwrap();
        isolated("git", home).args(["init", "--bare", "demo.git"]).run().ok();
        // `git daemon` would run it as a child, which outlives a kill.
        let programs = PathBuf::from(isolated("git", home).arg("--exec-path").run().ok().trim());
        let mut command = isolated(programs.join("git-daemon"), home);
        command.args([format!("--listen={}", address.ip()), format!("--port={}", address.port())]);
        command.arg(format!("--base-path={}", home.display())).args(["--export-all", "--enable=receive-pack"]);
        Self { _server: listening(&mut command, &home.join("daemon.log"), address), address, scratch }
    }

    /// In the server's repository.
    pub fn git(&self, arguments: &[&str]) -> Command {
        let mut command = isolated("git", self.scratch.path());
        command.arg("--git-dir=demo.git").args(arguments);
        command
    }

    /// With an empty folder. The address is the server's or a relay's.
    pub fn user(&self, address: SocketAddr) -> GitUser {
        git_user(&self.scratch, format!("git://{address}/demo.git"))
    }
}

/// Gitea on SQLite, with large files on its disk and all that would call out turned off.
pub struct Gitea {
    _server: Daemon,
    pub address: SocketAddr,
    token: String,
    scratch: Arc<TempDir>,
}

impl Gitea {
    pub fn start() -> Self {
        let program = find_tool("gitea").expect("gitea is not on the PATH: scripts/bench installs it");
        let (scratch, address) = (scratch(), free_address());
        let (home, is_root) = (scratch.path().join("gitea"), rustix::process::geteuid().is_root());
        let settings = home.join("app.ini");
        fs::create_dir(&home).unwrap();
        fs::write(&settings, gitea_settings(address)).unwrap();
        // Gitea does not run as root.
        let owner = is_root.then_some(NOBODY);
        [&home, &settings].iter().for_each(|path| chown(path, owner, owner).unwrap());
        let gitea = |arguments: &str| {
            let mut command = isolated(&program, &home);
            owner.map(|id| command.uid(id).gid(id));
            command.arg("--work-path").arg(&home).arg("--config").arg(&settings).args(arguments.split(' '));
            command
        };
        gitea("migrate").run().ok();
        let user = "--username peer --email peer@example.com --random-password --must-change-password=false";
        gitea(&format!("admin user create {user}")).run().ok();
        // A password would cost it a slow hash for each request.
        let token = gitea("admin user generate-access-token --username peer --scopes all --raw").run().ok();
        let token = token.lines().last().unwrap().to_owned();
        Self {
            _server: listening(&mut gitea("web"), &scratch.path().join("gitea.log"), address),
            address,
            token,
            scratch,
        }
    }

    pub fn large_files(&self) -> PathBuf {
        self.scratch.path().join("gitea/data/lfs")
    }

    /// With git-lfs and an empty folder. The first push makes the repository. The address is the server's or a relay's.
    pub fn user(&self, address: SocketAddr) -> GitUser {
        let user = git_user(&self.scratch, format!("http://{address}/peer/demo.git"));
        let stored = format!("http://peer:{}@{address}\n", self.token);
        fs::write(user.folder.root.with_file_name(".git-credentials"), stored).unwrap();
        user.git(&["config", "--global", "credential.helper", "store"]).ok();
        user.with_lfs()
    }
}

fn gitea_settings(address: SocketAddr) -> String {
    format!(
        "[server]\nHTTP_ADDR = {}\nHTTP_PORT = {}\nROOT_URL = http://{address}/\nLOCAL_ROOT_URL = http://{address}/
PUBLIC_URL_DETECTION = auto\nOFFLINE_MODE = true\nDISABLE_SSH = true\nLFS_START_SERVER = true
[database]\nDB_TYPE = sqlite3
[security]\nINSTALL_LOCK = true
[repository]\nENABLE_PUSH_CREATE_USER = true
[git.config]\ngc.auto = 0\nmaintenance.auto = false\nreceive.autogc = false
[picture]\nDISABLE_GRAVATAR = true\nENABLE_FEDERATED_AVATAR = false
[cron.update_checker]\nENABLED = false
[actions]\nENABLED = false
[log]\nLEVEL = Warn
",
        address.ip(),
        address.port()
    )
}
