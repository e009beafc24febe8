//! What each kind of document must have in its text, and what it must say that it lacks.

use std::fs;

use serde_json::json;
use ws_tests::harness::documents::*;
use ws_tests::harness::*;

fn rows(all: &[&[&str]]) -> Vec<Vec<String>> {
    all.iter().map(|row| row.iter().map(|cell| (*cell).to_owned()).collect()).collect()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert_eq!(text.matches(part).count(), 1, "{part:?} in:\n{text}"));
}

#[test]
fn the_made_up_samples_read_right() {
    let Some(samples) = sample_documents().or_else(|| needs(false, "the sample documents").then(Default::default))
    else {
        return;
    };
    let cases: [(&str, &[&str]); 7] = [
        ("made/commented.docx", &["due in March.\n[Comment by Reviewer] The harbour is shut until April."]),
        ("made/letterhead.docx", &["[Header] Larkspur Freight letterhead", "[Footer] Our reference QX-4471"]),
        ("made/uncached.xlsx", &["| Total | 425 |"]),
        ("made/zeros.xlsx", &["| 1000 |", "| 805 |", "| 1805 |"]),
        ("made/mail.eml", &["The pontoon arrives on Thursday.", "Morning Heron"]),
        ("chinese-tables.pdf", &["\n一级公路  六  1.3333  30000≤Q＜55000"]),
        (
            "layoff-tables.pdf",
            &[
                "\nNotice Date  Effective  Received  Company  City  No. Of  Layoff/Closure\n06/22/2015",
                "\nSummary by Month  Notices  Employees Affected  Permanent Layoff  Temporary Layoff",
                "\nJuly 2015  71  8,574  30  2  13  25  1  0\nAugust 2015",
                "Santa Fe Springs  138  Closure",
            ],
        ),
    ];
    let (world, files) = (World::start(), cases.map(|(name, _)| fs::read(samples.join(name)).unwrap()));
    let (_, ben) =
        world.pair(&Vec::from_iter(cases.iter().zip(&files).map(|((name, _), content)| (*name, &content[..]))));
    cases.iter().for_each(|(name, parts)| assert_has(&ben.text(name), parts));
}

