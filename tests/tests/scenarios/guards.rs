//! Deletions that must not spread, and writes that must not leave the folder.

use std::fs;
use std::process::Command;

use ws_tests::harness::*;

fn pair_with_many_files(world: &World) -> (Member, Member) {
    let (ana, ben) = world.pair(&[("keep.md", b"keep")]);
    (0..150).for_each(|number| ana.write(&format!("data/{number}"), number.to_string()));
    converge(&[&ana, &ben]);
    (ana, ben)
}

#[test]
fn deleting_most_of_a_project_is_held_until_confirmed() {
    let world = World::start();
    let (ana, ben) = pair_with_many_files(&world);
    ana.shell("mv data moved");
    ana.sync();
    ana.shell("rm -rf moved; echo new > new.md");
    ana.ctl(&["sync"]).fails(3, &["--confirm-deletes"]);
    ana.kill();
    ana.start(&[]);
    ana.ctl(&["sync"]).fails(3, &["--confirm-deletes"]);
    ben.sync();
    assert_eq!(ben.names().len(), 152);

    ana.ctl(&["discard", "."]).ok();
    converge(&[&ana, &ben]);
    ana.shell("rm -rf moved");
    ana.ctl(&["sync", "--confirm-deletes"]).ok();
    ben.sync();
    assert_eq!(ben.names(), ["keep.md", "new.md"]);
}

#[test]
fn a_folder_that_is_swapped_or_removed_halts_and_deletes_nothing() {
    let world = World::start();
    let (ana, ben) = (world.join("ana"), world.join("ben"));
    ana.write("a.md", "text");
    ben.wait_for("a.md", "text");
    ana.shell("cd ..; mv work away; mkdir work");
    ana.wait_for_state("halted");
    ana.ctl(&["sync"]).fails(3, &["replaced", "nothing was deleted"]);
    ana.shell("cd ..; rmdir work; mv away work");
    ana.sync();
    ana.wait_for_state("synced");

    // It fails if the sidecar writes one of its own files just then.
    wait_until("it is removed", || fs::remove_dir_all(&ana.root).is_ok());
    ana.wait_for_state("halted");
    assert_eq!((ana.terminate(), world.log().len()), (3, 1));
}

#[test]
fn a_folder_that_is_unmounted_halts_and_deletes_nothing() {
    if !in_own_namespace() {
        return;
    }
    let world = World::start();
    let ana = world.member("ana");
    mount_tmpfs(&ana.root, "16m");
    ana.write("a.md", "text");
    ana.start(&[]);
    ana.sync();
    Command::new("umount").arg("--lazy").arg(&ana.root).run().ok();
    ana.wait_for_state("halted");
    assert_eq!((ana.terminate(), world.log().len()), (3, 1));
}

#[test]
fn a_change_never_lands_through_a_link() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("d/a.md", b"old"), ("f.md", b"old")]);
    ben.shell(
        "mkdir ../outside; echo mine > ../outside/a.md; rm -r d f.md; ln -s ../outside d; ln -s ../outside/a.md f.md",
    );
    let outside = tree(&ben.path("../outside"));
    ana.shell("echo new > d/a.md; echo new > d/b.md; echo new > f.md");
    converge(&[&ana, &ben]);
    assert_eq!(tree(&ben.path("../outside")), outside);
    assert_eq!(ben.read("d/b.md"), "new\n");
}

#[test]
fn paths_from_a_server_never_leave_the_folder_or_enter_its_state() {
    let world = World::start();
    world.pair(&[("good/x", b"content")]);
    world.kill_server();
    let script = r#"cd repositories/*.git; good=$(git rev-parse "$0:good")
        for name in .. .git .ws _workspace good; do printf '040000 tree %s\t%s\n' $good $name; done | git mktree"#;
    let database = rusqlite::Connection::open(world.data().join("workspaces.db")).unwrap();
    let old: String =
        database.query_row("SELECT value ->> 'tree' FROM items WHERE key = 'head'", [], |row| row.get(0)).unwrap();
    let evil = world.command("sh").current_dir(world.data()).args(["-ec", script, &old]).run().ok();
    database.execute("UPDATE items SET value = replace(value, ?, ?)", [old.as_str(), evil.trim()]).unwrap();
    world.start_server();

    let cat = world.join("cat");
    assert_eq!(cat.names(), ["good/x"]);
    assert!(["../x", ".git", ".ws/x", "_workspace/x"].iter().all(|path| !cat.has(path)));
    assert!(fs::read_to_string(cat.path("../sidecar.log")).unwrap().contains("not landing \"..\""));
}
