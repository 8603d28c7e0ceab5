//! Secrets, grants, limits that vanish, and pods that claim to be another tenant's.

use std::fs;

use hodei_k8s::{Name, Renderer, WorkerFilter, WorkerId};
use tempfile::TempDir;

use super::*;

#[tokio::test]
#[ignore = "needs ./x test"]
async fn no_plugin_has_a_secret_quoted_or_mounts_foreign_storage() {
    let mount = json!({"name": "v", "mountPath": "/v", "subPathExpr": "$(DB_PASSWORD)"});
    let pod = json!({"spec": {
        "volumes": [{"name": "v", "nfs": {"server": "nas", "path": "/"}}],
        "containers": [{"name": "worker", "volumeMounts": [mount]}],
    }});
    let renderer = renderer(json!({}), &[stock("patch", "default", json!({"pod": pod}))]).await;
    let error =
        renderer.render(&request(json!({"secretEnv": {"DB_PASSWORD": "../s3cret"}}))).await.unwrap_err();
    assert_has(
        &error,
        &["subPathExpr: the variable `DB_PASSWORD`", "`limits.volumeTypes`", "plugin default/patch"],
    );
    assert!(!error.to_string().contains("s3cret"));
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_plugin_that_comes_to_ask_for_more_does_not_load_until_its_document_lists_it() {
    let folder = TempDir::new().unwrap();
    let asking = |write: Value| {
        let spec = json!({"source": built("test-guests/probe.wasm"), "settings": {"write": write}});
        write_config(folder.path(), json!({}), &[document("Plugin", "p", spec)])
    };
    let file = asking(json!(["metadata.labels", "spec.containers[*].resources", "spec.affinity"]));
    let renderer = Renderer::new(hodei_k8s::load(&file).unwrap()).await.unwrap();
    let (plugins, first) = (renderer.plugins(), renderer.plugins().statuses().remove(0).revision);
    let reload = async || {
        let read = hodei_k8s::load(&file).unwrap();
        plugins.update(|config| config.plugins = read.plugins).await.unwrap();
        plugins.statuses().remove(0)
    };
    let writes = async |path: &str, value: Value| {
        renderer.render(&probing("default", "customize", json!([{"set": [path, value]}]))).await.is_ok()
    };
    let command = "spec.containers[worker].command";

    asking(json!(["metadata.labels", command]));
    let status = reload().await;
    assert_eq!(status.revision, first);
    assert_has(status.problem.unwrap(), &["it asks for more than", command]);
    assert!(writes("metadata.labels[a]", json!("b")).await && !writes(command, json!(["env"])).await);

    let check = hodei_in(folder.path(), &["check", "-c", "hodei.yaml"]).await;
    assert_eq!(check.code, Some(1));
    let lines = &check.stderr[check.stderr.find("  grants:\n").expect(&check.stderr)..];
    let listed: Value = hodei_k8s_core::yaml::read(lines.as_bytes()).unwrap();
    let spec = json!({"source": built("test-guests/probe.wasm"), "settings": {"write": ["metadata.labels", command]}});
    write_config(folder.path(), json!({}), &[document("Plugin", "p", merged(spec, listed))]);
    assert_eq!(reload().await.problem, None);
    assert!(writes("metadata.labels[a]", json!("b")).await && writes(command, json!(["env"])).await);

    // The last good revision doesn't keep what is struck from the list.
    asking(json!(["metadata.labels", command]));
    assert!(reload().await.problem.is_some() && !writes(command, json!(["env"])).await);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_file_with_no_documents_keeps_its_limits_and_is_not_valid() {
    for text in ["", "# apiVersion: hodei.io/v1alpha1\n", "---\n"] {
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("acme.yaml");
        write_config(folder.path(), json!({}), &[]);
        fs::write(&file, tenant("default", json!({"limits": {"images": ["alpine"]}})).to_string()).unwrap();
        let renderer = Renderer::new(hodei_k8s::load(folder.path()).unwrap()).await.unwrap();
        fs::write(&file, text).unwrap();
        write_config(folder.path(), json!({}), &[tenant("later", json!({}))]);
        renderer.plugins().watch(folder.path());
        let later = request(json!({"tenant": "later"}));
        until("the other file to be read", async || renderer.render(&later).await.is_ok()).await;
        assert_has(renderer.render(&request(json!({}))).await.unwrap_err(), &["`limits.images`"]);
        let check = hodei_in(folder.path(), &["check", "-c", "acme.yaml"]).await;
        assert_eq!(check.code, Some(1));
        assert_has(check.stderr, &["acme.yaml", "the file is empty"]);
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_pod_in_one_tenants_namespace_is_never_anothers() {
    let world = World::simulated(1).await;
    let homes = ["a", "b"].map(|name| format!("{}-{name}", world.namespace));
    for home in &homes {
        world.add_namespace(home).await;
    }
    let tenants = [
        tenant("a", json!({"namespace": homes[0], "quota": {"workers": 1}})),
        tenant("b", json!({"namespace": homes[1]})),
    ];
    let provider = world.provider(json!({}), &tenants).await;
    let (a, spec) = ("a".parse::<Name>().unwrap(), request(json!({"tenant": "a"})));
    for (namespace, name, path) in
        [(&homes[1], "a", "a"), (&world.namespace, "a", "a"), (&homes[1], "gone", "a,gone")]
    {
        let id = WorkerId::random();
        let labels = json!({"hodei.io/worker-id": id, "hodei.io/provider-id": "main", "hodei.io/managed": "true", "hodei.io/tenant": name});
        let pod = json!({
            "metadata": {"name": pod_name(id), "labels": labels, "annotations": {"hodei.io/tenant-path": path}},
            "spec": {"serviceAccountName": "hodei-worker", "schedulerName": "nobody", "containers": [{"name": "worker", "image": "a"}]},
        });
        call(&world.admin, "POST", &format!("/api/v1/namespaces/{namespace}/pods"), pod).await.unwrap();
        until("it to be seen", async || provider.worker(&provider.handle(id)).await.is_ok()).await;
        assert_eq!(provider.tenant(&a).worker(id).await.unwrap_err().kind(), "NotFound");
    }
    assert!(provider.tenant(&a).list(&WorkerFilter::default()).await.is_empty());
    provider.create_worker(&spec).await.unwrap();
    assert_eq!(provider.tenant(&a).usage().unwrap()["workers"]["used"], 1.0);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_quota_counts_gpus_by_the_providers_list() {
    let world = World::simulated(1).await;
    let limits = json!({"nvidia.com/gpumem": "4000", "example.com/accelerator": "2"});
    let pod = json!({"spec": {"containers": [{"name": "worker", "resources": {"limits": limits}}]}});
    let documents =
        [tenant("default", json!({"quota": {"gpus": 4}})), stock("patch", "default", json!({"pod": pod}))];
    let provider = world.provider(json!({"gpu": {"counted": ["example.com/*"]}}), &documents).await;
    let spec = || request(json!({"resources": {"gpu": 1}}));
    provider.create_worker(&spec()).await.unwrap();
    assert_eq!(provider.tenant(&Name::default()).usage().unwrap()["gpus"]["used"], 3.0);
    assert_eq!(provider.create_worker(&spec()).await.unwrap_err().kind(), "OverQuota");
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_default_manifests_close_workers_to_inbound_traffic() {
    let world = World::new().await;
    let pod = world.provider(json!({}), &[]).await.render(&request(json!({}))).await.unwrap().pod;
    let path = "/apis/networking.k8s.io/v1/namespaces/hodei-workers/networkpolicies/hodei-worker-ingress";
    let policy = call(&world.admin, "GET", path, Value::Null).await.unwrap();
    let selector = json!({"matchLabels": {"app": pod["metadata"]["labels"]["app"]}});
    assert_eq!(policy["spec"], json!({"podSelector": selector, "policyTypes": ["Ingress"]}));
}
