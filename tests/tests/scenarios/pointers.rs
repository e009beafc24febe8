//! Large files.

use std::sync::atomic::Ordering::SeqCst;

use rustix::process::Signal;
use serde_json::json;
use ws_shared::lfs::pointer::Pointer;
use ws_tests::harness::*;

#[test]
fn large_binary_and_document_files_arrive_as_pointers_and_hydrating_is_no_change() {
    let (world, large) = (World::start(), numbered_lines("row", 200_000));
    let files: [(&str, &[u8]); 3] = [("d/large.csv", large.as_bytes()), ("d/small.bin", b"\0"), ("A.PDF", b"%PDF")];
    let (_ana, ben) = world.pair(&files);
    files.iter().for_each(|(path, content)| assert_eq!(ben.bytes(path), Pointer::of_bytes(content).encode()));
    let status = ben.ctl(&["status", "d/large.csv", "--json"]).json();
    assert_eq!(json!([status["kind"], status["size"]]), json!(["pointer", large.len()]));

    ben.ctl(&["hydrate", "d", "*.pdf"]).ok();
    files.iter().for_each(|(path, content)| assert!(ben.bytes(path) == *content));
    ben.ctl(&["hydrate", "d"]).ok();
    ben.ctl(&["hydrate", "missing"]).fails(1, &["no file or folder 'missing'"]);
    ben.ctl(&["dehydrate", "d"]).ok();
    assert!(ben.is_pointer("d/large.csv") && !ben.is_pointer("A.PDF"));
    ben.sync();
    assert_eq!(world.log().len(), 1);

    ben.write("A.PDF", "%PDF new");
    ben.ctl(&["dehydrate", "A.PDF"]).fails(1, &["not saved"]);
    assert_eq!(ben.read("A.PDF"), "%PDF new");
}

#[test]
fn moving_and_copying_a_pointer_downloads_nothing() {
    let (world, content) = (World::start(), noise(1, 4 << 20));
    let (ana, _) = world.pair(&[("a.bin", &content)]);
    let relay = Relay::to(world.address);
    let cat = world.member("cat").with("WS_SERVER", &relay.url).attached();
    cat.shell("mv a.bin moved.bin");
    cat.sync();
    cat.shell("cp moved.bin copy.bin");
    cat.sync();
    assert!(relay.bytes().0 + relay.bytes().1 < 100_000);
    ana.sync();
    assert!(ana.bytes("moved.bin") == content && ana.is_pointer("copy.bin") && !ana.has("a.bin"));
}

#[test]
fn hydration_rules_cover_files_that_arrive_later_and_content_stays_content() {
    let world = World::start();
    world.set("hydrate=*.png");
    let (ana, ben) = (world.join("ana"), world.member("ben"));
    ben.start(&["--hydrate", "data/**", "--hydrate-under", "10B"]);
    ana.write("grows.txt", "small");
    ben.wait_for("grows.txt", "small");
    let (binary, large) = (noise(1, 100), "x".repeat(2 << 20));
    let files: [(&str, &[u8]); 4] =
        [("a.png", &binary), ("data/a", &binary), ("tiny", b"\0"), ("grows.txt", large.as_bytes())];
    ana.write("other", &binary);
    files.iter().for_each(|(path, content)| ana.write(path, content));
    files.iter().for_each(|(path, content)| ben.wait_for(path, content));
    ben.wait_for("other", Pointer::of_bytes(&binary).encode());
}

#[test]
fn text_appended_to_a_pointer_goes_to_the_real_content() {
    let (world, rows) = (World::start(), numbered_lines("row", 200_000));
    let (ana, ben) = world.pair(&[("a.csv", rows.as_bytes())]);
    ben.append("a.csv", "new row\n");
    ben.sync();
    ana.wait_for("a.csv", rows + "new row\n");
}

#[test]
fn a_pointer_that_is_moved_and_appended_to_keeps_its_content_when_another_takes_the_name() {
    let (world, rows) = (World::start(), numbered_lines("row", 200_000));
    let (ana, ben) = world.pair(&[("a.csv", rows.as_bytes()), ("b.csv", rows.as_bytes())]);

    let relay = Relay::to(world.address);
    ben.terminate();
    let ben = ben.with("WS_SERVER", &relay.url);
    relay.set_down(true);
    ben.start(&[]);
    ana.save("both.csv", "ana's\n");
    ben.shell("mv a.csv both.csv; mv b.csv free.csv; echo more | tee -a both.csv free.csv");
    relay.set_down(false);
    ben.sync();
    ana.sync();
    ana.ctl(&["hydrate", "."]).ok();
    let copy = ana.status()["conflicts"][0]["copy"].as_str().unwrap().to_owned();
    assert_eq!(ana.read("both.csv"), "ana's\n");
    assert!([ana.read(&copy), ana.read("free.csv")].iter().all(|text| *text == rows.clone() + "more\n"));
}

