//! The web page's guards and edge cases. `browser.rs` drives it as a person would.

use ws_tests::harness::*;

use crate::compaction::compact;

#[test]
fn only_a_signed_in_writer_on_our_own_page_changes_anything() {
    let world = World::start();
    world.ctl(&["project", "create", "secret"]).ok();
    world.pair(&[("a.md", b"private text"), ("a.conflict-ana-1.md", b"other")]);
    let (token, stranger) = (world.token("cat", &[]), Visitor::new(&world));
    stranger.get("/p/demo/raw/a.md").is(401, &["Sign in"]);
    stranger.post("/sign-in", &[("token", "ws_wrong")]).is(401, &["not valid"]);
    stranger.get("/sign-in?code=forged").is(401, &["has expired"]);
    stranger
        .send(stranger.form("/sign-in", &[("token", &token)]).header("origin", "http://example.com"))
        .is(403, &["another site"]);
    let welcome = stranger.post("/sign-in", &[("token", &token), ("next", "//example.com")]);
    let cookie = welcome.header("set-cookie");
    assert!(
        cookie.contains("HttpOnly")
            && cookie.contains("SameSite")
            && !cookie.contains(&token)
            && welcome.header("location") == "/"
    );

    let (writer, reader) =
        (Visitor::signed_in(&world, &token), Visitor::signed_in(&world, &world.token("dan", &["--role", "read"])));
    let mut forger = Visitor::signed_in(&world, &token);
    forger.csrf.clone_from(&writer.csrf);
    let fields = [("at", "1"), ("name", "b.md"), ("text", "x")];
    for route in
        ["edit/a.md", "new", "move/a.md", "delete/a.md", "restore/a.md", "changes/1", "keep/a.conflict-ana-1.md"]
            .map(|route| format!("/p/demo/{route}"))
    {
        reader.post(&route, &fields).is(403, &["read-only"]);
        forger.post(&route, &fields).is(403, &["not from this session"]);
        writer.send(writer.form(&route, &fields).header("sec-fetch-site", "cross-site")).is(403, &["another site"]);
        stranger.post(&route, &fields).is(401, &[]);
    }
    [&reader, &forger]
        .into_iter()
        .for_each(|visitor| _ = visitor.upload("/p/demo/upload", 1, "b.md", b"x").is(403, &[]));
    assert!(
        world.change() == 1 && !reader.get("/p/demo/files/a.md").is(200, &["private text"]).body.contains("/edit/")
    );
    assert!(!writer.get("/").is(200, &["demo"]).body.contains("secret"));
    writer.get("/p/secret").is(403, &["no access"]);
    world.ctl(&["token", "revoke", &token]).ok();
    writer.get("/p/demo").is(401, &["revoked"]);
}

#[test]
fn a_save_from_an_outdated_page_merges_follows_a_move_or_is_kept_beside() {
    let world = World::start();
    let (ana, _) =
        world.pair(&[("a.txt", b"\xef\xbb\xbf1\r\n2\r\n3\r\n4\r\n"), ("b.txt", b"1\n"), ("latin.txt", b"caf\xe9\n")]);
    let cat = Visitor::signed_in(&world, &world.token("cat", &[]));
    let save = |path: &str, text| {
        cat.post(&format!("/p/demo/edit/{path}"), &[("at", "1"), ("text", text)])
            .is(303, &[])
            .header("location")
            .to_owned()
    };
    assert!(save("a.txt", "1\r\n2\r\n3\r\n4").ends_with("saved=0"));
    ana.shell("mv a.txt moved.txt");
    ana.sync();
    ana.shell("sed -i s/4/four/ moved.txt; echo ana > b.txt");
    ana.sync();
    assert_eq!(save("a.txt", "one\r\n2\r\n3\r\n4"), "/p/demo/files/moved.txt?saved=4");
    ana.wait_for("moved.txt", "\u{feff}one\r\n2\r\n3\r\nfour\r\n");
    cat.get(&save("b.txt", "cat\r\n")).is(200, &["kept beside it"]);
    ana.wait_for("b.conflict-cat-4.txt", "cat\n");
    cat.post("/p/demo/delete/b.txt", &[("at", "1")]).is(422, &["was edited since"]);
    cat.get("/p/demo/edit/latin.txt").is(422, &["UTF-8"]);
    cat.post("/p/demo/new", &[("at", "5"), ("name", "b.txt"), ("text", "long work")])
        .is(409, &["here already", "long work"]);
    cat.post("/p/demo/new", &[("at", "5"), ("name", "../x"), ("text", "long work")])
        .is(422, &["cannot be a file", "long work"]);

    world.set("compact-keep=0");
    compact(&world);
    save("b.txt", "from a page older than all that is kept");
    ana.wait_for("b.conflict-cat-6.txt", "from a page older than all that is kept\n");
    cat.get("/p/demo/changes/2").is(200, &["no longer kept", "moved.txt"]);
}

