//! The web page in Chromium.

use ws_tests::harness::*;

#[test]
fn a_person_signs_in_uploads_edits_against_a_sidecar_reads_the_diff_and_reverts() {
    let (Some(browser), world) = (Browser::start(), World::start()) else { return };
    let (ana, _) = world.pair(&[("plan.md", b"\r\n# Plan\r\n\r\nShip on Friday.\r\n\r\nTell the team.\r\n")]);
    browser.open(&format!("{}/p/demo", world.url()));
    browser.type_into("token", &(world.token("cat", &[]) + ENTER));
    browser.wait_for("plan.md");
    assert_eq!(browser.evaluate("document.cookie"), "");

    let files = [("notes \"é\".txt", b"text\r\n".to_vec()), ("data.bin", noise(1, 3 << 20))].map(|(name, content)| {
        std::fs::write(world.path(name), content).unwrap();
        world.path(name).display().to_string()
    });
    browser.click("Upload");
    browser.type_into("files", &files.join("\n"));
    browser.click_at("//*[@id='upload']//button");
    browser.wait_for("Saved as change 2");
    ana.wait_for("notes \"é\".txt", "text\r\n");
    ana.sync();
    ana.ctl(&["hydrate", "data.bin"]).ok();
    assert!(ana.bytes("data.bin") == noise(1, 3 << 20));

    browser.click("plan.md");
    browser.click("Edit");
    browser.type_into("text", &format!("{TO_THE_END}Celebrate.{ENTER}"));
    ana.save("plan.md", ana.read("plan.md").replace("Friday", "Monday"));
    browser.click("Save");
    browser.wait_for("Saved as change 4");
    ana.wait_for("plan.md", "\r\n# Plan\r\n\r\nShip on Monday.\r\n\r\nTell the team.\r\nCelebrate.\r\n");

    browser.click("Timeline");
    browser.click_at("//details[.//a[contains(@href, '/changes/3')]]/summary");
    browser.click_at("//a[contains(@href, '/changes/3')]");
    browser.wait_for("change 3");
    let lines = |class| browser.evaluate(&format!("document.querySelector('.{class} .line').innerText"));
    assert_eq!(["removed", "added"].map(lines), ["Ship on Friday.", "Ship on Monday."]);
    browser.click("Revert");
    browser.wait_for("Saved as change 5");
    ana.wait_for("plan.md", "\r\n# Plan\r\n\r\nShip on Friday.\r\n\r\nTell the team.\r\nCelebrate.\r\n");
    assert_eq!(world.log()[0]["user"], "cat");

    browser.click("Files");
    browser.click("data.bin");
    browser.click("More");
    browser.click("Delete");
    browser.click_at("//*[@id='delete']//button");
    browser.wait_for("Saved as change 6");
    browser.click("change 6");
    browser.click("Restore as before");
    browser.wait_for("Saved as change 7");
    browser.click("Sign out");
    browser.wait_for("Sign in");
}

#[test]
fn hostile_files_run_no_script() {
    let (Some(browser), world) = (Browser::start(), World::start()) else { return };
    let (attack, ana) = ("document.title='attacked'", world.join_manual("ana"));
    let markup = format!("</textarea><script>{attack}</script><img src=x onerror=\"{attack}\">");
    let name = format!("\"><img src=x onerror=\"{attack}\">.md");
    ana.write(
        &name,
        format!(
            "{markup}\n\n[link](javascript:{attack}) <javascript:x> ![far](http://example.com/x.png) ![near](a.svg)"
        ),
    );
    let ben = world.join_manual("ben");
    ben.save("a.html", format!("{markup}!"));
    ana.write("a.html", &markup);
    ana.write("a.csv", &markup);
    ana.write("a.ipynb", serde_json::json!({"cells": [{"cell_type": "markdown", "source": markup}, {"source": markup, "outputs": [{"data": {"text/html": markup}}]}]}).to_string());
    ana.write("a.svg", format!("<svg xmlns='http://www.w3.org/2000/svg' width='9' height='9' onload=\"{attack}\"><script>{attack}</script></svg>"));
    ana.ctl(&["sync", "-m", &markup]).ok();
    browser.sign_in(&world, &world.token("<b>cat</b>", &[]));
    let is_harmless = || {
        let active = "script:not([src='/page.js']), [onerror], b, a[href^=javascript], img:not([src^='/'])";
        browser.evaluate(&format!("document.title.endsWith('Workspaces') && !document.querySelector(\"{active}\")"))
            == true
    };
    browser.click_at("//a[contains(@href, 'onerror')]");
    browser.wait_for("<script>");
    assert!(is_harmless());
    wait_until("the picture shows", || browser.evaluate("document.querySelector('.prose img').naturalWidth") == 9);
    for route in [
        "files",
        "files/a.html",
        "edit/a.html",
        "files/a.svg",
        "history",
        "changes/2",
        "files/a.csv",
        "files/a.ipynb",
        "search?q=attacked",
        "conflicts",
        "raw/a.svg",
        "raw/a.html",
    ] {
        browser.open(&format!("{}/p/demo/{route}", world.url()));
        assert!(is_harmless(), "{route}");
    }
    assert_eq!(browser.complaints(), serde_json::json!([]));
}

#[test]
fn a_conflict_is_resolved_and_every_page_fits_a_phone() {
    let (Some(browser), world) = (Browser::start(), World::start()) else { return };
    let readme = "# Market study\n\nWhat we know about **heat pumps** in the Nordics. See the [summary](report/summary.md).\n\n| Country | Units | Growth |\n|---|---|---|\n| Norway | 151,000 | 4% |\n| Sweden | 196,000 | 9% |\n";
    let summary =
        |verdict: &str| format!("# Summary\n\nSales grew in both countries.\n\n{verdict}\n\nSources are in data/.\n");
    let ana = world.join_manual("ana");
    let agent = world
        .member("ana")
        .with("WS_TOKEN", &world.token("ana", &["--agent", "researcher"]))
        .with("WS_SETTLE", "1h")
        .attached();
    ana.write("README.md", readme);
    ana.write("report/summary.md", summary("No advice yet."));
    ana.ctl(&["sync", "-m", "Outline the study"]).ok();
    browser.sign_in(&world, &world.token("ben", &[]));
    browser.click("Timeline");
    browser.wait_for("Outline the study");
    agent.sync();
    ["norway", "sweden"].into_iter().for_each(|country| {
        agent.write(&format!("data/{country}.csv"), format!("year,units\n2026,{}\n", country.len()))
    });
    agent.write("sources/annual-report.pdf", noise(1, 2 << 20));
    agent.ctl(&["sync", "-m", "Collect the sales figures"]).ok();
    agent.write("report/summary.md", summary("Enter Sweden first."));
    ana.save("report/summary.md", summary("Enter Norway first."));
    agent.ctl(&["sync", "-m", "Draft the recommendation"]).ok();

    for route in ["history", "files", "files/data/norway.csv", "edit/README.md", "changes/3", "conflicts"] {
        browser.visit(route);
        browser.review(&route.replace(['/', '.'], "_"));
    }
    assert_ne!(browser.evaluate("getComputedStyle(document.body).backgroundColor"), "rgb(255, 255, 255)");

    browser.click_at("//div[@class='sides']/div[contains(., 'Sweden')]//button");
    browser.wait_for("No open conflicts");
    ana.wait_for("report/summary.md", summary("Enter Sweden first."));
    wait_until("the copy is gone", || ana.status()["conflicts"] == serde_json::json!([]));
}
