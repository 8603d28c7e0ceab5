//! A kubeconfig's `exec` helper. kube would run it with no time-out, and keep a token that has no expiry for ever.

use std::{io::IsTerminal, process::Stdio, sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use hodei_k8s_core::{object::timestamp, text::quoted, value::duration};
use http::{Request, Response, StatusCode};
use jiff::{SignedDuration, Timestamp};
use kube::{
    Client, Config,
    client::Body,
    config::{ExecConfig, ExecInteractiveMode},
};
use serde_json::{Value, json};
use tokio::{process::Command, sync::Mutex, time::Instant};

/// For a person who is asked to log in.
const LOGIN_TIME: Duration = Duration::from_mins(5);
/// How long before their expiry credentials are renewed.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);
/// The helper is run no more often than this.
const PAUSE: Duration = Duration::from_secs(1);

/// It never quotes the helper's output.
#[derive(Debug, thiserror::Error)]
#[error("its credential helper {0}")]
pub(crate) struct HelperError(String);

/// A client with one run's credentials, and when they expire.
type Session = Arc<(Client, Option<Timestamp>)>;

struct Helper {
    config: Config,
    timeout: Duration,
    /// With the time of the last try to renew it.
    session: Mutex<(Session, Option<Instant>)>,
}

/// The `status` of the helper's answer.
async fn run(exec: &ExecConfig, may_ask: bool, timeout: Duration) -> Result<Value, HelperError> {
    let program = exec.command.as_deref().unwrap_or_default();
    let failed = |what: &str| HelperError(format!("{} {what}", quoted(program)));
    let is_interactive = may_ask
        && exec.interactive_mode != Some(ExecInteractiveMode::Never)
        && std::io::stdin().is_terminal();
    let mut question = json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": {"interactive": is_interactive}});
    exec.cluster
        .iter()
        .filter(|_| exec.provide_cluster_info)
        .for_each(|it| question["spec"]["cluster"] = json!(it));
    let terminal = || if is_interactive { Stdio::inherit() } else { Stdio::null() };
    let child = Command::new(program)
        .args(exec.args.iter().flatten())
        .envs(
            exec.env.iter().flatten().filter_map(|variable| variable.get("name").zip(variable.get("value"))),
        )
        .env("KUBERNETES_EXEC_INFO", question.to_string())
        .stdin(terminal())
        .stderr(terminal())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn();
    let child = child.map_err(|error| failed(&format!("can't be run: {error}")))?;
    let timeout = if is_interactive { LOGIN_TIME } else { timeout };
    let late = |_| {
        failed(&format!("didn't answer within {}: log in, or raise `api.timeout`", duration::print(timeout)))
    };
    let output = tokio::time::timeout(timeout, child.wait_with_output()).await.map_err(late)?;
    let answer = output.ok().filter(|output| output.status.success());
    let answer = answer.and_then(|output| hodei_k8s_core::yaml::read::<Value>(&output.stdout).ok());
    let status = answer.and_then(|answer| answer.get("status").filter(|status| status.is_object()).cloned());
    status.ok_or_else(|| failed("gave no credentials: `kubectl get pods` shows why"))
}

async fn open(config: &Config, may_ask: bool, timeout: Duration) -> kube::Result<Session> {
    let mut config = config.clone();
    let auth = &mut config.auth_info;
    let Some(exec) = auth.exec.take() else { return Ok((config.try_into()?, None).into()) };
    let status = run(&exec, may_ask, timeout).await.map_err(|error| kube::Error::Service(error.into()))?;
    auth.token = status["token"].as_str().map(Into::into);
    if let Some((certificate, key)) =
        status["clientCertificateData"].as_str().zip(status["clientKeyData"].as_str())
    {
        auth.client_certificate_data = Some(STANDARD.encode(certificate));
        auth.client_key_data = Some(STANDARD.encode(key).into());
    }
    Ok((config.try_into()?, timestamp(&status["expirationTimestamp"])).into())
}

impl Helper {
    /// The current session, after renewing it if it expires or is the one that was `refused`.
    async fn session(&self, refused: Option<&Session>) -> kube::Result<Session> {
        let (current, renewed_at) = &mut *self.session.lock().await;
        let left =
            current.1.map(|expiry| expiry.duration_since(Timestamp::now())).unwrap_or(SignedDuration::MAX);
        let is_refused = refused.is_some_and(|it| Arc::ptr_eq(it, current));
        if (is_refused || left < MARGIN) && renewed_at.is_none_or(|at| at.elapsed() >= PAUSE) {
            let renewed = open(&self.config, false, self.timeout).await;
            *renewed_at = Some(Instant::now());
            match renewed {
                // They still work.
                Err(_) if !is_refused && left.is_positive() => {}
                renewed => *current = renewed?,
            }
        }
        Ok(current.clone())
    }

    async fn send(self: Arc<Self>, request: Request<Body>) -> kube::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await?;
        let request = || Request::from_parts(head.clone(), body.clone().into());
        let first = self.session(None).await?;
        let reply = first.0.send(request()).await?;
        if reply.status() != StatusCode::UNAUTHORIZED {
            return Ok(reply);
        }
        match self.session(Some(&first)).await? {
            same if Arc::ptr_eq(&same, &first) => Ok(reply),
            renewed => renewed.0.send(request()).await,
        }
    }
}

/// A client that gets its credentials from the helper in `config`. A run of it may take `timeout`.
pub(crate) async fn client(config: Config, timeout: Duration) -> kube::Result<Client> {
    let (session, namespace) = (open(&config, true, timeout).await?, config.default_namespace.clone());
    let helper = Arc::new(Helper { config, timeout, session: Mutex::new((session, None)) });
    Ok(Client::new(tower::service_fn(move |request| helper.clone().send(request)), namespace))
}
