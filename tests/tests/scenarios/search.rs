use serde_json::{Value, json};
use ws_tests::harness::documents::{docx, pdf, pdf_drawing, utf16};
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

/// Its third page has the figures, and its second only talks about them.
fn annual_report(name: &str, year: u32) -> Vec<u8> {
    let page = |lines: Vec<String>| {
        format!(
            "BT /F1 10 Tf 14 TL 72 700 Td {} ET",
            String::from_iter(lines.iter().map(|line| format!("({line}) ' ")))
        )
    };
    let talk = format!(
        "In {year}, the fees of {name} rose, as did the fees of {name}'s berths, and the statement shows these fees."
    );
    let rows = (1..7).map(|row| format!("Berth {row} fees) ' 200 0 Td (1{row}0) Tj -200 0 Td ("));
    pdf_drawing(&[
        page(vec!["ANNUAL REPORT".into(), name.to_uppercase(), format!("For {year}")]),
        page(vec![talk.clone(), talk, format!("Unlike in {}, we met Northern Ferries and Lark Spur.", year - 1)]),
        page(["Statement of Fees".into()].into_iter().chain(rows).collect()),
    ])
}

#[test]
fn a_document_with_a_meaningless_name_is_found_by_whom_and_when_it_is_about_in_a_folder_and_on_the_server() {
    let world = World::start();
    let reports = [("Lark Spur", 2023), ("Lark Spur", 2024), ("Northern Ferries", 2023), ("Northern Ferries", 2024)];
    let names = ["scan-7.pdf", "scan-3.pdf", "scan-9.pdf", "scan-1.pdf"];
    let contents = reports.map(|(name, year)| annual_report(name, year));
    let (_, ben) = world.pair(&Vec::from_iter(names.into_iter().zip(contents.iter().map(Vec::as_slice))));
    let line = &ben.manifest()["scan-3.pdf"];
    assert_eq!(
        [&line["about"], &line["year"], &line["headings"][0]],
        [&json!(["Lark Spur"]), &json!(2024), &json!("ANNUAL REPORT")]
    );
    assert_eq!(line["tables"], json!([{"caption": "Statement of Fees", "page": 3}]));
    assert!(!world.data().join("search").exists());
    for ((name, year), file) in reports.into_iter().zip(names) {
        let question = format!("What were {name}'s fees in {year}, by the fee statement?");
        let hits = search(&ben, &question);
        assert_eq!([&hits[0]["path"], &hits[0]["snippets"][0]["page"]], [&json!(file), &json!(3)], "{hits}");
        assert_eq!(world.ctl(&["search", "--json", "--project", "demo", &question]).json(), hits);
    }
    assert_eq!(paths(&ben, "NF fees 2023")[0], "scan-9.pdf");
}

#[test]
fn the_servers_index_follows_changes_outlives_damage_and_forgets_what_is_purged() {
    let world = World::start();
    let (ana, _) = world.pair(&[("d/a.md", b"otter"), ("leak.txt", b"xyzzyplugh")]);
    let found = |words: &str| {
        let hits = world.ctl(&["search", "--json", "--project", "demo", words]).json();
        Vec::from_iter(hits.as_array().unwrap().iter().map(|hit| hit["path"].as_str().unwrap().to_owned()))
    };
    let is_stored = || {
        tree(&world.data())
            .iter()
            .any(|(name, (_, bytes))| name.starts_with("search") && bytes.windows(8).any(|own| own == b"leak.txt"))
    };
    assert_eq!(found("otter xyzzyplugh").len(), 2);
    ana.shell("mv d e");
    ana.save("b.docx", docx("badger"));
    assert_eq!(found("otter"), ["e/a.md"]);
    wait_until("its text is searched", || found("badger") == ["b.docx"]);
    world.ctl(&["search", "--project", "demo", "--in", "d", "otter"]).fails(1, &["no file at 'd'"]);
    Visitor::signed_in(&world, &world.token("cat", &[]))
        .get("/p/demo/search?q=badger")
        .is(200, &["/p/demo/files/b.docx"]);

    assert!(is_stored());
    world.ctl(&["project", "purge", "demo", "leak.txt"]).ok();
    assert!(!is_stored() && found("xyzzyplugh").is_empty() && !is_stored());
    world.kill_server();
    ana.shell(&format!("for file in {}/search/*/*/*/*; do echo junk > $file; done", world.data().display()));
    world.start_server();
    assert_eq!(found("otter"), ["e/a.md"]);
}
