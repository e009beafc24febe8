use std::fs;
use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};
use ws_tests::harness::*;

#[test]
fn the_python_client_uses_every_tool() {
    if !has_tool("python-with-mcp") {
        return;
    }
    let world = World::start();
    let (_, ben) = world.pair(&[("-big.bin", &noise(1, 5000)), ("a.md", b"otter\n")]);
    ben.write("a.md", "heron\n");
    ben.shell("mkdir d");
    let cases = [
        ("status", json!({}), false, r#""pending":["a.md"]"#),
        ("sync", json!({"message": "--help", "text": true}), false, r#""saved":true"#),
        ("hydrate", json!({"paths": ["-big.bin"]}), false, r#""bytes":5000"#),
        ("search", json!({"query": "--heron", "limit": 1}), false, r#""text":"heron""#),
        ("log", json!({"user": "ben", "path": "", "agent": null}), false, r#""message":"--help""#),
        ("changes", json!({}), false, "["),
        ("diff", json!({"change": 2}), false, "+heron"),
        ("revert", json!({"changes": [2]}), false, r#""change":3"#),
        ("revert", json!({"changes": [99]}), true, "no change 99"),
        ("claim", json!({"any": ["-t1", "t2"]}), false, r#""name":"-t1""#),
        ("claims", json!({}), false, r#""user":"ben""#),
        ("release", json!({"name": "-t1"}), false, r#""released":true"#),
        ("wait", json!({"path": "*.md"}), false, r#""paths":["a.md"]"#),
        ("who", json!({}), false, r#""user":"ben""#),
        ("tag", json!({"name": "good", "at": 1}), false, r#""change":1"#),
        ("log", json!({"since": "good"}), false, r#""change":2"#),
        ("usage", json!({}), false, r#""bytes":5000"#),
        ("status", json!({"path": "../.."}), true, "outside the folder"),
        ("search", json!({}), true, "'query' is missing"),
        ("log", json!({"project": "other"}), true, "no argument 'project'"),
    ];
    let calls = json!(cases.each_ref().map(|(name, arguments, ..)| json!([name, arguments])));
    let mut client = world.command("python-with-mcp");
    client
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/clients/mcp_client.py"))
        .arg(program("wsctl"))
        .arg("-C")
        .arg(ben.path("d"))
        .arg("mcp");
    let report: Value = client.run_with_input(&calls.to_string()).json();
    assert_eq!(
        report["tools"],
        json!([
            "status", "sync", "hydrate", "search", "log", "changes", "diff", "revert", "claim", "release", "claims",
            "wait", "who", "tag", "usage"
        ])
    );
    for (at, (name, _, is_error, words)) in cases.into_iter().enumerate() {
        let result = &report["results"][at];
        assert!(result["is_error"] == is_error && result["text"].as_str().unwrap().contains(words), "{name}: {result}");
    }
    assert_eq!((ben.read("a.md"), ben.bytes("-big.bin")), ("otter\n".into(), noise(1, 5000)));
}

#[test]
fn a_cancelled_call_ends_its_command() {
    let world = World::start();
    let ben = world.join_manual("ben");
    let mut server = ben.wsctl(&["mcp"]).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let mut send = |mut message: Value| {
        message["jsonrpc"] = json!("2.0");
        writeln!(input, "{message}").unwrap();
    };
    let client =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    send(json!({"id": 1, "method": "initialize", "params": client}));
    send(json!({"method": "notifications/initialized"}));
    let never = format!("never-{}", server.id());
    send(
        json!({"id": 2, "method": "tools/call", "params": {"name": "wait", "arguments": {"path": never, "timeout": "1h"}}}),
    );
    let is_waiting = || {
        let commands = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(|process| fs::read(process.path().join("cmdline")).ok());
        commands.into_iter().any(|command| String::from_utf8_lossy(&command).contains(&never))
    };
    wait_until("the command runs", is_waiting);
    send(json!({"method": "notifications/cancelled", "params": {"requestId": 2}}));
    wait_until("the command has ended", || !is_waiting());
    assert!(server.try_wait().unwrap().is_none());
    drop(input);
    server.wait().unwrap();
}
