//! Behind a reverse proxy.

use ws_tests::harness::*;

const PASS_HTTP1: &str = "location / { proxy_http_version 1.1; proxy_pass http://WSD; }";

/// The rules that the manual gives.
pub fn documented_rules() -> String {
    let block =
        include_str!("../../../docs/server.md").split("```nginx\n").nth(1).unwrap().split("```").next().unwrap();
    block.replace("127.0.0.1:7420", "WSD")
}

fn large_files_pass(rules: &str) {
    let world = World::start();
    let Some(nginx) = Nginx::before(&world, "ssl http2", rules) else { return };
    let [ana, ben] = ["ana", "ben"].map(|user| {
        let member = world.member(user).with("WS_SERVER", &nginx.url).with("WS_CA_FILE", &nginx.ca_file);
        member.with("WS_SETTLE", "1h").attached()
    });
    (0..20).for_each(|seed| ana.write(&format!("{seed}.bin"), noise(seed, 5000)));
    ana.write("large.bin", noise(1, 12 << 20));
    ana.ctl(&["sync", "--timeout", "60s"]).ok();
    ben.sync();
    ben.ctl(&["hydrate", "."]).ok();
    assert!(ben.tree() == ana.tree());

    let clone = ["clone", &format!("{}/git/demo.git", nginx.url), "."];
    let gil = world.git_user("gil");
    gil.command("git").env("WS_SERVER", &nginx.url).env("GIT_SSL_CAINFO", &nginx.ca_file).args(clone).run().ok();
    assert!(gil.folder.is_pointer("large.bin"));
}

#[test]
fn large_files_pass_the_documented_nginx() {
    large_files_pass(&documented_rules());
}

#[test]
fn large_files_pass_a_load_balancer_that_takes_only_http2() {
    // This is what an AWS load balancer answers when its one target group is for HTTP/2.
    large_files_pass(&format!("if ($server_protocol != HTTP/2.0) {{ return 464; }} {}", documented_rules()));
}

#[test]
fn a_proxy_that_does_not_speak_http2_is_named_as_the_cause() {
    let world = World::start();
    for (listen, rules, cause) in [
        ("", PASS_HTTP1, "what answers there does not speak HTTP/2"),
        ("ssl", PASS_HTTP1, "what answers there does not speak HTTP/2"),
        ("ssl http2", PASS_HTTP1, "a proxy does not speak HTTP/2 to the server"),
        ("ssl http2", "return 464;", "it does not speak HTTP/2 to the server"),
    ] {
        let Some(nginx) = Nginx::before(&world, listen, rules) else { return };
        let ana = world.member("ana").with("WS_SERVER", &nginx.url).with("WS_CA_FILE", &nginx.ca_file);
        ana.command(program("wsctl")).args(["project", "list"]).run().fails(1, &[cause, "grpc_pass"]);
        ana.sidecar(&["--", "true"]).run().fails(1, &[cause, "grpc_pass"]);
    }
}
