//! Headless Chromium, driven over its DevTools pipe.

use crate::support::{Dir, need};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, ChildStdout, Stdio};

pub struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
    /// Uncaught errors, dialogs and requests, of which the page should have none.
    pub incidents: Vec<Value>,
}

impl Browser {
    /// Opens a page that lies in `dir`.
    pub fn open(dir: &Dir, page: &str) -> Browser {
        let chromium = need("chromium");
        let mut command = dir.program("sh");
        // Chromium reads commands from descriptor 3 and answers on 4.
        command.args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>chromium.log"#]);
        command.arg(chromium).args([
            "--headless",
            "--remote-debugging-pipe",
            "--window-size=1400,1000",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ]);
        command.arg(format!("--user-data-dir={}", dir.path(".profile").display()));
        // Its sandbox refuses to run as root.
        if dir.root().metadata().unwrap().uid() == 0 {
            command.arg("--no-sandbox");
        }
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut browser = Browser {
            replies: BufReader::new(process.stdout.take().unwrap()),
            process,
            session: None,
            calls: 0,
            incidents: Vec::new(),
        };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": tab["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Runtime", "Page", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.visit(&format!("file://{}", dir.path(page).display()));
        browser
    }

    /// Loads a page afresh, as someone does who was sent the link.
    pub fn visit(&mut self, url: &str) {
        for url in ["about:blank", url] {
            self.call("Page.navigate", json!({ "url": url }));
            self.eval("new Promise(done => document.readyState == 'complete' ? done() : onload = () => done())");
        }
        self.settle();
    }

    pub fn address(&mut self) -> String {
        self.eval("location.href").as_str().unwrap().to_owned()
    }

    /// Goes back one step within the page.
    pub fn back(&mut self) {
        self.eval("new Promise(done => { addEventListener('popstate', () => done()); history.back() })");
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let metrics = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", metrics);
        self.settle();
    }

    /// `light` or `dark`.
    pub fn prefer_scheme(&mut self, scheme: &str) {
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        self.call("Emulation.setEmulatedMedia", json!({ "features": features }));
        self.settle();
    }

    /// Presses and releases a key, named as in `KeyboardEvent.key`.
    pub fn press(&mut self, key: &str) {
        // The browser acts on Tab and Enter only if it is told their codes.
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            _ => (0, ""),
        };
        for (kind, text) in [("keyDown", text), ("keyUp", "")] {
            let event = json!({ "type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text });
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    /// Whether both ends of the first line of an element are in the window and not covered or scrolled away.
    pub fn can_see(&mut self, selector: &str) -> bool {
        self.eval(&format!(
            "{{ const target = document.querySelector({selector:?}), box = target.getClientRects()[0];
                const isAt = x => target.contains(document.elementFromPoint(x, box.y + box.height / 2));
                isAt(box.left + 3) && isAt(box.right - 3) }}"
        )) == true
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut request = json!({ "id": self.calls, "method": method, "params": params });
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        let requests = self.process.stdin.as_mut().unwrap();
        requests.write_all(format!("{request}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium quit during {method}");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{request}: {message}");
                return message["result"].take();
            }
            match message["method"].as_str() {
                // It would hold up every later call.
                Some("Page.javascriptDialogOpening") => panic!("the page opened a dialog"),
                Some("Runtime.exceptionThrown" | "Log.entryAdded") => self.incidents.push(message),
                Some("Network.requestWillBeSent") if message["params"]["type"] != "Document" => {
                    self.incidents.push(message);
                }
                _ => {}
            }
        }
    }

    pub fn eval(&mut self, script: &str) -> Value {
        let params = json!({ "expression": script, "returnByValue": true, "awaitPromise": true });
        let mut answer = self.call("Runtime.evaluate", params);
        assert!(answer["exceptionDetails"].is_null(), "{script}: {answer}");
        answer["result"]["value"].take()
    }

    /// Waits until the page has been drawn afresh.
    pub fn settle(&mut self) {
        self.eval("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))");
    }

    /// The text of each element that `selector` finds.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let script = format!("[...document.querySelectorAll({selector:?})].map(e => e.textContent)");
        serde_json::from_value(self.eval(&script)).unwrap()
    }

    pub fn text(&mut self, selector: &str) -> String {
        self.texts(selector).concat()
    }

    /// Sends a mouse event to a point of an element, given in shares of its width and height.
    pub fn mouse(&mut self, kind: &str, selector: &str, point: (f64, f64)) {
        self.nth_mouse(1, kind, selector, point);
    }

    /// The same for the first or second click of a double click.
    fn nth_mouse(&mut self, click: u32, kind: &str, selector: &str, (across, down): (f64, f64)) {
        let mut event = self.eval(&format!(
            "{{ const box = document.querySelector({selector:?}).getBoundingClientRect();
                ({{ x: box.x + box.width * {across}, y: box.y + box.height * {down},
                   type: {kind:?}, button: 'left', clickCount: {click} }}) }}"
        ));
        self.call("Input.dispatchMouseEvent", event.take());
    }

    pub fn click_at(&mut self, selector: &str, point: (f64, f64)) {
        self.mouse("mousePressed", selector, point);
        self.mouse("mouseReleased", selector, point);
    }

    pub fn double_click_at(&mut self, selector: &str, point: (f64, f64)) {
        self.click_at(selector, point);
        self.nth_mouse(2, "mousePressed", selector, point);
        self.nth_mouse(2, "mouseReleased", selector, point);
    }

    pub fn click(&mut self, selector: &str) {
        self.click_at(selector, (0.5, 0.5));
    }

    /// Types over what the search box holds.
    pub fn search(&mut self, text: &str) {
        self.eval("{ const box = document.querySelector('#search'); box.focus(); box.select() }");
        self.call("Input.insertText", json!({ "text": text }));
    }

    /// Picks the option at this place of a drop-down list.
    pub fn choose(&mut self, selector: &str, place: usize) {
        self.eval(&format!(
            "{{ const list = document.querySelector({selector:?});
                list.selectedIndex = {place}; list.dispatchEvent(new Event('input')) }}"
        ));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Waiting closes the pipe first, and that makes Chromium quit with all its processes.
        let _ = self.process.wait();
    }
}
