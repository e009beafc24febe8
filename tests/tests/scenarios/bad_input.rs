//! Each mistake gets one clear message, and stops nothing else.

use std::collections::BTreeMap;

use ws_shared::git::commit::NewCommit;
use ws_shared::git::pack::PackWriter;
use ws_shared::git::{Kind, Memory, Mode, ObjectId, Overlay, Version, update};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::proto::Actor;
use ws_shared::proto::submit_reply::Outcome;
use ws_tests::harness::*;

/// A first commit of `tree`, packed with all of `objects`.
pub fn pack_of(mut objects: Memory, tree: ObjectId) -> (ObjectId, Vec<u8>) {
    let actor = &Actor { user: "mallory".into(), agent: String::new() };
    let commit = NewCommit { tree, parent: None, actor, session: "", time: 1000, message: "m", notes: &[] };
    let commit = objects.write(Kind::Commit, commit.encode()).unwrap();
    let mut pack = PackWriter::new(Vec::new(), objects.0.len()).unwrap();
    objects.0.values().for_each(|(kind, data)| pack.add(*kind, data).unwrap());
    (commit, pack.finish().unwrap())
}

fn commit_of(files: &[(&str, &[u8])]) -> (ObjectId, Vec<u8>) {
    let nothing = Memory::default();
    let (mut objects, mut edits) = (Overlay::on(&nothing), BTreeMap::new());
    for (path, content) in files {
        let id = objects.new.write(Kind::Blob, content.to_vec()).unwrap();
        edits.insert(path.parse().unwrap(), Some(Version { mode: Mode::File, id }));
    }
    let tree = update::apply(&mut objects, ObjectId::EMPTY_TREE, &edits).unwrap();
    pack_of(objects.new, tree)
}

#[test]
fn a_malformed_pack_is_refused_and_a_good_one_is_recorded_under_the_tokens_user() {
    let world = World::start();
    let (mut client, mut late) = (Client::new(&world), Client::new(&world));
    let (commit, pack) = commit_of(&[("a.md", b"text")]);
    let mut flipped = pack.clone();
    *flipped.last_mut().unwrap() ^= 1;
    assert!(client.refused(commit, b"not a pack at all").contains("not a version 2 Git pack"));
    assert!(client.refused(commit, &pack[..pack.len() / 2]).contains("ends too early"));
    assert!(client.refused(commit, &flipped).contains("corrupt"));
    assert!(client.refused("1".repeat(40), &pack).contains("missing"));

    assert!(matches!(client.submit(commit, &pack), Outcome::Accepted(_)));
    let Outcome::Stale(update) = late.submit(commit, &pack) else { panic!("two changes had one base") };
    assert!(update.changes[0].user == "raw" && update.pack.starts_with(b"PACK"));
    assert_eq!(["accepted", "stale", "refused"].map(|outcome| world.submits(outcome)), [1, 1, 4]);
}

#[test]
fn a_refusal_names_every_path_that_breaks_the_contract() {
    let world = World::start();
    let (large, dangling) = (vec![b'x'; 2 << 20], Pointer::of_bytes(b"unknown").encode());
    let (commit, pack) = commit_of(&[
        ("binary", b"\0"),
        ("dangling", &dangling),
        ("fine", b"text"),
        ("large", &large),
        ("malformed", &dangling[..60]),
    ]);
    let refusal = Client::new(&world).refused(commit, &pack);
    let mut paths: Vec<_> = refusal.lines().map(|line| line.split(':').next().unwrap()).collect();
    paths.sort();
    assert_eq!(paths, ["binary", "dangling", "large", "malformed"]);
    assert!(world.log().is_empty());
}

#[test]
fn a_port_in_use_a_server_that_is_down_and_a_second_sidecar_each_say_what_to_do() {
    let world = World::start();
    world.wsd(&["serve"]).run().fails(1, &["already in use", "--listen"]);
    let (ana, ben) = (world.join("ana"), world.member("ben"));
    ana.sidecar(&[]).run().fails(1, &["another sidecar", "wsctl detach"]);
    ana.sync();
    world.kill_server();
    ben.sidecar(&[]).run().fails(1, &["cannot reach the server", "wsd serve"]);
    world.ctl(&["project", "list"]).fails(1, &["cannot reach the server", "wsd serve"]);
}

#[test]
fn a_path_that_cannot_be_saved_is_held_alone_until_it_is_fixed() {
    let world = World::start();
    world.set("file-size=1KB");
    let (ana, ben) = world.pair(&[]);
    let deep = "d/".repeat(64) + "d";
    for (path, make, fix, reason) in [
        ("big", "head -c 2000 /dev/zero > big", "echo small > big", "file-size limit"),
        (".GIT", "echo x > .GIT", "mv .GIT git", "Git refuses"),
        ("caf\u{fffd}", "echo x > \"$(printf 'caf\\351')\"", "rm caf*", "not UTF-8"),
        (".lfsconfig", "echo x > .lfsconfig", "rm .lfsconfig", "reserved"),
        (&deep, &format!("mkdir -p {deep}; echo x > {deep}/f"), "rm -r d", "levels deep"),
        ("p", "printf 'version https://git-lfs.github.com/spec/v1\\noid sha256:12\\n' > p", "rm p", "not a valid one"),
    ] {
        ana.shell(make);
        ana.write("other.md", path);
        ana.ctl(&["sync"]).fails(3, &[path, reason, "hint:"]);
        assert_eq!(ana.held(), [path]);
        assert!(ana.read("_workspace/notices.md").contains(reason));
        ben.wait_for("other.md", path);
        ana.shell(fix);
        ana.sync();
        assert!(!ana.read("_workspace/notices.md").contains(reason));
    }
    converge(&[&ana, &ben]);
}

#[test]
fn raising_a_limit_clears_its_holds() {
    let world = World::start();
    world.set("files=2");
    let ana = world.join("ana");
    ana.shell("touch a b c");
    ana.ctl(&["sync"]).fails(3, &["files limit of 2"]);
    world.set("files=3");
    ana.wait_for_state("synced");
    assert_eq!(world.join("ben").names(), ["a", "b", "c"]);
}

#[test]
fn newer_formats_are_refused_by_name() {
    let world = World::start();
    let ana = world.join("ana");
    ana.terminate();
    rusqlite::Connection::open(ana.path(".ws/state.db")).unwrap().pragma_update(None, "user_version", 99).unwrap();
    ana.sidecar(&[]).run().fails(1, &["format 99", "upgrade"]);
    world.kill_server();
    std::fs::write(world.data().join("format"), "99\n").unwrap();
    world.wsd(&["serve"]).run().fails(1, &["format 99", "upgrade"]);
}
