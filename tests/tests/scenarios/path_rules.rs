//! Tokens that are limited to paths, and protected paths, at every door.

use ws_tests::harness::*;

use crate::fleet::send_as;

const FILES: [(&str, &[u8]); 3] =
    [("in/data.csv", b"input\n"), ("out/a/own.md", b"own\n"), ("out/b/other.md", b"other\n")];

/// Both kinds of rule, each with a token that may change `out/a` and not `in`, and what it is told.
fn each_rule(check: impl Fn(&World, &Member, &str, &str)) {
    for is_protected in [false, true] {
        let world = World::start();
        let (ana, _) = world.pair(&FILES);
        ana.save("in/data.csv", "newer input\n");
        if is_protected {
            world.set("protect=in/**");
            check(&world, &ana, &world.token("cat", &[]), "it is protected");
        } else {
            check(&world, &ana, &world.token("cat", &["--path", "out/a/**"]), "may change only out/a/**");
        }
        ana.sync();
        assert_eq!(ana.read("in/data.csv"), "newer input\n");
    }
}

#[test]
fn a_sidecar_of_any_age_holds_a_forbidden_edit_and_saves_the_rest() {
    for build in releases().into_iter().chain([Build::Current]) {
        each_rule(|world, ana, token, reason| {
            let mut cat = world.member("cat").with("WS_TOKEN", token).with("WS_SETTLE", "1h");
            (cat.sidecar_build, cat.wsctl_build) = (build, build);
            let cat = cat.attached();
            cat.write("in/data.csv", "spoiled");
            cat.write("out/a/large.bin", noise(1, 2 << 20));
            cat.ctl(&["sync"]).fails(3, &["in/data.csv", reason]);
            ana.sync();
            assert!(cat.held() == ["in/data.csv"] && ana.is_pointer("out/a/large.bin"));
            cat.ctl(&["discard", "in/data.csv"]).ok();
            cat.sync();
        });
    }
}

#[test]
fn neither_end_of_a_forbidden_move_is_saved_and_the_guide_lists_the_rules() {
    each_rule(|world, ana, token, reason| {
        let cat = world.member("cat").with("WS_TOKEN", token).with("WS_SETTLE", "1h").attached();
        let guide = cat.read("_workspace/README.md");
        assert!(guide.contains(if reason.contains("protected") { "in/**" } else { "out/a/**" }), "{guide}");
        let before = ana.names();
        for (from, to) in [("in/data.csv", "out/a/data.csv"), ("out/a/own.md", "in/own.md")] {
            cat.shell(&format!("mv {from} {to}"));
            cat.ctl(&["sync"]).fails(3, &[from, to, reason]);
            cat.shell(&format!("mv {to} {from}"));
            cat.sync();
        }
        ana.sync();
        assert_eq!(ana.names(), before);
    });
}

