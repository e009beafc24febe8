//! In Chromium, with an agent at work meanwhile: the page loses nothing, and says only what is so.

use ws_tests::harness::*;

fn start(files: &[(&str, &[u8])]) -> Option<(Browser, Member, Member, World)> {
    let (browser, world) = (Browser::start()?, World::start());
    let (ana, ben) = world.pair(files);
    browser.sign_in(&world, &world.token("cat", &[]));
    Some((browser, ana, ben, world))
}

#[test]
fn the_back_button_neither_loses_nor_doubles_a_line_with_script_or_without() {
    let Some((browser, ana, _, _world)) = start(&[("a.md", b"top\n\n\n- two\n"), ("b.md", b"top\n\n\n- two\n")]) else {
        return;
    };
    for (name, first) in [("a.md", 2), ("b.md", 6)] {
        let save = |keys: &str, change: u64| {
            browser.type_into("text", &format!("{TO_THE_END}{keys}"));
            browser.click("Save");
            browser.wait_for(&format!("Saved as change {change}"));
        };
        browser.visit(&format!("edit/{name}"));
        save("- thre", first);
        browser.back();
        let has_newline = browser.evaluate("document.querySelector('textarea').value.endsWith('\\n')") == true;
        save(if has_newline { "\u{e003}e\n" } else { "e\n" }, first + 1);
        ana.wait_for(name, "top\n\n\n- two\n- three\n");
        ana.save(name, "agent\ntop\n\n\n- two\n- three\n");
        browser.back();
        save("- four", first + 3);
        ana.wait_for(name, "agent\ntop\n\n\n- two\n- three\n- four\n");
        browser.turn_script_off();
    }
}

#[test]
fn a_revert_tells_what_it_cannot_undo_and_what_replaces_work_is_shown_first() {
    let files = [("a.md", &b"1\n2\n3\n4\n5\n"[..]), ("b.md", b"b\n"), ("x/d/f.md", b"x\n"), ("d/f.md", b"d\n")];
    let Some((browser, ana, _, world)) = start(&files) else { return };
    ana.shell("echo bad >> a.md; echo bad >> b.md");
    ana.sync();
    ana.shell("rm a.md; printf 'new\\nwords\\nbad\\n' > moved.md");
    ana.ctl(&["sync", "-m", "Rework it"]).ok();
    browser.visit("changes/2");
    browser.click("Revert");
    browser.wait_for_all(&["1 file cannot be undone", "a.md", "change 3", "Rework it"]);
    assert_eq!(world.change(), 3);
    browser.click("Undo the rest");
    browser.wait_for_all(&["Saved as change 4", "1 file could not be undone", "1 reverted"]);
    browser.click("Its 3 changes");
    browser.wait_for("partly reverted in change 4");
    ana.wait_for("b.md", "b\n");

    ana.save("b.md", "later work\n");
    browser.visit("files/b.md?at=1");
    browser.click("Restore this version");
    browser.wait_for_all(&["This replaces later work", "later work\n"]);
    ana.save("b.md", "still later\n");
    browser.click("Restore and replace");
    browser.wait_for_all(&["Nothing was changed", "still later"]);
    browser.click("Restore and replace");
    browser.wait_for("Saved as change 7");
    ana.wait_for("b.md", "b\n");

    browser.visit("move/d");
    browser.type_into("name", &format!("x{ENTER}"));
    browser.wait_for_all(&["This replaces 1 file", "x/d/f.md"]);
    browser.click("Move and replace");
    ana.wait_for("x/d/f.md", "d\n");
    ana.shell("mv b.md c.md");
    ana.sync();
    browser.visit("changes/2?path=b.md");
    browser.click("Restore as before");
    browser.wait_for("Nothing");
    ana.sync();
    assert_eq!(ana.names(), ["c.md", "moved.md", "x/d/f.md"]);
}

#[test]
fn a_conflict_shows_every_difference_and_keeps_only_what_was_shown() {
    let lines = |word: &str| String::from_iter((0..3000).map(|number| format!("{word} {number}\n")));
    let Some((browser, ana, ben, world)) = start(&[("a.md", lines("base").as_bytes())]) else { return };
    ben.write("a.md", lines("ben"));
    ana.save("a.md", lines("ana"));
    ben.sync();
    browser.visit("conflicts");
    browser.wait_for_all(&["ana 2999", "ben 2999"]);
    for (script, shown) in [("echo unseen > a.md", "unseen"), ("rm a.md", "no such file now")] {
        ana.sync();
        ana.shell(script);
        ana.sync();
        let before = world.change();
        browser.click("Keep this one");
        browser.wait_for_all(&["Nothing was changed", shown]);
        assert_eq!(world.change(), before);
    }
    browser.click("Keep this one");
    ana.wait_for("a.md", lines("ben"));
}

#[test]
fn a_form_that_is_sent_twice_is_done_once_and_says_so() {
    let Some((browser, ana, ben, world)) = start(&[("a.md", b"a\n"), ("b.md", b"b\n"), ("c.md", b"c\n")]) else {
        return;
    };
    ben.write("c.md", "ben\n");
    ana.save("c.md", "ana\n");
    ben.sync();
    for (route, label) in [
        ("move/a.md", "Move"),
        ("delete/b.md", "Delete ‘b.md’"),
        ("conflicts", "Keep this one"),
        ("changes/5", "Revert"),
    ] {
        let before = world.change();
        browser.visit(route);
        if label == "Move" {
            browser.type_into("name", "done");
        }
        browser.send_twice(label);
        browser.wait_for(&format!("Saved as change {}", before + 1));
        assert_eq!(world.change(), before + 1, "{route}");
    }
    ana.sync();
    assert_eq!(ana.names(), ["b.md", "c.md", "done/a.md"]);
}

#[test]
fn after_a_sign_in_ends_nothing_shows_and_typed_text_is_kept() {
    let Some((browser, ana, _, world)) = start(&[("a.md", b"private\n")]) else { return };
    let token = world.token("dan", &[]);
    for is_revoked in [false, true] {
        browser.sign_in(&world, &token);
        browser.click("a.md");
        browser.wait_for("private");
        if is_revoked {
            browser.click("Timeline");
            world.ctl(&["token", "revoke", &token]).ok();
        } else {
            browser.click("Sign out");
            browser.wait_for("Sign in");
        }
        browser.back();
        browser.wait_for("Sign in");
        assert!(!browser.text().contains("private"));
    }

    let token = world.token("eve", &[]);
    browser.sign_in(&world, &token);
    browser.visit("edit/a.md");
    browser.type_into("text", &format!("{TO_THE_END}long work"));
    browser.forget_cookies();
    browser.click("Save");
    browser.wait_for("Your text is kept");
    browser.type_into("token", &(token + ENTER));
    browser.wait_for("not saved yet");
    browser.click("Save");
    ana.wait_for("a.md", "private\nlong work\n");
}
