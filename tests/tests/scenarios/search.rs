use serde_json::{Value, json};
use ws_tests::harness::documents::{docx, pdf, utf16};
use ws_tests::harness::*;

#[track_caller]
fn search(member: &Member, query: &str) -> Value {
    member.ctl(&["search", "--json", "--", query]).json()
}

#[track_caller]
fn paths(member: &Member, query: &str) -> Vec<String> {
    search(member, query).as_array().unwrap().iter().map(|hit| hit["path"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_question_finds_its_page_in_the_document_that_it_names_without_a_server() {
    let world = World::start();
    let report = |figure: &str| pdf(&["Annual report", &format!("Harbour fees rose to {figure}"), "Signed"]);
    let files =
        [("NORTHSTAR_2023.pdf", report("5")), ("NORTHSTAR_2024.pdf", report("7")), ("acme/2024.pdf", report("9"))];
    let (_, ben) = world.pair(&files.each_ref().map(|(name, content)| (*name, &content[..])));
    ben.save("notes.md", "# Tides\n\nThe fee for a boat.\n");
    ben.save("other.md", "Words first.\n\nTides\n");
    ben.manifest();
    world.kill_server();
    assert!(!ben.has(".ws/search"));
    let snippet = json!({"line": 6, "page": 2, "text": "Harbour fees rose to 7"});
    assert_eq!(
        search(&ben, "What was North Star's harbour fee in FY24?")[0],
        json!({"path": "NORTHSTAR_2024.pdf", "snippets": [snippet], "text": "_workspace/text/NORTHSTAR_2024.pdf.md"})
    );
    assert_eq!(ben.read("_workspace/text/NORTHSTAR_2024.pdf.md").lines().nth(5), snippet["text"].as_str());
    assert_eq!(paths(&ben, "acme fees")[0], "acme/2024.pdf");
    assert_eq!(paths(&ben, "tide"), ["notes.md", "other.md"]);
    assert_eq!(ben.ctl(&["search", "-n", "1", "boat", "fee"]).ok(), "notes.md\n  line 3: The fee for a boat.\n");
    assert_eq!(ben.ctl(&["search", "--in", "acme", "signed"]).ok(), "acme/2024.pdf\n  page 3, line 9: Signed\n");
    assert!(ben.ctl(&["search", "--in", "_workspace/text/acme", "signed"]).ok().starts_with("acme/2024.pdf\n"));
    ben.ctl(&["search", "--in", "acne", "signed"]).fails(1, &["no file at 'acne'"]);
    ben.ctl(&["search", "?!"]).fails(1, &["no words"]);
    assert_eq!(paths(&ben, "body:\"unbalanced AND (-"), [""; 0]);
}

#[test]
fn chinese_japanese_accents_encodings_and_line_ends_are_all_found() {
    let (world, words) = (World::start(), "first\nCafé \u{1b}[2J Zürich\n");
    let (_, ben) = world.pair(&[
        ("zh.docx", &docx("本标准规定了停车区用地指标。")),
        ("zh2.md", "地区停电，指车而标。".as_bytes()),
        ("ja.txt", "東京の猫はコーヒーを飲みません。".as_bytes()),
        ("a.txt", words.as_bytes()),
        ("b.txt", format!("\u{feff}{}", words.replace('\n', "\r\n")).as_bytes()),
        ("c.txt", &utf16(words)),
    ]);
    ben.manifest();
    assert_eq!(paths(&ben, "停车区的用地指标是多少")[0], "zh.docx");
    assert_eq!([paths(&ben, "コーヒー"), paths(&ben, "猫")], [["ja.txt"]; 2]);
    ben.ctl(&["hydrate", "c.txt"]).ok();
    let snippets = json!([{"line": 2, "page": null, "text": "Café \u{1b}[2J Zürich"}]);
    assert_eq!(
        search(&ben, "cafe ZURICH"),
        json!(["a.txt", "b.txt", "c.txt"].map(|path| json!({"path": path, "snippets": snippets})))
    );
    assert!(!ben.ctl(&["search", "cafe"]).ok().contains('\u{1b}'));
}

#[test]
fn it_sees_each_write_at_once_but_nothing_ignored_and_outlives_damage() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("d/a.md", b"otter")]);
    for word in ["heron", "stork", "crane"] {
        ben.write("new.md", word);
        assert_eq!([paths(&ben, word), paths(&ben, "heron stork crane")], [["new.md"]; 2]);
    }
    assert_eq!(paths(&ben, "heron"), [""; 0]);
    ben.shell("echo otter > .env; echo otter > ../outside; ln -s ../outside link; mv d e");
    assert_eq!(paths(&ben, "otter"), ["e/a.md"]);
    ana.save("theirs.md", "badger");
    ben.sync();
    assert_eq!(paths(&ben, "badger"), ["theirs.md"]);
    ben.kill();
    ben.shell("rm theirs.md; echo mole > e/a.md");
    ben.start(&[]);
    assert_eq!(paths(&ben, "badger otter mole"), ["e/a.md"]);
    ben.kill();
    ben.shell("for file in .ws/search/*/*; do echo junk > $file; done");
    ben.start(&[]);
    assert_eq!(paths(&ben, "mole"), ["e/a.md"]);
}

#[test]
fn indexing_a_file_does_not_count_as_the_agent_reading_it() {
    let (world, old) = (World::start(), numbered_lines("line", 20));
    let (ana, ben) = world.pair(&[("a.md", old.as_bytes())]);
    ana.save("a.md", old.replace("line 2\n", "theirs\n"));
    ben.sync();
    assert_eq!(paths(&ben, "theirs"), ["a.md"]);
    ben.save("a.md", old.replace("line 17", "mine"));
    assert_eq!(ben.read("a.md"), old.replace("line 2\n", "theirs\n").replace("line 17", "mine"));
}
