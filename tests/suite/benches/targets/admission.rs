//! Pods that come through the webhook, beside pods that come through one that does nothing.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http_body_util::{BodyExt, Full};
use hyper::{
    Request, Response,
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::{Row, Target::*, support::*, timing::*};

const IN_TURN: usize = 1000;

async fn allow(request: Request<Incoming>, fixed: Value) -> Result<Response<Full<Bytes>>, Infallible> {
    let review: Value = serde_json::from_slice(&request.collect().await.unwrap().to_bytes()).unwrap();
    let response = merged(fixed, json!({"uid": review["request"]["uid"], "allowed": true}));
    let answer = json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response});
    Ok(Response::builder()
        .header("content-type", "application/json")
        .body(answer.to_string().into())
        .unwrap())
}

/// Serves a webhook that gives every pod of the world's a `fixed` answer. With none, its configuration is the plainest possible.
async fn idle_webhook(world: &World, fixed: Value) {
    world.write_config(json!({}), &[]);
    world.make_certificate("tls").await;
    let [chain, key] = ["tls.crt", "tls.key"].map(|name| world.folder.path().join(name));
    let config = rustls::ServerConfig::builder_with_provider(hodei_k8s_registry::choose_cryptography())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let config = config.with_single_cert(
        vec![CertificateDer::from_pem_file(chain).unwrap()],
        PrivateKeyDer::from_pem_file(key).unwrap(),
    );
    let tls = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = TcpListener::bind((variable("HOST_IP"), 0)).await.unwrap();
    let (url, (called, mut calls)) =
        (format!("https://{}", listener.local_addr().unwrap()), tokio::sync::mpsc::unbounded_channel());
    let is_idle = fixed.is_null();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            let stream = TokioIo::new(tls.accept(stream).await.unwrap());
            let fixed = fixed.clone();
            tokio::spawn(
                http1::Builder::new()
                    .serve_connection(stream, service_fn(move |request| allow(request, fixed.clone()))),
            );
            let _ = called.send(());
        }
    });
    let mut mutating = world.webhook_manifests(&url, ["tls.crt", "tls.crt"]).await["items"][0].take();
    if is_idle {
        mutating["webhooks"] =
            json!([merged(mutating["webhooks"][0].take(), json!({"objectSelector": null}))]);
    }
    world.apply(&[mutating]).await;
    kubectl(&["label", "namespace", &world.namespace, "hodei.io/admission=enforce"], "").await;
    until("a call", async || {
        let _ = world.call("POST", "pods?dryRun=All", plain_pod("a", json!({}))).await;
        calls.try_recv().is_ok()
    })
    .await;
}

/// The median time to create a pod in each world, where they take turns in random order.
async fn creation_times<const N: usize>(worlds: [&World; N]) -> [Duration; N] {
    let (mut times, mut order, mut random) =
        (worlds.map(|_| Vec::new()), Vec::from_iter(0..N), fastrand::Rng::with_seed(1));
    for number in 0..IN_TURN {
        random.shuffle(&mut order);
        for &kind in &order {
            // No scheduler takes it, and what follows a reply mustn't count against the next create.
            let pod = plain_pod(&format!("pod-{number}"), json!({"spec": {"schedulerName": "nobody"}}));
            tokio::time::sleep(Duration::from_millis(5)).await;
            times[kind].push(timed(async { worlds[kind].call("POST", "pods", pod).await.unwrap() }).await);
        }
    }
    for world in worlds {
        world.call("DELETE", "pods", Value::Null).await.unwrap();
    }
    times.map(|mut times| percentile(&mut times, 50))
}

/// How long the service has taken over a review, from its parsed form to its verdict. It has had exactly these `reviews`.
async fn mean_review(served: &Served, reviews: usize) -> Duration {
    let metrics = served.api.ok("GET /metrics", Value::Null).await;
    let [sum, count] = ["sum", "count"]
        .map(|part| gauge(metrics.as_str().unwrap(), &format!("admission_duration_seconds_{part}")));
    assert_eq!(count, reviews as f64);
    Duration::from_secs_f64(sum / count)
}

