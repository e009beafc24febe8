//! What people come to the web page to do, in Chromium. With `WS_SCREENSHOTS=DIR`, each screen's picture is left there.

use serde_json::json;
use ws_tests::harness::*;

const CHART: &str = "<svg xmlns='http://www.w3.org/2000/svg' width='240' height='90'><path d='M9 80 80 50 150 60 230 9' \
    fill='none' stroke='black'/><text x='9' y='20'>Units</text></svg>";

fn start() -> Option<(Browser, Member, World)> {
    let (browser, world) = (Browser::start()?, World::start());
    let token = world.token("ana", &["--agent", "researcher"]);
    let agent =
        world.member("ana").with("WS_TOKEN", &token).with("WS_SETTLE", "1h").with("WS_SESSION", "night-run").attached();
    browser.sign_in(&world, &world.token("cat", &[]));
    Some((browser, agent, world))
}

#[test]
fn a_person_reads_what_agents_made() {
    let Some((browser, agent, _world)) = start() else { return };
    let notebook = json!({"metadata": {}, "nbformat": 4, "cells": [
        {"cell_type": "markdown", "source": "# Sales"},
        {"cell_type": "code", "source": "print(6 * 7)", "outputs": [{"output_type": "stream", "text": "42\n"}, {"data": {"image/svg+xml": CHART}}]}]});
    let dot = "data:image/gif;base64,R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw==";
    let rows = [["Item", "Cost"], ["Rope", "120"], ["Total", "=SUM(B2:B2)"]].map(|row| row.map(String::from).to_vec());
    agent.write("people.CSV", b"name;city\r\nRen\xe9;\"Oslo; Norway\"\r\n");
    agent.write("costs.xlsx", documents::xlsx(rows, ""));
    agent.write("sales.ipynb", notebook.to_string());
    agent.write("report.pdf", documents::pdf(&["Harbour report", "Otters hold hands"]));
    agent.write("chart.svg", CHART);
    agent.write("main.py", "def add(a, b):\n    return a + b  # the sum\n");
    agent.write(
        "notes.md",
        format!("---\nowner: Ana\n---\n# Next steps\n\nSee https://example.com/a.[^1] ![dot]({dot})\n\n| Item | Cost |\n|---|--:|\n| Rope | 1 |\n\n[^1]: A source.\n"),
    );
    agent.ctl(&["sync", "--text"]).ok();
    for (name, checks) in [
        (
            "people.CSV",
            &[
                "one('main th:last-child').innerText == 'city'",
                "one('main tbody').innerText.includes('René\\tOslo; Norway')",
            ][..],
        ),
        (
            "costs.xlsx",
            &["one('main th:last-child').innerText == 'Cost'", "one('main tbody').innerText.includes('Total\\t120')"],
        ),
        ("sales.ipynb", &["one('.output').innerText.includes('42')", "one('.output img').naturalWidth == 240"]),
        ("report.pdf", &["one('iframe').src.includes('inline=true')", "one('#page-2').innerText.includes('Otters')"]),
        (
            "notes.md",
            &[
                "!!one('.prose [id$=next-steps]') && !!one('.prose a[href=\"https://example.com/a\"]')",
                "!!document.getElementById(one('.prose sup a').hash.slice(1))",
                "one('.prose img').naturalWidth == 1 && !one('.prose').innerText.includes('---')",
                "getComputedStyle([...document.querySelectorAll('.prose td')].at(-1)).textAlign.includes('right')",
            ],
        ),
        ("chart.svg", &["getComputedStyle(one('.picture img')).backgroundColor == 'rgb(255, 255, 255)'"]),
    ] {
        browser.visit(&format!("files/{name}"));
        browser.review(&format!("read-{name}"));
        checks.iter().for_each(|check| browser.wait_until(check));
    }
    // Colouring has a time limit, which a busy server can spend on preparing a language for its first use.
    wait_until("the code is in colour", || {
        browser.visit("files/main.py");
        browser.evaluate(
            "new Set([...one('.code').querySelectorAll('span')].map(own => getComputedStyle(own).color)).size > 2",
        ) == true
    });
    browser.review("read-main.py");
    assert_eq!(browser.complaints(), json!([]));
}

