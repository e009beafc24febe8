//! The parser on the server: bad documents, limits, turns, restarts, and what it stores.

use std::fs;

use serde_json::Value;
use ws_tests::harness::documents::{docx, pdf, pdf_drawing, zipped};
use ws_tests::harness::*;

#[track_caller]
fn assert_is(line: &Value, status: &str, reason: &str) {
    assert!(line["status"] == status && line["reason"].as_str().is_some_and(|own| own.contains(reason)), "{line}");
}

/// Keys in the blob store, in the order that they were written.
fn stored_texts(world: &World) -> Vec<(String, String)> {
    let blobs = world.data().join("blobs");
    let mut texts = Vec::from_iter(tree(&blobs).into_iter().filter(|(key, _)| key.contains("/text/")));
    texts.sort_by_key(|(key, _)| fs::metadata(blobs.join(key)).unwrap().modified().unwrap());
    texts.into_iter().map(|(key, (_, text))| (key, String::from_utf8(text).unwrap())).collect()
}

#[test]
fn a_bad_document_gets_a_status_and_a_reason_and_stops_nothing_else() {
    let (world, good) = (World::start(), docx("fine"));
    let cases: [(&str, &[u8], &str, &str); 10] = [
        ("cut.docx", &good[..good.len() / 2], "failed", "damaged"),
        ("cut.pdf", b"%PDF-1.7\n1 0 obj\n<<", "failed", "damaged"),
        ("noise.xls", &noise(1, 5000), "failed", "is named .xls, but is damaged or something else"),
        ("page.pdf", b"<html>Not found</html>", "failed", "plain text or HTML"),
        ("word.PDF", &good, "ok", "is named .pdf, but is a .docx file"),
        ("inflating.docx", &docx(&" ".repeat(300 << 20)), "failed", "inflates"),
        ("nested.docx", &docx(&"<w:r>".repeat(100_000)), "failed", "nests"),
        ("blank.pdf", &pdf(&[""]), "no-text", "no words"),
        ("archive.docx", &zipped(&[("a", "b")]), "failed", "is damaged or something else"),
        ("noise.dat", &noise(1, 5000), "unsupported", "neither a document nor text"),
    ];
    let (ana, ben) = world.pair(&cases.map(|(name, content, ..)| (name, content)));
    ana.save("good.pdf", pdf(&["fine too"]));
    let manifest = ben.manifest();
    cases.iter().for_each(|(name, _, status, reason)| assert_is(&manifest[*name], status, reason));
    assert!(ben.text("good.pdf").contains("fine too"));
    assert!(peak_memory(world.server_id()) < 200 << 20);
}

#[test]
fn a_document_is_held_to_its_time_memory_and_output_and_is_read_again_once_they_are_raised() {
    let limits = [("WSD_PARSE_TIME", "2s"), ("WSD_PARSE_MEMORY", "64MiB"), ("WSD_PARSE_OUTPUT", "1KiB")];
    let mut world = limits.iter().fold(World::stopped(), |world, (name, value)| world.with(name, value)).started();
    let slow = pdf_drawing(&vec!["BT /F1 1 Tf 9 9 Td ( ) Tj ET ".repeat(20_000); 400]);
    let (hungry, long) = (docx(&"a ".repeat(30 << 20)), docx(&("word ".repeat(1000) + "end")));
    let (ana, ben) = world.pair(&[("slow.pdf", &slow), ("hungry.docx", &hungry), ("long.docx", &long)]);
    let manifest = ben.manifest();
    assert_is(&manifest["slow.pdf"], "failed", "--parse-time");
    assert_is(&manifest["hungry.docx"], "failed", "--parse-memory");
    assert_is(&manifest["long.docx"], "ok", "--parse-output");
    assert!(ben.text("long.docx").ends_with("<!-- the rest is cut -->\n"));
    ana.shell("rm slow.pdf hungry.docx");
    ana.sync();
    world.kill_server();
    world.variables.clear();
    world.start_server();
    let text = || fs::read_to_string(ben.path("_workspace/text/long.docx.md")).unwrap_or_default();
    wait_until("a running folder has the new text", || text().contains("word end"));
    assert_eq!(world.metric("ws_parsed_total"), 1);
}