#[test]
fn a_mangled_or_dangling_pointer_is_held_and_the_stored_content_stays() {
    let (world, rows) = (World::start(), numbered_lines("row", 200_000));
    let (ana, ben) = world.pair(&[("a.csv", rows.as_bytes()), ("a.bin", b"\0")]);
    let mangled = ben.read("a.csv").replace('\n', ",0\n");
    ben.write("a.csv", &mangled);
    ben.append("a.bin", "text\n");
    ben.write("unknown.bin", Pointer::of_bytes(b"unknown").encode());
    ben.ctl(&["sync"]).fails(3, &["read and written back", "not text", "does not have"]);
    assert_eq!((ben.held().join(" "), world.log().len()), ("a.bin a.csv unknown.bin".into(), 1));
    assert_eq!(ben.read("a.csv"), mangled);

    ben.ctl(&["discard", "."]).ok();
    ben.ctl(&["hydrate", "."]).ok();
    converge(&[&ana, &ben]);
}

#[test]
fn a_pointer_overwritten_while_it_hydrates_keeps_the_new_bytes() {
    let (world, content) = (World::start(), noise(1, 20 << 20));
    let (ana, _) = world.pair(&[("a.bin", &content), ("twin.bin", &content)]);
    let relay = Relay::to(world.address);
    let cat = world.member("cat").with("WS_SERVER", &relay.url).attached();
    relay.faults.stalls_after.store(1 << 20, SeqCst);
    let hydrating = Daemon::start(&mut cat.wsctl(&["hydrate", "."]), &world.path("hydrate.log"));
    wait_until("the download is under way", || relay.bytes().1 >= 1 << 20);
    cat.write("a.bin", "new bytes");
    relay.faults.stalls_after.store(0, SeqCst);
    hydrating.exit_code();
    converge(&[&cat, &ana]);
    assert!(ana.read("a.bin") == "new bytes" && cat.bytes("twin.bin") == content);
}

#[test]
fn a_download_resumes_and_renews_its_link() {
    let (world, content) = (World::stopped().with("WSD_LINK_TTL", "1s").started(), noise(1, 24 << 20));
    world.pair(&[("a.bin", &content)]);
    let relay = Relay::to(world.address);
    let cat = world.member("cat").with("WS_SERVER", &relay.url).attached();
    relay.faults.cuts_after.store(3 << 20, SeqCst);
    cat.ctl(&["hydrate", "a.bin"]).ok();
    assert!(cat.bytes("a.bin") == content && relay.bytes().1 < 30 << 20);
}

#[test]
fn damaged_content_is_never_handed_out() {
    let world = World::start();
    let (_ana, ben) = world.pair(&[("a.bin", b"\0good")]);
    let script = "printf '\\0evil' > \"$(find blobs -type f)\"";
    world.command("sh").current_dir(world.data()).args(["-c", script]).run().ok();
    ben.ctl(&["hydrate", "a.bin"]).fails(1, &["not the content"]);
    assert!(ben.is_pointer("a.bin"));
}

#[test]
fn later_edits_pass_an_upload_over_a_slow_and_flapping_link() {
    let (world, content) = (World::start(), noise(1, 40 << 20));
    let (relay, ben) = (Relay::to(world.address), world.join("ben"));
    let ana = world.member("ana").with("WS_SERVER", &relay.url).attached();
    relay.faults.stalls_after.store(2 << 20, SeqCst);
    ana.write("huge.bin", &content);
    wait_until("the upload is under way", || relay.bytes().0 >= 2 << 20);
    for round in ["one", "two"] {
        ana.write("note.md", round);
        ben.wait_for("note.md", round);
        relay.set_down(true);
        relay.set_down(false);
    }
    assert!(!ben.has("huge.bin"));
    relay.faults.stalls_after.store(0, SeqCst);
    ben.wait_for("huge.bin", Pointer::of_bytes(&content).encode());
}

#[test]
fn a_large_file_that_changes_before_its_upload_is_saved_as_it_is_then() {
    let world = World::start();
    let (ana, ben) = world.pair(&[]);
    signal(world.server_id(), Signal::STOP);
    ana.write("a.bin", noise(1, 1000));
    ana.ctl(&["sync", "--timeout", "200ms"]).fails(3, &["a.bin"]);
    ana.write("a.bin", noise(2, 1000));
    signal(world.server_id(), Signal::CONT);
    ana.sync();
    ben.sync();
    ben.ctl(&["hydrate", "a.bin"]).ok();
    assert_eq!(ben.bytes("a.bin"), noise(2, 1000));
}