#[test]
fn a_person_finds_a_file_by_its_name_its_words_or_its_place_in_a_list() {
    let Some((browser, agent, _world)) = start() else { return };
    agent.write("invoice-10.md", "A longer one.\n");
    agent.write("invoice-2.md", "Short.\n");
    agent.write("old/scan-0042.pdf", documents::pdf(&["Harbour report", "The invoice for the otters"]));
    agent.ctl(&["sync", "--text"]).ok();
    let names = "[...document.querySelectorAll('td.name')].map(one => one.innerText.trim()).join()";
    browser.wait_until(&format!("{names} == 'old,invoice-2.md,invoice-10.md'"));
    browser.wait_for("researcher");
    browser.review("folder");
    browser.click("Size");
    browser.wait_until(&format!("{names} == 'old,invoice-10.md,invoice-2.md'"));
    browser.click("New folder");
    browser.type_into("name", &format!("new{ENTER}"));
    browser.wait_until(&format!("{names} == 'new,old,invoice-10.md,invoice-2.md'"));

    browser.type_into("q", &format!("invoice{ENTER}"));
    browser.wait_for_all(&["invoice-2.md", "old/scan-0042.pdf", "page 2"]);
    browser.review("search");
    browser.click_at("//a[@class='snippet'][contains(., 'otters')]");
    browser.wait_until("one('iframe').src.includes('#page=2')");
}

#[test]
fn a_person_brings_arranges_and_takes_files() {
    let Some((browser, agent, world)) = start() else { return };
    agent.save("a.md", "the agent's\n");
    browser.visit("files");
    browser.drop_files(&[("a.md", "mine\n"), (".env", "KEY=1\n"), ("b.md", "b\n")]);
    browser.wait_for_all(&["This replaces 1 file", "looks like a secret", ".env"]);
    browser.review("upload-warning");
    browser.click_at("//dialog//button[.='Cancel']");
    browser.wait_until("!one('dialog')");
    browser.drop_files(&[("a.md", "mine\n"), ("b.md", "b\n")]);
    browser.wait_for("This replaces 1 file");
    browser.click("Upload anyway");
    browser.wait_for("Saved as change 2");

    std::fs::create_dir_all(world.path("trip/day 1")).unwrap();
    std::fs::write(world.path("trip/day 1/log.md"), "rain\n").unwrap();
    browser.type_at("//input[@webkitdirectory]", world.path("trip").to_str().unwrap());
    browser.wait_for("Saved as change 3");
    agent.wait_for("trip/day 1/log.md", "rain\n");

    browser.click_at("//summary[@aria-label='Actions for a.md']");
    browser.click("New folder");
    browser.wait_until("document.querySelectorAll('.menu[open]').length == 1");
    browser.type_into("name", "\u{e00c}");
    browser.click_at("//summary[@aria-label='Actions for b.md']");
    browser.review("menu");
    browser.click_at("//details[@open]//a[.='Rename']");
    browser.type_into("name", &format!("{SELECT_ALL}c.md{ENTER}"));
    browser.wait_for("Saved as change 4");
    let pick = |names: [&str; 2]| names.map(|name| browser.click_at(&format!("//input[@aria-label='Select {name}']")));
    pick(["a.md", "c.md"]);
    browser.review("selection");
    browser.click_at("//div[@class='selection']/button[.='Move']");
    browser.wait_for("Move 2 items");
    browser.review("move");
    agent.save("a.md", "mine, improved\n");
    browser.type_into("name", &format!("trip{ENTER}"));
    agent.wait_for("trip/a.md", "mine, improved\n");

    let cat = Visitor::signed_in(&world, &world.token("cat", &[]));
    let listed = |route| cat.get(route).is(200, &["PK"]).body.clone();
    assert!(["a.md", "c.md", "day 1/log.md"].iter().all(|name| listed("/p/demo/zip/trip").contains(name)));
    assert!(!listed("/p/demo/zip/trip?pick=a.md&pick=c.md").contains("log.md"));
    browser.visit("files/trip");
    pick(["day 1", "c.md"]);
    browser.click_at("//div[@class='selection']/button[.='Delete']");
    browser.wait_for_all(&["trip/day 1", "a folder with 1 file"]);
    browser.review("delete");
    browser.click("Delete 2 items");
    browser.wait_for("Saved as change 7");
    agent.sync();
    assert_eq!(agent.names(), ["trip/a.md"]);
}