const VALIDATIONS: [&str; 16] = [
    "!has(object.spec.hostNetwork) || !object.spec.hostNetwork",
    "!has(object.spec.hostPID) || !object.spec.hostPID",
    "object.spec.?volumes.orValue([]).all(v, !has(v.hostPath))",
    "object.spec.containers.all(c, !c.?securityContext.privileged.orValue(false))",
    "object.spec.containers.all(c, !c.image.endsWith(':latest'))",
    "object.spec.containers.all(c, c.image.matches('^[a-z0-9./-]+:[a-zA-Z0-9._-]+$'))",
    "object.spec.containers.all(c, c.?ports.orValue([]).all(p, !has(p.hostPort)))",
    "object.spec.containers.all(c, !c.?env.orValue([]).exists(e, e.name.contains('PASSWORD')))",
    "object.spec.containers.all(c, quantity(c.resources.?limits.memory.orValue('1Gi')).isLessThan(quantity('64Gi')))",
    "object.spec.containers.all(c, sets.contains(['NET_BIND_SERVICE'], c.?securityContext.capabilities.add.orValue([])))",
    "size(object.spec.containers) <= 8",
    "object.spec.restartPolicy in ['Never', 'OnFailure']",
    "object.spec.?activeDeadlineSeconds.orValue(0) <= 86400",
    "object.metadata.?labels.team.orValue('none') != 'unknown'",
    "!object.metadata.name.startsWith('kube-')",
    "object.spec.?securityContext.runAsUser.orValue(1) != 0",
];

/// The same rules in `stock:cel`, and in the API server's own policies.
pub async fn cel() -> Vec<Row> {
    let [own, idle, none, native] =
        [World::new().await, World::new().await, World::new().await, World::new().await];
    let label = "Object{metadata: Object.metadata{labels: {'size': string(size(object.spec.containers))}}}";
    let mutations = json!({"mutations": [{"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": label}}]});
    let validations = json!({"validations": VALIDATIONS.map(|expression| json!({"expression": expression}))});
    let policies =
        [&mutations, &validations].map(|spec| native.admission_policy("rules", spec.clone(), json!({})));
    native.apply(policies.as_flattened()).await;
    let documents =
        [many_tenants(TENANTS, json!({})), vec![stock("cel", "default", merged(mutations, validations))]];
    let served = own.webhook("enforce", &documents.concat()).await;
    idle_webhook(&idle, Value::Null).await;
    for world in [&own, &native] {
        let create = async |name| world.call("POST", "pods?dryRun=All", plain_pod(name, json!({}))).await;
        until("the rules to apply", async || {
            create("kube-a").await.is_err()
                && create("a").await.is_ok_and(|pod| pod["metadata"]["labels"]["size"] == "1")
        })
        .await;
    }
    let [own, idle, none, native] = creation_times([&own, &idle, &none, &native]).await;
    let inside = mean_review(&served, IN_TURN).await;
    let detail = format!(
        "{own:.2?} against {idle:.2?}, with no webhook {none:.2?}, with the API server's own CEL {native:.2?}; the review's own mean is {inside:.2?}"
    );
    vec![Row::new(
        "a pod through stock:cel, to an idle webhook",
        (own.div_duration_f64(idle), "×"),
        AtMost(1.5),
        detail,
    )]
}

pub async fn measure() -> Vec<Row> {
    let [own, idle, none, replaying] =
        [World::new().await, World::new().await, World::new().await, World::new().await];
    let documents = [
        tenant("default", json!({"limits": {"images": ["mirror.example/*"]}})),
        stock("registry-mirror", "default", json!({"mirrors": {"docker.io": "mirror.example"}})),
        stock("harden", "default", json!({})),
        stock("patch", "default", json!({"pod": {"metadata": {"annotations": {"owner": "platform"}}}})),
    ];
    let served = own.webhook("enforce", &[&many_tenants(TENANTS, json!({})), &documents[..]].concat()).await;
    idle_webhook(&idle, Value::Null).await;
    // This one tells the API server's share of the cost from ours.
    let mut pod = none.call("POST", "pods?dryRun=All", plain_pod("a", json!({}))).await.unwrap();
    pod["metadata"]["namespace"] = own.namespace.as_str().into();
    let url = own.enforcing_url(&served, "secret").await;
    let answer = served.api.client.post(url).json(&review(&own.namespace, &pod)).send().await.unwrap();
    let answer = answer.json::<Value>().await.unwrap()["response"].take();
    assert!(answer["patch"].is_string());
    idle_webhook(&replaying, answer).await;
    let [own_time, idle_time, none_time, replaying_time] =
        creation_times([&own, &idle, &none, &replaying]).await;
    let inside = mean_review(&served, IN_TURN + 1).await;
    let (own, idle, none, replaying) = (own_time, idle_time, none_time, replaying_time);
    let detail = format!(
        "{own:.2?} against {idle:.2?}, with no webhook {none:.2?}, with our patch at no cost {replaying:.2?}; the review's own mean is {inside:.2?}"
    );
    vec![Row::new(
        "a pod through the webhook, to one that does nothing",
        (own.div_duration_f64(idle), "×"),
        AtMost(1.2),
        detail,
    )]
}
