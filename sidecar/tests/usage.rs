//! The command lines, without a server.

use std::process::Command;

const WSCTL: &str = env!("CARGO_BIN_EXE_wsctl");
const SIDECAR: &str = env!("CARGO_BIN_EXE_ws-sidecar");

#[test]
fn wrong_usage_exits_with_two_and_says_what_is_wanted() {
    for (program, arguments, words) in [
        (WSCTL, "sync --timeout soon", "--timeout"),
        (WSCTL, "hydrate", "<PATH>"),
        (WSCTL, "token create --user ana", "--project"),
        (SIDECAR, "demo", "demo=./work"),
        (SIDECAR, "demo=work --hydrate-under big", "such as 500KB"),
    ] {
        let output = Command::new(program).args(arguments.split(' ')).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{arguments}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(words), "{arguments}");
    }
}

#[test]
fn outside_a_folder_status_says_how_to_attach_one() {
    let empty = tempfile::tempdir().unwrap();
    let output = Command::new(WSCTL).arg("status").arg("-C").arg(empty.path()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("wsctl attach PROJECT DIR"));
}
