//! Whose programs a test runs: this checkout's, or those of a release.

use std::path::{Path, PathBuf};

use super::{needs, program};

#[derive(Clone, Copy, Debug)]
pub enum Build {
    Current,
    /// By its commit. `scripts/build-releases` makes the programs.
    Release(&'static str),
}

impl Build {
    pub fn program(self, name: &str) -> PathBuf {
        match self {
            Self::Current => program(name),
            Self::Release(commit) => {
                Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/releases").join(commit).join(name)
            }
        }
    }
}

/// Those in `releases.txt` whose programs are built. In CI all must be.
pub fn releases() -> Vec<Build> {
    let commits = include_str!("../../releases.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let is_built = |commit: &&'static str| {
        let what = format!("the programs of release {commit}, which scripts/test builds in a full clone");
        needs(Build::Release(commit).program("wsd").is_file(), &what)
    };
    commits.filter(is_built).map(Build::Release).collect()
}
