//! The web page as it is deployed: over TLS, behind a proxy, and on a fleet.

use ws_tests::harness::*;

use crate::ingress::documented_rules;

/// By a link, and by the form.
fn works_at(browser: &Browser, url: &str, link: &str, token: &str) {
    browser.open(&format!("{url}/sign-in{}", &link.trim()[link.find('?').unwrap()..]));
    browser.wait_for("Sign out");
    assert_eq!(browser.cookies()[0]["secure"], true);
    browser.click("Sign out");
    browser.wait_for("Sign in");
    browser.open(&format!("{url}/p/demo"));
    browser.type_into("token", &format!("{token}{ENTER}"));
    browser.wait_for("No files yet");
    assert_eq!(browser.cookies()[0]["secure"], true);
    browser.drop_files(&[("a.md", "Over TLS\n")]);
    browser.wait_for("Saved as change 1");
    browser.click("a.md");
    browser.click("Edit");
    browser.type_into("text", "Edited. ");
    browser.click("Save");
    browser.wait_for_all(&["Saved as change 2", "Edited."]);
}

#[test]
fn a_person_signs_in_and_saves_over_tls() {
    let (Some(browser), world) = (Browser::start(), World::start()) else { return };
    let (token, link) = (world.token("cat", &[]), world.ctl(&["web", "demo"]).ok());
    Authority::new(&world.path("ca")).issue(&[world.address.ip().to_string()], &world.path("."));
    world.kill_server();
    let mut serve = world.wsd(&["serve", "--tls-cert", "cert.pem", "--tls-key", "key.pem"]);
    let mut server = Daemon::start(&mut serve, &world.path("tls.log"));
    server.wait_until("it listens", || std::net::TcpStream::connect(world.address).is_ok());
    works_at(&browser, &format!("https://{}", world.address), &link, &token);
}

#[test]
fn a_person_signs_in_and_saves_behind_the_documented_nginx() {
    let (Some(browser), world) = (Browser::start(), World::start()) else { return };
    let Some(nginx) = Nginx::before(&world, "ssl http2", &documented_rules()) else { return };
    works_at(&browser, &nginx.url, &world.ctl(&["web", "demo"]).ok(), &world.token("cat", &[]));
}

#[test]
fn a_sign_in_expires_and_what_was_typed_is_kept() {
    let world = World::stopped().with("WSD_SIGN_IN_TTL", "5s").started();
    let cat = Visitor::signed_in(&world, &world.token("cat", &[]));
    wait_until("it has expired", || cat.get("/p/demo").status == 401);
    cat.post("/p/demo/new", &[("at", "0"), ("name", "a.md"), ("text", "long work")]).is(401, &["Sign in", "long work"]);
    assert_eq!(world.change(), 0);
}

#[test]
fn the_page_works_on_a_fleet_with_postgres_and_s3() {
    let Some(store) = S3::start(S3Kind::Minio) else { return };
    let Some(fleet) = Fleet::start(store.world()) else { return };
    let world = &fleet.world;
    fleet.start_one("parser-a");
    let (ana, cat) = (world.join_manual("ana"), Visitor::signed_in(world, &world.token("cat", &[])));
    let report = documents::pdf(&["Otters hold hands"]);
    for _ in 0..2 {
        assert!(cat.upload("/p/demo/upload", 0, "report.pdf", &report).is(303, &[]).header("location").ends_with("=1"));
    }
    assert!(ana.text("report.pdf").contains("Otters"));
    cat.get("/p/demo/files/report.pdf").is(200, &["Otters hold hands"]);
    cat.get("/p/demo/search?q=otters").is(200, &["report.pdf", "page 1"]);
    cat.get("/p/demo/raw/report.pdf").is(200, &["%PDF"]);
    cat.get("/p/demo/zip").is(200, &["report.pdf"]);
    ana.save("a.md", "a\n");
    cat.get("/p/demo/history").is(200, &["Attached now", "tag fresh"]);
    cat.post("/p/demo/changes/2", &[("at", "2")]).is(303, &[]);
    cat.get("/p/demo/history").is(200, &["reverted in change 3"]);

    let admin = Visitor::signed_in(world, fleet::ADMIN_TOKEN);
    let invited = admin.post("/people/demo/invite", &[("name", "eve"), ("role", "read")]);
    let link = format!("/invitation/{}", invited.body.split("/invitation/").nth(1).unwrap().split('"').next().unwrap());
    Visitor::new(world).post(&link, &[("attempt", &"a".repeat(32))]).is(200, &["Welcome, eve"]);
    assert_ne!(Visitor::new(world).post(&link, &[("attempt", &"b".repeat(32))]).status, 200);
    cat.post("/sign-out", &[]).is(303, &[]);
    cat.get("/p/demo").is(401, &["Sign in"]);
}
