//! Headless Chromium, driven over WebDriver.

use std::path::Path;

use reqwest::Method;
use reqwest::blocking::Client;

use crate::fixture::*;

/// WebDriver's codes for keys.
pub mod keys {
    pub const TAB: &str = "\u{e004}";
    pub const ENTER: &str = "\u{e007}";
    pub const PAGE_DOWN: &str = "\u{e00f}";
    pub const RIGHT: &str = "\u{e014}";
}

pub struct Browser {
    http: Client,
    session: String,
    _driver: Process,
}

impl Browser {
    pub fn start(folder: &Path) -> Self {
        let port = free_port().unwrap();
        let mut driver = system_command("chromedriver").unwrap();
        let mut driver = Process::start(
            driver.arg(format!("--port={port}")).env("HOME", folder).env("TMPDIR", folder),
            &folder.join("driver.log"),
        )
        .unwrap();
        await_port(&mut driver, port);
        let mut flags = Vec::from_iter(
            "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update \
             --disable-sync --disable-dev-shm-usage --no-proxy-server --window-size=1280,900".split(' '),
        );
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({"binary": system_program("chromium").unwrap(), "args": flags});
        let wishes = json!({"acceptInsecureCerts": true, "goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "ALL"}});
        let http = Client::builder().no_proxy().timeout(None).build().unwrap();
        let mut browser = Self { http, session: format!("http://127.0.0.1:{port}/session"), _driver: driver };
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": wishes}}));
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let (code, mut reply) =
            answer(self.http.request(Method::POST, format!("{}{path}", self.session)).body(body.to_string()));
        assert_eq!(code, 200, "{reply}");
        reply["value"].take()
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// They go to whatever has the focus.
    pub fn press(&self, keys: &str) {
        let strokes = Vec::from_iter(
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}))),
        );
        self.post("/actions", json!({"actions": [{"type": "key", "id": "keyboard", "actions": strokes}]}));
    }

    /// Presses Tab until an element that this selects has the focus.
    #[track_caller]
    pub fn tab_to(&self, selector: &str) {
        let is_there =
            || self.evaluate(&format!("document.activeElement.matches({})", json!(selector))) == true;
        assert!(
            (0..40).any(|_| is_there() || {
                self.press(keys::TAB);
                false
            }),
            "Tab does not reach {selector}"
        );
    }

    /// At so many pixels from the element's top left corner.
    #[track_caller]
    pub fn click(&self, selector: &str, offset: i32) {
        let element = format!("document.querySelector({})", json!(selector));
        let place = self.evaluate(&format!(
            "({element}.scrollIntoView({{block: 'center'}}), {element}.getBoundingClientRect())"
        ));
        let [x, y] = ["x", "y"].map(|axis| place[axis].as_f64().unwrap() as i32 + offset);
        let steps = json!([{"type": "pointerMove", "x": x, "y": y}, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]);
        self.post("/actions", json!({"actions": [{"type": "pointer", "id": "mouse", "actions": steps}]}));
    }

    /// Waits until what an element shows has all these parts, with any white space as one space, and returns that.
    #[track_caller]
    pub fn await_text(&self, selector: &str, parts: &[&str]) -> String {
        let found = eventually(|| {
            let text = self.evaluate(&format!("[...document.querySelectorAll({})].filter(it => it.checkVisibility()).map(it => it.innerText).join(' ')", json!(selector)));
            let text = Vec::from_iter(text.as_str().unwrap().split_whitespace()).join(" ");
            ensure!(
                parts.iter().all(|part| text.contains(part)),
                "{parts:?} are not all in {selector}: {text}\n{}",
                self.evaluate("document.body.innerText")
            );
            Ok(text)
        });
        found.unwrap()
    }

    /// Scripts' errors, and what the page's policy has refused.
    pub fn complaints(&self) -> Vec<Value> {
        let log = self.post("/se/log", json!({"type": "browser"}));
        log.as_array()
            .unwrap()
            .iter()
            .filter(|entry| entry["level"] == "SEVERE" && entry["source"] != "network")
            .cloned()
            .collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.http.delete(&self.session).send();
    }
}
