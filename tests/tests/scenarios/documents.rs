//! Documents' text in the folder.

use std::fs;

use serde_json::json;
use ws_tests::harness::documents::{docx, odp, pdf, pdf_annotated, pdf_drawing, utf16};
use ws_tests::harness::*;

#[test]
fn every_expected_phrase_is_in_a_folder_that_hydrated_nothing_whatever_the_names() {
    let Some(samples) = sample_documents().or_else(|| needs(false, "the sample documents").then(Default::default))
    else {
        return;
    };
    let (world, expected) = (World::start(), fs::read_to_string(samples.join("expected.tsv")).unwrap());
    let rows: Vec<Vec<_>> = expected.lines().skip(1).map(|row| row.split('\t').collect()).collect();
    let names = |file: &str| [file.to_owned(), format!("-ödd 文/\"a\" [b]\n#%{}", file.to_uppercase())];
    let (ana, ben) = world.pair(&[]);
    for row in &rows {
        names(row[0]).iter().for_each(|name| ana.write(name, fs::read(samples.join(row[0])).unwrap()));
    }
    ana.sync();
    let manifest = ben.manifest();
    for (row, name) in rows.iter().flat_map(|row| names(row[0]).map(|name| (row, name))) {
        let line = &manifest[&name];
        assert!(line["status"] == row[1] && ben.is_pointer(&name), "{line}");
        match row[1] {
            "ok" => assert!(ben.read(&format!("_workspace/text/{name}.md")).contains(row[2]), "{row:?}"),
            _ => assert!(line["text"].is_null() && line["reason"].is_string(), "{line}"),
        }
    }
    assert_eq!((world.change(), disk_use(&ben.path(".ws/content")) < 100_000), (1, true));
    assert_eq!(world.metric("ws_parsed_total"), manifest.len() as u64 / 2);
}

#[test]
fn close_columns_stay_apart_on_a_page_with_a_signature_or_a_comment_and_a_form_has_its_values() {
    let page = ["BT /F1 10 Tf 12 TL 72 700 Td (Left 1) Tj (Left 2) ' 35 12 Td (Right 1) Tj (Right 2) ' ET".to_owned()];
    let world = World::start();
    let (_, ben) = world.pair(&[
        ("signed.pdf", &pdf_annotated(&page, "/Subtype /Widget /FT /Sig /V << /Type /Sig >>")),
        ("noted.pdf", &pdf_annotated(&page, "/Subtype /Text /Contents <FEFF00E900740065>")),
        (
            "chart.pdf",
            &pdf_drawing(&["0 0 m 9 9 l S\n".repeat(30_000)
                + "BT /F1 9 Tf 12 TL 9 99 Td (At 5 ET today) Tj 4 Tc (WIDE WORDS) ' ET"]),
        ),
        ("form.pdf", &pdf_annotated(&page, "/Subtype /Widget /FT /Tx /T (port) /V (Bergen)")),
    ]);
    let columns = "<!-- page 1 -->\nLeft 1\nLeft 2\nRight 1\nRight 2\n";
    assert_eq!(
        [ben.text("signed.pdf"), ben.text("noted.pdf")],
        [columns.to_owned(), format!("{columns}[Comment] éte\n")]
    );
    assert!(ben.text("chart.pdf").starts_with("<!-- page 1 -->\nAt 5 ET today\nWIDE WORDS\n<!-- a scan"));
    assert!(ben.text("form.pdf").contains("Bergen"));
}

#[test]
fn pages_and_slides_are_marked_and_the_web_page_shows_the_text() {
    let world = World::start();
    let (report, deck) = (pdf(&["First <script>", "", "Third"]), odp(&["One", "", "Three"]));
    let (_, ben) = world.pair(&[("a/report.pdf", &report), ("deck.odp", &deck), ("picture.png", &noise(1, 100))]);
    assert_eq!(
        ben.text("a/report.pdf"),
        "<!-- page 1 -->\nFirst <script>\n\n<!-- page 2 -->\n<!-- page 3 -->\nThird\n"
    );
    assert_eq!(ben.text("deck.odp"), "<!-- slide 1 -->\nOne\n\n<!-- slide 2 -->\n<!-- slide 3 -->\nThree\n\n");
    let manifest = ben.manifest();
    let text = "_workspace/text/a/report.pdf.md";
    assert_eq!(
        manifest["a/report.pdf"],
        json!({"path": "a/report.pdf", "size": report.len(), "status": "ok", "text": text, "title": null, "pages": 3, "reason": null})
    );
    assert_eq!(manifest["picture.png"]["status"], "unsupported");
    assert!(ben.ctl(&["status"]).ok().contains("text: 2 of 2 documents"));
    let visitor = Visitor::signed_in(&world, &world.token("cat", &[]));
    visitor.get("/p/demo/files/a/report.pdf").is(200, &["First &lt;script&gt;", "page 3", "Download the original"]);
}

