//! `hodei-k8s serve` as a process, and its callers.

use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::{World, built, command, kubectl, soon, source, until};

pub struct Served {
    pub api: Api,
    process: Child,
    log: Arc<Mutex<String>>,
}

#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub token: Option<String>,
    pub client: reqwest::Client,
}

pub fn http_client() -> reqwest::ClientBuilder {
    hodei_k8s_registry::choose_cryptography();
    reqwest::Client::builder().no_proxy()
}

impl World {
    /// The settings of replicas that have a control namespace of their own.
    pub async fn with_standbys(&self, lease: &str) -> Value {
        let control = format!("{}-control", self.namespace);
        kubectl(&["create", "namespace", &control], "").await;
        let role = std::fs::read_to_string(source("deploy/standbys.yaml")).unwrap();
        let role =
            role.replace("standbys, namespace: hodei-system", &format!("standbys, namespace: {control}"));
        kubectl(&["apply", "-f", "-"], &role).await;
        let client = hodei_test_rig::client_from(&self.kubeconfig).await.unwrap();
        let path = format!("/api/v1/namespaces/{control}/configmaps");
        until("the role to apply", async || super::call(&client, "GET", &path, Value::Null).await.is_ok())
            .await;
        json!({"controlNamespace": control, "highAvailability": {"leaseDuration": lease}})
    }

    /// Serves the configuration that was last written.
    pub async fn serve(&self, options: &[&str]) -> Served {
        self.serve_under("", options).await
    }

    /// The command, under the limits that these lines of shell set.
    pub fn hodei_under(&self, limits: &str, arguments: &[&str]) -> Command {
        let mut shell = command("sh", &["-ec", &format!("{limits}\nexec \"$0\" \"$@\" -c hodei.yaml")]);
        shell.arg(built("hodei-k8s")).args(arguments).current_dir(self.folder.path());
        shell
    }

    pub async fn serve_under(&self, limits: &str, options: &[&str]) -> Served {
        let mut serve = self.hodei_under(limits, &["serve", "--listen=127.0.0.1:0", "--log-format=json"]);
        let mut process = serve.args(options).spawn().unwrap();
        let (mut lines, log) =
            (BufReader::new(process.stderr.take().unwrap()).lines(), Arc::<Mutex<String>>::default());
        let url = loop {
            let line = soon("the port to open", lines.next_line()).await.unwrap().expect("it ended");
            let entry: Value = serde_json::from_str(&line).expect(&line);
            if let Some(url) = entry["message"].as_str().unwrap().strip_prefix("listening on ") {
                break url.to_owned();
            }
            *log.lock().unwrap() += &(line + "\n");
        };
        let own = log.clone();
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                *own.lock().unwrap() += &(line + "\n");
            }
        });
        Served { api: Api { url, token: None, client: http_client().build().unwrap() }, process, log }
    }
}

impl Served {
    pub fn pid(&self) -> u32 {
        self.process.id().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.pid().cast_signed()).unwrap(), signal).unwrap();
    }

    pub async fn exit_code(&mut self) -> Option<i32> {
        soon("the service to end", self.process.wait()).await.unwrap().code()
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub async fn await_lead(&self, leads: bool) {
        until("the lead to change", async || {
            self.api.ok("GET /v1/status", Value::Null).await["leader"] == leads
        })
        .await;
    }
}

/// The first sample of a metric, given without its prefix.
pub fn gauge(metrics: &str, name: &str) -> f64 {
    let line = metrics.lines().find(|line| !line.starts_with('#') && line.contains(&format!("_{name}{{")));
    line.and_then(|line| line.rsplit(' ').next()?.parse().ok()).expect(name)
}

impl Api {
    /// `line` is a method and a path. One with no leading slash is below `/v1/tenants/`.
    pub fn request(&self, line: &str, body: &Value) -> reqwest::RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        let root = if path.starts_with('/') { "" } else { "/v1/tenants/" };
        let mut request = self.client.request(method.parse().unwrap(), format!("{}{root}{path}", self.url));
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        if body.is_null() { request } else { request.json(body) }
    }

    /// The status, and the body as JSON or else as text.
    pub async fn call(&self, line: &str, body: Value) -> (u16, Value) {
        let reply = soon(line, self.request(line, &body).send()).await.unwrap();
        let (status, text) = (reply.status().as_u16(), soon(line, reply.text()).await.unwrap());
        (status, serde_json::from_str(&text).unwrap_or(text.into()))
    }

    pub async fn ok(&self, line: &str, body: Value) -> Value {
        let (status, reply) = self.call(line, body).await;
        assert!(status < 300, "{line}: {reply}");
        reply
    }

    /// The status and the problem's kind, such as `404 NotFound`.
    pub async fn refusal(&self, line: &str, body: Value) -> String {
        let (status, problem) = self.call(line, body).await;
        format!("{status} {}", problem["kind"].as_str().unwrap_or("and no problem"))
    }
}
