//! A server's volume that gives files another owner, or is full.

use ws_tests::harness::*;

/// Git's own switch for another owner stands in for the volume, which it would take NFS or FUSE to make.
const WRAP_GIT: &str = r#"
mkdir bin
cat > bin/git <<END
#!/bin/sh
GIT_TEST_ASSUME_DIFFERENT_OWNER=1 exec $(command -v git) "\$@"
END
chmod +x bin/git
"#;

#[test]
fn git_works_when_the_volume_gives_files_another_owner() {
    let world = World::stopped();
    world.command("sh").args(["-ec", WRAP_GIT]).run().ok();
    let path = format!("{}:{}", world.path("bin").display(), std::env::var("PATH").unwrap());
    let world = world.with("PATH", &path).started();
    let ana = world.join_manual("ana");
    ana.save("a.md", "from a folder");
    let mut plain = world.command(world.path("bin/git"));
    plain.arg("upload-pack").arg(world.repository()).run().fails(128, &["dubious ownership"]);

    let gil = world.git_user("gil").cloned(&[]);
    assert_eq!(gil.folder.read("a.md"), "from a folder");
    gil.commit("b.md", "from Git");
    gil.git(&["push"]).ok();
    ana.wait_for("b.md", "from Git");
    world.set("compact-keep=0");
    world.ctl(&["project", "compact", "demo"]).ok();
    world.operate(&["gc"]);
    world.operate(&["check"]);
    assert_eq!(world.git_user("hal").cloned(&["--depth=1"]).folder.read("b.md"), "from Git");
}

#[test]
fn a_disk_is_full_when_it_is_and_not_when_a_file_says_so() {
    if !in_own_namespace() {
        return;
    }
    let world = World::stopped();
    mount_tmpfs(&world.data(), "16m");
    let world = world.started();
    let (ana, gil) = (world.join_manual("ana"), world.git_user("gil").cloned(&[]));
    ana.save("a.md", "first");
    gil.git(&["pull", "origin", "main"]).ok();
    // Git quotes the URL in its complaint.
    gil.commit(".gitmodules", "[submodule \"a\"]\n\tpath = a\n\turl = -No space left on device\n");
    gil.git(&["push", "origin", "HEAD:main"]).fails(1, &[".gitmodules", "disallowed submodule url"]);

    // A pack with a delta is written by Git, whose failure carries no error code.
    gil.git(&["reset", "--hard", "HEAD~"]).ok();
    gil.commit("b.txt", hex::encode(noise(1, 400_000)));
    gil.commit("b.txt", hex::encode(noise(1, 400_001)));
    let by_git = world.metric("ws_packs_indexed_by_git_total");
    fill_disk(&world.data().join("filler"), 200_000);
    gil.git(&["push", "origin", "HEAD:main"]).fails(1, &["server's disk is full"]);
    assert_eq!(world.metric("ws_packs_indexed_by_git_total"), by_git + 1);
    std::fs::remove_file(world.data().join("filler")).unwrap();
    gil.git(&["push", "origin", "HEAD:main"]).ok();
}
