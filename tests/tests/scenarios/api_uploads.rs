//! Uploads that are too large, and uploads beside a collection.

use std::io::{Read, Write};
use std::net::TcpStream;

use parking_lot::Mutex;
use serde_json::json;
use ws_tests::harness::*;

use crate::api_conditions::Api;

fn binary_files(name: &str, count: usize) -> String {
    let file = |number| json!({"path": format!("{name}/{number}.bin"), "text": format!("\0{name} {number}")});
    json!({"files": Vec::from_iter((0..count).map(file))}).to_string()
}

fn stored_content(world: &World) -> u64 {
    world.metric(r#"ws_stored_bytes_total{kind="lfs"}"#)
}

#[test]
fn an_upload_that_a_collection_takes_is_stored_again() {
    let world = World::start();
    let api = Api::of(&world);
    api.send("PUT demo/files/first.bin", &[], "\0").is(200, "");
    // A round counts once the collection has come between the storing and the change.
    let was_hit = (1..=5).any(|round| {
        let (before, files) = (stored_content(&world), binary_files(&round.to_string(), 200 * round));
        let stored_twice = std::thread::scope(|scope| {
            let upload = scope.spawn(|| api.send("POST demo/changes", &[], &files));
            wait_until("some is stored", || stored_content(&world) > before);
            world.operate(&["gc"]);
            upload.join().unwrap().is(200, "");
            let sent: usize = (0..200 * round).map(|number| format!("\0{round} {number}").len()).sum();
            stored_content(&world) - before - sent as u64
        });
        api.send(&format!("GET demo/files/{round}/0.bin"), &[], "").is(200, &format!("\0{round} 0"));
        stored_twice > 0
    });
    assert!(was_hit);
    world.operate(&["check"]);

    let pointer = String::from_utf8(ws_shared::lfs::pointer::Pointer::of_bytes(b"never sent").encode()).unwrap();
    api.send("PUT demo/files/b.bin", &[], &pointer).is(422, "content that this project does not have");
}

#[test]
fn too_many_files_are_refused_before_any_is_stored() {
    let world = World::start();
    Api::of(&world).send("POST demo/changes", &[], &binary_files("a", 1001)).is(413, "more than 1000 files");

    let visitor = Visitor::signed_in(&world, &world.token("ana", &[]));
    let part = |number| {
        format!("\r\n--cut\r\nContent-Disposition: form-data; name=files; filename=\"{number}.bin\"\r\n\r\n\0{number}")
    };
    let others: String = (1..=1000).map(part).collect();
    visitor.upload("/p/demo/upload", 0, "0.bin", format!("\0{others}").as_bytes()).is(413, &["more than 1000 files"]);
    assert!(!world.get("/metrics").contains(r#"ws_stored_bytes_total{kind="lfs"}"#));
    assert_eq!(world.change(), 0);
}

/// What a client gets that does as curl 7.88 does: it ends its upload as soon as it has a refusal's head.
fn refusal_after_ending_early(world: &World) -> String {
    const DATA: u8 = 0;
    const HEADERS: u8 = 1;
    const RESET: u8 = 3;
    const SETTINGS: u8 = 4;
    const END_STREAM: u8 = 1;
    const END_HEADERS: u8 = 4;
    let frame = |kind, flags, stream: u32, payload: &[u8]| {
        [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
    };
    let fields = [
        (":method", "POST"),
        (":scheme", "http"),
        (":authority", "a"),
        (":path", "/api/v1/projects/demo/changes"),
        ("authorization", &Api::of(world).authorization),
        ("content-length", "99999999"),
    ];
    let literal = |(name, value): (&str, &str)| {
        [&[0, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat()
    };
    let mut stream = TcpStream::connect(world.address).unwrap();
    stream.set_nodelay(true).unwrap();
    stream.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").unwrap();
    stream.write_all(&frame(SETTINGS, 0, 0, &[])).unwrap();
    stream.write_all(&frame(HEADERS, END_HEADERS, 1, &fields.map(literal).concat())).unwrap();
    let upload = Mutex::new(Some(stream.try_clone().unwrap()));
    let send_more = |_| upload.lock().as_ref()?.write_all(&frame(DATA, 0, 1, &[b' '; 50])).ok();
    std::thread::scope(|scope| {
        // The upload keeps the connection's thread awake, which is what parts a head from its text.
        scope.spawn(|| (0..1000).try_for_each(send_more));
        loop {
            let mut start = [0; 9];
            stream.read_exact(&mut start).unwrap();
            let mut payload = vec![0; u32::from_be_bytes([0, start[0], start[1], start[2]]) as usize];
            stream.read_exact(&mut payload).unwrap();
            match start[3] {
                HEADERS => upload.lock().take().unwrap().write_all(&frame(DATA, END_STREAM, 1, &[])).unwrap(),
                DATA => return String::from_utf8_lossy(&payload).into(),
                RESET => return "the stream was reset".into(),
                _ => {}
            }
        }
    })
}

/// As many clients do, the harness sends all of its body before it reads.
fn refusals_are_readable(world: &World) {
    let (api, body) = (Api::of(world), " ".repeat(64 << 20));
    world.set("file-size=1MiB");
    api.send("POST demo/changes", &[], &body).is(413, "larger than 16MiB");
    api.send("PUT demo/files/a.txt", &[], &body).is(422, "file-size");
    api.send("PUT demo/files/a.txt", &[("authorization", "Bearer ws_wrong")], &body).is(401, "not valid");

    if has_tool("curl") {
        std::fs::write(world.path("body"), &body).unwrap();
        std::fs::write(world.path("headers"), format!("authorization: {}", api.authorization)).unwrap();
        // Without a value, curl leaves the header out.
        for expect in ["expect:", "expect: 100-continue"] {
            let mut curl = world.command("curl");
            curl.args(["-sS", "--http2-prior-knowledge", "-H", "@headers", "-H", expect, "--data-binary", "@body"]);
            let answer = curl.arg(format!("{}/api/v1/projects/demo/changes", world.url())).run().ok();
            assert!(answer.contains("larger than 16MiB"), "{answer}");
        }
    }
    // A server that lets the head leave alone loses about one text in 400.
    for _ in 0..1000 {
        let answer = refusal_after_ending_early(world);
        assert!(answer.contains("larger than 16MiB"), "{answer}");
    }
}

#[test]
fn the_refusal_of_a_large_body_can_be_read_and_does_not_wait_for_it() {
    let world = World::start();
    refusals_are_readable(&world);
    let headers = format!("host: a\r\nauthorization: {}\r\ncontent-length: 99999999", Api::of(&world).authorization);
    for expect in ["", "expect: 100-continue\r\n"] {
        let (mut stream, mut start) = (TcpStream::connect(world.address).unwrap(), [0; 12]);
        write!(stream, "POST /api/v1/projects/demo/changes HTTP/1.1\r\n{expect}{headers}\r\n\r\n").unwrap();
        stream.read_exact(&mut start).unwrap();
        assert_eq!(String::from_utf8_lossy(&start), "HTTP/1.1 413");
    }
}

#[test]
fn the_refusal_of_a_large_body_can_be_read_through_a_fleets_proxy() {
    let Some(fleet) = Fleet::start(World::stopped()) else { return };
    refusals_are_readable(&fleet.world);
}
