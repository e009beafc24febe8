//! Units of work, and files crossing between folders.

use std::process::Command;
use std::time::Duration;

use serde_json::json;
use ws_tests::harness::*;

#[test]
fn edits_cross_with_no_command_and_name_their_author() {
    let world = World::start();
    let token = world.token("ana", &["--agent", "writer"]);
    let ana = world.member("ana").with("WS_TOKEN", &token).with("WS_SESSION", "s1").attached();
    let ben = world.join("ben");
    ana.shell("mkdir data; echo plan > plan.md; for n in 1 2 3; do echo $n > data/$n; done");
    ben.wait_for("plan.md", "plan\n");
    ben.shell("mv plan.md final.md; rm -r data");
    wait_until("the move arrives", || ana.has("final.md") && !ana.has("data"));

    let first = world.log().pop().unwrap();
    let shown = ["change", "user", "agent", "session", "message"].map(|key| &first[key]);
    assert_eq!(json!(shown), json!([1, "ana", "writer", "s1", "Add 4 files"]));
    let history = ana.ctl(&["log", "final.md", "--json"]).json();
    assert!(
        history[0]["paths"].as_array().unwrap().contains(&json!({"path": "final.md", "op": "move", "from": "plan.md"}))
    );
    assert_eq!(history[1], first);
}

#[test]
fn thirty_files_written_fifty_milliseconds_apart_make_one_change() {
    let world = World::start();
    // Longer than the default, so that a stall of a busy test machine does not end the unit.
    let ana = world.member("ana").with("WS_SETTLE", "1s").attached();
    for number in 0..30 {
        ana.write(&format!("data/{number}.txt"), number.to_string());
        std::thread::sleep(Duration::from_millis(50));
    }
    ana.wait_for_state("synced");
    assert_eq!(world.log().iter().map(|change| &change["message"]).collect::<Vec<_>>(), ["Add 30 files in data/"]);
}

#[test]
fn a_real_tree_comes_out_byte_for_byte() {
    let script = "import sysconfig; print(sysconfig.get_path('stdlib'))";
    let library = Command::new("python3").args(["-c", script]).output().ok();
    if !needs(library.is_some(), "python3") {
        return;
    }
    let world = World::start();
    let (ana, ben) = (world.member("ana"), world.member("ben"));
    let library = String::from_utf8(library.unwrap().stdout).unwrap();
    let copy =
        "tar -C \"$0\" --exclude=site-packages --exclude=__pycache__ --exclude=.gitattributes -c . | tar -C \"$1\" -x";
    Command::new("sh").args(["-ec", copy, library.trim()]).arg(&ana.root).run().ok();
    if needs(sample_documents().is_some(), "the sample documents") {
        copy_tree(&sample_documents().unwrap(), &ana.path("documents"));
    }
    ana.shell("echo '!*' > .wsignore; ln -s os.py link; ln -s /nowhere dangling; echo > 'tool é*.sh'; chmod +x tool*");
    let original = ana.tree();

    ana.start(&[]);
    ana.ctl(&["sync", "--timeout", "10m"]).ok();
    ben.start(&["--hydrate", "*"]);
    let mut arrived = ben.tree();
    arrived.remove(".gitattributes");
    assert!(original.len() > 500 && arrived == original);
}

#[test]
fn files_as_people_save_them_keep_their_bytes() {
    let world = World::start();
    let files: [(&str, &[u8]); 7] = [
        ("crlf.TXT", b"\xef\xbb\xbfa\r\nb\r\n"),
        ("latin1.txt", b"caf\xe9"),
        ("utf16.txt", b"\xff\xfea\0\n\0"),
        ("empty.pdf", b""),
        ("-rf \"q\" $x\n\u{1b}[2J", b"odd"),
        ("日本語/a b\\c", b"odd"),
        (".gitattributes", b"* text eol=lf\n"),
    ];
    let (ana, ben) = world.pair(&files);
    ben.ctl(&["hydrate", "."]).ok();
    converge(&[&ana, &ben]);
    files[..6].iter().for_each(|(path, content)| assert_eq!(ben.bytes(path), *content));
    assert!(ben.bytes(".gitattributes").starts_with(files[6].1));
    assert!(!ben.ctl(&["log"]).ok().contains('\u{1b}'));
}

#[test]
fn files_already_in_a_folder_join_and_none_is_overwritten() {
    let world = World::start();
    world.pair(&[("same.md", b"same"), ("differs.md", b"theirs"), ("theirs.md", b"t")]);
    let cat = world.member("cat");
    cat.shell("printf same > same.md; printf ours > differs.md; printf o > ours.md");
    cat.start(&[]);
    cat.sync();
    assert_eq!(cat.names(), ["differs.conflict-cat-1.md", "differs.md", "ours.md", "same.md", "theirs.md"]);
    assert_eq!([cat.read("differs.md"), cat.read("differs.conflict-cat-1.md")], ["theirs", "ours"]);
}

#[test]
fn sigterm_saves_first() {
    let world = World::start();
    let (ana, ben) = world.pair(&[]);
    ana.write("last.md", "words");
    assert_eq!(ana.terminate(), 0);
    ben.wait_for("last.md", "words");
}

#[test]
fn a_project_larger_than_any_message_goes_up_and_down() {
    let world = World::start();
    let ana = world.join_manual("ana");
    let text = |seed| noise(seed, 1 << 20).into_iter().map(|byte| byte | 1).collect::<Vec<_>>();
    (0..12).for_each(|seed| ana.write(&format!("{seed}.txt"), text(seed)));
    converge(&[&ana, &world.join("ben")]);
}

#[test]
fn a_one_line_edit_costs_the_same_bytes_in_a_large_project() {
    let cost = |files: usize| {
        let world = World::start();
        let relay = Relay::to(world.address);
        let ana = world.member("ana").with("WS_SERVER", &relay.url).with("WS_SETTLE", "1h");
        (0..files).for_each(|n| ana.write(&format!("{}/{}/{}.txt", n / 100, n / 10 % 10, n % 10), n.to_string()));
        ana.start(&[]);
        ana.sync();
        let before = relay.bytes().0;
        ana.append("0/0/0.txt", "more\n");
        ana.sync();
        relay.bytes().0 - before
    };
    assert!(cost(5000) < cost(100) + 2000);
}

#[test]
fn rewriting_one_file_ten_thousand_times_leaves_the_state_bounded() {
    let world = World::start();
    let [ana, ben] = ["ana", "ben"].map(|user| world.member(user).with("WS_SETTLE", "1ms").attached());
    let text = |seed| noise(seed, 100_000).into_iter().map(|byte| byte | 1).collect::<Vec<_>>();
    for seed in 0..10_000 {
        ana.write("state.txt", text(seed));
        if seed % 25 == 0 {
            ana.sync();
        }
    }
    converge(&[&ana, &ben]);
    assert!(world.submits("accepted") >= 400, "over 40 MB went through");
    for member in [ana, ben] {
        wait_until(".ws is small", || disk_use(&member.path(".ws")) < 12 << 20);
    }
}
