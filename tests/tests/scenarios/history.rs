//! `log`, `diff`, `show` and `changes`.

use ws_tests::harness::*;

use crate::compaction::compact;

#[test]
fn a_filtered_log_follows_moves_across_digests_and_large_changes() {
    let world = World::start();
    let ana = world.join_manual("ana");
    let bot = world
        .member("ben")
        .with("WS_TOKEN", &world.token("ben", &["--agent", "bot"]))
        .with("WS_SESSION", "night")
        .with("WS_SETTLE", "1h")
        .attached();
    let filler = |count| (0..count).for_each(|round| ana.save("other.md", format!("{round} of {count}")));
    ana.save("d/a.md", "one\n");
    filler(140);
    bot.sync();
    bot.shell("mv d/a.md b.md");
    bot.sync();
    filler(141);
    ana.shell("mkdir many; for n in $(seq 1100); do echo $n > many/$n; done; mv b.md z.md");
    ana.sync();
    ana.save("z.md", "two\n");
    let database = rusqlite::Connection::open(world.data().join("workspaces.db")).unwrap();
    let digests =
        || database.query_row("SELECT count(*) FROM items WHERE partition LIKE 'digests/%'", [], |row| row.get(0));
    wait_until("the digests are made", || digests() == Ok(4));
    for (filter, expected) in [
        ("z.md", &[285, 284, 142, 1][..]),
        ("z.md -n 2", &[285, 284]),
        ("z.md --since 142", &[285, 284]),
        ("z.md --user ana", &[285, 284, 1]),
        ("d", &[142, 1]),
        ("many/999", &[284]),
        ("--agent bot", &[142]),
        ("--session night", &[142]),
        ("--user ben", &[142]),
        ("--user nobody", &[]),
        ("never.md", &[]),
    ] {
        let arguments = [vec!["log", "--json"], filter.split(' ').collect()].concat();
        assert_eq!(numbers(ana.ctl(&arguments)), expected, "{filter}");
        assert_eq!(numbers(world.ctl(&[&arguments[..], &["--project", "demo"]].concat())), expected, "{filter}");
    }
    // A block that does not mention the path is not read at all.
    database
        .execute("UPDATE items SET value = 'damaged' WHERE partition LIKE 'changes/%' AND key LIKE '%0100'", [])
        .unwrap();
    assert_eq!(numbers(ana.ctl(&["log", "--json", "z.md"])).len(), 4);
    ana.ctl(&["log"]).fails(1, &["the server failed"]);
}

