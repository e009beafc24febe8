//! `WS_TOKEN=$(a command that failed)`, and its like.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use ws_tests::harness::*;

#[test]
fn whatever_stands_in_for_an_empty_variable_is_named_once() {
    let world = World::start();
    let wsctl = |variable: &str, value: &str, line: &str| {
        let mut command = world.command(program("wsctl"));
        command.env(variable, value).args(line.split(' '));
        command
    };
    let warns = |ran: Ran, variable: &str, instead: &str| {
        ran.fails(0, &[&format!("warning: {variable} is set but empty, so this uses {instead}")]);
        assert_eq!(ran.err.matches("warning").count(), 1, "{ran:?}");
    };
    let admin = "the local server's admin token";
    assert_eq!(world.ctl(&["project", "list"]).err, "");
    for line in ["project list", "log --project demo", "attach demo folder"] {
        warns(wsctl("WS_TOKEN", "", line).run(), "WS_TOKEN", admin);
    }
    world.ctl(&["detach", "folder"]).ok();
    warns(wsctl("WS_TOKEN_FILE", " \n", "project list").run(), "WS_TOKEN_FILE", admin);
    let mut sidecar = world.command(program("ws-sidecar"));
    warns(sidecar.env("WS_TOKEN", "").args(["demo=folder", "--", "true"]).run(), "WS_TOKEN", admin);
    let ask = |host: &str| {
        wsctl("WS_TOKEN", "", "git-credential get").run_with_input(&format!("protocol=http\nhost={host}\n"))
    };
    warns(ask(&world.address.to_string()), "WS_TOKEN", admin);
    assert_eq!(ask("example.invalid").err, "");

    let token = world.token("ana", &[]);
    assert_eq!(wsctl("WS_TOKEN_FILE", "", "project list").env("WS_TOKEN", &token).run().err, "");
    let mut garbled = wsctl("WS_TOKEN", "", "project list");
    garbled.env("WS_TOKEN", OsStr::from_bytes(b"ws_\xff")).run().fails(1, &["characters that no token has"]);
    let mut elsewhere = wsctl("WS_TOKEN", "", "project list");
    elsewhere.env("HOME", world.path("folder")).run().fails(1, &["no token", "WS_TOKEN is set but empty"]);

    wsctl("WS_TOKEN", &token, "login").run().ok();
    warns(wsctl("WS_TOKEN", "", "project list").run(), "WS_TOKEN", "the token that `wsctl login` stored");
    warns(wsctl("WS_SERVER", "", "project list").run(), "WS_SERVER", &world.url());
}