#[test]
fn folders_move_whole_uploads_keep_the_contract_and_long_lists_are_paged() {
    let world = World::start();
    world.set("file-size=3MiB");
    let (ana, cat) = (world.join_manual("ana"), Visitor::signed_in(&world, &world.token("cat", &[])));
    cat.get("/p/demo").is(200, &["No files yet"]);
    cat.get("/p/demo/history").is(200, &["No changes yet"]);
    ana.shell("mkdir d; for n in $(seq 1000 1449); do echo $n > d/$n; done; echo x > 'q?#%2F \n.md'");
    ana.sync();
    assert!(!cat.get("/p/demo/files/d?page=3").is(200, &["1400", "1449", "Page 3 of 3"]).body.contains("1399"));
    cat.get("/p/demo").is(200, &["/p/demo/files/q%3F%23%252F%20%0A.md"]);
    assert_eq!(cat.get("/p/demo/raw/q%3F%23%252F%20%0A.md").body, "x\n");
    cat.get("/p/demo/files/nothing").is(404, &["no 'nothing'"]);

    cat.post("/p/demo/move/d", &[("at", "1"), ("name", "d/inner")]).is(422, &["into itself"]);
    cat.post("/p/demo/move/d/1000", &[("at", "1"), ("name", "d/1001")]).is(303, &[]);
    assert_eq!(world.change(), 1, "it only leads to a preview");
    cat.post("/p/demo/move/d", &[("at", "1"), ("name", "e/f")]).is(303, &[]);
    cat.upload("/p/demo/upload/e", 2, "large.PDF", &noise(1, 2 << 20)).is(303, &[]);
    cat.upload("/p/demo/upload", 3, "too-large", &noise(1, (3 << 20) + 1))
        .is(422, &["file-size limit", "3.0 MiB", "Timeline"]);
    cat.upload("/p/demo/upload", 3, ".git", b"x").is(422, &["Git refuses"]);
    ana.sync();
    ana.ctl(&["hydrate", "e"]).ok();
    assert!(ana.bytes("e/large.PDF") == noise(1, 2 << 20) && ana.read("e/f/1449") == "1449\n" && !ana.has("d"));
    cat.get("/p/demo/changes/2?page=2").is(200, &["d/1020 → e/f/1020", "Page 2 of 23"]);

    (0..45).for_each(|round| ana.save("a.md", round.to_string()));
    let new_marks = |route| cat.get(route).is(200, &[]).body.matches("tag fresh").count();
    cat.get("/p/demo").is(200, &["has new changes"]);
    assert_eq!(["/p/demo/history/a.md"; 2].map(new_marks), [30, 30]);
    cat.get("/p/demo/changes/48").is(200, &[]);
    assert_eq!(new_marks("/p/demo/history/a.md"), 29);
    cat.post("/p/demo/seen", &[("at", "48")]).is(303, &[]);
    assert_eq!(new_marks("/p/demo/history"), 0);
}

#[test]
fn a_form_that_is_sent_again_or_outdated_doubles_nothing() {
    let world = World::start();
    let long = format!("{}.bin", "n".repeat(250));
    let (ana, ben) = world.pair(&[("a.csv", b"1\n"), ("d/a.md", b"a"), ("old.md", b"old"), (&long, b"\0")]);
    let cat = Visitor::signed_in(&world, &world.token("cat", &[]));
    for text in ["1\n2\n", "1\n2\n", "1\n2\n3\n"] {
        cat.post("/p/demo/edit/a.csv", &[("at", "1"), ("text", text)]).is(303, &[]);
    }
    ana.wait_for("a.csv", "1\n2\n3\n");
    assert!(world.log()[0]["session"].as_str().unwrap().starts_with("web-"));

    ana.shell("mv old.md new.md; echo b > d/b.md");
    ben.write(&long, b"\0ben");
    ana.save(&long, b"\0ana");
    ben.sync();
    cat.post("/p/demo/delete/old.md", &[("at", "1")]).is(422, &["moved or deleted since"]);
    cat.post("/p/demo/move/old.md", &[("at", "1"), ("name", "x.md")]).is(404, &["no 'old.md'"]);
    cat.post("/p/demo/move/d", &[("at", "1"), ("name", "e/")]).is(303, &[]);
    let keep = format!("/p/demo/keep/{}", ben.status()["conflicts"][0]["copy"].as_str().unwrap());
    cat.post(&keep, &[("at", "6"), ("keeps_copy", "true")]).is(303, &[]);
    let again = cat.post(&keep, &[("at", "6"), ("keeps_copy", "false")]);
    cat.get(again.is(303, &[]).header("location")).is(200, &["Nothing was changed"]);
    ben.sync();
    assert_eq!(ben.names(), ["a.csv", "e/d/a.md", "e/d/b.md", "new.md", &long]);
    cat.get("/p/demo/files/").is(200, &["new.md"]);
    cat.get("/nothing").is(404, &["no such page"]);
}

#[test]
fn a_form_says_what_it_left_alone_and_takes_any_names() {
    let world = World::start();
    let long = "Отчёт о продажах, третий квартал.txt";
    let (ana, _) = world.pair(&[("a.md", b"a\n"), ("d/1", b"1"), ("e/2", b"2"), (long, b"3")]);
    let cat = Visitor::signed_in(&world, &world.token("cat", &[]));
    let follow = |reply: &Reply| cat.get(reply.is(303, &[]).header("location"));
    let save = || cat.post("/p/demo/edit/a.md", &[("at", "1"), ("draft", "0a"), ("text", "a\nmine\n")]);
    (0..2).for_each(|_| _ = follow(&save()).is(200, &["change 2"]));
    ana.ctl(&["revert", "2"]).ok();
    save().is(412, &["Nothing new was saved", "mine"]);

    cat.post("/p/demo/move/d?rename=true", &[("at", "3"), ("name", "e")]).is(409, &["here already"]);
    ana.save("d/late", "late");
    follow(&cat.post("/p/demo/delete/d", &[("at", "3")])).is(200, &["change 5", "were not deleted"]);
    let listed = cat.get("/p/demo").body;
    let pick = listed.split(r#"name="pick" value=""#).last().unwrap().split('"').next().unwrap();
    assert!(pick.len() < 20);
    let delete = format!("/p/demo/delete?pick={pick}");
    cat.get(&delete).is(200, &[long]);
    (0..2).for_each(|_| _ = follow(&cat.post(&delete, &[("at", "5")])).is(200, &["change 6"]));
    cat.get(&delete).is(404, &["moved or deleted"]);
}
