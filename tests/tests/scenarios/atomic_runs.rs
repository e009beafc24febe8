//! `wsctl run --atomic`: all of a command's edits are saved, or none.

use ws_tests::harness::*;

const FILES: [(&str, &[u8]); 3] =
    [("lib.py", b"def calc():\n    pass\n"), ("main.py", b"calc()\n"), ("old.md", b"old\n")];
const RENAMES: &str = "sed -i s/calc/total/ lib.py main.py; rm old.md; mkdir new; printf '\\0' > new/a.bin";

/// Runs `script` atomically in Ben's folder. Ana does `meanwhile`, and saves it before the script ends.
fn run_beside(ana: &Member, ben: &Member, script: &str, meanwhile: &str) -> Ran {
    let script = format!("{script}\ncd \"$1\"; {meanwhile}; {} sync >/dev/null", program("wsctl").display());
    ben.wsctl(&["run", "--atomic", "-m", "Rename", "--", "sh", "-ec", &script, "sh"]).arg(&ana.root).run()
}

fn kept_in(member: &Member) -> String {
    member.status()["notices"][0]["copy"].as_str().unwrap().to_owned()
}

#[test]
fn edits_that_merge_are_saved_as_one_change() {
    let world = World::start();
    let (ana, ben) = world.pair(&FILES);
    run_beside(&ana, &ben, RENAMES, "echo '# end' >> lib.py").ok();
    ana.sync();
    assert_eq!([ana.read("lib.py"), ana.read("main.py")], ["def total():\n    pass\n# end\n", "total()\n"]);
    assert_eq!((world.log().len(), world.log()[0]["message"].as_str()), (3, Some("Rename")));
}

#[test]
fn if_one_edit_clashes_none_is_saved_and_all_are_kept_aside() {
    for (meanwhile, path) in
        [("sed -i 's/calc()/calc(x)/' lib.py", "lib.py"), ("echo more >> old.md", "old.md"), ("rm main.py", "main.py")]
    {
        let world = World::start();
        let (ana, ben) = world.pair(&FILES);
        let ran = run_beside(&ana, &ben, RENAMES, meanwhile);
        assert_eq!(ben.tree(), ana.tree(), "{ran:?}");
        let kept = kept_in(&ben);
        ran.fails(4, &["Nothing of an atomic run was saved", path, &kept]);
        let read = |path: &str| ben.read(&format!("{kept}/{path}"));
        assert_eq!(["lib.py", "main.py", "new/a.bin"].map(read), ["def total():\n    pass\n", "total()\n", "\0"]);
        ben.sync();
        assert!(world.log().len() == 2 && !ben.has("new") && ben.read("_workspace/notices.md").contains(&kept));
    }
}

#[test]
fn a_file_with_two_names_is_rolled_back_under_both() {
    let world = World::start();
    let (ana, ben) = world.pair(&FILES);
    let ran = run_beside(&ana, &ben, "echo run > main.py; ln main.py z.py; echo mine > old.md", "echo theirs > old.md");
    ran.fails(4, &["Nothing of an atomic run was saved"]);
    ben.sync();
    assert_eq!((ben.tree(), world.log().len()), (ana.tree(), 2));
}

#[test]
fn a_file_that_cannot_be_saved_rolls_the_rest_back_too() {
    let world = World::start();
    world.set("file-size=1KB");
    let (ana, ben) = world.pair(&FILES);
    ben.ctl(&["run", "--atomic", "--", "sh", "-c", "echo new > main.py; seq 1000 > long.txt"])
        .fails(4, &["long.txt", "file-size"]);
    assert_eq!((ben.tree(), ben.held(), world.log().len()), (ana.tree(), Vec::new(), 1));
    assert_eq!(ben.read(&format!("{}/long.txt", kept_in(&ben))).lines().count(), 1000);
}

#[test]
fn it_stays_atomic_through_an_outage_and_a_restart_and_does_not_start_on_unsaved_work() {
    let world = World::start();
    let (ana, _) = world.pair(&FILES);
    let (cat, relay) = world.join_by_relay("cat");
    relay.set_down(true);
    cat.ctl(&["run", "--atomic", "--timeout", "100ms", "--", "sh", "-c", RENAMES]).fails(3, &["lib.py"]);
    cat.ctl(&["run", "--atomic", "--", "touch", "ran"]).fails(3, &["was not run", "earlier work"]);
    cat.kill();
    ana.save("lib.py", "def calc(x):\n    pass\n");
    relay.set_down(false);
    cat.start(&[]);
    cat.ctl(&["sync"]).fails(0, &["Nothing of an atomic run was saved"]);
    assert_eq!((cat.tree(), world.log().len()), (ana.tree(), 2));
}

#[test]
fn a_file_that_cannot_be_put_back_is_not_saved_until_it_is_written_again() {
    if !in_own_namespace() {
        return;
    }
    let world = World::start();
    let (ana, ben) = world.pair(&FILES);
    // Nothing can land on a volume.
    mount_tmpfs(&ben.path("d"), "4m");
    ben.save("d/a.md", "old\n");
    let ran = run_beside(&ana, &ben, "echo half > d/a.md; echo mine > old.md", "echo theirs > old.md");
    ran.fails(4, &["Nothing of an atomic run was saved", "not up to date", "d/a.md"]);
    ben.ctl(&["discard", "d/a.md"]).fails(1, &["d/a.md", "volume"]);
    let discard = format!("{} discard d/a.md", program("wsctl").display());
    ben.ctl(&["run", "--", "sh", "-c", &discard]).fails(1, &["d/a.md", "when this run has ended"]);
    ben.ctl(&["run", "--atomic", "--", "touch", "ran"]).fails(3, &["was not run", "d/a.md is not rolled back"]);
    ben.shell("rm -r .ws/rolled-back; ln d/a.md d/link; rm d/link; chmod o-r d/a.md");
    ben.kill();
    ben.start(&[]);
    ben.write("b.md", "the rest goes on");
    ben.ctl(&["sync"]).fails(1, &["d/a.md cannot land"]);
    ana.sync();
    assert_eq!([ana.read("d/a.md"), ana.read("b.md"), ben.read("old.md")], ["old\n", "the rest goes on", "theirs\n"]);
    ben.save("d/a.md", "new\n");
    ana.sync();
    assert_eq!(ana.read("d/a.md"), "new\n");
}
