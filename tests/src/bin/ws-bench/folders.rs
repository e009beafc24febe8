//! What a user of each side runs.

use std::io::{Read, Write};
use std::process::{Child, Stdio};

use ws_tests::harness::{GitUser, Member};

/// A folder whose sidecar runs around `cat`, as it would around an agent. So the moment that an agent could start is
/// known without polling, and no sidecar outlives the benchmark.
pub struct Folder {
    sidecar: Option<Child>,
    pub member: Member,
}

impl Folder {
    pub fn new(member: Member) -> Self {
        Self { sidecar: None, member }
    }

    pub fn attached(member: Member) -> Self {
        let mut folder = Self::new(member);
        folder.attach();
        folder
    }

    /// Returns when the sidecar has started its command.
    pub fn attach(&mut self) {
        self.attach_with(&[]);
    }

    pub fn attach_with(&mut self, options: &[&str]) {
        let mut command = self.member.sidecar(&[options, &["--", "cat"]].concat());
        let sidecar = self.sidecar.insert(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        sidecar.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        sidecar.stdout.as_mut().unwrap().read_exact(&mut [0]).expect("the sidecar ended before it was attached");
    }

    pub fn detach(&mut self) {
        assert!(self.sidecar.take().unwrap().wait().unwrap().success());
    }

    #[track_caller]
    pub fn sync(&self) {
        self.member.ctl(&["sync", "--timeout", "1h"]).ok();
    }

    pub fn sidecar_id(&self) -> u32 {
        self.sidecar.as_ref().unwrap().id()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if let Some(sidecar) = &mut self.sidecar {
            sidecar.kill().and_then(|()| sidecar.wait()).ok();
        }
    }
}

#[track_caller]
pub fn git(user: &GitUser, arguments: &str) -> String {
    user.git(&arguments.split(' ').collect::<Vec<_>>()).ok()
}

/// Like a sidecar, it is not told which files changed.
pub fn commit(user: &GitUser) {
    git(user, "add --all");
    git(user, "commit --quiet --message Save");
}

pub fn commit_and_push(user: &GitUser) {
    commit(user);
    git(user, "push --quiet origin main");
}

pub fn initialized(user: GitUser) -> GitUser {
    git(&user, "init");
    user.git(&["remote", "add", "origin", &user.url]).ok();
    user
}
