//! A folder that is also a Git checkout.

use ws_tests::harness::*;

const COMMIT: &str = "git init -q; git add f.txt; git -c user.name=a -c user.email=a@example.com commit -qm first";
const CLEAN: &str = "git clean -qfdx";

/// Removing one of the sidecar's folders fails if it writes there just then.
fn retried(removal: &str) -> String {
    format!("{removal} || {removal}")
}

#[test]
fn cleaning_away_the_state_loses_no_edit_and_deletes_nothing_for_others() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("f.txt", b"1\n"), ("untracked.md", b"text")]);
    ben.shell(COMMIT);
    for line in 2..4 {
        ben.shell(&format!("echo {line} >> f.txt; {}", retried(CLEAN)));
        converge(&[&ben, &ana]);
    }
    assert_eq!((ana.names().join(" "), ana.read("f.txt")), ("f.txt untracked.md".into(), "1\n2\n3\n".into()));
    assert!(ben.read("_workspace/notices.md").contains("put it back"));
    ben.kill();
    ben.append("f.txt", "4\n");
    ben.start(&[]);
    converge(&[&ben, &ana]);
    assert_eq!(ana.read("f.txt"), "1\n2\n3\n4\n");
}

#[test]
fn queued_work_and_a_run_outlive_it() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("f.txt", b"1\n")]);
    ben.shell(COMMIT);
    world.kill_server();
    ben.append("f.txt", "2\n");
    ben.ctl(&["sync", "-m", "queued", "--timeout", "200ms"]).fails(3, &["f.txt"]);
    ben.shell(&retried(CLEAN));
    ben.status();
    world.start_server();
    ben.sync();
    ben.ctl(&[
        "run",
        "-m",
        "run",
        "--",
        "sh",
        "-c",
        &format!("cd {}; echo 3 >> f.txt; {}", ben.root.display(), retried(CLEAN)),
    ])
    .ok();
    ben.kill();
    let script = format!("cd {}; echo 4 >> f.txt; {}", ben.root.display(), retried(CLEAN));
    ben.sidecar(&["--", "sh", "-c", &script]).run().ok();
    ana.sync();
    let messages: Vec<_> = world.log().iter().map(|change| change["message"].clone()).collect();
    assert_eq!(messages, ["Edit f.txt", "run", "queued", "Add f.txt"]);
    assert_eq!((ana.names().len(), ana.read("f.txt")), (1, "1\n2\n3\n4\n".into()));
}

#[test]
fn git_passes_over_our_folders_and_ripgrep_still_searches_the_texts() {
    let world = World::start();
    let (_, ben) = world.pair(&[("f.txt", b"1\n"), ("note.rtf", br"{\rtf1 harbour fees}")]);
    ben.manifest();
    ben.shell(&format!("git init -q; {}", retried("rm -r _workspace")));
    ben.manifest();
    assert_eq!(ben.shell("git add -A; git ls-files"), ".gitattributes\nf.txt\nnote.rtf\n");
    if has_tool("rg") {
        assert_eq!(ben.shell("rg --files-with-matches harbour ."), "./_workspace/text/note.rtf.md\n");
    }
}

#[test]
fn cleaning_away_the_rules_with_the_state_publishes_nothing() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("f.txt", b"1\n"), (".gitignore", b"*.cfg\n")]);
    ben.shell(&format!("{COMMIT}; echo SECRET > local.cfg; {}", retried("git clean -qfdx -e local.cfg")));
    [&ben, &ana].into_iter().for_each(Member::sync);
    assert_eq!((ana.names().join(" "), ben.names().len(), world.change()), (".gitignore f.txt".into(), 3, 1));
}
