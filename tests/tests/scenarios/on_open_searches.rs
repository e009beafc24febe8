//! The searchers that the preloaded library spares.

use ws_tests::harness::*;

use crate::on_open::{CHATTER, with_pointers};

#[test]
fn a_search_downloads_nothing_and_says_what_it_left_out() {
    if !has_tool("rg") {
        return;
    }
    let world = World::start();
    let (ana, ben, relay) = with_pointers(&world, &["d/a.csv", "d/b.LOG"]);
    ana.write("chart.png", noise(1, 1000));
    ana.save("notes.md", "needle\n");
    ben.sync();
    for search in ["grep -r --exclude-dir=.ws --exclude-dir=_workspace", "rg -g !_workspace"] {
        // The second word is in every pointer, and in no file.
        for (word, code, found) in [("needle", 0, "./notes.md:needle\n"), ("sha256", 1, "")] {
            let ran = ben.agent(&format!("{search} {word} .")).run();
            assert_eq!((ran.out.as_str(), ran.err.lines().count()), (found, 1), "{ran:?}");
            ran.fails(code, &["left out 2 large text files", "wsctl hydrate", "WS_ON_OPEN=all"]);
        }
    }
    assert!(relay.bytes().1 < CHATTER);

    for named in ["grep -c 149999 d/a.csv", "rg -c 149999 d/a.csv", "grep -rc 149999 d/a.csv"] {
        let ran = ben.agent(named).run();
        assert_eq!((ran.out.as_str(), ran.err.as_str()), ("1\n", ""), "{named}");
        assert!(ben.is_pointer("d/b.LOG"));
        ben.ctl(&["dehydrate", "d"]).ok();
    }
    let all = ben.agent("WS_ON_OPEN=all grep -rl 149999 d | sort").run();
    assert_eq!((all.out.as_str(), all.err.as_str()), ("d/a.csv\nd/b.LOG\n", ""));
}

#[test]
fn git_status_downloads_nothing_and_git_add_takes_the_content() {
    let world = World::start();
    let (_ana, ben, relay) = with_pointers(&world, &["a.csv", "b.csv"]);
    ben.shell("git init -q; git add a.csv; touch -d yesterday a.csv");
    assert_eq!(ben.agent("git status --short a.csv b.csv").run().ok(), "A  a.csv\n?? b.csv\n");
    let search = ben.agent("git grep sha256").run();
    assert_eq!(search.err.lines().count(), 1, "{search:?}");
    search.fails(1, &["left out 1 large text file"]);
    assert!(relay.bytes().1 < CHATTER);
    assert_eq!(ben.agent("git add b.csv; git show :b.csv | wc -l").run().ok(), "150000\n");
}

/// Ben reads the file, Ana adds a fact, Ben runs `meanwhile`, and writes back his edited copy. Returns if both survive.
fn do_both_edits_survive(ana: &Member, ben: &Member, meanwhile: &str) -> bool {
    // Of a pointer's size, so that a listing looks into it too.
    let text = numbered_lines("fact", 16).replace("fact 1\n", "fact one\n");
    ana.save("MEMORY.md", &text);
    ben.sync();
    let in_mind = ben.read("MEMORY.md");
    ana.save("MEMORY.md", text.clone() + "ana's fact\n");
    ben.sync();
    ben.agent(meanwhile).run().ok();
    ben.save("MEMORY.md", in_mind.replace("fact one", "ben's fact"));
    ana.sync();
    assert!(ana.read("MEMORY.md").contains("ben's fact"));
    ana.read("MEMORY.md").contains("ana's fact")
}

#[test]
fn a_search_is_no_read_so_a_write_from_an_outdated_copy_keeps_both_edits() {
    if !has_tool("rg") {
        return;
    }
    let world = World::start();
    let (ana, ben) = world.pair(&[("other.md", b"needle\n")]);
    for (meanwhile, survive) in [
        ("rg needle .", true),
        ("grep -r needle .", true),
        ("grep -r needle *", true),
        ("rg needle *", true),
        ("find . -name '*.md' | xargs grep needle", true),
        ("cd ..; grep -rq \"ana's fact\" work", true),
        ("find . -name '*.md' -size +0", true),
        ("cat MEMORY.md", false),
        ("rg needle .; cat MEMORY.md", false),
        ("grep fact MEMORY.md", false),
    ] {
        assert_eq!(do_both_edits_survive(&ana, &ben, meanwhile), survive, "{meanwhile}");
    }
}
