//! Chromium, through its WebDriver.

use std::path::Path;

use base64::Engine;
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::world::isolated;
use super::{Daemon, find_tool, has_tool, wait_until};

const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    runtime: tokio::runtime::Runtime,
    http: reqwest::Client,
    session: String,
    _driver: Daemon,
    _home: TempDir,
}

impl Browser {
    /// None if it is not installed.
    pub fn start() -> Option<Self> {
        if !has_tool("chromium") || !has_tool("chromedriver") {
            return None;
        }
        let home = tempfile::tempdir().unwrap();
        let mut driver = Daemon::start(
            isolated("chromedriver", home.path()).arg("--port=0").env("TMPDIR", home.path()).env("LC_ALL", "C.UTF-8"),
            &home.path().join("log"),
        );
        let port = || {
            std::fs::read_to_string(home.path().join("log"))
                .ok()?
                .split("successfully on port ")
                .nth(1)?
                .split_once('.')
                .map(|(port, _)| port.to_owned())
        };
        driver.wait_until("the driver listens", || port().is_some());
        let (runtime, session) = (
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
            format!("http://127.0.0.1:{}/session", port().unwrap()),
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
        let options = json!({"goog:chromeOptions": {"binary": find_tool("chromium"), "args": arguments}, "goog:loggingPrefs": {"browser": "ALL"}});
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

    /// It runs beside the page, whatever the page's policy.
    pub fn evaluate(&self, expression: &str) -> Value {
        self.call(Method::POST, "/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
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
    fn element(&self, xpath: &str) -> String {
        format!(
            "/element/{}",
            self.post("/element", json!({"using": "xpath", "value": xpath}))[ELEMENT].as_str().unwrap()
        )
    }

    #[track_caller]
    pub fn click_at(&self, xpath: &str) {
        self.post(&format!("{}/click", self.element(xpath)), json!({}));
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
        self.post(&format!("{}/value", self.element(&format!("//*[@name='{name}']"))), json!({"text": keys}));
    }

    /// What the page's console was told since the last call.
    pub fn complaints(&self) -> Value {
        self.post("/se/log", json!({"type": "browser"}))
    }

    pub fn emulate(&self, width: u32, height: u32, scheme: &str) {
        let send = |command: &str, parameters| {
            self.post("/goog/cdp/execute", json!({"cmd": format!("Emulation.{command}"), "params": parameters}))
        };
        send(
            "setDeviceMetricsOverride",
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}),
        );
        send("setEmulatedMedia", json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}));
    }

    pub fn screenshot(&self, file: &Path) {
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
