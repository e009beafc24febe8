//! Cargo builds `wsd` for the scenarios only if this package has a test of this kind.

use std::process::Command;

#[test]
fn it_tells_its_version() {
    let output = Command::new(env!("CARGO_BIN_EXE_wsd")).arg("--version").output().unwrap();
    assert_eq!(output.stdout, format!("wsd {}\n", env!("CARGO_PKG_VERSION")).as_bytes());
}
