use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::{Member, Ran, Run, World, has_tool, program};

/// Someone with stock Git, who gets the token from `wsctl git-credential`.
pub struct GitUser {
    pub folder: Member,
    pub url: String,
}

pub fn has_git_lfs() -> bool {
    has_tool("git-lfs")
}

impl World {
    pub fn git_user(&self, user: &str) -> GitUser {
        let git_user = GitUser { folder: self.member(user), url: format!("{}/git/demo.git", self.url()) };
        let helper = format!("!{} git-credential", program("wsctl").display());
        for setting in [
            ["user.name", "Not the token's user"],
            ["user.email", "git@example.com"],
            ["init.defaultBranch", "main"],
            ["credential.helper", &helper],
        ] {
            git_user.git(&[&["config", "--global"], &setting[..]].concat()).ok();
        }
        git_user
    }
}

impl GitUser {
    pub fn with_lfs(self) -> Self {
        self.git(&["lfs", "install", "--skip-repo"]).ok();
        self
    }

    #[track_caller]
    pub fn cloned(self, options: &[&str]) -> Self {
        self.git(&[&["clone"], options, &[&self.url, "."]].concat()).ok();
        self
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = self.folder.command(program);
        command.current_dir(&self.folder.root).env("URL", &self.url);
        command
    }

    pub fn git(&self, arguments: &[&str]) -> Ran {
        self.command("git").args(arguments).run()
    }

    /// `$URL` is the project's.
    pub fn shell(&self, script: &str) -> Ran {
        self.command("sh").args(["-ec", script]).run()
    }

    #[track_caller]
    pub fn commit(&self, path: &str, content: impl AsRef<[u8]>) {
        self.folder.write(path, content);
        self.git(&["add", "--all"]).ok();
        self.git(&["commit", "-m", &format!("Write {path}")]).ok();
    }
}

impl World {
    /// The one project's, on the server.
    pub fn repository(&self) -> PathBuf {
        fs::read_dir(self.data().join("repositories")).unwrap().next().unwrap().unwrap().path()
    }

    /// The content of every object that it stores, reachable or not.
    pub fn stored_objects(&self) -> String {
        let mut git = self.command("git");
        git.arg("--git-dir").arg(self.repository()).args(["cat-file", "--batch", "--batch-all-objects"]).run().ok()
    }
}
