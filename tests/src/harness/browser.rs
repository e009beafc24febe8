//! Chromium, through its WebDriver.

use std::path::Path;

use base64::Engine;
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::world::isolated;
use super::{Daemon, Run, World, find_tool, has_tool, program, wait_until};

pub const ENTER: &str = "\u{e007}";
pub const TO_THE_END: &str = "\u{e009}\u{e010}\u{e000}";
pub const SELECT_ALL: &str = "\u{e009}a\u{e000}";
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    runtime: tokio::runtime::Runtime,
    http: reqwest::Client,
    session: String,
    _driver: Daemon,
    _home: TempDir,
}

/// With its port. It takes one that is free in IPv6, and gives up if another test has that one in IPv4.
fn start_driver(home: &Path, attempt: u32) -> Option<(Daemon, String)> {
    let log = home.join(format!("log{attempt}"));
    let mut driver = Daemon::start(
        isolated("chromedriver", home).arg("--port=0").env("TMPDIR", home).env("LC_ALL", "C.UTF-8"),
        &log,
    );
    let said = || std::fs::read_to_string(&log).unwrap_or_default();
    let port = || Some(said().split_once("successfully on port ")?.1.split_once('.')?.0.to_owned());
    wait_until("the driver listens or gives up", || port().is_some() || said().contains("Exiting"));
    if said().contains("port not available") {
        return None;
    }
    driver.wait_until("the driver listens", || port().is_some());
    Some((driver, port()?))
}

impl Browser {
    /// None if it is not installed.
    pub fn start() -> Option<Self> {
        if !has_tool("chromium") || !has_tool("chromedriver") {
            return None;
        }
        let home = tempfile::tempdir().unwrap();
        let (driver, port) = (0..10).find_map(|attempt| start_driver(home.path(), attempt)).expect("a port is free");
        let (runtime, session) = (
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
            format!("http://127.0.0.1:{port}/session"),
        );
        let mut browser =
            Self { runtime, http: ws_sidecar::lfs::api::client().unwrap(), session, _driver: driver, _home: home };
        let quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
        let mut arguments: Vec<_> = quiet.split(' ').collect();
        arguments.extend([
            "--window-size=1100,900",
            "--disable-dev-shm-usage",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*",
        ]);
        // Chromium will not start as root otherwise.
        arguments.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({"acceptInsecureCerts": true, "timeouts": {"implicit": 10_000}, "goog:chromeOptions": {"binary": find_tool("chromium"), "args": arguments}, "goog:loggingPrefs": {"browser": "ALL"}});
        let id = browser.post("", json!({"capabilities": {"alwaysMatch": options}}))["sessionId"].take();
        browser.session += &format!("/{}", id.as_str().unwrap());
        Some(browser)
    }

    fn call(&self, method: Method, route: &str, body: Value) -> Result<Value, String> {
        let request = self.http.request(method, format!("{}{route}", self.session)).json(&body);
        let reply = self.runtime.block_on(async { request.send().await?.json::<Value>().await });
        let value = reply.map_err(|error| error.to_string())?["value"].take();
        if value["error"].is_null() { Ok(value) } else { Err(value["message"].to_string()) }
    }