#[test]
fn a_parser_of_its_own_serves_projects_in_turns_and_goes_on_after_a_kill() {
    let world = World::stopped().with("WSD_PARSERS", "0").started();
    let ana = world.join_manual("ana");
    (0..80).for_each(|number| ana.write(&format!("{number}.docx"), docx(&format!("backlog {number}"))));
    ana.sync();
    ana.ctl(&["sync", "--text", "--timeout", "3s"]).fails(1, &["the text of 80 documents is not here yet", "parser"]);
    assert_eq!((ana.status()["state"].clone(), ana.status()["text"]["pending"].clone()), ("synced".into(), 80.into()));
    world.ctl(&["project", "create", "other"]).ok();
    fs::write(world.path("one.docx"), docx("urgent")).unwrap();
    world.command(program("ws-sidecar")).args(["other=other", "--", "cp", "one.docx", "other"]).run().ok();

    let start = || Daemon::start(&mut world.wsd(&["parser", "--parsers", "1"]), &world.path("parser.log"));
    let first = start();
    wait_until("some are parsed", || ana.status()["text"]["pending"].as_u64() < Some(75));
    drop(first);
    let before = stored_texts(&world);
    assert!(before.iter().take(5).any(|(_, text)| text.contains("urgent")));
    let _second = start();
    assert!(ana.manifest().values().all(|line| line["status"] == "ok"));
    let after = stored_texts(&world);
    assert!(after.starts_with(&before) && after.len() <= 82, "at most the one under way is parsed again");
}

#[test]
fn a_backup_has_the_text_a_lost_text_is_made_again_and_a_purge_erases_it() {
    let world = World::start();
    let (ana, _) = world.pair(&[("leak.docx", &docx("hunter2")), ("kept.docx", &docx("harmless"))]);
    ana.manifest();
    ana.ctl(&["search", "hunter2"]).ok();
    world.operate(&["backup", "copy"]);
    assert_eq!(tree(&world.path("copy/blobs")), tree(&world.data().join("blobs")));

    stored_texts(&world).iter().for_each(|(key, _)| fs::remove_file(world.data().join("blobs").join(key)).unwrap());
    assert!(world.join("cat").text("leak.docx").contains("hunter2"));

    world.ctl(&["project", "purge", "demo", "leak.docx"]).ok();
    assert!(matches!(&stored_texts(&world)[..], [(_, text)] if text.contains("harmless")));
    assert_eq!((ana.manifest().len(), ana.has("_workspace/text/leak.docx.md")), (1, false));
    assert_eq!(ana.ctl(&["search", "hunter2", "--json"]).ok(), "[]\n");
}

#[test]
fn with_ocr_a_scan_that_had_no_text_is_read() {
    if !has_tool("tesseract") || !has_tool("pdftoppm") {
        return;
    }
    let world = World::start();
    fs::write(world.path("print.pdf"), pdf(&["The harbour closes in winter"])).unwrap();
    let picture = world
        .command("pdftoppm")
        .args(["-gray", "-r", "200", "-W", "1700", "-H", "400", "print.pdf"])
        .output()
        .unwrap()
        .stdout;
    let pixels = hex::encode(&picture[picture.len() - 1700 * 400..]);
    let scan = pdf_drawing(&[format!("612 0 0 144 0 600 cm BI /W 1700 /H 400 /BPC 8 /CS /G /F /AHx ID {pixels}> EI")]);
    let (ana, _) = world.pair(&[("scan.pdf", &scan)]);
    assert_is(&ana.manifest()["scan.pdf"], "no-text", "--ocr");
    world.kill_server();
    world.wsd(&["serve", "--ocr", "--ocr-languages", "xyz"]).run().fails(1, &["lacks the language 'xyz'"]);
    world.start_server_as(&mut world.wsd(&["serve", "--ocr"]));
    wait_until("it is read again", || world.metric("ws_parsed_total") == 1);
    assert!(ana.text("scan.pdf").contains("The harbour closes in winter"));
}
