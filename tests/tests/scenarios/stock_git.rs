//! A project through the Git and git-lfs that people already have.

use ws_tests::harness::*;

#[test]
fn every_kind_of_clone_works_in_both_protocols() {
    let world = World::start();
    assert!(world.git_user("early").cloned(&[]).git(&["branch", "--show-current"]).ok().contains("main"));
    let ana = world.join_manual("ana");
    // So many missing files that Git compresses its request for them.
    ana.shell("for n in $(seq 100); do echo $n > $n.md; done; ln -s 1.md link; chmod +x 2.md");
    for round in 0..3 {
        ana.write("a.md", round.to_string());
        ana.sync();
    }
    for version in ["protocol.version=0", "protocol.version=2"] {
        for (option, commits) in
            [("--quiet", "3\n"), ("--depth=1", "1\n"), ("--filter=blob:none", "3\n"), ("--filter=tree:0", "3\n")]
        {
            let user = world.git_user("cat").cloned(&["-c", version, option]);
            assert!(user.folder.tree() == ana.tree(), "{version} {option}");
            assert_eq!(user.git(&["rev-list", "--count", "HEAD"]).ok(), commits);
        }
    }
    let traced = |version| {
        world.git_user("cat").shell(&format!("GIT_TRACE_PACKET=1 git -c protocol.version={version} ls-remote $URL")).err
    };
    assert!(traced(2).contains("version 2") && !traced(0).contains("version 2"));
    let shallow = world.git_user("cat").cloned(&["--depth=1"]);
    shallow.commit("shallow.md", "text");
    shallow.shell("git push; git fetch --unshallow; git fsck --strict").ok();
    ana.wait_for("shallow.md", "text");
}

#[test]
fn a_push_reaches_folders_as_one_change_of_the_tokens_user() {
    let world = World::start();
    let (ana, _) = world.pair(&[("a.md", b"old"), ("d/b.md", b"moved")]);
    let cat = world.git_user("cat").cloned(&[]);
    cat.shell("git mv d e; git commit -m Move").ok();
    // Past 1 MiB, Git sends a probe and then chunks.
    (0..3).for_each(|seed| {
        cat.commit(&format!("{seed}.txt"), noise(seed, 900_000).iter().map(|byte| b'!' + byte % 90).collect::<Vec<_>>())
    });
    cat.commit("a.md", "new");
    assert!(cat.git(&["push"]).err.contains("remote: Saved as change 2"));
    ana.wait_for("a.md", "new");
    let change = &world.log()[0];
    assert!(
        change["user"] == "cat"
            && change["path_count"] == 5
            && change["message"].as_str().unwrap().starts_with("Write a.md")
    );

    ana.write("a.md", "newer");
    ana.sync();
    cat.commit("c.md", "text");
    cat.git(&["push"]).fails(1, &["fetch first"]);
    cat.shell("git pull --no-rebase --no-edit; git push").ok();
    ana.sync();
    assert!(ana.tree() == cat.folder.tree());
}

