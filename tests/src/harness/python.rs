//! Python with our client, and static programs for its wheel.

use std::path::PathBuf;
use std::process::Command;

use super::kubernetes::in_repository;
use super::{Run, needs, program};

/// The folder of a Python that has httpx and can build the wheel. None if scripts/test could not install it.
pub fn python_tools() -> Option<PathBuf> {
    let folder = in_repository("target/tools/hatchling/bin");
    needs(folder.join("python3").exists(), "Python with hatchling").then_some(folder)
}

/// Variables with which a script finds the client's source, and our programs.
pub fn with_client() -> Option<[(&'static str, String); 2]> {
    let (python, programs) = (python_tools()?, program("wsctl").with_file_name(""));
    let path = format!("{}:{}:{}", programs.display(), python.display(), std::env::var("PATH").unwrap());
    Some([("PATH", path), ("PYTHONPATH", in_repository("python").display().to_string())])
}

/// The folder of a static build of all three.
pub fn static_programs() -> PathBuf {
    let mut build = Command::new(in_repository("scripts/build-static"));
    // What Cargo tells a test about its package would make some libraries build again.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"].iter().any(|own| name.to_string_lossy().starts_with(own)) {
            build.env_remove(name);
        }
    }
    build.args(["dev", "wsd", "wsctl", "ws-sidecar"]).run().ok().trim().into()
}