#[test]
fn a_diff_is_one_that_git_applies() {
    let world = World::start();
    let long = numbered_lines("line", 40);
    let (ana, _) = world.pair(&[
        ("a.md", long.as_bytes()),
        ("crlf.txt", b"\xef\xbb\xbfa\r\nb\r\n"),
        ("latin.txt", b"caf\xe9\n"),
        ("gone", b"x"),
        ("old name", b"moved\n"),
        ("run", b"x\n"),
        ("becomes-link", b"x"),
    ]);
    let cat = world.git_user("cat").cloned(&[]);
    ana.shell(r#"sed -i '2s/$/!/;5d;30a new' a.md; printf 'c\r\n' >> crlf.txt; printf 'th\351' >> latin.txt; rm gone; mv 'old name' 'new "name"'"#);
    ana.sync();
    ana.shell("chmod +x run; touch empty; ln -sf a.md becomes-link; echo x > 'tab\there é'");
    ana.sync();
    ana.shell(&format!(
        "{} diff 1.. > {}/patch",
        program("wsctl").display(),
        cat.folder.root.parent().unwrap().display()
    ));
    cat.git(&["apply", "../patch"]).ok();
    assert!(cat.folder.tree() == ana.tree());

    assert_eq!(
        ana.ctl(&["diff", "2", "gone"]).ok(),
        "diff --git a/gone b/gone\ndeleted file mode 100644\n--- a/gone\n+++ /dev/null\n@@ -1,1 +0,0 @@\n-x\n\\ No newline at end of file\n"
    );
    assert_eq!(ana.ctl(&["diff", "2..3", "a.md"]).ok(), "");
    assert_eq!(world.ctl(&["diff", "2", "old name", "--project", "demo", "--json"]).json()[0]["from"], "old name");
    ana.ctl(&["diff", "9"]).fails(1, &["no change 9", "at change 3"]);
    ana.ctl(&["diff", "HEAD"]).fails(2, &["5..12"]);
}

#[test]
fn show_and_diff_read_large_files_and_say_what_is_no_longer_kept() {
    let world = World::start();
    let large = numbered_lines("line", 200_000);
    let (ana, ben) = world.pair(&[("large.txt", large.as_bytes()), ("d/a.bin", b"\0one")]);
    ana.append("large.txt", "more\n");
    ana.save("d/a.bin", "\0two");
    assert!(ben.ctl(&["show", "large.txt", "--at", "1"]).ok() == large);
    assert_eq!(world.ctl(&["show", "./d/a.bin", "--project", "demo"]).ok(), "\0two");
    assert_eq!(ben.ctl(&["show", "d/a.bin", "--at", "1", "--json"]).json()["size"], 4);
    let diff = ben.ctl(&["diff", "2"]).ok();
    assert!(
        diff.contains(" line 199999\n+more\n") && diff.contains("Binary files a/d/a.bin and b/d/a.bin differ"),
        "{diff}"
    );
    ben.ctl(&["show", "d", "--at", "1"]).fails(1, &["is a folder"]);
    ben.ctl(&["show", "b.md", "--at", "1"]).fails(1, &["no 'b.md' at change 1"]);

    ana.save("b.md", "text");
    world.set("compact-keep=1");
    compact(&world);
    for arguments in
        [&["show", "d/a.bin", "--at", "1"][..], &["diff", "2"], &["revert", "2"], &["restore", "d", "--at", "1"]]
    {
        ben.ctl(arguments).fails(1, &["change 1 is no longer kept", "nearest change that is: 2"]);
    }
    world.ctl(&["project", "purge", "demo", "large.txt"]).ok();
    assert_eq!(ben.ctl(&["show", "d/a.bin", "--at", "2"]).ok(), "\0two");
    ben.ctl(&["show", "large.txt", "--at", "2"]).fails(1, &["no 'large.txt'"]);
}

#[test]
fn a_returning_agent_learns_what_others_changed_even_if_its_sandbox_was_killed() {
    let world = World::start();
    let (ana, token) = (world.join_manual("ana"), world.token("ana", &["--agent", "writer"]));
    let sandbox = || world.member("ana").with("WS_TOKEN", &token).with("WS_SETTLE", "1h").attached();
    let changes = |member: &Member| numbers(member.ctl(&["changes", "--json"]));
    ana.save("before.md", "text");
    let first = sandbox();
    assert!(changes(&first).is_empty() && first.read("_workspace/changes.md").contains("first visit"));
    first.kill();

    ana.save("seen.md", "its own text");
    let second = sandbox();
    second.save("own.md", "text");
    ana.save("synced.md", "text");
    second.sync();
    assert_eq!(changes(&second), [4, 2]);
    second.kill();

    ana.shell("mv seen.md moved.md; rm before.md; echo x > '`odd`\n# name'; echo x > brief.md");
    ana.sync();
    ana.shell("rm brief.md; echo more >> own.md");
    ana.ctl(&["sync", "-m", "Tidy up"]).ok();
    let outside =
        world.command(program("wsctl")).env("WS_TOKEN", &token).args(["changes", "--project", "demo", "--json"]).run();
    let third = sandbox();
    assert_eq!([numbers(outside), changes(&third)], [[6, 5]; 2]);
    let news = third.read("_workspace/changes.md");
    for line in [
        "last here at change 4",
        "- `ana`, 2 changes",
        "  - 6: `Tidy up`",
        "`moved.md`: moved from `seen.md`",
        "`before.md`: deleted",
        "`own.md`: edited",
        "`odd`\\n# name",
    ] {
        assert!(news.contains(line), "{line}\n{news}");
    }
    assert!(!news.contains("synced.md") && !news.contains("- `brief.md`"), "{news}");

    ana.save("landed.md", "text");
    third.wait_for("landed.md", "text");
    third.terminate();
    assert!(sandbox().read("_workspace/changes.md").contains("Nobody else has changed anything since change 7"));
}
