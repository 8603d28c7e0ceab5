//! The guard's Pod Security verdict is the API server's, over seeded random pods.

use fastrand::Rng;
use hodei_k8s::config::PodSecurity;
use hodei_k8s_core::{draft::Draft, guard::check_pod_security};
use serde_json::{Value, json};

use crate::support::*;

const PODS: usize = 400;

/// Fields of a `securityContext`, the pod's or a container's. Each comes with the first minor version
/// that judges it as today's does.
fn contexts() -> Vec<(u32, Value)> {
    let localhost = json!({"type": "Localhost", "localhostProfile": "p"});
    vec![
        (0, json!({"runAsUser": 0})),
        (0, json!({"runAsUser": 1000})),
        (0, json!({"runAsNonRoot": false})),
        (0, json!({"runAsNonRoot": true})),
        (0, json!({"runAsNonRoot": null})),
        (0, json!({"seccompProfile": null})),
        (0, json!({"seccompProfile": {"type": "Unconfined"}})),
        (0, json!({"seccompProfile": localhost})),
        (30, json!({"appArmorProfile": {"type": "Unconfined"}})),
        (30, json!({"appArmorProfile": localhost})),
        (0, json!({"seLinuxOptions": {"type": "spc_t"}})),
        (0, json!({"seLinuxOptions": {"type": "container_kvm_t", "level": "s0"}})),
        (31, json!({"seLinuxOptions": {"type": "container_engine_t"}})),
        (0, json!({"seLinuxOptions": {"user": "root"}})),
        (0, json!({"seLinuxOptions": {"role": "r"}})),
    ]
}

fn container_fields() -> Vec<(u32, Value)> {
    let context = |fields: Value| (0, json!({"securityContext": fields}));
    let add = |name: &str| context(json!({"capabilities": {"add": [name]}}));
    let shared = contexts().into_iter().map(|(since, fields)| (since, json!({"securityContext": fields})));
    let own = [
        context(json!({"privileged": true, "allowPrivilegeEscalation": true})),
        context(json!({"privileged": false})),
        context(json!({"allowPrivilegeEscalation": true})),
        context(json!({"allowPrivilegeEscalation": null})),
        context(json!({"capabilities": {"drop": ["all"]}})),
        context(json!({"capabilities": null})),
        add("NET_BIND_SERVICE"),
        add("CHOWN"),
        add("CAP_CHOWN"),
        add("NET_RAW"),
        (33, json!({"securityContext": {"procMount": "Unmasked"}})),
        (0, json!({"ports": [{"containerPort": 80}]})),
        (0, json!({"ports": [{"containerPort": 81, "hostPort": 81}]})),
        (34, json!({"readinessProbe": {"httpGet": {"host": "a.example", "port": 80}}})),
        (34, json!({"lifecycle": {"preStop": {"httpGet": {"host": "a.example", "port": 80}}}})),
        (0, json!({"livenessProbe": {"tcpSocket": {"port": 80}}})),
    ];
    shared.chain(own).collect()
}

fn pod_fields() -> Vec<(u32, Value)> {
    let spec = |fields: Value| (0, json!({"spec": fields}));
    let volume = |source: Value| spec(json!({"volumes": [merged(json!({"name": "v"}), source)]}));
    let sysctl =
        |name: &str| json!({"spec": {"securityContext": {"sysctls": [{"name": name, "value": "1"}]}}});
    let app_armor = |profile: &str| {
        (
            0,
            json!({"metadata": {"annotations": {"container.apparmor.security.beta.kubernetes.io/worker": profile}}}),
        )
    };
    let shared =
        contexts().into_iter().map(|(since, fields)| (since, json!({"spec": {"securityContext": fields}})));
    let own = [
        spec(json!({"hostNetwork": true})),
        spec(json!({"hostPID": true})),
        spec(json!({"hostIPC": true})),
        spec(json!({"hostPID": false})),
        spec(json!({"os": {"name": "linux"}})),
        (33, json!({"spec": {"hostUsers": false}})),
        volume(json!({"hostPath": {"path": "/"}})),
        volume(json!({"emptyDir": {}})),
        volume(json!({})),
        volume(json!({"nfs": {"server": "a", "path": "/"}})),
        volume(json!({"csi": {"driver": "a.example"}})),
        volume(json!({"projected": {"sources": []}})),
        (0, sysctl("kernel.msgmax")),
        (0, sysctl("net.ipv4.tcp_syncookies")),
        (32, sysctl("net.ipv4.tcp_rmem")),
        app_armor("unconfined"),
        app_armor("runtime/default"),
    ];
    shared.chain(own).collect()
}

fn without_nulls(value: &mut Value) {
    value.as_array_mut().into_iter().flatten().for_each(without_nulls);
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
        fields.values_mut().for_each(without_nulls);
    }
}

/// A pod that meets `restricted`, changed in a few places.
fn generate(random: &mut Rng, minor: u32) -> Value {
    let mut changed = |base: Value, choices: Vec<(u32, Value)>, most: usize| {
        let known: Vec<_> = choices.into_iter().filter(|(since, _)| *since <= minor).collect();
        (0..random.usize(..=most))
            .fold(base, |value, _| merged(value, random.choice(&known).unwrap().1.clone()))
    };
    let mut container = |name: &str| {
        let context = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
        changed(json!({"name": name, "image": "a", "securityContext": context}), container_fields(), 1)
    };
    let spec = json!({
        "serviceAccountName": "hodei-worker",
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container("worker")],
        "initContainers": [merged(container("sidecar"), json!({"restartPolicy": "Always"}))],
    });
    let mut pod = changed(json!({"metadata": {"name": "p"}, "spec": spec}), pod_fields(), 2);
    without_nulls(&mut pod);
    pod
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_guard_agrees_with_the_api_server() {
    for level in [PodSecurity::Baseline, PodSecurity::Restricted] {
        let world = World::new().await;
        let minor =
            world.admin.apiserver_version().await.unwrap().minor.trim_end_matches('+').parse().unwrap();
        let label = format!("pod-security.kubernetes.io/enforce={level}");
        kubectl(&["label", "namespace", &world.namespace, &label], "").await;
        let allows = async |pod: &Value| match world.call("POST", "pods?dryRun=All", pod.clone()).await {
            Ok(_) => Some(true),
            Err(error) => error.to_string().contains("violates PodSecurity").then_some(false),
        };
        let mut random = Rng::with_seed(1);
        let unsafe_pod = merged(generate(&mut random, 0), json!({"spec": {"hostPID": true}}));
        until("the label to apply", async || allows(&unsafe_pod).await == Some(false)).await;

        let mut verdicts = [0, 0];
        for pod in (0..PODS).map(|_| generate(&mut random, minor)) {
            // A pod that isn't valid gets no verdict.
            let Some(allowed) = allows(&pod).await else { continue };
            let violations = check_pod_security(&Draft::new(pod.clone()), level, minor);
            assert_eq!(violations.is_empty(), allowed, "{level}: {violations:?} in {pod}");
            verdicts[usize::from(allowed)] += 1;
        }
        assert!(verdicts.iter().all(|count| *count > PODS / 5), "{level}: {verdicts:?}");
    }
}
