//! A real Chromium, driven through WebDriver.

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Child,
};

use crate::support::{Api, command, http_client, soon, until};

pub struct Browser {
    session: Api,
    driver: Child,
    _profile: tempfile::TempDir,
}

impl Browser {
    pub async fn start() -> Self {
        // In a group of its own, so that the browser goes with it.
        let mut driver = command("chromedriver", &["--port=0"]).process_group(0).spawn().unwrap();
        let mut lines = BufReader::new(driver.stdout.take().unwrap()).lines();
        let port = loop {
            let line = soon("chromedriver", lines.next_line()).await.unwrap().expect("it ended");
            if let Some((_, port)) = line.split_once("successfully on port ") {
                break port.trim_end_matches('.').to_owned();
            }
        };
        let mut errors = driver.stderr.take().unwrap();
        tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
        tokio::spawn(async move { tokio::io::copy(&mut errors, &mut tokio::io::sink()).await });
        let profile = tempfile::tempdir().unwrap();
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
            --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server --window-size=1200,900";
        let mut arguments: Vec<_> = flags.split(' ').map(str::to_owned).collect();
        arguments.push(format!("--user-data-dir={}", profile.path().display()));
        arguments.extend(rustix::process::getuid().is_root().then(|| "--no-sandbox".into()));
        let wanted =
            json!({"goog:chromeOptions": {"args": arguments}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let mut session = Api {
            url: format!("http://127.0.0.1:{port}/session"),
            token: None,
            client: http_client().build().unwrap(),
        };
        let made =
            session.client.post(&session.url).json(&json!({"capabilities": {"alwaysMatch": wanted}})).send();
        let made: Value = soon("Chromium", made).await.unwrap().json().await.unwrap();
        session.url +=
            &format!("/{}", made["value"]["sessionId"].as_str().unwrap_or_else(|| panic!("{made}")));
        Self { session, driver, _profile: profile }
    }

    pub async fn ask(&self, path: &str, body: Value) -> Value {
        self.session.ok(&format!("POST {path}"), body).await["value"].take()
    }

    pub async fn open(&self, url: &str) {
        self.ask("/url", json!({"url": url})).await;
    }

    pub async fn evaluate(&self, expression: &str) -> Value {
        self.ask("/execute/sync", json!({"script": format!("return {expression}"), "args": []})).await
    }

    /// Waits until the page shows all of `parts`, and returns its text.
    pub async fn shows(&self, parts: &[&str]) -> String {
        let (mut text, script) =
            (String::new(), json!({"script": "return document.body.innerText", "args": []}));
        until(&format!("the page to show {parts:?}"), async || {
            // This fails while the page is being loaded again.
            let (_, reply) = self.session.call("POST /execute/sync", script.clone()).await;
            let now = reply["value"].as_str().unwrap_or_default();
            if now != text {
                text = now.to_owned();
                println!("{text}\n");
            }
            parts.iter().all(|part| text.contains(part))
        })
        .await;
        text
    }

    /// Types into whatever has the focus. A newline is Enter.
    pub async fn press(&self, keys: &str) {
        let keys = keys.replace('\n', "\u{e007}");
        let actions: Vec<_> = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})))
            .collect();
        self.ask("/actions", json!({"actions": [{"type": "key", "id": "keyboard", "actions": actions}]}))
            .await;
    }

    /// Follows the link, or presses the button, that has this text, with the keyboard.
    pub async fn choose(&self, text: &str) {
        let all = "[...document.querySelectorAll('main a, main button, header a')]";
        self.evaluate(&format!("{all}.findLast(it => it.textContent === {}).focus()", json!(text))).await;
        self.press("\n").await;
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let group = self.driver.id().and_then(|id| rustix::process::Pid::from_raw(id.cast_signed()));
        group.map(|group| rustix::process::kill_process_group(group, rustix::process::Signal::KILL));
    }
}