#[test]
fn a_repository_with_merges_is_imported_and_keeps_its_shape_through_compaction() {
    let (world, history) = (World::start(), "git log --format='%T %an %s'");
    let (ana, cat) = (world.join_manual("ana"), world.git_user("cat"));
    cat.shell("git init; echo 1 > a; git add .; git commit -m one; git checkout -b side; echo 2 > b; git add .; git commit -m two
git checkout main; echo 3 > c; git add .; git commit -m three; git merge --no-edit side; git push $URL main").ok();
    assert_eq!(world.git_user("dan").cloned(&[]).git(&["log", "--graph"]).ok(), cat.git(&["log", "--graph"]).ok());
    ana.sync();
    assert!(ana.tree() == cat.folder.tree());

    cat.shell("git checkout side; echo 4 > b; git commit -am four; git checkout main; git merge --no-edit side; git push $URL main").ok();
    world.set("compact-keep=1");
    world.ctl(&["project", "compact", "demo"]).ok();
    let after = world.git_user("dan").cloned(&[]);
    let (kept, all) = (after.shell(history).ok(), cat.shell(history).ok());
    assert_eq!(kept.lines().filter(|line| all.contains(line)).count(), 2, "{kept}");
    assert_eq!(after.shell("git rev-list --count --merges HEAD; git rev-list --count HEAD").ok(), "1\n3\n");
}

#[test]
fn a_refused_push_says_why_and_leaves_nothing() {
    let world = World::start();
    let (ana, _) = world.pair(&[("a.md", b"one")]);
    ana.write("a.md", "two");
    ana.sync();
    let (cat, stored) = (world.git_user("cat").cloned(&[]), world.stored_objects());
    let commit = "git add -A; git commit -qm bad";
    for (script, words) in [
        (
            "git commit --amend -m other; git push --force".into(),
            &["remote: error: the commits do not build on the head", "git pull --rebase"][..],
        ),
        ("git push --force origin HEAD~1:main".into(), &["remote: error: the commits do not build"]),
        ("git push origin :main".into(), &["remote: error: refs/heads/main: main cannot be deleted"]),
        ("git push origin HEAD:side".into(), &["remote: error: refs/heads/side", "HEAD:main"]),
        (format!("echo x > b; {commit}; git tag -am t v1; git push --follow-tags"), &["remote: error: refs/tags/v1"]),
        (
            format!("printf '\\0' > blob; {commit}; rm blob; {commit}; git push"),
            &["remote: error: blob: a binary file", "(in commit ", "git lfs migrate"],
        ),
        (
            format!("head -c 100000000 /dev/zero > huge; {commit}; git push"),
            &["remote: error: huge: it is 95.4 MiB", "git lfs migrate"],
        ),
        (
            format!("mkdir _workspace; echo x > _workspace/a; {commit}; git push"),
            &["remote: error: _workspace: ", "rename it"],
        ),
        (
            "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub; git commit -m s; git push".into(),
            &["remote: error: sub: it is a submodule"],
        ),
        (
            "mkdir d; echo x > d/GIT~1; git -c core.protectNTFS=false add -A; git -c core.protectNTFS=false commit -m bad; git push".into(),
            &["remote: error: d/GIT~1: ", "rename it"],
        ),
    ] {
        cat.shell(&script).fails(1, words);
        cat.shell("git -c core.protectNTFS=false reset --hard origin/main; git clean -fd").ok();
    }
    assert!(world.stored_objects() == stored && world.change() == 2);

    let mut reader = world.git_user("reader");
    reader.folder.variables.insert("WS_TOKEN".into(), world.token("reader", &["--role", "read"]));
    let reader = reader.cloned(&[]);
    reader.commit("b.md", "text");
    reader.git(&["push"]).fails(128, &["remote: error: this token is read-only", "remote: hint:"]);
    reader
        .shell("git ls-remote ${URL%demo.git}other.git")
        .fails(128, &["remote: error: project 'other' does not exist"]);
    reader.shell("WS_TOKEN=ws_wrong git fetch").fails(128, &["remote: error: the token is not valid"]);
}

#[test]
fn the_credential_helper_gives_a_token_to_its_own_server_alone() {
    let world = World::start();
    let ana = world.member("ana");
    let ask = |host: &str| {
        ana.command(program("wsctl"))
            .args(["git-credential", "get"])
            .run_with_input(&format!("protocol=http\nhost={host}\n\n"))
            .ok()
    };
    assert!(ask(&world.address.to_string()).contains(&format!("password={}\n", ana.variables["WS_TOKEN"])));
    assert_eq!(ask("example.com") + &ask(&format!("{}:1", world.address.ip())), "");
}

#[track_caller]
pub fn assert_clean_clone(world: &World, like: &Member) -> GitUser {
    let user = world.git_user("cat").with_lfs().cloned(&[]);
    let (theirs, ours) = (user.folder.tree(), like.tree());
    assert!(
        theirs == ours,
        "{:?}",
        ours.iter().filter(|(path, file)| theirs.get(*path) != Some(file)).map(|(path, _)| path).collect::<Vec<_>>()
    );
    // Touched, so that Git looks at every file again.
    let checks = "find . -path ./.git -prune -o -type f -exec touch -d tomorrow {} +; git status --porcelain; git fsck --strict; git lfs fsck";
    assert_eq!(user.shell(checks).ok(), "Git LFS fsck OK\n");
    user
}

#[test]
fn git_lfs_clones_what_sidecars_wrote_whatever_the_names() {
    if !has_git_lfs() {
        return;
    }
    let world = World::start();
    let ana = world.join_manual("ana");
    let names = [
        "plain",
        "with space",
        "tab\there",
        "line\nbreak",
        "#hash",
        "!bang",
        "\"quoted\"",
        "[a-z]",
        "st*r?",
        "back\\slash",
        "-dash",
        " edge ",
        "naïve 日本",
        "{a,b}",
        "d/e f/g",
    ];
    for (seed, name) in (0..).zip(names) {
        ana.write(name, noise(seed, 2000));
        ana.write(&format!("{name}.PDF"), format!("%PDF {seed}"));
        ana.write(&format!("{name}.png"), format!("only named like an image, {seed}"));
    }
    ["stars", "a", "with\tspace"].into_iter().for_each(|lookalike| ana.write(lookalike, "text"));
    ana.write("real.png", noise(99, 2000));
    ana.write("large.txt", numbered_lines("line", 200_000));
    ana.shell("touch empty.png; ln -s real.png link.png");
    ana.sync();
    assert_clean_clone(&world, &ana);
}

#[test]
fn git_lfs_pushes_and_its_rules_do_not_dirty_later_clones() {
    if !has_git_lfs() {
        return;
    }
    let world = World::start();
    let (ana, _) = world.pair(&[("a.bin", &noise(1, 5000))]);
    let cat = assert_clean_clone(&world, &ana);
    cat.git(&["lfs", "track", "*.dat"]).ok();
    cat.commit("b.dat", noise(2, 3 << 20));
    cat.git(&["push", "--no-verify"])
        .fails(1, &["remote: error: b.dat: it is a pointer to content", "git lfs push --all"]);
    cat.git(&["push"]).ok();
    ana.write("small.dat", "text");
    ana.sync();
    ana.ctl(&["hydrate", "b.dat"]).ok();
    assert!(ana.bytes("b.dat") == noise(2, 3 << 20));
    assert_clean_clone(&world, &ana);
}
