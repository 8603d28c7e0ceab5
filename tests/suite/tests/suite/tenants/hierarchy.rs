//! Namespaces for sub-tenants. It is one test, since a cluster has one such provider of each name.

use hodei_k8s::{HealthStatus, KubernetesProvider, WorkerProvider};

use super::*;

fn role(name: &str, labels: Value, verb: &str) -> Value {
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": [verb]}]);
    json!({"apiVersion": format!("{RBAC}/v1"), "kind": "Role", "metadata": {"name": name, "labels": labels}, "rules": rules})
}

async fn await_verb(namespace: &str, role: &str, verb: Value) {
    until(&format!("{role} to have {verb}"), async || {
        get(namespace, &format!("role/{role}")).await["rules"][0]["verbs"][0] == verb
    })
    .await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn sub_tenants_get_namespaces_that_follow_their_ancestors_until_a_cascade() {
    let department = Department::new(World::simulated(1).await, Some("hodei-system")).await;
    kubectl(&["apply", "-f", source("deploy/hierarchy.yaml").to_str().unwrap()], "").await;
    let home = &department.home;
    let [middle, low, taken] = ["ml", "ml-vision", "taken"].map(|name| format!("{home}-{name}"));
    kubectl(&["create", "namespace", &taken], "").await;
    let roles = json!({"apiVersion": format!("{RBAC}/v1"), "plural": "roles", "except": {"matchLabels": {"local": "yes"}}});
    let acme = tenant("acme", json!({"namespace": home, "limits": {"podSecurity": "restricted"}}));
    let provider =
        KubernetesProvider::start(department.config(json!({"hierarchy": {"propagate": [roles]}}), &[acme]))
            .await
            .unwrap();

    assert_has(
        department.ask(home, &tenant("taken", json!({})), "Refused").await,
        &["exists, and isn't this tenant's"],
    );
    let ml = tenant("ml", json!({}));
    assert_eq!(department.ask(home, &ml, "Ready").await["namespace"], middle);
    // The user's own binding has come down with it.
    until("rights below", async || {
        department.as_user(&middle, &["get", "tenants"], "").await.code == Some(0)
    })
    .await;
    let vision = tenant("vision", json!({"cascade": true}));
    department.ask(&middle, &vision, "Ready").await;
    let labels = get(home, &format!("namespace/{low}")).await["metadata"]["labels"].clone();
    let keys =
        ["acme.tree.hodei.io/depth", "vision.tree.hodei.io/depth", "pod-security.kubernetes.io/enforce"];
    assert_eq!(keys.map(|key| labels[key].clone()), ["2", "0", "restricted"]);
    for (file, name) in [("network-policy", "egress"), ("worker-ingress", "ingress")] {
        let policy = std::fs::read(source(&format!("deploy/{file}.yaml"))).unwrap();
        assert_eq!(
            get(&low, &format!("networkpolicy/hodei-worker-{name}")).await["spec"],
            hodei_k8s_core::yaml::read::<Value>(&policy).unwrap()["spec"]
        );
    }
    for (label, inherited) in
        [("hodei.io/admission=audit", json!("audit")), ("hodei.io/admission-", Value::Null)]
    {
        kubectl(&["label", "namespace", home, label], "").await;
        until("the webhook's label to follow", async || {
            get(home, &format!("namespace/{low}")).await["metadata"]["labels"]["hodei.io/admission"]
                == inherited
        })
        .await;
    }
    let worker = ready(&provider, &request(json!({"tenant": "vision"}))).await;

    apply(&low, &role("mine", json!({}), "watch")).await;
    for (name, labels) in [
        ("local", json!({"local": "yes"})),
        ("mine", json!({})),
        ("view", json!({"app.kubernetes.io/instance": "git"})),
    ] {
        apply(home, &role(name, labels, "get")).await;
    }
    await_verb(&low, "view", json!("get")).await;
    assert_eq!(get(&low, "role/view").await["metadata"]["labels"], json!({"hodei.io/inherited-from": home}));
    assert_has(await_reason(&middle, &vision, "NotAllCopied").await, &["roles/mine is someone else's"]);
    await_verb(&low, "mine", json!("watch")).await;
    assert_eq!(get(&low, "role/local").await, Value::Null);
    apply(home, &role("view", json!({}), "list")).await;
    await_verb(&low, "view", json!("list")).await;
    let edit = json!({"rules": role("view", json!({}), "delete")["rules"]}).to_string();
    kubectl(&["-n", &low, "patch", "role/view", "--type=merge", "-p", &edit], "").await;
    await_verb(&low, "view", json!("list")).await;
    kubectl(&["-n", home, "delete", "role/view", "role/mine"], "").await;
    await_verb(&low, "view", Value::Null).await;

    // A plain deletion leaves all, and the tenant can come back to it.
    department.as_user(home, &["delete", "tenant/ml"], "").await.ok();
    await_reason(&middle, &vision, "Orphaned").await;
    assert_eq!(provider.get_worker_status(&worker).await.unwrap().name(), "Ready");
    department.ask(home, &with_spec(ml, json!({"cascade": true})), "Ready").await;
    await_reason(&middle, &vision, "Ready").await;

    until("a finalizer", async || get(home, "tenant/ml").await["metadata"]["finalizers"].is_array()).await;
    department.as_user(home, &["delete", "tenant/ml"], "").await.ok();
    assert_eq!(verdict(&ending(&provider, &worker).await).0, "Destroyed");
    for namespace in [&middle, &low] {
        until("a namespace to go", async || get(home, &format!("namespace/{namespace}")).await.is_null())
            .await;
    }
    assert_eq!(get(home, &format!("namespace/{taken}")).await["status"]["phase"], "Active");
    until("health", async || provider.health_check().await.unwrap() == HealthStatus::Healthy).await;
}