#[test]
fn a_formula_gets_its_result_or_a_mark_and_never_a_made_up_number() {
    let sheet = rows(&[
        &["Rope", "120"],
        &["Sails", "305"],
        &["Total", "=SUM(B1:B2)"],
        &["Unknown", "=IFERROR(FROB(B1),0)"],
        &["Counted", "=COUNT(B3:B4)"],
        &["Today", "=TODAY()"],
        &["Circle", "=B7+1"],
        &["Share", "=B1/0"],
        &["Numbers", "=SUMPRODUCT(--ISNUMBER(B1:B2))"],
        &["Weighed", "=SUMPRODUCT(B1:B2*B1:B2)"],
    ]);
    let cell = |inner: &str| format!("<table:table-row><table:table-cell {inner}/></table:table-row>");
    let number = r#"office:value-type="float" office:value="21" table:number-columns-repeated="2""#;
    let table =
        [number, r#"table:formula="of:=SUM([.A1:.B1])""#, r#"table:formula="of:=FROB([.A2])""#].map(cell).concat();
    let world = World::start();
    let (_, ben) = world.pair(&[
        ("none.xlsx", &xlsx(sheet.clone(), "")),
        ("zeros.xlsx", &xlsx(sheet.clone(), "0")),
        ("stored.xlsx", &xlsx(sheet, "7")),
        ("none.ods", &open_document("spreadsheet", &format!("<table:table table:name=\"A\">{table}</table:table>"))),
    ]);
    let right = "<!-- sheet 1 -->\n[Header] Larkspur\n| Rope | 120 |\n[Comment by Cat on B1] Net\n| Sails | 305 |\n| Total | 425 |\n\
        | Unknown | =IFERROR(FROB(B1),0) [not calculated] |\n| Counted | =COUNT(B3:B4) [not calculated] |\n\
        | Today | =TODAY() [not calculated] |\n| Circle | =B7+1 [not calculated] |\n| Share | #DIV/0! |\n\
        | Numbers | =SUMPRODUCT(--ISNUMBER(B1:B2)) [not calculated] |\n| Weighed | 107425 |\n\n";
    assert_eq!([ben.text("none.xlsx"), ben.text("zeros.xlsx")], [right; 2]);
    assert_eq!(ben.manifest()["zeros.xlsx"]["reason"], "no result for 5 formulas: see the mark [not calculated]");
    assert_has(&ben.text("stored.xlsx"), &["| Total | 7 |", "| Unknown | 7 |"]);
    assert_has(&ben.text("none.ods"), &["| 21 | 21 |\n| 42 |\n| =FROB(A2) [not calculated] |"]);
}

#[test]
fn comments_follow_their_place_with_their_author_and_a_header_comes_once() {
    let note = "<office:annotation><dc:creator>Cat</dc:creator><text:p>Too late</text:p></office:annotation>";
    let cell = format!("<table:table-cell>{note}<text:p>Due</text:p></table:table-cell>");
    let slide = format!(
        "<draw:page><draw:frame><draw:text-box><text:p>Due</text:p></draw:text-box></draw:frame>{note}</draw:page>"
    );
    let rtf =
        br"{\rtf1\ansi{\header Larkspur}Due{\*\atnauthor Cat}{\*\annotation Too late} soon\par{\header Larkspur}Next}";
    let world = World::start();
    let (_, ben) = world.pair(&[
        ("a.odt", &open_document("text", &format!("<text:p>Due{note} soon</text:p><text:p>Next</text:p>"))),
        (
            "a.ods",
            &open_document(
                "spreadsheet",
                &format!("<table:table><table:table-row>{cell}</table:table-row></table:table>"),
            ),
        ),
        ("a.odp", &open_document("presentation", &(slide + "<draw:page/>"))),
        ("a.rtf", rtf),
        ("a.doc", include_bytes!("../../files/commented.doc")),
        ("a.xls", include_bytes!("../../files/commented.xls")),
    ]);
    for (name, part) in [
        ("a.odt", "Due soon\n[Comment by Cat] Too late\n\nNext"),
        ("a.rtf", "Due soon\n[Comment by Cat] Too late\n\nNext"),
        ("a.ods", "| Due |\n[Comment by Cat on A1] Too late"),
        ("a.odp", "Due\n\n[Comment by Cat] Too late\n\n<!-- slide 2"),
        ("a.doc", "| c2 | c3 |\n[Comment by Ben] In a cell\n\nLast."),
    ] {
        assert_has(&ben.text(name), &[part, "[Header] Larkspur"]);
    }
    assert_has(
        &ben.text("a.xls"),
        &["[Header] Sheet head", "| B | 300 |\n[Comment on B3] Check this\n| Total | 425.00 € |"],
    );
    assert_eq!(ben.manifest()["a.xls"]["reason"], "left out: 1 hidden sheet (Hid den)");
}

#[test]
fn a_mail_has_its_attachments_to_a_depth_and_names_those_that_it_lacks() {
    let attached: [(&str, &[u8]); 3] =
        [("form.pdf", &pdf(&["Heron"])), ("cut.pdf", b"%PDF-1.7\n<<"), ("a.csv", b"x,y\r\n")];
    let deep = (0..7)
        .fold(eml("In", "innermost", &[]), |inner, level| eml("On", &format!("level {level}"), &[("in.eml", &inner)]));
    let world = World::start();
    let (_, ben) = world.pair(&[
        ("a.EML", &eml("Grüße", "Thursday", &attached)),
        ("b.msg", &msg("Grüße", "Thursday", attached[0])),
        ("deep.eml", &deep),
    ]);
    let manifest = ben.manifest();
    for name in ["a.EML", "b.msg"] {
        assert_has(
            &ben.text(name),
            &["Subject: Grüße\n\nThursday\n\n<!-- attachment: form.pdf -->\n<!-- page 1 -->\nHeron"],
        );
        assert_eq!((&manifest[name]["title"], &manifest[name]["pages"]), (&json!("Grüße"), &json!(null)));
    }
    assert_has(
        &ben.text("a.EML"),
        &["From: Ana <ana@example.com>", "<!-- not read: it is damaged", "a.csv -->\nx,y\n"],
    );
    assert_has(manifest["a.EML"]["reason"].as_str().unwrap(), &["the attachment 'cut.pdf': it is damaged"]);
    assert!(ben.text("deep.eml").contains("level 1") && !ben.text("deep.eml").contains("level 0"));
    assert_has(manifest["deep.eml"]["reason"].as_str().unwrap(), &["attachments are read 5 deep"]);
}

#[test]
fn a_notebook_or_a_web_page_stays_a_text_file_and_is_searched_by_what_it_shows() {
    let notebook = |picture: usize| {
        let outputs = json!([{"data": {"image/png": "iVBORw0K".repeat(picture), "text/plain": "<Figure>"}}, {"text": ["4\n", "2\n"]}]);
        json!({"cells": [{"cell_type": "markdown", "source": ["# Tides\n"]}, {"cell_type": "code", "source": "plot()", "outputs": outputs}]}).to_string()
    };
    let world = World::start();
    let page = "<title>Fees</title>\n<script>hidden()</script>\n<p class=marker>Har<b>bour</b></p>\n";
    let (ana, ben) = world.pair(&[
        ("small.ipynb", notebook(1).as_bytes()),
        ("large.ipynb", notebook(200_000).as_bytes()),
        ("a.html", page.as_bytes()),
    ]);
    let cells = "<!-- cell 1: markdown -->\n# Tides\n\n<!-- cell 2: code -->\nplot()\n<!-- output -->\n\
        <!-- a picture, which is not read -->\n<!-- output -->\n4\n2\n";
    assert_eq!([ben.text("small.ipynb"), ben.text("large.ipynb")], [cells; 2]);
    assert_eq!(ben.manifest()["small.ipynb"]["reason"], "left out: 1 picture among its outputs");
    assert_eq!((ben.read("a.html"), ben.text("a.html").trim()), (page.into(), "Harbour"));
    let found = |words| ben.ctl(&["search", "--json", words]).json().as_array().unwrap().len();
    assert_eq!([found("harbour"), found("marker"), found("iVBORw0K")], [1, 0, 0]);

    // What is not saved yet is found in its source.
    let cat = world.join_manual("cat");
    cat.manifest();
    cat.write("a.html", page.replace("marker", "merkur"));
    assert!(cat.ctl(&["search", "merkur"]).ok().starts_with("a.html"));

    ana.save("a.html", page.replace("Har", "Ar"));
    wait_until("the text follows", || {
        fs::read_to_string(ben.path("_workspace/text/a.html.md")).is_ok_and(|text| text.contains("Arbour"))
    });
    ben.kill();
    ben.start(&[]);
    assert_eq!(ben.manifest().len(), 3);
    world.ctl(&["project", "purge", "demo", "a.html"]).ok();
    let stored = tree(&world.data().join("blobs"));
    assert!(stored.values().all(|(_, content)| !String::from_utf8_lossy(content).contains("rbour")));
}

#[test]
fn data_gets_a_preview_even_if_it_is_too_large_to_fetch() {
    let world = World::stopped().with("WSD_PARSE_MEMORY", "64MiB").started();
    let database = rusqlite::Connection::open(world.path("made")).unwrap();
    let rows = "WITH n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n LIMIT 30) SELECT x, 'é' FROM n";
    database.execute_batch(&format!("CREATE TABLE \"a b\"(x, y); INSERT INTO \"a b\" {rows}")).unwrap();
    let small = fs::read(world.path("made")).unwrap();
    database.execute_batch("INSERT INTO \"a b\" VALUES (0, zeroblob(40000000))").unwrap();
    let (_, ben) = world.pair(&[
        ("a.sqlite", &small),
        ("large.db", &fs::read(world.path("made")).unwrap()),
        ("a.parquet", include_bytes!("../../files/table.parquet")),
        ("a.ZIP", &zipped(&[("docs/a.txt", "unread"), ("b\n.txt", "")])),
    ]);
    assert_has(&ben.text("a.sqlite"), &["CREATE TABLE \"a b\"(x, y);\na b: 30 rows\n| x | y |\n| 1 | é |", "| 20 |"]);
    assert!(ben.text("large.db").ends_with("hydrate the file for the rest -->\nCREATE TABLE \"a b\"(x, y);\n"));
    assert_has(
        &ben.text("a.parquet"),
        &["1000 rows", "INT64 id", "| 1 | é1 | 2026-01-02 03:04:00.000000 | 2026-01-02 03:04:00.000000 | 1.50 |"],
    );
    assert!(ben.text("a.ZIP").ends_with("2 files\ndocs/a.txt\nb\\n.txt\n"));
    assert!(ben.manifest().values().all(|line| line["reason"].as_str().unwrap().starts_with("a preview")));
}

#[test]
fn a_workbook_of_many_rows_is_cut_at_the_stated_limit() {
    let world = World::stopped().with("WSD_PARSE_OUTPUT", "1MiB").started();
    let (_, ben) = world.pair(&[("a.xlsx", &xlsx((0..200_000).map(|row| vec![row.to_string(); 10]), ""))]);
    assert_eq!(ben.manifest()["a.xlsx"]["reason"], "its text is cut at 1.0 MiB (--parse-output)");
    assert!(ben.text("a.xlsx").contains("\n| 9999 | 9999 |"));
}

#[test]
fn a_page_with_only_a_chart_or_a_scan_is_marked_and_a_ruled_row_is_one_line() {
    let at = |x: u32, y: u32, words: &str| format!("BT /F1 10 Tf {x} {y} Td ({words}) Tj ET ");
    let bars = String::from_iter((0..40).map(|bar| format!("{} 100 5 {} re f ", 100 + 8 * bar, 10 + bar)));
    let scan = "612 0 0 792 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID 00> EI".to_owned();
    let boxes =
        String::from_iter([(70, 680), (170, 680), (70, 650), (170, 650)].map(|(x, y)| format!("{x} {y} 100 30 re S ")));
    // Line by line, and the second row first.
    let words = [
        (72, 668, "Mole"),
        (172, 668, "Open"),
        (72, 698, "North"),
        (172, 698, "Shut in"),
        (72, 686, "Quay"),
        (172, 686, "April"),
    ];
    let table = boxes + &String::from_iter(words.map(|(x, y, words)| at(x, y, words)));
    let world = World::start();
    let (_, ben) =
        world.pair(&[("a.pdf", &pdf_drawing(&[table, bars + &at(72, 700, "Figure 1"), scan, String::new()]))]);
    let mark = "<!-- a scan, picture or chart, which is not read; see this page of the original -->";
    assert_eq!(
        ben.text("a.pdf"),
        format!(
            "<!-- page 1 -->\nNorth Quay  Shut in April\nMole  Open\n\n<!-- page 2 -->\nFigure 1\n{mark}\n<!-- page 3 -->\n{mark}\n<!-- page 4 -->\n"
        )
    );
    assert_eq!(
        ben.manifest()["a.pdf"]["reason"],
        "not read: a scan, picture or chart on pages 2, 3; the server reads scans with --ocr"
    );
}