#[test]
fn text_follows_moves_copies_edits_and_deletions_and_nothing_is_parsed_twice() {
    let world = World::start();
    let (ana, ben) = world.pair(&[("old/a.docx", &docx("alpha")), ("b.docx", &docx("beta"))]);
    ben.manifest();
    // The second is too long to take ".md", and the third's text would be where the fourth's folder is.
    let names = ["new/a.docx".to_owned(), "n".repeat(250) + ".docx", "c.docx".into(), "c.docx.md/d.docx".into()];
    names.iter().for_each(|name| ben.write(name, ben.bytes("old/a.docx")));
    ben.shell("rm -r old b.docx");
    ben.sync();
    for member in [&ana, &ben] {
        assert!(names.iter().all(|name| member.text(name).trim() == "alpha"));
        assert_eq!((member.manifest().len(), tree(&member.path("_workspace/text")).len()), (4, 4));
        assert!(!member.has("_workspace/text/old"));
    }
    world.ctl(&["project", "fork", "demo", "copy"]).ok();
    let script = "wsctl=$1; $wsctl -C fork sync --text; grep alpha fork/_workspace/text/new/a.docx.md";
    world
        .command(program("ws-sidecar"))
        .args(["copy=fork", "--", "sh", "-ec", script, "sh"])
        .arg(program("wsctl"))
        .run()
        .ok();
    assert_eq!(world.metric("ws_parsed_total"), 2);

    ana.save("new/a.docx", docx("gamma"));
    assert_eq!(ben.text("new/a.docx").trim(), "gamma");
    ben.shell("echo mine > _workspace/text/new/a.docx.md; rm -r _workspace/manifest.jsonl _workspace/text/c.docx.md");
    assert_eq!([ben.text("new/a.docx"), ben.text(&names[3])], ["gamma\n\n", "alpha\n\n"]);
}

#[test]
fn removed_texts_come_back_by_themselves_and_an_obstacle_stops_only_its_own() {
    let world = World::start();
    let (_, ben) = world.pair(&[("a.docx", &docx("alpha")), ("b.docx", &docx("beta"))]);
    ben.manifest();
    for removal in ["mv _workspace ../removed", "mv _workspace/text ../texts"] {
        ben.shell(removal);
        wait_until("they are back", || ben.has("_workspace/text/a.docx.md") && ben.has("_workspace/text/b.docx.md"));
    }
    ben.shell("cd _workspace/text; rm b.docx.md; echo x > a.docx.md; mkdir -p c.docx.md/mine");
    ben.write("c.docx", ben.bytes("a.docx"));
    ben.ctl(&["sync", "--text", "--timeout", "3s"]).fails(1, &["_workspace/text/c.docx.md"]);
    wait_until("the other is back", || ben.has("_workspace/text/b.docx.md"));
    ben.shell("rm -r _workspace/text/c.docx.md");
    assert_eq!(ben.text("c.docx").trim(), "alpha");
}

#[test]
fn a_known_folder_keeps_its_text_without_a_server_and_a_smaller_budget_drops_the_largest() {
    let world = World::start();
    let (_, ben) = world.pair(&[("short.docx", &docx("brief")), ("long.docx", &docx(&"word ".repeat(1000)))]);
    ben.manifest();
    ben.kill();
    world.kill_server();
    ben.write("_workspace/text/left-by-a-kill.pdf.md", "<!-- page 1 -->");
    let ben = ben.with("WS_TEXT_BUDGET", "1KiB").attached();
    wait_until("the budget holds", || ben.status()["text"]["left_out"] == 1);
    assert_eq!(Vec::from_iter(tree(&ben.path("_workspace/text")).into_keys()), ["short.docx.md"]);
    assert!(ben.read("_workspace/manifest.jsonl").contains("WS_TEXT_BUDGET"));
    let found = ben.ctl(&["search", "brief"]);
    assert!(
        found.out.starts_with("short.docx\n") && found.err.contains("the text of 1 document is not here"),
        "{found:?}"
    );
}

#[test]
fn large_text_gets_a_marked_preview_whatever_its_encoding_and_line_ends() {
    let (world, lines) = (World::start(), numbered_lines("é row", 200_000));
    let windows = format!("\u{feff}{}", lines.replace('\n', "\r\n"));
    let rtf = b"\xef\xbb\xbf{\\rtf1 Rich\r\n words}";
    let (_, ben) = world.pair(&[
        ("a.csv", lines.as_bytes()),
        ("b.CSV", windows.as_bytes()),
        ("c.txt", &utf16("é\r\n文\r\n")),
        ("d.rtf", rtf),
        ("e.json", format!("[\n{}", "1,".repeat(1 << 20)).as_bytes()),
    ]);
    for name in ["a.csv", "b.CSV"] {
        let text = ben.text(name);
        let (mark, shown) = text.split_once('\n').unwrap();
        assert!(mark.starts_with("<!-- preview: the first 64") && lines.starts_with(shown), "{mark}");
        assert!((55_000..=65_536).contains(&shown.len()));
    }
    assert!(ben.text("e.json").len() > 65_000);
    assert_eq!([ben.text("c.txt"), ben.text("d.rtf")], ["é\n文\n", "Rich words\n\n"]);
}