    #[track_caller]
    fn post(&self, route: &str, body: Value) -> Value {
        self.call(Method::POST, route, body).unwrap()
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    /// Leaves it on the files of the project `demo`.
    pub fn sign_in(&self, world: &World, token: &str) {
        self.open(world.command(program("wsctl")).env("WS_TOKEN", token).args(["web", "demo"]).run().ok().trim());
    }

    pub fn sign_in_as_admin(&self, world: &World) {
        self.open(world.ctl(&["web", "demo"]).ok().trim());
    }

    /// A page of the project `demo`.
    pub fn visit(&self, route: &str) {
        self.open(&format!("{}/p/demo/{route}", self.evaluate("location.origin").as_str().unwrap()));
    }

    pub fn back(&self) {
        self.post("/back", json!({}));
    }

    pub fn cookies(&self) -> Value {
        self.call(Method::GET, "/cookie", json!({})).unwrap()
    }

    pub fn forget_cookies(&self) {
        self.call(Method::DELETE, "/cookie", json!({})).unwrap();
    }

    pub fn turn_script_off(&self) {
        self.post(
            "/goog/cdp/execute",
            json!({"cmd": "Emulation.setScriptExecutionDisabled", "params": {"value": true}}),
        );
    }

    /// As a double click does: the first is on its way when the second is sent, and its answer is never shown.
    #[track_caller]
    pub fn send_twice(&self, label: &str) {
        let send = format!(
            "(button => (fetch(button.form.action, {{method: 'POST', body: new URLSearchParams(new FormData(button.form, button)), \
             keepalive: true}}), button.click(), true))([...document.querySelectorAll('button')].find(own => own.innerText == {label:?}))"
        );
        assert_eq!(self.evaluate(&send), true);
    }

    /// Each is a name and a text.
    pub fn drop_files(&self, files: &[(&str, &str)]) {
        self.evaluate(&format!(
            "(dataTransfer => ({}.forEach(([name, text]) => dataTransfer.items.add(new File([text], name))), \
             document.body.dispatchEvent(new DragEvent('drop', {{dataTransfer, bubbles: true, cancelable: true}}))))(new DataTransfer())",
            json!(files)
        ));
    }

    /// Checks that the page fits a desktop in the light and a phone in the dark, and leaves it wide and dark.
    #[track_caller]
    pub fn review(&self, name: &str) {
        for (width, height, scheme) in [(1100, 680, "light"), (360, 740, "dark")] {
            self.emulate(width, height, scheme);
            if let Some(folder) = std::env::var_os("WS_SCREENSHOTS") {
                self.screenshot(&Path::new(&folder).join(format!("{name}-{scheme}.png")));
            }
            assert_eq!(self.evaluate("document.documentElement.scrollWidth <= innerWidth"), true, "{name} at {width}");
        }
        self.emulate(1100, 900, "dark");
    }

    /// It runs beside the page, whatever the page's policy. `one` finds an element by its selector.
    pub fn evaluate(&self, expression: &str) -> Value {
        self.call(Method::POST, "/execute/sync", json!({"script": format!("const one = (selector) => document.querySelector(selector); return {expression}"), "args": []}))
            .unwrap_or_default()
    }

    pub fn text(&self) -> String {
        self.evaluate("document.body.innerText").as_str().unwrap_or_default().to_owned()
    }

    #[track_caller]
    pub fn wait_for(&self, words: &str) {
        wait_until(&format!("the page says {words:?}"), || self.text().contains(words));
    }

    #[track_caller]
    pub fn wait_for_all(&self, all: &[&str]) {
        all.iter().for_each(|words| self.wait_for(words));
    }

    #[track_caller]
    pub fn wait_until(&self, expression: &str) {
        wait_until(expression, || self.evaluate(expression) == true);
    }

    #[track_caller]
    fn element(&self, xpath: &str) -> String {
        format!(
            "/element/{}",
            self.post("/element", json!({"using": "xpath", "value": xpath}))[ELEMENT].as_str().unwrap()
        )
    }

    #[track_caller]
    pub fn click_at(&self, xpath: &str) {
        // A part of the page may renew itself between finding and clicking.
        wait_until(xpath, || match self.call(Method::POST, &format!("{}/click", self.element(xpath)), json!({})) {
            Err(error) if error.contains("stale element") => false,
            outcome => outcome.map(|_| true).unwrap(),
        });
    }

    /// The first link, button or menu whose text starts so.
    #[track_caller]
    pub fn click(&self, label: &str) {
        self.click_at(&format!(
            "//*[self::a or self::button or self::summary][starts-with(normalize-space(), '{label}')]"
        ));
    }

    #[track_caller]
    pub fn type_into(&self, name: &str, keys: &str) {
        self.type_at(&format!("//*[@name='{name}']"), keys);
    }

    #[track_caller]
    pub fn type_at(&self, xpath: &str, keys: &str) {
        self.post(&format!("{}/value", self.element(xpath)), json!({"text": keys}));
    }

    /// What the page's console was told since the last call.
    pub fn complaints(&self) -> Value {
        self.post("/se/log", json!({"type": "browser"}))
    }

    fn emulate(&self, width: u32, height: u32, scheme: &str) {
        let send = |command: &str, parameters| {
            self.post("/goog/cdp/execute", json!({"cmd": format!("Emulation.{command}"), "params": parameters}))
        };
        send(
            "setDeviceMetricsOverride",
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}),
        );
        send("setEmulatedMedia", json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}));
    }

    fn screenshot(&self, file: &Path) {
        let picture = self.post("/goog/cdp/execute", json!({"cmd": "Page.captureScreenshot", "params": {}}));
        std::fs::write(
            file,
            base64::engine::general_purpose::STANDARD.decode(picture["data"].as_str().unwrap()).unwrap(),
        )
        .unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the page\n{}", self.text());
        }
        self.call(Method::DELETE, "", json!({})).ok();
    }
}