#[test]
fn git_the_api_the_page_revert_restore_and_merge_obey_the_rules() {
    each_rule(|world, ana, token, reason| {
        let ctl = |arguments: &[&str]| world.command(program("wsctl")).env("WS_TOKEN", token).args(arguments).run();
        ctl(&["revert", "2", "--project", "demo"]).fails(1, &[reason]);
        ctl(&["restore", "in", "--at", "1", "--project", "demo"]).fails(1, &[reason]);

        let deleted = send_as(world.address, token, "DELETE /api/v1/projects/demo/files/in/data.csv");
        assert!(deleted.contains("403 Forbidden") && deleted.contains(reason), "{deleted}");
        assert!(
            send_as(world.address, token, "GET /api/v1/projects/demo/files/in/data.csv").ends_with("newer input\n")
        );
        let visitor = Visitor::signed_in(world, token);
        visitor.post("/p/demo/edit/in/data.csv", &[("at", "2"), ("text", "spoiled")]).is(403, &[reason]);
        visitor.post("/p/demo/move/out/a/own.md", &[("at", "2"), ("name", "in/own.md")]).is(403, &[reason]);

        let mut user = world.git_user("cat");
        user.folder.variables.insert("WS_TOKEN".into(), token.into());
        let user = user.cloned(&[]);
        user.commit("in/data.csv", "spoiled");
        user.git(&["push"]).fails(1, &[reason]);
        user.shell("git reset --hard origin/main").ok();
        user.commit("out/a/pushed.md", "fine");
        user.git(&["push"]).ok();

        world.ctl(&["project", "fork", "demo", "try"]).ok();
        world.ctl(&["project", "set", "try", "protect="]).ok();
        world.member_of("try", "dan").attached().save("in/data.csv", "spoiled");
        let limit: &[&str] = if reason.contains("protected") { &[] } else { &["--path", "out/a/**"] };
        let both = world.token("cat", &[&["--project", "try"], limit].concat());
        world
            .command(program("wsctl"))
            .env("WS_TOKEN", both)
            .args(["project", "merge", "try"])
            .run()
            .fails(1, &[reason]);
        ana.wait_for("out/a/pushed.md", "fine");
    });
}

#[test]
fn a_limited_token_makes_conflict_copies_and_cannot_change_others_attributes() {
    let world = World::start();
    let (ana, _) = world.pair(&[("plan.rs", b"old\n"), ("large.bin", &noise(1, 2 << 20))]);
    let token = world.token("cat", &["--path", "plan.rs"]);
    let cat = world.member("cat").with("WS_TOKEN", &token).with("WS_SETTLE", "1h").attached();
    cat.write("plan.rs", "second\n");
    ana.save("plan.rs", "first\n");
    cat.sync();
    ana.sync();
    assert_eq!(ana.read(ana.status()["conflicts"][0]["copy"].as_str().unwrap()), "second\n");
    for name in ["PLAN.rs", "deep/plan.rs"] {
        cat.write(name, name);
        cat.ctl(&["sync"]).fails(3, &[name]);
    }
    let text = format!("* -merge\n{}", ana.read(".gitattributes"));
    let authorization = format!("Bearer {token}");
    let written = http_send(
        world.address,
        "PUT /api/v1/projects/demo/files/.gitattributes",
        &[("authorization", &authorization)],
        &text,
    );
    assert!(written.contains("403 Forbidden"), "{written}");
}

#[test]
fn an_admin_changes_what_is_protected_and_a_hold_ends_with_its_rule() {
    let world = World::start();
    let (ana, _) = world.pair(&FILES);
    world.set("protect=in/**,*.lock");
    ana.write("in/data.csv", "edited");
    ana.ctl(&["sync"]).fails(3, &["only an admin"]);

    world.set("protect=*.lock");
    wait_until("the edit is saved", || ana.ctl(&["sync"]).code == 0);
    world.set("protect=in");
    world.ctl(&["revert", "2", "--project", "demo"]).ok();
    ana.wait_for("in/data.csv", "input\n");
}

#[test]
fn bad_globs_are_refused_and_an_admin_of_a_prefix_gives_no_more_than_it_has() {
    let world = World::start();
    let create = ["token", "create", "--user", "ana"];
    for glob in ["a[", "../a", "!a", ""] {
        world.ctl(&[&create[..], &["--project", "demo", "--path", glob]].concat()).fails(1, &["is not a glob"]);
    }
    world.ctl(&["project", "set", "demo", "protect=a["]).fails(1, &["is not a glob"]);
    world.ctl(&[&create[..], &["--admin", "--path", "a"]].concat()).fails(2, &["--admin"]);
    let admin = world.ctl(&[&create[..], &["--admin", "--prefix", "job-"]].concat()).ok();
    let mut command = world.command(program("wsctl"));
    command
        .env("WS_TOKEN", admin.trim())
        .args(create)
        .args(["--project", "demo", "--path", "out/**"])
        .run()
        .fails(1, &["no access"]);
}
