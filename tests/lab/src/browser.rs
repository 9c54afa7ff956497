//! Headless Chromium, driven over its DevTools protocol.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::WebSocketStream;

use crate::process::{self, Server, Signal};
use crate::{http, wait};

const FLAGS: [&str; 11] = [
    "--headless",
    // The sandbox refuses to run as root, and the only pages are our own.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--hide-scrollbars",
    "--no-first-run",
    "--remote-debugging-port=0",
    // Nothing but loopback can be reached.
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/// One tab.
pub struct Browser {
    socket: WebSocketStream<TcpStream>,
    calls: u64,
    /// Script errors and refusals by the page's security policy, so far.
    pub complaints: Vec<String>,
    /// The address of every request, so far.
    pub requests: Vec<String>,
    _chromium: Server,
}

impl Browser {
    pub async fn start() -> Self {
        let folder = process::scratch();
        let mut command = process::command("chromium");
        command.args(FLAGS).arg(format!("--user-data-dir={}", folder.path().display()));
        command.arg("about:blank").env("HOME", folder.path());
        let mut chromium = Server::spawn(command, folder);
        // So that it ends its own children.
        chromium.stop_signal = Signal::TERM;
        let (address, tab) = chromium.ready(async |server| find_tab(server.folder()).await).await;
        let stream = TcpStream::connect(address).await.expect("connect to Chromium");
        let (socket, _) = tokio_tungstenite::client_async(tab, stream).await.expect("open the tab");
        let mut browser =
            Self { socket, calls: 0, complaints: vec![], requests: vec![], _chromium: chromium };
        for domain in ["Log.enable", "Runtime.enable", "Network.enable"] {
            browser.call(domain, json!({})).await;
        }
        browser
    }

    pub async fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let call = json!({"id": self.calls, "method": method, "params": params});
        self.socket.send(call.to_string().into()).await.expect("write to Chromium");
        loop {
            let next = tokio::time::timeout(wait::PATIENCE, self.socket.next()).await;
            let next = next.expect("a reply in time").expect("an open tab").expect("a message");
            let mut message: Value = serde_json::from_slice(&next.into_data()).expect("JSON");
            let event = &message["params"];
            match message["method"].as_str() {
                Some("Runtime.exceptionThrown") => self.complaints.push(event.to_string()),
                Some("Log.entryAdded") if event["entry"]["source"] == "security" => {
                    self.complaints.push(event.to_string());
                }
                Some("Network.requestWillBeSent") => {
                    self.requests.extend(event["request"]["url"].as_str().map(str::to_owned));
                }
                _ if message["id"] == self.calls => return message["result"].take(),
                _ => {}
            }
        }
    }

    pub async fn open(&mut self, url: &str) {
        self.navigate(&format!("location = {}", json!(url))).await;
    }

    /// Runs a script that leaves the page, such as a click on a link, and waits for the next page.
    pub async fn navigate(&mut self, script: &str) {
        self.eval(&format!("window.left = true; {script}")).await;
        self.until("!window.left && document.readyState == 'complete'").await;
    }

    /// The expression's value; null if it throws.
    pub async fn eval(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        self.call("Runtime.evaluate", params).await["result"]["value"].take()
    }

    pub async fn until(&mut self, condition: &str) {
        wait::until(condition, async || match self.eval(condition).await {
            Value::Bool(true) => Ok(()),
            _ => Err(self.eval("document.body.innerText").await.to_string()),
        })
        .await;
    }

    /// The visible text of each element that matches.
    pub async fn texts(&mut self, selector: &str) -> Vec<String> {
        let script =
            format!("[...document.querySelectorAll({})].map(e => e.innerText)", json!(selector));
        serde_json::from_value(self.eval(&script).await).expect("a list of texts")
    }

    /// `scheme` is `light` or `dark`.
    pub async fn emulate(&mut self, width: u32, height: u32, scheme: &str) {
        let screen = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600});
        self.call("Emulation.setDeviceMetricsOverride", screen).await;
        let media = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.call("Emulation.setEmulatedMedia", media).await;
    }

    pub async fn screenshot(&mut self, path: &Path) {
        let shot = self.call("Page.captureScreenshot", json!({})).await;
        let png =
            BASE64_STANDARD.decode(shot["data"].as_str().expect("a picture")).expect("base64");
        std::fs::write(path, png).expect("write the picture");
    }
}

/// Chromium's address, and its tab's WebSocket.
async fn find_tab(profile: &Path) -> Result<(String, String), String> {
    let announced = std::fs::read_to_string(profile.join("DevToolsActivePort")).unwrap_or_default();
    let address = format!("127.0.0.1:{}", announced.split_once('\n').ok_or("no port yet")?.0);
    let targets = http::get(&format!("http://{address}/json")).await?;
    let targets: Vec<Value> = serde_json::from_str(&targets).map_err(|error| error.to_string())?;
    let tab = targets.iter().find(|target| target["type"] == "page").ok_or("no tab yet")?;
    Ok((address, tab["webSocketDebuggerUrl"].as_str().ok_or("no socket")?.to_owned()))
}
