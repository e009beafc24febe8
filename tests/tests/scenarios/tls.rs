//! A private CA, and the proxy variables.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;
use ws_tests::harness::*;

/// No resolver knows it, so only the proxy can reach it.
const NAME: &str = "workspaces.invalid";

/// Gives the server a certificate from a new CA, and returns that CA's file.
fn issue(world: &World, authority: &str) -> String {
    let authority = Authority::new(&world.path(authority));
    authority.issue(&[NAME.into(), world.address.ip().to_string()], &world.path("."));
    authority.file
}

/// It leads every tunnel to `server`. Returns its URL, with a password, and the requests that it got.
fn tunnelling_proxy(server: SocketAddr) -> (String, Arc<Mutex<Vec<String>>>) {
    let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<String>>>::default());
    let (url, seen) = (format!("http://ana:secret@{}", listener.local_addr().unwrap()), requests.clone());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            seen.lock().push(lines.collect::<Vec<_>>().join("\n"));
            let server = TcpStream::connect(server).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                std::thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    (url, requests)
}

#[test]
fn clients_trust_a_private_ca_pass_a_proxy_and_follow_a_renewal() {
    let world = World::start();
    let (ana, ben, git, url) =
        (world.member("ana"), world.member("ben"), world.git_user("gil"), format!("https://{}", world.address));
    let ca = issue(&world, "first-ca");
    world.kill_server();
    let serve = |key| world.wsd(&["serve", "--tls-cert", "cert.pem", "--tls-key", key]);
    serve("cert.pem").run().fails(1, &["no PEM private key"]);
    let mut server = Daemon::start(&mut serve("key.pem"), &world.path("tls.log"));
    let list = |ca: &str| {
        world.command(program("wsctl")).env("WS_SERVER", &url).env("WS_CA_FILE", ca).args(["project", "list"]).run()
    };
    server.wait_until("it serves", || list(&ca).code == 0);
    list("").fails(1, &["certificate", "WS_CA_FILE"]);
    list("key.pem").fails(1, &["WS_CA_FILE", "no certificate"]);

    let (proxy, requests) = tunnelling_proxy(world.address);
    let ana = ana.with("WS_SERVER", &url).with("WS_CA_FILE", &ca).with("HTTPS_PROXY", &proxy).attached();
    ana.save("big.bin", noise(1, 2 << 20));
    assert!(requests.lock().is_empty(), "loopback is reached directly");
    let ben = ben
        .with("WS_SERVER", &format!("https://{NAME}"))
        .with("SSL_CERT_FILE", &ca)
        .with("https_proxy", &proxy)
        .attached();
    ben.ctl(&["hydrate", "."]).ok();
    assert!(ben.bytes("big.bin") == noise(1, 2 << 20));
    let is_tunnel = |request: &String| {
        request.starts_with(&format!("CONNECT {NAME}:443 ")) && request.contains("Basic YW5hOnNlY3JldA==")
    };
    assert!(requests.lock().len() >= 2 && requests.lock().iter().all(is_tunnel), "{requests:?}");
    let clone = ["clone", &format!("{url}/git/demo.git"), "."];
    git.command("git").env("WS_SERVER", &url).env("GIT_SSL_CAINFO", &ca).args(clone).run().ok();

    let renewed = issue(&world, "second-ca");
    wait_until("the new certificate is served", || list(&renewed).code == 0);
    ana.save("a.md", "an open connection goes on");
}