#[test]
fn a_person_follows_a_session_undoes_it_and_goes_back_to_a_tag() {
    let Some((browser, agent, world)) = start() else { return };
    let ben = world.join_manual("ben");
    ben.write("plan.md", "one\ntwo\n");
    ben.write("chart.svg", CHART);
    ben.write("terms.docx", documents::docx("Pay in thirty days"));
    ben.ctl(&["sync", "--text", "-m", "Start the plan"]).ok();
    browser.visit("history");
    browser.click("Tags");
    browser.type_into("name", &format!("start{ENTER}"));
    browser.wait_for("change 1");
    browser.click("Timeline");
    agent.sync();
    agent.ctl(&["claim", "pricing"]).ok();
    agent.write("chart.svg", CHART.replace("230 9", "230 80"));
    agent.write("terms.docx", documents::docx("Pay in sixty days"));
    agent.ctl(&["sync", "--text", "-m", "Change the terms"]).ok();
    agent.save("notes.md", "draft\n");
    agent.write("notes.md", "final\n");
    agent.ctl(&["sync", "-m", "Finish the notes"]).ok();
    ben.save("plan.md", "one\r\ntwo\r\n");
    browser.wait_for_all(&["Finish the notes, and 2 changes before", "3 new", "Attached now", "pricing"]);
    browser.review("timeline");
    browser.visit("changes/5");
    browser.wait_for("Only its line ends differ");
    browser.click("Timeline");
    browser.wait_for("3 new");
    browser.type_into("user", &format!("ben{ENTER}"));
    browser.wait_until("location.search.includes('user=ben') && !one('.timeline').innerText.includes('Finish')");
    browser.click("Clear");
    browser.click("Finish the notes");
    browser.wait_for_all(&["final", "thirty", "sixty", "Before", "After"]);
    assert!(!browser.text().contains("draft"));
    browser.review("session");

    browser.click("Undo session");
    browser.wait_for("This would change 3 files");
    browser.review("undo");
    browser.click("Undo the session");
    browser.wait_for_all(&["Saved as change 6", "reverted in change 6"]);
    assert!(!browser.text().contains("3 new"));
    agent.wait_for("chart.svg", CHART);
    agent.save("late.md", "late\n");
    browser.visit("history");
    browser.click("Tags");
    browser.review("tags");
    browser.click("Go back to it");
    browser.click_at("//button[.='Go back']");
    browser.wait_for("Saved as change 8");
    agent.sync();
    assert!(agent.names() == ["chart.svg", "plan.md", "terms.docx"] && agent.read("plan.md") == "one\ntwo\n");
}

