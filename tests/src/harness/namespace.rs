//! For tests that mount file systems or lower the kernel's limits.

use std::path::Path;
use std::process::Command;

use super::{Run, needs};

const INSIDE: &str = "WS_TEST_IN_NAMESPACE";

/// Runs the calling test again in user and mount namespaces of its own. It is true only in that run.
pub fn in_own_namespace() -> bool {
    if std::env::var_os(INSIDE).is_some() {
        return true;
    }
    let unshare = || {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount"]);
        command
    };
    if needs(unshare().arg("true").output().is_ok_and(|output| output.status.success()), "user namespaces") {
        let name = std::thread::current().name().unwrap().to_owned();
        let printed = unshare().arg(std::env::current_exe().unwrap()).args(["--exact", &name]).env(INSIDE, "1").run();
        assert!(printed.ok().contains("1 passed"));
    }
    false
}

pub fn mount_tmpfs(folder: &Path, size: &str) {
    std::fs::create_dir_all(folder).unwrap();
    Command::new("mount").args(["-t", "tmpfs", "-o", &format!("size={size}"), "tmpfs"]).arg(folder).run().ok();
}

/// Writes `file` until its file system has `room` bytes left.
pub fn fill_disk(file: &Path, room: u64) {
    let mut filler = std::fs::File::create(file).unwrap();
    std::io::copy(&mut std::io::repeat(1), &mut filler).unwrap_err();
    filler.set_len(filler.metadata().unwrap().len() - room).unwrap();
}