#[test]
fn a_person_settles_conflicts_and_merges_a_fork() {
    let Some((browser, agent, world)) = start() else { return };
    let ben = world.join_manual("ben");
    ben.write("team.conflict-policy-2024.md", "Be kind.\n");
    ben.write("team.md", "Ana, Ben\n");
    ben.save("advice.md", "# Advice\n\nNone yet.\n");
    agent.sync();
    agent.write("advice.md", "# Advice\n\nEnter Sweden.\n");
    agent.write("data", "a file\n");
    ben.write("data/units.csv", "1\n");
    ben.save("advice.md", "# Advice\n\nEnter Norway.\n");
    agent.sync();
    browser.visit("conflicts");
    browser.wait_for_all(&["researcher", "ben", "Enter Sweden.", "A file and a folder", "units.csv"]);
    assert!(!browser.text().contains("team"));
    browser.review("conflicts");
    browser.click("Edit into one");
    browser.review("combine");
    browser.click("Save");
    browser.wait_for("still has marks");
    browser.type_into("text", &format!("{SELECT_ALL}Enter both."));
    agent.save("advice.md", "# Advice\n\nEnter Finland.\n");
    browser.click("Save");
    browser.wait_for_all(&["Enter Finland.", "If you save again"]);
    browser.click("Save");
    agent.wait_for("advice.md", "Enter both.\n");
    browser.wait_for("Saved as change 5");
    // As the second click of a double one that began on the page before.
    let second_click = "new MouseEvent('click', {detail: 2, bubbles: true, cancelable: true})";
    assert_eq!(browser.evaluate(&format!("one('.sides button').dispatchEvent({second_click})")), false);
    browser.click_at("//div[@class='sides']/div[contains(., 'a file')]//button");
    browser.wait_for("No open conflicts");
    agent.wait_for("data", "a file\n");

    world.ctl(&["project", "fork", "demo", "trial"]).ok();
    let forker = world.member_of("trial", "dan").attached();
    forker.save("team.md", "Ana, Ben, Dan\n");
    browser.sign_in_as_admin(&world);
    browser.open(&format!("{}/p/trial/merge", world.url()));
    browser.wait_for_all(&["would change 1 file", "Ana, Ben, Dan"]);
    browser.review("fork");
    agent.save("late.md", "late\n");
    browser.send_twice("Merge into demo");
    browser.wait_for("Saved as change 8");
    agent.wait_for("team.md", "Ana, Ben, Dan\n");
}

#[test]
fn an_admin_brings_in_a_colleague_and_an_agent_with_no_terminal() {
    let (Some(browser), world) = (Browser::start(), World::start()) else { return };
    browser.open(&world.url());
    browser.review("sign-in");
    browser.sign_in_as_admin(&world);
    browser.open(&world.url());
    browser.review("projects");
    browser.click("New project");
    browser.type_into("name", &format!("study{ENTER}"));
    browser.wait_for("No files yet");
    browser.review("empty");
    browser.click("People");
    let add = |menu: &str, label: &str, name: &str, said: &str| {
        browser.click(label);
        browser.type_at(&format!("//*[@id='{menu}']//input[@name='name']"), &format!("{name}{ENTER}"));
        browser.wait_for(said);
        browser.evaluate("one('.notice input').value").as_str().unwrap().to_owned()
    };
    let link = add("invite", "Invite someone", "Eve", "Send this link");
    let command = add("agent", "Attach an agent", "scout", "Run this");
    let secret = command.split("WS_TOKEN=").nth(1).unwrap().split(' ').next().unwrap();
    assert_eq!(command, format!("WS_SERVER='{}' WS_TOKEN={secret} wsctl attach study ./study", world.url()));
    let scout = world.member_of("study", "scout").with("WS_TOKEN", secret).attached();
    scout.save("found.md", "A lead.\n");
    browser.review("people");

    browser.forget_cookies();
    browser.open(&link);
    browser.review("invitation");
    browser.click("Accept");
    browser.wait_for("Welcome, Eve");
    browser.review("welcome");
    browser.click("Open study");
    browser.wait_for("found.md");
    browser.open(&format!("{}/people/study", world.url()));
    browser.wait_for("That did not work");
    browser.forget_cookies();
    browser.open(&link);
    browser.wait_for("That did not work");

    browser.sign_in_as_admin(&world);
    browser.open(&format!("{}/p/study/changes/abc", world.url()));
    browser.wait_for_all(&["That did not work", "Timeline"]);
    browser.review("error");
    browser.click("People");
    browser.click_at("//li[contains(., 'scout')][contains(., 'Last used')]//summary");
    browser.click_at("//details[@open]//button");
    browser.wait_for("The token is revoked");
    world.command(program("wsctl")).env("WS_TOKEN", secret).args(["project", "list"]).run().fails(1, &["revoked"]);
    for (typed, said) in [("demo", "nothing was deleted"), ("study", "New project")] {
        browser.click("Delete this project");
        browser.type_at("//*[@id='delete-project']//input[@name='name']", &format!("{typed}{ENTER}"));
        browser.wait_for(said);
    }
    assert!(!browser.text().contains("study"));
}
